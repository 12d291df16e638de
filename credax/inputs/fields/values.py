"""Cells and JSON values, as people save them, to the checked fields of questions and replies."""

import ast
import json
import math
import mimetypes
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.answers.form import check_kind
from credax.claims.graph import NOT_GIVEN
from credax.errors import CredaxError
from credax.inputs.rows import SheetDate, excerpt
from credax.plumbing.images import IMAGE_URLS, MAX_IMAGE_BYTES, data_url, image_format
from credax.plumbing.limits import MAX_CHOICES, refuse_past
from credax.plumbing.text import well_formed

MAX_NAME_CHARACTERS = 1_000

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
READS_TWO_WAYS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")  # 1,250 or 1.250
_GAPS = ("nan", "na", "n/a", "#n/a", "<na>", "none", "null", "-")
_VERDICTS = {
    **dict.fromkeys(("yes", "true", "correct", "right", "pass"), 1.0),
    **dict.fromkeys(("no", "false", "incorrect", "wrong", "fail"), 0.0),
}
_NUMBER = re.compile(
    r"""
    (?P<digits>
        [-+]? (?: [0-9]+ (?:[.,][0-9]*)? | \.[0-9]+ )   # 7, -0.25, 0,9, .5
        (?: e[-+]?[0-9]+ )?                             # 1e-05
    )
    \s* (?P<percent>%)?
    """,
    re.VERBOSE,
)
_BOTH_MARKS = re.compile(
    r"""
    [-+]?[1-9][0-9]{0,2}
    (?P<thousands>[ .,'])[0-9]{3} (?:(?P=thousands)[0-9]{3})*
    (?!(?P=thousands))[.,][0-9]+        # 1,250.5 or 1.250,5 or 1 250,5
    """,
    re.VERBOSE,
)
# As spreadsheets abbreviate them in English, German, Dutch and the Romance languages.
_MONTH = r"""
    (?: janv? | ene | gen | feb | f[eé]vr? | mars? | mär | mrz | mrt | a[bpv]r | ma[giy] | mei
      | jui?n | giu | jui?l | lug | aug | ago | août | sept? | set | o[cktu]t | nov | d[eé][cz]
      | dic ) \.?
"""
_SHORT_DATE = re.compile(
    rf"""
      [0-9]{{1,2}} (?:[-/]|\.\ ) {_MONTH} (?:-[0-9]{{2}})?      # 04-Mar, 04. Mär, 04-Mar-25
    | {_MONTH} -[0-9]{{2}}                                      # Mar-25
    | [-0-9]{{10}}\ 00:00:00                                    # 2025-03-04 00:00:00
    """,
    re.VERBOSE | re.IGNORECASE,
)


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, in the way of a file or of a data frame."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or marks a missing value as R, pandas or a spreadsheet does."""
    return text.strip() in ("", "NA", "NaN", "nan", "<NA>", "#N/A", "NULL")


def is_spreadsheet_date(cell: object) -> bool:
    """Whether a cell is a date in a form that spreadsheets write and people hardly do."""
    if isinstance(cell, SheetDate):
        return True
    return isinstance(cell, str) and _SHORT_DATE.fullmatch(cell.strip()) is not None


def is_list(value: Any) -> bool:
    """Whether a value is a list, a tuple or an array."""
    return isinstance(value, (list, tuple)) or bool(getattr(value, "ndim", 0))


def as_text(value: Any, field: str) -> str:
    """Text in one Unicode form and with one kind of line end; numbers are written out."""
    if isinstance(value, str):
        if not value.isascii():
            # A reply cut off inside an emoji leaves half a pair, which no file could store.
            value = unicodedata.normalize("NFC", well_formed(value))
        return value.replace("\r\n", "\n").replace("\r", "\n") if "\r" in value else value
    if is_blank(value):
        return ""
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value)) if value.is_integer() else format(Decimal(str(value)), "f")
    if isinstance(value, Real | Decimal):
        return str(value)
    raise CredaxError(f"the {field} must be text or a number, not {excerpt(value)}")


def as_name(value: Any, field: str) -> str:
    """A short text such as an id, without the spaces around it."""
    name = as_text(value, field).strip()
    if len(name) > MAX_NAME_CHARACTERS:
        raise CredaxError(f"the {field} is longer than {MAX_NAME_CHARACTERS:,} characters")
    return name


def as_count(value: Any, field: str) -> int:
    """A whole number from 0; 0 if the cell is empty."""
    if value is None:
        return 0
    text = as_name(value, field).removesuffix(".0") or "0"
    if not re.fullmatch("[0-9]{1,6}", text):
        raise CredaxError(f"the {field} must be a whole number from 0, not {excerpt(value)}")
    return int(text)


def as_kind(value: Any) -> str:
    """One of `KINDS`, from its name in any case. "math" is "maths"."""
    name = unicodedata.normalize("NFKC", str(value)).strip().rstrip(".").casefold()
    kind = "maths" if name == "math" else name
    check_kind(kind)
    return kind


def unpacked(value: Any) -> Any:
    """The list or object that an array holds, or that a cell holds as JSON or Python text."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, _printed_array, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(value.strip())
    return value


def _printed_array(text: str) -> list[str]:
    """NumPy prints texts with no commas between them, and Python would join those into one."""
    if not re.fullmatch(rf"\[(?:{_QUOTED}\s*+)++\]", text):
        raise ValueError(text)
    return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]


def as_choices(value: Any) -> dict[str, str]:
    """Each option's text by its label in the file. A plain list is labelled A, B, C..."""
    if is_blank(value := unpacked(value)):
        return {}
    labels, texts = _labels_and_texts(value)
    if len(texts) > MAX_CHOICES:
        raise CredaxError(
            f"there are {len(texts)} choices, and at most {MAX_CHOICES} can have a letter"
        )
    letters = list(ascii_uppercase[: len(texts)])
    labels = labels if labels and all(labels) else letters
    if len(labels) != len(texts) or len(set(labels)) < len(labels):
        raise CredaxError(f"each choice needs a label of its own, but found {excerpt(labels)}")
    options = list(zip(labels, texts, strict=True))
    if sorted(labels) == letters:
        options.sort()
    while options and not options[-1][1]:  # a table has more columns than this row has options
        options.pop()
    if len(options) == 1:
        raise CredaxError(f"there is only one choice, {excerpt(options[0][1])}")
    return dict(options)


