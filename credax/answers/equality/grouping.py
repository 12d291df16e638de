"""The one test of equal answers, which puts the answers to a question in groups."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import NamedTuple

from credax.answers.equality.meanings import meaning
from credax.answers.numbers.numerals import is_number
from credax.answers.numbers.units import unit_parts
from credax.answers.phrases.values import Answer


class _Identity(NamedTuple):
    """All that counts of an answer. `variable` is empty unless its value goes by several."""

    value: Hashable
    variable: str
    unit: frozenset[Hashable]


def fullest_answers(answers: Collection[Answer], kind: str, question: str) -> dict[Answer, Answer]:
    """For each of these distinct answers, the one that stands for its group, whatever their order.

    An answer that leaves something out, such as a unit, joins a fuller one if only one fits it.
    """
    if len(answers) < 2 or _are_distinct_numbers(answers):
        return {answer: answer for answer in answers}
    # "12 angry men" is an amount by itself, and a title beside "12 Angry Men".
    titles = {answer.value.lower(): answer for answer in answers if not answer.unit}
    meant = {each: titles.get(each.whole.lower(), each) if each.unit else each for each in answers}
    meanings = {answer: meaning(meant[answer].value, kind, question) for answer in answers}
    variables: dict[Hashable, set[str]] = defaultdict(set)
    for answer in answers:
        variables[meanings[answer].key].update(filter(None, [answer.variable]))

    identities: dict[Answer, _Identity] = {}
    # The answers that a value may be meant for, and whether it is their own.
    wider: dict[Hashable, list[tuple[_Identity, bool]]] = defaultdict(list)
    for answer, (key, abridged) in meanings.items():
        variable = answer.variable if len(variables[key]) > 1 else ""
        identity = _Identity(key, variable, unit_parts(f"{answer.currency} {meant[answer].unit}"))
        identities[answer] = identity
        for value in {key, *abridged}:
            wider[value].append((identity, value == key))

    fuller = {
        own: {
            other
            for other, is_own_value in wider[own.value]
            if other != own and own.unit <= other.unit
            if not is_own_value or own.variable in ("", other.variable)
        }
        for own in identities.values()
    }
    standing = {identities[answer]: answer for answer in sorted(answers, reverse=True)}
    fullest = {}
    for answer, own in identities.items():
        tops = [other for other in fuller[own] if not fuller[other]]
        fullest[answer] = standing[tops[0] if len(tops) == 1 else own]
    return fullest


def are_same(first: Answer, second: Answer, kind: str, question: str = "") -> bool:
    """Whether two answers would form one group."""
    return len(set(fullest_answers({first, second}, kind, question).values())) == 1


def _are_distinct_numbers(answers: Collection[Answer]) -> bool:
    """The common case, which needs no further test since a number has one spelling."""
    return len({answer.value for answer in answers if is_number(answer.value)}) == len(answers)
