"""Which of a record's keys or columns holds which field of a question."""

import re
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase

from credax.errors import CredaxError
from credax.inputs.rows import excerpt

# Names are compared in lower case, without spaces and punctuation. A field's own name comes first.
_NAMES = {
    "id": ("id", "questionid", "qid", "uid", "uniqueid", "idx"),
    "question": ("question", "questiontext", "problem", "prompt", "query", "input"),
    "choices": ("choices", "options"),
    "gold": (
        "gold", "answer", "answerkey", "goldanswer", "correctanswer", "expectedanswer",
        "groundtruth", "target", "label",
    ),
    "gold_index": ("goldindex",),
    "group": ("group", "subject", "category", "subset", "topic"),
    "images": ("images", "image"),
    "split": ("split",),
    "candidates": ("candidates",),
    "agent": ("agent", "generator", "model", "modelname"),
    "text": ("text", "output", "response", "completion", "reply"),
    "round": ("round",),
    "sample": ("sample",),
}  # fmt: skip
_SEVERAL = ("choices", "candidates", "images")
_NEVER_GUESSED = ("question", "gold")
_OPTION = re.compile(r"(?:option|choice|answer)?([a-z])|(?:option|choice)([0-9]{1,2})")

Layout = dict[str, tuple[str, ...]]


def parse_columns(options: Iterable[str] | None) -> dict[str, str]:
    """Turn the command line's `FIELD=NAME` options into the `columns` of `read_questions`."""
    columns = {}
    for option in options or ():
        field, _, name = (part.strip() for part in option.partition("="))
        if not name or field.lower() in columns:
            raise CredaxError(
                f"--column {option}: give each field once, as FIELD=NAME, such as question=Prompt"
            )
        columns[field.lower()] = name
    check_fields(columns)
    return columns


def check_fields(columns: Mapping[str, str]) -> None:
    if unknown := [field for field in columns if field not in _NAMES]:
        raise CredaxError(f"there is no field {unknown[0]!r}; the fields are {', '.join(_NAMES)}")


def header_score(cells: Sequence[str], columns: Mapping[str, str]) -> int:
    """How many cells of a row are known column names; 0 if none names the question."""
    names = {_plain(cell) for cell in cells}
    given = {_plain(name) for name in columns.values()}
    questions = [_plain(columns["question"])] if "question" in columns else _NAMES["question"]
    if names.isdisjoint(questions):
        return 0
    return len(names & given.union(*_NAMES.values())) + bool(_option_columns(cells))


def find_layout(keys: Sequence[str], columns: Mapping[str, str]) -> Layout:
    """The keys that hold each field: those named in `columns`, else those with a usual name."""
    layout = {field: _named(keys, field, name) for field, name in columns.items()}
    taken = {key for found in layout.values() for key in found}
    free = [key for key in keys if key not in taken]
    for field, names in _NAMES.items():
        if field in layout or (field == "gold" and "gold_index" in layout):
            continue
        found = [key for name in names for key in free if _plain(key) == name]
        if len(found) > 1 and (
            _plain(found[0]) == _plain(found[1])
            or (field in _NEVER_GUESSED and _plain(found[0]) != field)
        ):
            raise CredaxError(
                f"both {found[0]!r} and {found[1]!r} could hold the {field}; "
                f"choose with --column {field}=NAME"
            )
        if found:
            layout[field] = (found[0],)
    if "choices" not in layout and (options := _option_columns(free)):
        layout["choices"] = options
    # Without an agent beside it, a column such as "output" is as likely a reference solution.
    if "text" not in columns and ("agent" not in layout or "candidates" in layout):
        layout.pop("text", None)
    return layout


def list_keys(keys: Iterable[str]) -> str:
    names = [excerpt(key) for key in keys]
    return ", ".join(names[:12] + ["..."] * (len(names) > 12)) or "nothing"


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _named(keys: Sequence[str], field: str, name: str) -> tuple[str, ...]:
    names = name.split(",") if field in _SEVERAL and name not in keys else [name]
    found = []
    for wanted in names:
        matches = [wanted] if wanted in keys else [k for k in keys if _plain(k) == _plain(wanted)]
        if len(matches) != 1:
            raise CredaxError(
                f"no single column is named {wanted!r} for the {field}; found {list_keys(keys)}"
            )
        found += matches
    return tuple(found)


def _option_columns(keys: Sequence[str]) -> tuple[str, ...]:
    """Columns A, B, C..., option_a, option_b... or choice1, choice2..., in that order."""
    by_label = {
        match[1] or str(int(match[2])): key
        for key in keys
        if (match := _OPTION.fullmatch(_plain(key)))
    }
    for labels in (ascii_lowercase, map(str, range(100)), map(str, range(1, 100))):
        found = []
        for label in labels:
            if label not in by_label:
                break
            found.append(by_label[label])
        if len(found) > 1:
            return tuple(found)
    return ()
