"""Which of a record's keys or columns holds which field of a question."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from string import ascii_lowercase
from typing import Any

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
    "aliases": ("aliases",),
    "kind": ("kind",),
    "classes": ("classes",),
    "classes_found": ("classesfound",),
    "answer_at": ("answerat",),
    "answer_pattern": ("answerpattern",),
    "abstain": ("abstain",),
    "fields": ("fields",),
    "group": ("group", "subject", "category", "subset", "topic"),
    "images": ("images", "image"),
    "split": ("split",),
    "candidates": ("candidates",),
    "agent": ("agent", "generator", "model", "modelname"),
    "text": ("text", "output", "response", "completion", "reply"),
    "round": ("round",),
    "sample": ("sample",),
}  # fmt: skip
# What a reply may have beside its text.
DETAILS = {
    "answer": ("answer",),
    "scores": ("scores", "score"),
    "steps": ("steps",),
    "step_scores": ("stepscores",),
}
NO_COLUMN = "none"
_FIELDS = (*_NAMES, *DETAILS)
_CANDIDATE_NAMES = {field: _NAMES[field] for field in ("agent", "text", "round")} | DETAILS
_SEVERAL = ("choices", "candidates", "images")
_NEVER_GUESSED = ("question", "gold")
_OPTION = re.compile(r"(?:option|choice|answer)?([a-z])|(?:option|choice)([0-9]{1,2})")
_WRONG_OPTION = re.compile(r"incorrectanswer[0-9]")
_GPQA_NAMES = {"id": "Record ID", "group": "High-level domain"}
_KEYS_SHOWN = 12

Layout = dict[str, tuple[str, ...]]


def parse_columns(options: Iterable[str] | None) -> dict[str, str]:
    """Turn the command line's `FIELD=NAME` options into the `columns` of `read_questions`."""
    columns = {}
    for option in options or ():
        field, _, name = (part.strip() for part in option.partition("="))
        field = field.lower().replace("-", "_")
        field = "scores" if field == "score" else field
        if not name or field in columns:
            raise CredaxError(
                f"--column {option}: give each field once, as FIELD=NAME, such as question=Prompt"
            )
        columns[field] = name
    check_fields(columns)
    return columns


def check_fields(columns: Mapping[str, str]) -> None:
    """Raise if `columns` names a field that does not exist."""
    if unknown := [field for field in columns if field not in _FIELDS]:
        raise CredaxError(f"there is no field {unknown[0]!r}; the fields are {', '.join(_FIELDS)}")


def header_score(cells: Sequence[str], columns: Mapping[str, str]) -> int:
    """How many cells of a row are known column names; 0 if none names the question."""
    names = {plain_name(cell) for cell in cells}
    given = {plain_name(name) for name in columns.values()}
    questions = _NAMES["question"]
    if "question" in columns:  # the name, or the start of a dotted path
        questions = (plain_name(columns["question"]), plain_name(columns["question"].split(".")[0]))
    if names.isdisjoint(questions):
        return 0
    return len(names & given.union(questions, *_NAMES.values())) + bool(_option_columns(cells))


def find_layout(data: Mapping[str, Any], columns: Mapping[str, str]) -> Layout:
    """The keys that hold each field: those named in `columns`, else those with a usual name."""
    return _layout(tuple(data), tuple(columns.items()))


@lru_cache(maxsize=256)
def _layout(all_keys: tuple[Any, ...], named: tuple[tuple[str, str], ...]) -> Layout:
    keys, columns = [key for key in all_keys if isinstance(key, str)], dict(named)
    layout = named_layout(keys, columns)
    taken = {key for found in layout.values() for key in found}
    # A reply's "answer" or "label" could pass for the gold, unless each reply has its own.
    if "candidates" not in columns and not find_key(keys, "candidates"):
        details = [name for field in DETAILS for name in columns.get(field, "").split(",") if name]
        taken |= {key for name in details if (key := find_key(keys, name))}
    free = [key for key in keys if key not in taken]
    if wrong := tuple(key for key in free if _WRONG_OPTION.fullmatch(plain_name(key))):
        layout = {field: (key,) for field, key in _GPQA_NAMES.items() if key in free} | layout
        layout["wrong_options"] = wrong
        if "answer" in free:  # a harness has lettered the options, and this is the right letter
            layout.setdefault("gold", ("answer",))
    for field, names in _NAMES.items():
        if field in layout or (field == "gold" and "gold_index" in layout):
            continue
        found = [key for name in names for key in free if plain_name(key) == name]
        if len(found) > 1 and _are_rivals(field, *found[:2]):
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


def cells_of(data: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """Each field's cell, or the list of its cells if it has several. ARC's are taken apart."""
    fields = {
        field: data[keys[0]] if len(keys) == 1 else [data[key] for key in keys]
        for field, keys in layout.items()
    }
    if isinstance(nested := fields.get("question"), dict) and "stem" in nested:
        fields |= {"question": nested["stem"], "choices": nested.get("choices")}
    return fields


def named_layout(keys: Sequence[str], columns: Mapping[str, str]) -> Layout:
    """The keys that `columns` names for the fields of a question."""
    return {field: _named(keys, field, name) for field, name in columns.items() if field in _NAMES}


def _are_rivals(field: str, first: str, second: str) -> bool:
    """Whether the user has to choose between two keys, of which `first` has the better name."""
    if field in ("kind", "aliases", "classes", "abstain", "fields"):
        return False  # other tools' keys of these names must not stop a file from opening
    if plain_name(first) == plain_name(second):
        return True
    return field in _NEVER_GUESSED and plain_name(first) != field


@lru_cache(maxsize=256)
def candidate_layout(keys: tuple[Any, ...]) -> dict[str, str]:
    """The key that holds each field of a candidate."""
    layout = {}
    for field, names in _CANDIDATE_NAMES.items():
        found = [
            key
            for name in names
            for key in keys
            if isinstance(key, str) and plain_name(key) == name
        ]
        if field not in DETAILS and len(found) > 1 and plain_name(found[0]) == plain_name(found[1]):
            raise CredaxError(f"both {found[0]!r} and {found[1]!r} could hold the {field}")
        if found:
            layout[field] = found[0]
    return layout


def find_key(keys: Collection[Any], name: str) -> str | None:
    """The key that is `name`, or else the only one that differs just in case and punctuation."""
    if name in keys:
        return name
    matches = [key for key in keys if isinstance(key, str) and plain_name(key) == plain_name(name)]
    return matches[0] if len(matches) == 1 else None


def list_keys(keys: Iterable[str]) -> str:
    """The first few keys, quoted, for a message."""
    names = [excerpt(key) for key in keys]
    if len(names) > _KEYS_SHOWN:
        names[_KEYS_SHOWN:] = ["..."]
    return ", ".join(names) or "nothing"


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """In lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def _named(keys: Sequence[str], field: str, name: str) -> tuple[str, ...]:
    names = name.split(",") if field in _SEVERAL and name not in keys else [name]
    found = []
    for wanted in names:
        key = find_key(keys, wanted)
        if key is None:
            raise CredaxError(
                f"no single column is named {wanted!r} for the {field}; found {list_keys(keys)}"
            )
        found.append(key)
    return tuple(found)


def _option_columns(keys: Sequence[str]) -> tuple[str, ...]:
    """Columns A, B, C..., option_a, option_b... or choice1, choice2..., in that order."""
    by_label = {
        match[1] or str(int(match[2])): key
        for key in keys
        if (match := _OPTION.fullmatch(plain_name(key)))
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
