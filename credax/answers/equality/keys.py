"""What is compared in place of an answer's spelling."""

from collections import Counter
from collections.abc import Hashable
from fractions import Fraction
from typing import NamedTuple

from credax.plumbing.limits import MAX_FORMULA_DIGITS

PLACES = MAX_FORMULA_DIGITS + 20


class Meaning(NamedTuple):
    """Answers with one `key` are the same.

    `abridged` are the keys of answers that leave something out, and may be meant for this one:
    4210 for 4210_5.
    """

    key: Hashable
    abridged: frozenset[Hashable] = frozenset()


def number_key(value: Fraction) -> Hashable:
    """The key that any formula with this value has too: its real and imaginary part, rounded."""
    if 0 < abs(value) * 10**MAX_FORMULA_DIGITS < 1:
        return value
    return round(value * 10**PLACES), 0


def list_key(keys: list[Hashable]) -> Hashable:
    """The key of several values in no order, such as the roots of an equation."""
    if len(keys) == 1:
        return keys[0]
    return "list", frozenset(Counter(keys).items())
