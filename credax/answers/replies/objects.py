"""The JSON objects in a reply, read even where they are broken."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from credax.answers.phrases.literals import opening_literal
from credax.answers.replies.announcements import GRADE_NAMES, VERDICT_NAMES
from credax.plumbing.limits import MAX_NESTING


class JsonObject(NamedTuple):
    """An object that stands from `start` to `end` of a reply, with any fence around it."""

    fields: dict[str, object]
    start: int
    end: int
    is_broken: bool


class _Number(str):
    """A JSON number, in the digits that the model wrote."""

    __repr__ = str.__str__


_OBJECT = re.compile(r"""(?:```[ ]?(?:json)?\s{0,9})?(\{)\s{0,40}["'][^"'\n]{1,80}["'] ?:""")
_KEY = re.compile(r"""(?<![\\\w])(["'])([A-Za-z][\w ]{0,40})\1 ?:""")
_CLOSE = re.compile(r"""["'](?:, ?|\s{0,40})\}|\n\}|": ?[^"{}\n]{1,80}\}""")
_QUOTED_ANSWER = re.compile(
    r"""
    ["'] (?:final_)?answer ["'] \ ?: \ ? (?P<value> (["']) .{0,2000}? \2 | \[ .{0,2000}? \] )
    (?= \ ?,?\ ?\}?\ ?$ | ,\ ?["']\w++["']: )
    """,
    re.MULTILINE | re.VERBOSE,
)
_CUT_SHORT = re.compile(r'"[^"\n]{0,100}|\[[^]]{0,100}|[^"\',\s]*+')  # "not sp, [1, 2 or 12 of 120
_FENCE = re.compile(r"\s{0,9}```(?![ ]?json)")
_JOINED_STRINGS = re.compile(r'"[ ]{0,9}[+,]?[ ]{0,9}\n\s{0,40}(?:\+ ?)?"')
# Models leave LaTeX unescaped, and JSON would read the start of `\times` as a tab.
_ESCAPE = re.compile(
    r"""
      \\ (?! (?: times | text[a-z]{0,4} | tfrac | theta | tan | to | neq? | nu | right[a-z]{0,5}
               | rho | rfloor | rceil )\b )
      ( u[0-9a-fA-F]{4} | ["'\\/ntr\n] )        # an escape of JSON
    | \\                                        # any other backslash
    """,
    re.VERBOSE,
)
_ESCAPED = {"n": "\n", "t": "\t", "r": ""}
_DECODER = json.JSONDecoder(
    strict=False, parse_int=_Number, parse_float=_Number, parse_constant=_Number
)
# The keys under which a JSON reply gives its answer, the surest first.
_ANSWER_KEY = re.compile(r"(?:(?:final|correct|my|the)[ _]?)?answer|final[ _]?result", re.I)
_ANSWER_KEYS = (
    _ANSWER_KEY,
    re.compile(rf"(?:final[ _]?)?(?:{VERDICT_NAMES}|option|result)", re.I),
    re.compile(rf"(?:(?:final|overall)[ _]?)?(?:{GRADE_NAMES})", re.I),
)
_PROSE_KEY = re.compile(
    r"reason|expla|rational|thought|think|step|solution|analy|\bwork|calc|justif|feedback|critique",
    re.I,
)
_CONFIDENCE_KEY = re.compile(r"confiden|certain|probab", re.I)
# A reply that holds more objects than this is a loop, and the rest of it stays as written.
_MAX_OBJECTS = 50


def unwrapped(text: str) -> tuple[str, str | None]:
    """A reply's prose, and the answer of its last object that has one."""
    pieces, field, done = [], None, 0
    for fields, start, end, is_broken in json_objects(text):
        on_own_line = start == 0 or text[start - 1] == "\n"
        ends_reply = on_own_line and not is_broken and not text[end:].strip(" \n`")
        keys = named = _named_keys(fields)
        if ends_reply and not named and "error" not in fields:  # a filled-in form is the answer
            keys = [key for key in fields if not _is_remark(key, fields[key])]
        is_reply = on_own_line and (keys or any(map(_PROSE_KEY.search, fields)))
        if not (is_reply or any(map(_ANSWER_KEY.fullmatch, fields))):
            continue
        pieces.append(text[done:start])
        done = end
        for key, value in fields.items():
            if key not in keys:
                pieces.append(_as_prose(value if _PROSE_KEY.search(key) else {key: value}))
        if keys:
            is_one = len(keys) == 1 and (named or len(fields) > 1)
            answer = fields[keys[0]] if is_one else {key: fields[key] for key in keys}
            field = _field_text(answer)
            pieces.append(f"Final answer: {field.strip()}")
    pieces.append(text[done:])
    return "\n".join(part for piece in pieces if (part := piece.strip())), field


def _named_keys(fields: Mapping[str, object]) -> list[str]:
    """The keys whose names say that they hold the answer. Several are one answer together."""
    for pattern in _ANSWER_KEYS:
        if keys := list(filter(pattern.fullmatch, fields)):
            return keys[-1:] if pattern is _ANSWER_KEY else keys
    return []


def _is_remark(key: str, value: object) -> bool:
    """A "solution" is reasoning if it is told in sentences, and else it is the answer."""
    if key.lower() == "solution":
        return isinstance(value, str) and (". " in value or "\n" in value)
    return bool(_PROSE_KEY.search(key) or _CONFIDENCE_KEY.search(key))


def _as_prose(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_as_prose(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "\n".join(map(_as_prose, value))
    return "" if value is None else str(value)


def json_objects(text: str) -> Iterator[JsonObject]:
    """The outermost objects of a text, in order."""
    end = 0
    for _ in range(_MAX_OBJECTS):
        opening = _OBJECT.search(text, end)
        if opening is None:
            return
        whole = _read_object(text, opening.start(1))
        fields, end = whole or _read_broken_object(text, opening.start(1))
        fence = _FENCE.match(text, end)
        yield JsonObject(fields, opening.start(), fence.end() if fence else end, not whole)


def _field_text(value: object) -> str:
    """A string as it is, a null as "null", and any other value as Python writes it."""
    return "null" if value is None else str(value)


def text_at(text: str, path: str) -> str | None:
    """The value at a dotted path in the last JSON value of a text that has one."""
    # A text that is one list is read as the only field of an object.
    unfenced = text.strip().removeprefix("```json").strip("`\n ")
    if unfenced.startswith("[") and path[0] in "-0123456789":
        text, path = '{"list": ' + unfenced + "}", f"list.{path}"
    for each in reversed(list(json_objects(text))):
        with suppress(LookupError, TypeError, ValueError):
            return _field_text(_follow(each.fields, path))
    return None


def _follow(value: Any, path: str) -> object:
    if isinstance(value, dict) and path in value:
        return value[path]
    step, dot, rest = path.partition(".")
    value = value[int(step) if isinstance(value, list) else step]
    return _follow(value, rest) if dot else value


def _read_object(text: str, start: int) -> tuple[dict[str, object], int] | None:
    """The fields of the object at `start`, in JSON or Python, and where it ends."""
    if text[start + 1] == "'" and (literal := opening_literal(text[start:])):
        value = ast.literal_eval(literal[0])
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return value, len(text) - len(literal[1])
    try:
        _, end = _DECODER.raw_decode(text, start)
        protected = _ESCAPE.sub(lambda escape: escape[0] if escape[1] else r"\\", text[start:end])
        fields = _DECODER.decode(protected)
        return (fields, end) if _depth(fields) <= MAX_NESTING else None
    except (ValueError, RecursionError):
        return None


def _depth(value: object) -> int:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, items), default=-1)


def _read_broken_object(text: str, start: int) -> tuple[dict[str, object], int]:
    # Quotes and braces in the answer, or in the reasoning before it, do not end the object.
    answer = _QUOTED_ANSWER.search(text, start)
    if answer and "\n}" in text[start : answer.start()]:
        answer = None
    close = _CLOSE.search(text, answer.end() - 1 if answer else start)
    end = close.end() if close else len(text)
    body = text[start : end - 1] if close else text[start:].removesuffix("```")
    inside = range(answer.start("value") - start, answer.end() - start) if answer else range(0)
    keys = [key for key in _KEY.finditer(body) if key.start() not in inside]
    ends = [*(key.start() for key in keys[1:]), len(body)]
    values = {key[2]: body[key.end() : stop].strip() for key, stop in zip(keys, ends, strict=False)}
    if keys and not close and _CUT_SHORT.fullmatch(values[keys[-1][2]]):
        del values[keys[-1][2]]
    return {key: _unquote(value) for key, value in values.items() if value != "{"}, end


def _unquote(raw: str) -> str:
    value = raw.strip().removesuffix(",").strip()
    if value.startswith("[") and not re.fullmatch(r'\[\s*+"[^"]*+"\s*+\]|\[\n.*', value, re.S):
        return value
    value = value.removeprefix("[").removesuffix("]").strip()
    if value.startswith('\\"'):
        value = value.replace('\\"', '"')
    if value[:1] in ('"', "'"):
        value = value[1:].removesuffix(value[0])
    return _ESCAPE.sub(_unescape, _JOINED_STRINGS.sub("\n", value))


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code is None:
        return "\\"
    return chr(int(code[1:], 16)) if code[0] == "u" else _ESCAPED.get(code, code)
