"""Answers that are code: Python and JSON values, and programs. None is ever run."""

import ast
import re
from collections.abc import Hashable

from credax.plumbing.limits import MAX_LITERAL_CHARACTERS, MAX_NESTING

_TOKEN = re.compile(
    r"""
    \s*+ (?:
      (?P<string> [bru]? (?: '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" ) )
    | (?P<number> [-+]? (?: 0[xob][0-9a-fA-F]++ | (?:[0-9]++(?:\.[0-9]++)?|\.[0-9]++)
                                                  (?:[eE][-+]?[0-9]++)? j? ) (?!\w) )
    | (?P<name> (?:True|False|None|true|false|null)\b | set\(\) )
    | (?P<open> [(\[{] ) | (?P<close> [)\]}] ) | (?P<mark> [,:] )
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_JSON_NAMES = {"true": "True", "false": "False", "null": "None"}
# Python warns of a backslash that escapes nothing, and then keeps it.
_ESCAPE = re.compile(r"""(\\(?:[\\'"abfnrtvxuUN\n]|[0-3][0-7]{0,2}|[4-7][0-7]?(?![0-7])))|\\""")
_CALL = re.compile(r"(?:assert\s++)?\w++\(.*\)\s*+==\s*+|assert\s.*?==\s*+", re.DOTALL)
_FENCED = re.compile(r"```(?:\w*+\n)?(.*?)```|`([^`]*+)`|\*\*(?!\*)(.+?)\*\*(?=\.?$)", re.DOTALL)
_ONLY_IN_CODE = re.compile(
    r"""
      b?['"] | [(\[{] .* (?: ['":] | \b(?:True|False|None|true|false|null)\b )
    | (?: [\[\](){},\ ]++ | set\(\) | \[[^,]*\] | \(.*,\) ) $      # [], [0], (1,)
    """,
    re.VERBOSE,
)
_QUOTED_WORDS = re.compile(
    r"""
    " -?[$€£]? (?: (?: [A-Z]?[a-z]++ | [A-Z]++ | [^\x00-\x7f] | [0-9]++ )
          [-'.,:;!?/$%]?+ (?:\ &)?+ (?:\ (?!"))?+ )++ "       # "Marie Curie", but not "ab "
    """,
    re.VERBOSE,
)
_GIVES_VALUE = re.compile(
    r"(?:\b(?:is|be|returns?|outputs?|prints?|gives|get)\b:?|==|:|->|\n|^)(?:```\w*+\n|[\s`*])*+"
)
_ENDS_REPLY = re.compile(r"[\s`*.]*+|[`*]*+,? (?:as|because|since|which)\b[^\n]*+")
_LATEX_TEXT = re.compile(r"\\(?:text\w*+|mathtt)\{([^{}]*+)\}")
_PROGRAM = re.compile(r"\bdef \w++\(|\bassert \w++\(|\bprint\(|\bconsole\.log\(|```python|>>> ")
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


def is_about_code(question: str) -> bool:
    """Whether a question shows a program."""
    return _PROGRAM.search(question) is not None


def is_program(text: str) -> bool:
    """Whether a text opens as a statement of SQL or a definition does."""
    return bool(_SQL.match(text) or _DEFINITION.match(text))


def program_key(text: str) -> str:
    """Equal for statements of SQL that differ only in layout, and in case outside strings."""
    if not _SQL.match(text):
        return text
    parts = _SQL_STRING.split(text.rstrip("; \n"))
    parts[::2] = [" ".join(re.findall(r"\w++|\S", part.lower())) for part in parts[::2]]
    return " ".join(parts)


def is_code(text: str) -> bool:
    """Whether a text is a value that no formula or name is written like.

    Ordinary words in double quotes are a name.
    """
    if not _ONLY_IN_CODE.match(text[:MAX_LITERAL_CHARACTERS]):
        return False
    return not (text[0] == '"' and is_ordinary(text[1:-1])) and _whole_literal(text) is not None


def is_ordinary(string: str) -> bool:
    """Whether a string is words or a number as prose has them, with no odd capital or space."""
    is_odd = re.search(r"\b(?!i[PT])[a-z]++[A-Z]|\b(?!Ma?c)[A-Z]++[a-z]++[A-Z]|^0[0-9]", string)
    return not is_odd and _QUOTED_WORDS.fullmatch(f'"{string}"') is not None


def opening_literal(text: str) -> tuple[str, str] | None:
    """The value with which a text opens, as Python writes it, and the rest of the text."""
    source, depth, end = [], 0, 0
    while token := _TOKEN.match(text, end, MAX_LITERAL_CHARACTERS):
        written, end = token[0].strip(), token.end()
        if token["string"] and written[0] != "r":
            written = _ESCAPE.sub(lambda escape: escape[1] or r"\\", written).replace("\n", r"\n")
        source.append(_JSON_NAMES.get(written, written))
        depth += bool(token["open"]) - bool(token["close"])
        if not 0 < depth <= MAX_NESTING:
            break
    if depth or not source:
        return None
    try:
        tree = ast.parse(" ".join(source), mode="eval")
        ast.literal_eval(tree)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None
    return ast.unparse(tree), text[end:]


def _whole_literal(text: str) -> str | None:
    found = opening_literal(text)
    return found[0] if found and not found[1].strip() else None


def spell_literal(text: str) -> str:
    """A text that is all answer, as Python writes its value. What is no value is a string."""
    bare = _unwrapped(text.strip())
    if text.startswith("  ") or text.endswith("  "):
        # Padding is part of a string, even where digits are all that it pads.
        bare = bare if bare[:1] in tuple("'\"[{(") else repr(text)
    # `1, 2` is a tuple.
    if value := _whole_literal(bare) or ("," in bare and _whole_literal(f"({bare})")):
        return value
    if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in "'\"":
        return repr(bare[1:-1])
    return repr(text if bare == text.strip() else bare)


def leading_literal(tail: str, delimited: bool) -> str | None:
    """The text of the value that follows an announcement, where a remark may come after it."""
    if delimited:
        tail = re.sub(r"\\([{}])", r"\1", _LATEX_TEXT.sub(r"\1", tail))
    tail = _unwrapped(tail.strip()).lstrip("*")
    found = opening_literal(tail)
    if found and re.match(r"\**+(?:[.!]?\s*+$|[.;]\s|,? \(?[a-zA-Z]{2}|\s*+[\n#])", found[1]):
        return tail[: len(tail) - len(found[1])]
    return None


def closing_literal(text: str) -> str | None:
    """The text of the value that a passage ends by giving."""
    for gives in _GIVES_VALUE.finditer(text):
        found = opening_literal(text[gives.end() :])
        if found and _ENDS_REPLY.fullmatch(found[1]):
            return text[gives.end() : len(text) - len(found[1])]
    return None


def listed_literals(text: str) -> list[str] | None:
    """The items of a text that is a Python or JSON list, each as text."""
    value = _whole_literal(text.rstrip(". ")) if text.startswith("[") else None
    return None if value is None else [str(item) for item in ast.literal_eval(value)]


def _unwrapped(text: str) -> str:
    """Without code fences, and without the call in `assert f(1) == 2`."""
    if fenced := _FENCED.match(text):
        text = "".join(fenced.groups("")).strip()
    call = _CALL.match(text[:MAX_LITERAL_CHARACTERS].partition("\n")[0])
    return text[call.end() :] if call else text


def literal_key(value: object) -> Hashable:
    """Equal for equal Python values. True is not 1, but 1.0 is."""
    if isinstance(value, dict):
        return "dict", frozenset(map(literal_key, value.items()))
    if isinstance(value, set):
        return "set", frozenset(map(literal_key, value))
    if isinstance(value, list | tuple):
        return type(value).__name__, tuple(map(literal_key, value))
    return "bool" if isinstance(value, bool) else "value", value
