"""Dotted paths in the user's column names, such as `doc.answer` or `choices.0.text`."""

from collections.abc import Iterable, Mapping
from typing import Any

from credax.inputs.fields.columns import find_key
from credax.inputs.fields.values import is_list, unpacked


def dotted_names(columns: Mapping[str, str]) -> list[str]:
    """The names in `columns` that may be paths. One field may have several, between commas."""
    names = (name.strip() for listed in columns.values() for name in listed.split(","))
    return [name for name in names if "." in name]


def at_paths(data: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The value at each of `names` that leads to one, and is not itself a key of `data`."""
    found = {}
    for name in names:
        if find_key(data, name) is None:
            try:
                found[name] = _follow(data, name.split("."))
            except LookupError:
                continue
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
