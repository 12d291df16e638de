"""How figures are written in the tables of an evaluation. Shares are shown as percentages."""

import math

from credax.plumbing.printing import span
from credax.runs.evaluation.printers import Figure


def count(value: int) -> Figure:
    return Figure(f"{value:,}", {"": value})


def number(value: float, digits: int = 3, signed: bool = False) -> Figure:
    text = "n/a" if math.isnan(value) else f"{value:{'+' if signed else ''}z.{digits}f}"
    return Figure(text, {"": value})


def percent(share: float, signed: bool = False) -> Figure:
    # Summation error is dropped first, or one share could round two ways in two tables.
    return number(100 * round(float(share), 10), 1, signed)


def estimate(share: float, error: float) -> Figure:
    """A percentage with its standard error."""
    return Figure(f"{percent(share)} ± {percent(error)}", {"": 100 * share, "s.e.": 100 * error})


def ranged(share: float, low: float, high: float) -> Figure:
    """A percentage with its interval."""
    ends = percent_interval(low, high, signed=False)
    text = "n/a" if math.isnan(share) else f"{percent(share)} {ends}"
    return Figure(text, {"": 100 * share, **ends.parts})


def percent_interval(low: float, high: float, signed: bool = True) -> Figure:
    text = "n/a" if math.isnan(low + high) else span(100 * low, 100 * high, 1, signed)
    return Figure(text, {"low": 100 * low, "high": 100 * high})


def lead_in_words(first: str, second: str, lead: float, low: float, high: float) -> str:
    """One sentence on whether a difference of accuracies is more than noise."""
    points = percent(abs(lead)).text
    side = "ahead of" if lead > 0 else "behind"
    gap = "level with" if points == "0.0" else f"{points} points {side}"
    verdict = "more than noise" if low > 0 or high < 0 else "within noise"
    return (
        f"{first} is {gap} {second}, which is {verdict} "
        f"(95% interval {percent_interval(low, high)})."
    )
