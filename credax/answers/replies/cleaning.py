"""A reply without its padding tokens and JSON wrapping."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from credax.answers.replies.templates import without_template
from credax.errors import CredaxError
from credax.plumbing.limits import MAX_CHARACTERS, MAX_NESTING, refuse_past


class Cleaned(NamedTuple):
    """A reply as prose, and its JSON answer field to the last space, if it has one."""

    text: str
    field: str | None
    cut_off: bool = False


class _Number(str):
    """A JSON number, in the digits that the model wrote."""


Field = tuple[str, object]

# Zero-width characters, and a terminal's colour codes.
_INVISIBLE = re.compile(r"[\x00\ufeff\u200b]|\x1b\[[0-9;]{0,20}m")
_HARD_SPACE = re.compile(r"(?<![0-9])[\xa0\u202f]|[\xa0\u202f](?![0-9]{3})")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ANSWER_KEY = re.compile(r"(?:(?:final|correct|my|the)[ _]?)?answer|final[ _]?result", re.I)
_SECOND_ANSWER_KEY = re.compile(r"result|choice|option|prediction", re.I)
_PROSE_KEY = re.compile(r"reason|expla|rational|thought|think|step|solution|analy|work|calc", re.I)
_OBJECT = re.compile(
    r"""(?:```[ ]?(?:json)?\s{0,9})?(\{)\s{0,40}["']([A-Za-z][\w ]{0,40})["'] ?:"""
)
_KEY = re.compile(r"""(?<![\\\w])(["'])([A-Za-z][\w ]{0,40})\1 ?:""")
_CLOSE = re.compile(r"""["'](?:, ?|\s{0,40})\}|\n\}|": ?[^"{}\n]{1,80}\}""")
_QUOTED_ANSWER = re.compile(
    r"""
    ["'] (?:final_)?answer ["'] \ ?: \ ? (?P<value> (["']) .{0,2000}? \2 | \[ .{0,2000}? \] )
    (?= \ ?,?\ ?\}?\ ?$ | ,\ ?["']\w++["']: )
    """,
    re.MULTILINE | re.VERBOSE,
)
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
# A reply that holds more objects than this is a loop, and the rest of it stays as written.
_MAX_OBJECTS = 50


def clean_text(text: str) -> str:
    """The reply as prose: its own turn without special tokens, and JSON unwrapped even if broken.

    The answer field of a JSON object becomes a closing line, `Final answer: ...`.
    """
    return clean_reply(text).text


def clean_reply(text: str, cut_off: bool = False) -> Cleaned:
    """`clean_text`, along with the answer field."""
    if not isinstance(text, str):
        raise CredaxError(f"a reply must be text, not {type(text).__name__}")
    refuse_past(MAX_CHARACTERS, len(text), "characters in one reply", "shorten it or leave it out")
    text = without_template(_INVISIBLE.sub("", text).replace("\r\n", "\n")).strip()
    if "\xa0" in text or "\u202f" in text:
        text = _HARD_SPACE.sub(" ", text)
    pieces, field = _unwrap(text)
    text = "\n".join(part for piece in pieces if (part := piece.strip()))
    return Cleaned(_encodable(text), field and _encodable(field), cut_off)


def _encodable(text: str) -> str:
    if not text.isascii() and _SURROGATE.search(text):
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _unwrap(text: str) -> tuple[list[str], str | None]:
    """The pieces of a reply's prose, and the last answer field."""
    pieces, field = [], None
    done = searched = 0
    for _ in range(_MAX_OBJECTS):
        opening = _OBJECT.search(text, searched)
        if opening is None:
            break
        fields, searched = _read_object(text, opening.start(1))
        on_own_line = opening.start() == 0 or text[opening.start() - 1] == "\n"
        if any(
            _ANSWER_KEY.fullmatch(key) or (on_own_line and _is_reply_key(key)) for key, _ in fields
        ):
            answers = _answer_fields(fields)
            pieces += [text[done : opening.start()], *_as_lines(fields, answers)]
            if answers and (value := answers[-1][1]) is not None:
                field = str(value) if isinstance(value, str) else _source(value)
            fence = _FENCE.match(text, searched)
            done = searched = fence.end() if fence else searched
    return [*pieces, text[done:]], field


def _is_reply_key(key: str) -> bool:
    return bool(_SECOND_ANSWER_KEY.fullmatch(key) or _PROSE_KEY.search(key))


def _answer_fields(fields: list[Field]) -> list[Field]:
    named = any(_ANSWER_KEY.fullmatch(key) for key, _ in fields)
    answer_key = _ANSWER_KEY if named else _SECOND_ANSWER_KEY
    return [field for field in fields if answer_key.fullmatch(field[0])]


def _as_lines(fields: list[Field], answers: list[Field]) -> Iterator[str]:
    answer_keys = {key for key, _ in answers}
    for key, value in fields:
        if key not in answer_keys:
            yield _flatten(value) if _PROSE_KEY.search(key) else f"{key}: {_flatten(value)}"
    for _, answer in answers[-1:]:
        written = _source(answer) if _is_value(answer) else _flatten(answer)
        yield f"Final answer: {written.strip()}"


def _is_value(answer: object) -> bool:
    """Whether a list or an object is the answer itself, and no wrapping like `{"value": 3}`."""
    if isinstance(answer, list):
        return len(answer) != 1 or type(answer[0]) is not str
    return isinstance(answer, dict) and answer.keys().isdisjoint(("value", "answer", "text"))


def _source(value: object, depth: int = 0) -> str:
    """A JSON value as Python writes it."""
    if depth > MAX_NESTING:
        raise RecursionError
    if isinstance(value, dict):
        items = [f"{key!r}: {_source(item, depth + 1)}" for key, item in value.items()]
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_source(item, depth + 1) for item in value) + "]"
    return str(value) if isinstance(value, _Number) else repr(value)


def _read_object(text: str, start: int) -> tuple[list[Field], int]:
    """The fields of the object at `start`, and where it ends."""
    try:
        _, end = _DECODER.raw_decode(text, start)
        fields = _DECODER.decode(_ESCAPE.sub(_protect_latex, text[start:end]))
        _source([value for value in fields.values() if not isinstance(value, str)])  # not too deep
        return list(fields.items()), end
    except (ValueError, RecursionError):
        return _read_broken_object(text, start)


def _protect_latex(escape: re.Match[str]) -> str:
    return escape[0] if escape[1] else r"\\"


def _flatten(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_flatten(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "\n".join(map(_flatten, value))
    return "" if value is None else str(value)


def _read_broken_object(text: str, start: int) -> tuple[list[Field], int]:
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
    fields = zip(keys, ends, strict=False)
    return [(key[2], _unquote(body[key.end() : stop])) for key, stop in fields], end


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
