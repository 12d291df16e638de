"""Which of a record's keys, columns or dotted paths holds which field of a question."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from string import ascii_lowercase
from typing import Any

from credax.errors import CredaxError
from credax.inputs.fields.values import is_list, unpacked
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
# Other tools use these names too, so two keys with one of them must not stop a file from opening.
_COMMON_WORDS = ("kind", "aliases", "classes", "abstain", "fields", *DETAILS)
_OPTION = re.compile(r"(?:option|choice|answer)?([a-z])|(?:option|choice)([0-9]{1,2})")
_WRONG_OPTION = re.compile(r"incorrectanswer[0-9]")
_GPQA_NAMES = {"id": "Record ID", "group": "High-level domain"}
_KEYS_SHOWN = 12

Layout = dict[str, tuple[str, ...]]


def parse_columns(options: Iterable[str] | None) -> dict[str, str]:
    """Turn the command line's `FIELD=NAME` options into the `columns` of `read_questions`."""
    columns: dict[str, str] = {}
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
        taken |= {key for name in detail_names(columns) if (key := find_key(keys, name))}
    free = [key for key in keys if key not in taken]
    if wrong := tuple(key for key in free if _WRONG_OPTION.fullmatch(plain_name(key))):
        layout = {field: (key,) for field, key in _GPQA_NAMES.items() if key in free} | layout
        layout["wrong_options"] = wrong
        if "answer" in free:  # a harness has lettered the options, and this is the right letter
            layout.setdefault("gold", ("answer",))
    for field, names in _NAMES.items():
        if field in layout or (field == "gold" and "gold_index" in layout):
            continue
        if key := _usual_key(field, names, free, f"; choose with --column {field}=NAME"):
            layout[field] = (key,)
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
    layout: Layout = {}
    for field, listed in columns.items():
        names = listed.split(",") if field in _SEVERAL and listed not in keys else [listed]
        for name in names if field in _NAMES else ():
            if (key := find_key(keys, name)) is None:
                found = f"found {list_keys(keys)}"
                raise CredaxError(f"no single column is named {name!r} for the {field}; {found}")
            layout[field] = (*layout.get(field, ()), key)
    return layout


def _usual_key(
    field: str, names: Sequence[str], keys: Sequence[str], remedy: str = ""
) -> str | None:
    """The key with the best of a field's `names`. Between two that are as good, the user picks."""
    found = [key for name in names for key in keys if plain_name(key) == name]
    if len(found) > 1 and field not in _COMMON_WORDS:
        best, second = map(plain_name, found[:2])
        if best == second or (field in _NEVER_GUESSED and best != field):
            raise CredaxError(f"both {found[0]!r} and {found[1]!r} could hold the {field}{remedy}")
    return found[0] if found else None


@lru_cache(maxsize=256)
def candidate_layout(all_keys: tuple[Any, ...]) -> dict[str, str]:
    """The key that holds each field of a candidate."""
    keys = [key for key in all_keys if isinstance(key, str)]
    found = {field: _usual_key(field, names, keys) for field, names in _CANDIDATE_NAMES.items()}
    return {field: key for field, key in found.items() if key}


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


def _option_columns(keys: Sequence[str]) -> tuple[str, ...]:
    """Columns A, B, C..., option_a, option_b... or choice1, choice2..., in that order."""
    by_label = {
        match[1] or str(int(match[2])): key
        for key in keys
        if (match := _OPTION.fullmatch(plain_name(key)))
    }
    for labels in (ascii_lowercase, map(str, range(100)), map(str, range(1, 100))):
        found = tuple(by_label[label] for label in takewhile(by_label.__contains__, labels))
        if len(found) > 1:
            return found
    return ()


def detail_names(columns: Mapping[str, str]) -> list[str]:
    """The names in `columns` for what a reply has beside its text."""
    return [name for detail in DETAILS for name in columns.get(detail, "").split(",") if name]


def dotted_names(columns: Mapping[str, str]) -> list[str]:
    """The names in `columns` that may be paths. One field may have several, between commas."""
    names = (name.strip() for listed in columns.values() for name in listed.split(","))
    return [name for name in names if "." in name]


def at_paths(data: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The value at each of `names` that leads to one, and is not itself a key of `data`."""
    found = {}
    for name in names:
        if find_key(data, name) is None:
            with suppress(LookupError):
                found[name] = _follow(data, name.split("."))
    return found


def _follow(value: Any, steps: list[str]) -> Any:
    """A number picks from a list, and a key is looked up in each of its items. Null stays null."""
    if not steps or value is None:
        return value
    value, (step, *rest) = unpacked(value), steps
    if isinstance(value, Mapping):
        return _follow(value[find_key(value, step) or step], rest)
    if not is_list(value):
        raise LookupError(step)
    if step.removeprefix("-").isdecimal():
        return _follow(value[int(step)], rest)
    return [_follow(item, steps) for item in value]
