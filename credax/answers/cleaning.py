"""A reply without its padding tokens and JSON wrapping."""

import json
import re
from collections.abc import Iterator

from credax._limits import MAX_CHARACTERS, refuse_past
from credax.errors import CredaxError

Field = tuple[str, str]

_PADDING = re.compile(
    r"</?s>|<(?:pad|eos|bos|unk|end_of_turn)>|\[PAD\]|<[|｜][\w▁]{1,30}[|｜]>|[\x00\ufeff\u200b]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ANSWER_KEY = re.compile(r"(?:(?:final|correct|my|the)[ _]?)?answer|final[ _]?result", re.I)
_SECOND_ANSWER_KEY = re.compile(r"result|choice|option|prediction", re.I)
_PROSE_KEY = re.compile(r"reason|expla|rational|thought|think|step|solution|analy|work|calc", re.I)
_OBJECT = re.compile(
    r"""(?:```[ ]?(?:json)?\s{0,9})?(\{)\s{0,40}["']([A-Za-z][\w ]{0,40})["'] ?:"""
)
_KEY = re.compile(r"""(?<![\\\w])(["'])([A-Za-z][\w ]{0,40})\1 ?:""")
_CLOSE = re.compile(r"""["'](?:, ?|\s{0,40})\}|\n\}|": ?[^"{}\n]{1,80}\}""")
_FENCE = re.compile(r"\s{0,9}```(?![ ]?json)")
_JOINED_STRINGS = re.compile(r'"[ ]{0,9}[+,]?[ ]{0,9}\n\s{0,40}(?:\+ ?)?"')
# Models leave LaTeX unescaped, and JSON would read the start of `\times` as a tab.
_ESCAPE = re.compile(
    r"\\(?!(?:times|text[a-z]{0,4}|tfrac|theta|tan|to|neq?|nu|right[a-z]{0,5}|rho|rfloor|rceil)\b)"
    r"""(u[0-9a-fA-F]{4}|["'\\/ntr\n])|\\"""
)
_ESCAPED = {"n": "\n", "t": "\t", "r": ""}
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=str)
# A reply that holds more objects than this is a loop, and the rest of it stays as written.
_MAX_OBJECTS = 50


def clean_text(text: str) -> str:
    """The reply as prose: no padding tokens, and JSON unwrapped even where it is broken.

    The answer field of a JSON object becomes a closing line, `Final answer: ...`.
    """
    if not isinstance(text, str):
        raise CredaxError(f"a reply must be text, not {type(text).__name__}")
    refuse_past(MAX_CHARACTERS, len(text), "characters in one reply", "shorten it or leave it out")
    text = _PADDING.sub("", text).replace("\r\n", "\n").strip()
    text = "\n".join(part for piece in _unwrap(text) if (part := piece.strip()))
    if _SURROGATE.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def _unwrap(text: str) -> Iterator[str]:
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
            yield text[done : opening.start()]
            yield from _as_lines(fields)
            fence = _FENCE.match(text, searched)
            done = searched = fence.end() if fence else searched
    yield text[done:]


def _is_reply_key(key: str) -> bool:
    return bool(_SECOND_ANSWER_KEY.fullmatch(key) or _PROSE_KEY.search(key))


def _as_lines(fields: list[Field]) -> Iterator[str]:
    named = any(_ANSWER_KEY.fullmatch(key) for key, _ in fields)
    answer_key = _ANSWER_KEY if named else _SECOND_ANSWER_KEY
    answer = None
    for key, value in fields:
        if answer_key.fullmatch(key):
            answer = value
        else:
            yield value if _PROSE_KEY.search(key) else f"{key}: {value}"
    if answer is not None:
        yield f"Final answer: {answer.strip()}"


def _read_object(text: str, start: int) -> tuple[list[Field], int]:
    """The fields of the object at `start`, and where it ends."""
    try:
        _, end = _DECODER.raw_decode(text, start)
        fields = _DECODER.decode(_ESCAPE.sub(_protect_latex, text[start:end]))
        return [(key, _flatten(value)) for key, value in fields.items()], end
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
    close = _CLOSE.search(text, start)
    end = close.end() if close else len(text)
    body = text[start : end - 1] if close else text[start:].removesuffix("```")
    parts = _KEY.split(body)
    return [(key, _unquote(raw)) for key, raw in zip(parts[2::3], parts[3::3], strict=True)], end


def _unquote(raw: str) -> str:
    value = raw.strip().removesuffix(",").strip().removeprefix("[").removesuffix("]").strip()
    if value[:1] in ('"', "'"):
        value = value[1:].removesuffix(value[0])
    return _ESCAPE.sub(_unescape, _JOINED_STRINGS.sub("\n", value))


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code is None:
        return "\\"
    return chr(int(code[1:], 16)) if code[0] == "u" else _ESCAPED.get(code, code)
