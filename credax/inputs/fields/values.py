"""Cells and JSON values, as people save them, to the checked fields of a question."""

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
from credax.errors import CredaxError
from credax.inputs.rows import excerpt
from credax.plumbing.images import IMAGE_URLS, MAX_IMAGE_BYTES, data_url, image_format
from credax.plumbing.limits import MAX_CHOICES, refuse_past
from credax.plumbing.text import well_formed

MAX_NAME_CHARACTERS = 1_000

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, in the way of a file or of a data frame."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or marks a missing value as R, pandas or a spreadsheet does."""
    return text.strip() in ("", "NA", "NaN", "nan", "<NA>", "#N/A", "NULL")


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
