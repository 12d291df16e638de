"""Scores as people record them, to finite numbers and gaps."""

import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

from credax.errors import CredaxError
from credax.inputs.fields.spreadsheets import READS_TWO_WAYS
from credax.inputs.fields.values import as_name, is_blank, is_list, unpacked
from credax.inputs.rows import excerpt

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


def as_score(value: Any, scorer: str) -> float | None:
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
    scores = {name: as_score(each, name) for name, each in _by_scorer(value, column).items()}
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
            found[name] = tuple(as_score(score, name) for score in listed)
    return found


def _by_scorer(value: Any, column: str) -> dict[str, Any]:
    value = unpacked(value)
    if not isinstance(value, Mapping):
        return {column: value}
    named = {as_name(name, "scorer's name"): each for name, each in value.items()}
    if "" in named or len(named) < len(value):
        raise CredaxError(f"each scorer needs a name of its own, but found {excerpt(list(value))}")
    return named
