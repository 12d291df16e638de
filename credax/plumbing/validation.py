"""pydantic's findings, worded for a user."""

from pydantic import ValidationError

_WORDING = {
    "Input should be '": "must be one of '",
    "Input should": "must",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
}


def first_fault(error: ValidationError) -> str:
    """The first thing that is wrong, such as "beta must be a finite number, not nan"."""
    fault = error.errors()[0]
    where = ".".join(map(str, fault["loc"]))
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["msg"].startswith("Input should be") and where:
        must = fault["msg"]
        for theirs, ours in _WORDING.items():
            must = must.replace(theirs, ours, 1)
        return f"{where} {must}, not {fault['input']!r:.60}"
    else:
        cause = fault["msg"]
    return f"{where}: {cause}" if where else cause
