"""What the text alone tells about a candidate or a claim.

Features lie in about [-1, 1], and those that are 0 are left out. None reads an agent's name or
the gold answer. Their weights, signs included, come from a calibration.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from statistics import fmean

from credax.answers.numbers.expressions import tokenize
from credax.answers.numbers.numerals import as_float, is_number, numbers_in
from credax.answers.phrases.options import LONGEST_NAME, LetteredOptions
from credax.answers.replies.cleaning import spoken_part
from credax.answers.replies.conclusions import concluding_number
from credax.answers.replies.markers import find_marker
from credax.answers.words import content_words, overlap, sentences
from credax.claims.graph import StatedClaim
from credax.claims.statements import REMEMBERED, Givens, ParsedReply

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

_REASONING_LENGTH = 5000  # characters at the end of a reply in which its reasoning is looked at
_SENTENCES = 2  # on which a reasoning ends
_UNITS = [Fraction(10) ** power for power in range(-6, 7)]
# 0.4 rounds to 0 and 14 to 10, but a reply that ends on the one does not mean the other.
_MOST_ROUNDING = Fraction(1, 10)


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
        found["hedging"] = bool(_HEDGE.search(reply.text[-_REASONING_LENGTH:].lower()))
        found["length"] = _clip(math.log1p(len(reply.text)) / 2 - 3)
        if others and reply.answer is not None:
            found["same_answer"] = (len(allies[reply.answer]) - 1) / others
            found["relative_steps"] = _clip(own_steps - (all_steps - own_steps) / others)
            found["independent_routes"] = _has_other_route(reply, allies[reply.answer])
        features.append({name: float(value) for name, value in found.items() if value})
    return features


def claim_features(statement: StatedClaim, makers: Sequence[ParsedReply]) -> dict[str, float]:
    """The features of one claim, which the replies `makers` make."""
    result = statement.result
    found = {
        "failed_arithmetic": statement.arithmetic is False,
        "checked_arithmetic": statement.arithmetic is True,
        "odd_result": result is not None and _is_odd(result),
        "final_step": statement.arithmetic is not False
        and result is not None
        and any(result == _value(reply.answer) for reply in makers),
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
        return _of_option(givens.options, reply.answer, reply.text, reply.statements)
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


def _of_option(
    options: LetteredOptions, letter: str, text: str, statements: Sequence[StatedClaim]
) -> dict[str, float]:
    """How far a reply's reasoning bears out the option `letter` that it then names.

    A model whose result is not on offer still names a letter, and that letter is a guess.
    """
    reasoning, closing = _reasoning(spoken_part(text)[-_REASONING_LENGTH:])
    results = [abs(each.result) for each in statements if each.result is not None]
    if not (reasoning or closing or results):
        return {}
    numbers = numbers_in(reasoning)
    value = abs(as_float(Fraction(options.numbers[letter]))) if letter in options.numbers else None
    covered = _coverage(options, {*content_words(reasoning), *numbers})
    own = covered.pop(letter)
    reached = _reached(options, letter, closing)
    return {
        "option_matches_result": value is not None
        and any(math.isclose(value, last, rel_tol=1e-3) for last in numbers[-1:] + results[-1:]),
        "option_matches_words": own - max(covered.values(), default=0.0),
        "ends_on_option": 0 if reached is None else 1 if letter in reached else -1,
    }


@lru_cache(maxsize=REMEMBERED)
def _reasoning(text: str) -> tuple[str, list[str]]:
    """The sentences that announce no answer, and the last few before the last announcement."""
    unmarked, said, closing = [], [], None
    for start, end in sentences(text):
        marker = find_marker(sentence := text[start:end])
        part = sentence[: marker.start()] if marker else sentence
        # An announcement leaves a few words behind, such as "So the".
        if len(part.split()) > 2 or any(map(str.isdigit, part)):
            said.append(part)
        if marker:
            closing = said[-_SENTENCES:]
        else:
            unmarked.append(sentence)
    return " ".join(unmarked), said[-_SENTENCES:] if closing is None else closing


def _coverage(options: LetteredOptions, said: set[str | float]) -> dict[str, float]:
    """The share of each option's words and numbers that is said, rare ones weighing more."""
    terms = {letter: _terms(text) for letter, text in options.texts.items()}
    counts = Counter(term for own in terms.values() for term in own)

    def weight(own: set[str | float]) -> float:
        return math.fsum(1 / counts[term] for term in own)

    return {letter: weight(own & said) / (weight(own) or 1) for letter, own in terms.items()}


@lru_cache(maxsize=REMEMBERED)
def _terms(option: str) -> set[str | float]:
    return {*content_words(option[:LONGEST_NAME]), *numbers_in(option[:LONGEST_NAME])}


def _reached(options: LetteredOptions, letter: str, closing: list[str]) -> list[str] | None:
    """The options on which the closing sentences end, by value if `letter` has one, or by text."""
    phrases = {each: _spelling(text[:LONGEST_NAME]) for each, text in options.texts.items()}
    # An option such as "2 × 5" stands for its form.
    values = {
        each: Fraction(value)
        for each, value in options.numbers.items()
        if set(phrases[each].split()).isdisjoint("+*^")
    }
    if letter in values:
        found = next(filter(None, map(concluding_number, reversed(closing))), None)
        if found is None:
            return None
        misses = {each: abs(found[0] - value) for each, value in values.items()}
        nearest = [each for each in values if misses[each] == min(misses.values())]
        return [each for each in nearest if _rounds_to(found[0], values[each])]
    # Of two options that end together, the shorter is part of the longer.
    said = _spelling(" ".join(closing))
    places = {
        each: (said.rfind(phrase) + len(phrase), len(phrase))
        for each, phrase in phrases.items()
        if phrase.strip() and phrase in said
    }
    return [each for each in places if places[each] == max(places.values())] or None


def _rounds_to(result: Fraction, value: Fraction) -> bool:
    """As 62.35 to 62. An option that no decimal gives, such as 1/3, is also met by 0.33."""
    miss = abs(result - value)
    rounded = result if value % _UNITS[0] else value
    return miss <= _MOST_ROUNDING * abs(value) and (
        not miss or any(2 * miss <= unit and not rounded % unit for unit in _UNITS)
    )


@lru_cache(maxsize=REMEMBERED)
def _spelling(text: str) -> str:
    """One text for all ways to write a phrase, with a space on either side of each token."""
    words = []
    for kind, written, _, _, value in tokenize(text):
        if kind in ("word", "symbol"):
            words.append(written.casefold())
        elif kind != "stop":
            words.append(str(value) if kind == "number" else kind)
    return f" {' '.join(words)} "
