"""The user's own functions for reading and comparing answers, turned into data on a question.

They run once, here, so that a run's folder opens without the user's code.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from credax.answers import normalise_gold
from credax.claims import candidate_answers
from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.fields.replies import as_answer
from credax.inputs.question import Question

ReadAnswer = Callable[[str], object]
SameAnswer = Callable[[str, str], object]


def with_own_answers(
    question: Question, read_answer: ReadAnswer | None, same_answer: SameAnswer | None
) -> Question:
    """The question with the answers that the user's functions give. Its gold is as written."""
    try:
        if read_answer is not None:
            question = _read(question, read_answer)
        if same_answer is not None and not question.choices:
            question = _grouped(question, same_answer)
    except CredaxError:
        raise
    except Exception as error:
        raise CredaxError(
            f"question {question.id}: your read_answer or same_answer raised {error!r}"
        ) from error
    return question


def _read(question: Question, read_answer: ReadAnswer) -> Question:
    def read_candidate(candidate: Candidate) -> Candidate:
        if candidate.answer is not NOT_GIVEN:
            return candidate
        return replace(candidate, answer=as_answer(read_answer(candidate.text)))

    def read_gold(gold: str) -> str:
        # A reader is made for replies, and may find nothing in a bare answer, or fail on it.
        with suppress(Exception):
            return as_answer(read_answer(gold)) or gold
        return gold

    question = replace(question, candidates=tuple(map(read_candidate, question.candidates)))
    if question.gold is None or question.choices:
        return question
    aliases = tuple(map(read_gold, question.aliases))
    return replace(question, gold=read_gold(question.gold), aliases=aliases)


def _grouped(question: Question, same_answer: SameAnswer) -> Question:
    """Give each group one spelling, and the question the kind that compares nothing else."""
    answers = [_own_answer(candidate, question) for candidate in question.candidates]
    counts = Counter(answer for answer in answers if answer is not None)
    shown: dict[str, str] = {}
    groups: list[str] = []
    # The commonest spelling stands for its group, whatever the order of the replies.
    for answer in sorted(counts, key=lambda each: (-counts[each], each)):
        shown[answer] = next((group for group in groups if same_answer(answer, group)), answer)
        if shown[answer] == answer:
            groups.append(answer)
    golds = _golds_to_compare(question)
    right = [group for group in groups if any(same_answer(group, gold) for gold in golds)]
    accepted = tuple(dict.fromkeys(golds + right))
    return replace(
        question,
        kind="exact",
        gold=accepted[0] if accepted else None,
        aliases=accepted[1:],
        candidates=tuple(
            replace(candidate, answer=None if answer is None else shown[answer])
            for candidate, answer in zip(question.candidates, answers, strict=True)
        ),
    )


def _own_answer(candidate: Candidate, question: Question) -> str | None:
    """Read alone, so that credax joins it with no other. A given answer keeps its spelling."""
    answer = candidate_answers(None, [candidate], question.form)[0].answer
    return candidate.answer if answer and isinstance(candidate.answer, str) else answer


def _golds_to_compare(question: Question) -> list[str]:
    """As written beside the user's answers, and in credax's spelling beside those that it read."""
    golds = [] if question.gold is None else [question.gold, *question.aliases]
    if not question.candidates or any(each.answer is NOT_GIVEN for each in question.candidates):
        with suppress(CredaxError):
            return [normalise_gold(gold, None, question.form) for gold in golds]
    return golds
