"""A reply without its padding tokens and JSON wrapping."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from credax.answers.replies.objects import field_text, json_objects
from credax.answers.replies.turns import without_template
from credax.answers.replies.verdicts import GRADE_NAMES, VERDICT_NAMES
from credax.errors import CredaxError
from credax.plumbing.limits import MAX_CHARACTERS, refuse_past


class Cleaned(NamedTuple):
    """A reply as prose (`text`), and as the model wrote it (`raw`).

    `field` is its JSON answer to the last space, if it has one. It is `cut_off` if the model is
    known to have run out of tokens.
    """

    text: str
    raw: str
    field: str | None = None
    cut_off: bool = False


# Zero-width characters, and a terminal's colour codes.
_INVISIBLE = re.compile(r"[\x00\ufeff\u200b]|\x1b\[[0-9;]{0,20}m")
_HARD_SPACE = re.compile(r"(?<![0-9])[\xa0\u202f]|[\xa0\u202f](?![0-9]{3})")
_NEEDS_NO_CLEANING = re.compile(r"[\w.,$%+-]{1,20}(?: [\w.,$%+-]{1,20}){0,2}", re.ASCII)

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


def clean_text(text: str) -> str:
    """The reply as prose: its own turn without special tokens, and JSON unwrapped even if broken.

    The answer of a JSON object becomes a closing line, `Final answer: ...`.
    """
    return clean_reply(text).text


def clean_reply(text: str, cut_off: bool = False) -> Cleaned:
    """`clean_text`, along with the JSON answer."""
    if not isinstance(text, str):
        raise CredaxError(f"a reply must be text, not {type(text).__name__}")
    return _cleaned(text, cut_off)


@lru_cache(maxsize=64)  # a reply is cleaned for its answer, and right afterwards for its claims
def _cleaned(text: str, cut_off: bool) -> Cleaned:
    if _NEEDS_NO_CLEANING.fullmatch(text):
        return Cleaned(text, text, None, cut_off)
    refuse_past(MAX_CHARACTERS, len(text), "characters in one reply", "shorten it or leave it out")
    turn = without_template(_INVISIBLE.sub("", text).replace("\r\n", "\n")).strip()
    if "\xa0" in turn or "\u202f" in turn:
        turn = _HARD_SPACE.sub(" ", turn)
    prose, field = _unwrapped(turn)
    return Cleaned(encodable(prose), text, field and encodable(field), cut_off)


def encodable(text: str) -> str:
    """Without the lone halves of characters that JSON's escapes can leave."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _unwrapped(text: str) -> tuple[str, str | None]:
    """A reply's prose, and the answer of its last object that has one."""
    pieces, field, done = [], None, 0
    for fields, start, end, is_broken in json_objects(text):
        on_own_line = start == 0 or text[start - 1] == "\n"
        ends_reply = on_own_line and not is_broken and not text[end:].strip(" \n`")
        named = _named_keys(fields)
        keys = named or (_keys_besides_remarks(fields) if ends_reply else [])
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
            field = field_text(answer)
            pieces.append(f"Final answer: {field.strip()}")
    pieces.append(text[done:])
    return "\n".join(part for piece in pieces if (part := piece.strip())), field


def _named_keys(fields: Mapping[str, object]) -> list[str]:
    """The keys whose names say that they hold the answer. Several are one answer together."""
    for pattern in _ANSWER_KEYS:
        if keys := list(filter(pattern.fullmatch, fields)):
            return keys[-1:] if pattern is _ANSWER_KEY else keys
    return []


def _keys_besides_remarks(fields: Mapping[str, object]) -> list[str]:
    """The keys of an object that is the answer itself, as a filled-in form is."""
    return [] if "error" in fields else [key for key in fields if not _is_remark(key, fields[key])]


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
