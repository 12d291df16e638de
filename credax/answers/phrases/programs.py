"""Answers that are programs. Every sign in them counts, and they are never run."""

import re

_SQL = re.compile(
    r"""
      select\b .{1,500}? \bfrom\s++\w++ (?: \s*+(?:;|$) | .* \b(?:where|join|by|limit)\b )
    | (?-i:SELECT\s) | insert\ into\s | delete\ from\s | update\ \S++\s++set\s
    | (?:create|drop|alter)\ table\s | with\ \w++\ as\ \(
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_DEFINITION = re.compile(r"(?:def|function|fn|func) \w++\(|class \w++[:(]|import \w++\n|#include\b")
_SQL_STRING = re.compile(r"""('[^']*+'|"[^"]*+")""")


def is_program(text: str) -> bool:
    """Whether a text opens as a statement of SQL or a definition does."""
    return bool(_SQL.match(text) or _DEFINITION.match(text))


def spell_program(text: str) -> str:
    """Without blank lines and spaces at the ends of lines."""
    return "\n".join(line.rstrip() for line in text.strip().splitlines() if line.strip())


def program_key(text: str) -> str:
    """Equal for programs that differ only in layout, and in SQL for case outside strings."""
    if not _SQL.match(text):
        return spell_program(text)
    parts = _SQL_STRING.split(text.rstrip("; \n"))
    parts[::2] = [" ".join(re.findall(r"\w++|\S", part.lower())) for part in parts[::2]]
    return " ".join(parts)