def _labels_and_texts(choices: Any) -> tuple[list[str], list[str]]:
    """From a list of texts, from {label: text}, or from either of ARC's two layouts."""
    labels, texts = None, choices
    if isinstance(choices, Mapping) and "text" in choices:
        labels, texts = unpacked(choices.get("label")), unpacked(choices["text"])
    elif isinstance(choices, Mapping):
        labels, texts = list(choices), list(choices.values())
    elif is_list(choices) and all(isinstance(each, dict) for each in choices):
        labels, texts = [c.get("label") for c in choices], [c.get("text", c) for c in choices]
    if not is_list(texts):
        raise CredaxError(
            f'the choices must be a list such as ["red", "green"], not {excerpt(choices)}'
        )
    names = [as_name(label, "option's label").upper() for label in labels or ()]
    return names, [as_text(text, "option").strip() for text in texts]


def as_images(value: Any, folder: Path) -> list[str]:
    """URLs as they are, stored bytes as data URLs, and paths made absolute from `folder`."""
    if is_blank(value := unpacked(value)):
        return []
    if isinstance(value, list | tuple):
        return [image for item in value for image in as_images(item, folder)]
    if isinstance(value, Mapping) and isinstance(data := value.get("bytes"), bytes):
        kind = image_format(data) or "jpeg"
        return [data_url(data, kind)]
    if not isinstance(value, str | Path):
        raise CredaxError(f"an image must be a path or a URL, not {excerpt(value)}")
    name = str(value).strip()
    if name.startswith(IMAGE_URLS):
        return [name]
    # Images are sent to servers, so a data file must not be able to name any other local file.
    kind = mimetypes.guess_type(name)[0] or ""
    if not kind.startswith("image/") and not name.lower().endswith(".webp"):
        raise CredaxError(f"the image {excerpt(name)} is neither a URL nor an image file's name")
    path = (folder / as_name(name, "image's path")).absolute()
    if not path.is_file():
        raise CredaxError(f"the image {path} does not exist")
    refuse_past(MAX_IMAGE_BYTES, path.stat().st_size, f"bytes in {path}", "scale the image down")
    return [str(path)]


def as_answer(value: Any) -> Any:
    """A given answer as text, or None if it is blank. Its spaces may count, so they stay."""
    if value is NOT_GIVEN:
        return NOT_GIVEN
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | dict):
        value = repr(value)
    text = as_text(value, "answer")
    return text if text.strip() else None


def as_steps(value: Any) -> tuple[str, ...]:
    steps = unpacked(value)
    if is_blank(steps):
        return ()
    if not is_list(steps):
        raise CredaxError(f"the steps must be a list of texts, not {excerpt(value)}")
    return tuple(as_text(step, "step") for step in steps)


def _as_score(value: Any, scorer: str) -> float | None:
    """A number, a yes/no verdict as 1 or 0, or None for a gap."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if is_blank(value):
        return None
    number = math.inf
    if isinstance(value, Real | Decimal):
        with suppress(OverflowError):
            number = float(value)
    elif isinstance(value, str):
        text = unicodedata.normalize("NFKC", value).strip().casefold().replace("−", "-")
        if marks := _BOTH_MARKS.fullmatch(text):
            text = text.replace(marks["thousands"], "")
        if text in _GAPS:
            return None
        match = _NUMBER.fullmatch(text)
        if match and not ("," in text and READS_TWO_WAYS.fullmatch(text)):
            number = float(match["digits"].replace(",", ".")) / (100 if match["percent"] else 1)
        else:
            number = _VERDICTS.get(text.rstrip("."), math.inf)
    if not math.isfinite(number):
        raise CredaxError(
            f"the score {excerpt(scorer)} is {excerpt(value)}; write a finite number such as "
            "1250.5, or yes or no, or leave it empty"
        )
    return number


def as_scores(value: Any, column: str) -> dict[str, float]:
    """Each scorer's score, without the gaps. A lone score takes its column's name."""
    scores = {name: _as_score(each, name) for name, each in _by_scorer(value, column).items()}
    return {name: score for name, score in scores.items() if score is not None}


def as_step_scores(value: Any, column: str) -> dict[str, tuple[float | None, ...]]:
    """Each scorer's list of scores. A lone list takes its column's name."""
    found = {}
    for name, listed in _by_scorer(value, column).items():
        listed = unpacked(listed)
        if is_blank(listed):
            continue
        if not is_list(listed):
            raise CredaxError(
                f"the step scores {excerpt(name)} must be a list such as [0.9, 0.4], "
                f"not {excerpt(listed)}"
            )
        if listed:
            found[name] = tuple(_as_score(score, name) for score in listed)
    return found


def _by_scorer(value: Any, column: str) -> dict[str, Any]:
    value = unpacked(value)
    if not isinstance(value, Mapping):
        return {column: value}
    named = {as_name(name, "scorer's name"): each for name, each in value.items()}
    if "" in named or len(named) < len(value):
        raise CredaxError(f"each scorer needs a name of its own, but found {excerpt(list(value))}")
    return named
