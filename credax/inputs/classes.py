"""Finding the classes of questions whose replies are bare and come from a small set."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO

from credax.answers import UNDECLARED, AnswerForm, Found
from credax.claims import Candidate, candidate_answers
from credax.claims.graph import NOT_GIVEN
from credax.errors import CredaxError
from credax.inputs.question import Question

# Each of these guards against taking open answers for classes, and costs some real class tables.
_FEWEST_QUESTIONS = 10
_QUESTIONS_A_CLASS = 3  # on average
_MOST_CLASSES = 200
_BARE_SHARE = 0.95  # of the replies that do not decline
_MOST_SPELLINGS = 1_000  # of the bare replies and the others together


@dataclass
class _Tally:
    """The replies and golds of questions that may have the same classes."""

    questions: int = 0
    replies: Counter[str] = field(default_factory=Counter)
    golds: set[str] = field(default_factory=set)

    @property
    def is_open(self) -> bool:
        """Whether the replies are too varied, whatever more may come."""
        return len(self.replies) > _MOST_SPELLINGS

    def add(self, question: Question) -> None:
        self.questions += 1
        self.replies.update(_spans(question))
        if question.gold is not None and len(self.golds) < _MOST_SPELLINGS:
            self.golds.add(question.gold.casefold())

    def classes(self, form: AnswerForm) -> tuple[str, ...]:
        """The names in alphabetical order, or none if the replies are no small set."""
        if self.is_open or self.questions < _FEWEST_QUESTIONS:
            return ()
        answer_of: dict[str, str] = {}
        others = 0
        for text, count in self.replies.items():
            answer, source = _read([text], form)[0]
            if source == "bare" and answer is not None:
                answer_of[text] = answer.casefold()
            elif source == "declined" and text.casefold() in self.golds:
                answer_of[text] = text.casefold()  # such as "No response", if that can be right
            elif source != "declined":
                others += count
        bare = sum(self.replies[text] for text in answer_of)
        names = {answer: answer for answer in answer_of.values()}
        for text in sorted(answer_of, key=lambda text: (self.replies[text], text)):
            if text.casefold() == answer_of[text]:
                names[answer_of[text]] = text  # the commonest use of capitals comes last
        most = min(_MOST_CLASSES, self.questions / _QUESTIONS_A_CLASS)
        if not 2 <= len(names) <= most or bare < _BARE_SHARE * (bare + others):
            return ()
        classes = tuple(names[answer] for answer in sorted(names))
        # Classes must neither part replies that are equal, such as 1/2 and 0.5, nor lose any.
        together = [found.answer for found in _read(classes, form) if found.answer is not None]
        named = [found.answer for found in _read(answer_of, replace(form, classes=classes))]
        is_sound = len(set(together)) == len(together) and named == [
            *map(names.get, answer_of.values())
        ]
        return classes if is_sound else ()


def with_classes_found(questions: Iterable[Question], spool: IO[bytes]) -> Iterator[Question]:
    """The questions, with the classes that their replies show. Each JSON field has its own.

    Questions wait in the empty file `spool` for as long as their replies may prove to be classes.
    A gold never adds a name that no reply gives, so it cannot change a decision that way.
    """
    tallies: defaultdict[AnswerForm, _Tally] = defaultdict(_Tally)
    for question in questions:
        if _may_have_classes(question) and not tallies[question.form].is_open:
            tallies[question.form].add(question)
        if spool.tell() and all(tally.is_open for tally in tallies.values()):
            yield from _emptied(spool)
        if all(tally.is_open for tally in tallies.values()):
            yield question
        else:
            pickle.dump(question, spool)
    found = {
        form: tally.classes(replace(UNDECLARED, kind=form.kind, abstain=form.abstain))
        for form, tally in tallies.items()
    }
    for question in _emptied(spool):
        classes = _may_have_classes(question) and found.get(question.form)
        yield _with_classes(question, classes) if classes else question


def _may_have_classes(question: Question) -> bool:
    is_plain = question.kind in ("auto", "text") and not (question.choices or question.classes)
    return is_plain and bool(question.candidates)


def _spans(question: Question) -> list[str]:
    """What stands for each reply: the answer that the user points to, or else its whole text."""
    if question.answer_at or question.answer_pattern:
        try:
            return [found.answer for found in question.found if found.answer is not None]
        except CredaxError:  # a reply past the limits fails its own question, later
            return []
    spans = (each.text if each.answer is NOT_GIVEN else each.answer for each in question.candidates)
    return [span.strip() for span in spans if span]


def _read(texts: Iterable[str], form: AnswerForm) -> list[Found]:
    candidates = [Candidate("", text) for text in texts]
    try:
        return candidate_answers(None, candidates, form)
    except CredaxError:
        return [Found(None, "unread")] * len(candidates)


def _emptied(spool: IO[bytes]) -> Iterator[Question]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield pickle.load(spool)
    spool.seek(0)


def _with_classes(question: Question, classes: tuple[str, ...]) -> Question:
    def named(gold: str) -> str:
        return next((name for name in classes if name.casefold() == gold.casefold()), gold)

    aliases = tuple(map(named, question.aliases))
    gold = question.gold and named(question.gold)
    return replace(question, classes=classes, gold=gold, aliases=aliases)
