"""What the text alone tells about a candidate or a claim.

Features lie in about [-1, 1], and those that are 0 are left out. None reads an agent's name or
the gold answer. Their weights, signs included, come from a calibration.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import fmean

from credax.answers.numbers.numerals import as_float, is_number
from credax.answers.words import overlap
from credax.claims.merging import MergedClaim
from credax.claims.options import REASONING_LENGTH, option_features
from credax.claims.replies import Givens, ParsedReply
from credax.claims.statements import REMEMBERED

CANDIDATE_FEATURES = (
    "round",
    "same_answer",
    "independent_routes",
    "failed_arithmetic",
    "checked_arithmetic",
    "unused_numbers",
    "dead_end",
    "odd_answer",
    "unsupported_answer",
    "option_matches_result",
    "option_matches_words",
    "ends_on_option",
    "hedging",
    "length",
    "relative_steps",
)
CLAIM_FEATURES = ("failed_arithmetic", "checked_arithmetic", "odd_result", "final_step")

_HEDGE = re.compile(
    r"closest|not (?:in the|among|listed|one of|provided|an option|possible)|none of the|mistake"
    r"|error|however|assum|seems|unclear|apolog|typo|can(?:not|['’]t)|make sense"
)
_SAME_ROUTE = 0.6  # the overlap of results from which two replies took one route
_ROUTES_COMPARED = 10  # for each reply, which keeps the work linear
_LAST_ROUND = 4  # later rounds count as this one


def candidate_features(givens: Givens, replies: Sequence[ParsedReply]) -> list[dict[str, float]]:
    """The features of each reply to one question."""
    allies = defaultdict(list)
    for reply in replies:
        allies[reply.answer].append(reply)
    steps = [math.log1p(len(reply.statements)) / 2 for reply in replies]
    others, all_steps = len(replies) - 1, sum(steps)
    features = []
    for reply, own_steps in zip(replies, steps, strict=True):
        found = _of_steps(givens, reply) | _of_answer(givens, reply)
        found["round"] = min(reply.candidate.round, _LAST_ROUND) / 2
        found["hedging"] = bool(_HEDGE.search(reply.text[-REASONING_LENGTH:].lower()))
        found["length"] = _clip(math.log1p(len(reply.text)) / 2 - 3)
        if others and reply.answer is not None:
            found["same_answer"] = (len(allies[reply.answer]) - 1) / others
            found["relative_steps"] = _clip(own_steps - (all_steps - own_steps) / others)
            found["independent_routes"] = _has_other_route(reply, allies[reply.answer])
        features.append({name: float(value) for name, value in found.items() if value})
    return features


def claim_features(node: MergedClaim) -> dict[str, float]:
    """The features of one claim."""
    statement = node.statement
    result = statement.result
    found = {
        "failed_arithmetic": statement.arithmetic is False,
        "checked_arithmetic": statement.arithmetic is True,
        "odd_result": result is not None and _is_odd(result),
        "final_step": statement.arithmetic is not False
        and result is not None
        and any(result == _value(reply.answer) for reply in node.makers),
    }
    return {name: 1.0 for name, value in found.items() if value}


def _clip(value: float) -> float:
    return max(-1.0, min(value, 1.0))


def _is_odd(value: float) -> bool:
    return value <= 0 or not value.is_integer()


@lru_cache(maxsize=REMEMBERED)
def _value(answer: str | None) -> float | None:
    return as_float(Fraction(answer)) if answer and is_number(answer) else None


def _of_steps(givens: Givens, reply: ParsedReply) -> dict[str, float]:
    steps = [statement for statement in reply.statements if statement.result is not None]
    if not steps:
        return {}
    # Walk back from the step that gives the answer, to find all that went into it.
    value = _value(reply.answer)
    last = max((i for i, step in enumerate(steps) if step.result == value), default=len(steps) - 1)
    needed = {steps[last].result}
    for step in reversed(steps[: last + 1]):
        if step.result in needed:
            needed.update(step.operands)
    unused = {
        number for number in givens.numbers - {0, 1} if needed.isdisjoint(_forms_in_use(number))
    }
    return {
        "failed_arithmetic": reply.fails,
        "checked_arithmetic": fmean([step.arithmetic is True for step in steps]),
        # A number that the question spells out is less surely meant to be used.
        "unused_numbers": bool(unused) / 2 + bool(unused & givens.digits) / 2,
        "dead_end": any(step.operators and step.result not in needed for step in steps),
    }


def _forms_in_use(number: float) -> tuple[float, ...]:
    """A question's 20 may go into a step as a percentage, a rise, a discount or a twentieth."""
    return number, number / 100, 1 + number / 100, (100 - number) / 100, 1 / number


def _of_answer(givens: Givens, reply: ParsedReply) -> dict[str, float]:
    if givens.options and reply.answer in givens.options.texts:  # and so is no set of several
        return option_features(givens.options, reply.answer, reply.text, reply.statements)
    value = _value(reply.answer)
    if value is None or givens.options:
        return {}
    return {
        "odd_answer": _is_odd(value),
        "unsupported_answer": value not in reply.results and value not in givens.numbers,
    }


def _has_other_route(reply: ParsedReply, allies: Sequence[ParsedReply]) -> bool:
    """Whether two sound replies reach one answer through mostly different results."""
    if reply.fails or not reply.results:
        return False
    sound = [ally for ally in allies[:_ROUTES_COMPARED] if ally.results and not ally.fails]
    return any(overlap(reply.results, ally.results) < _SAME_ROUTE for ally in sound)
