"""Options in another order: shuffled for asking, or brought into line with another log's."""

import random
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from credax.claims import candidate_answers
from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.fields.values import as_text, is_blank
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


def with_options_shuffled(fields: dict[str, Any], seed: int) -> dict[str, Any]:
    """Options for a row that has a column for the right one and for each wrong one, as in GPQA.

    Their order follows from the seed and this question alone.
    """
    listed = fields["wrong_options"]
    cells = listed if isinstance(listed, list) else [listed]
    options = [fields.get("gold"), *(cell for cell in cells if not is_blank(cell))]
    if "choices" in fields or is_blank(options[0]) or len(options) < 2:
        return fields
    question = " ".join(as_text(fields["question"], "question").split())
    order = list(range(len(options)))
    random.Random(f"{seed} {question}").shuffle(order)
    return fields | {"choices": [options[index] for index in order], "gold_index": order.index(0)}


def reordered(question: Question, choices: Sequence[str]) -> Question:
    """The question with its options in the order of `choices`, and every letter changed to fit."""
    own = question.choices or ()
    letters = dict(zip(_letters_by_text(own), _letters_by_text(choices), strict=True))

    def moved(answer: str) -> str:
        """One letter, or a set of them such as "A, C"."""
        return ", ".join(sorted(letters.get(each, each) for each in answer.split(", ")))

    def reletter(text: str) -> str:
        return _LETTER.sub(lambda found: found[0][:-1] + moved(found[1]), text)

    def relettered(candidate: Candidate) -> Candidate:
        """The reply as if it had seen `choices`. If its text would mislead, it gets an `answer`."""
        steps = tuple(map(reletter, candidate.steps))
        changed = replace(candidate, text=reletter(candidate.text), steps=steps)
        with suppress(CredaxError):  # a reply past the limits fails its own question, later
            given = candidate_answers(own, [candidate], question.form)[0].answer
            meant = given and moved(given)
            now = candidate_answers(choices, [changed], question.form)[0].answer
            if candidate.answer is not NOT_GIVEN or now != meant:
                return replace(changed, answer=meant)
        return changed

    return replace(
        question,
        choices=tuple(choices),
        gold=question.gold and moved(question.gold),
        aliases=tuple(map(moved, question.aliases)),
        candidates=tuple(map(relettered, question.candidates)),
    )


def as_if_shown_in_order(question: Question, shown: Sequence[int]) -> Question:
    """For replies that saw the options at the positions `shown`, while the gold did not."""
    choices = question.choices or ()
    if list(shown) == sorted(shown) or len(shown) != len(choices):
        return question
    seen = replace(question, choices=tuple(choices[position] for position in shown))
    return replace(question, candidates=reordered(seen, choices).candidates)


def _letters_by_text(choices: Sequence[str]) -> list[str]:
    return [letter for _, letter in sorted(zip(choices, ascii_uppercase, strict=False))]
