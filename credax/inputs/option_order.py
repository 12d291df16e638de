"""Options in another order: shuffled for asking, or brought into line with another log's."""

import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase

from credax.claims import candidate_answers
from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.question import Question

# A letter that can only be an option's. "Compound (A)" and "A cat" are left alone.
_LETTER = re.compile(
    r"""
    (?: \b(?i:answer|option|choice) (?:\ is)? [ \t:*$("]{1,6}     # option B, "Answer: **(B)**"
      | \\boxed\{ (?:\\text(?:bf)?\{)? \(?                        # \boxed{B}
      | \A \s{0,4} \(? (?=.[.)]{0,2}\s*\Z)                        # B
    )
    (?P<letter>[A-Z]) (?![\w'’]) (?!(?<=[AI])\ (?!is\b)[a-z])
    """,
    re.VERBOSE,
)


def shuffled(right: str, wrong: Sequence[str], question: str, seed: int) -> tuple[list[str], int]:
    """The options, and the right one's position. No other question changes their order."""
    options = [right, *wrong]
    order = list(range(len(options)))
    random.Random(f"{seed} {question}").shuffle(order)
    return [options[index] for index in order], order.index(0)


def reordered(question: Question, choices: Sequence[str]) -> Question:
    """The question with its options in the order of `choices`, and every letter changed to fit."""
    own = question.choices or ()
    letters = dict(zip(_letters_by_text(own), _letters_by_text(choices), strict=True))
    return replace(
        question,
        choices=tuple(choices),
        gold=question.gold and letters.get(question.gold, question.gold),
        aliases=tuple(letters.get(alias, alias) for alias in question.aliases),
        candidates=tuple(_relettered(each, own, choices, letters) for each in question.candidates),
    )


def _letters_by_text(choices: Sequence[str]) -> list[str]:
    return [letter for _, letter in sorted(zip(choices, ascii_uppercase, strict=False))]


def _relettered(
    candidate: Candidate, seen: Sequence[str], choices: Sequence[str], letters: Mapping[str, str]
) -> Candidate:
    """The reply as if it had seen `choices`. Where its text would mislead, it gets an `answer`."""

    def reletter(text: str) -> str:
        return _LETTER.sub(lambda found: found[0][:-1] + letters.get(found[1], found[1]), text)

    changed = replace(
        candidate, text=reletter(candidate.text), steps=tuple(map(reletter, candidate.steps))
    )
    with suppress(CredaxError):  # a reply past the limits fails its own question, later
        given = candidate_answers(seen, [candidate])[0].answer
        meant = given and letters[given]
        if (
            candidate.answer is not NOT_GIVEN
            or candidate_answers(choices, [changed])[0].answer != meant
        ):
            return replace(changed, answer=meant)
    return changed
