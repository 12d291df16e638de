"""Finding the classes of questions whose replies are bare and come from a small set."""

import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from io import BytesIO
from tempfile import SpooledTemporaryFile

from credax.answers import AnswerForm, Found
from credax.claims import Candidate, candidate_answers
from credax.claims.graph import NOT_GIVEN
from credax.errors import CredaxError
from credax.inputs.fields.gold import answers_of, with_classes
from credax.inputs.question import Question

# Each of these guards against taking open answers for classes, and misses some real class tables.
_FEWEST_QUESTIONS = 10
_QUESTIONS_A_CLASS = 3  # on average
_MOST_CLASSES = 200
_MOST_SPELLINGS = 1_000  # of all replies, bare or not
_BARE_SHARE = 0.95  # of the replies that give an answer
_KEPT_IN_MEMORY = 1 << 20  # bytes of waiting questions


@dataclass
class _Tally:
    """The replies and golds of questions that may have the same classes."""

    questions: int = 0
    replies: Counter[str] = field(default_factory=Counter)
    golds: set[str] = field(default_factory=set)

    def add(self, question: Question) -> None:
        if len(self.replies) <= _MOST_SPELLINGS:
            self.questions += 1
            self.replies.update(_spans(question))
            self.golds.add((question.gold or "").casefold())

    def classes(self, form: AnswerForm) -> tuple[str, ...]:
        """The names in alphabetical order, or none if the replies are no small set."""
        if len(self.replies) > _MOST_SPELLINGS or self.questions < _FEWEST_QUESTIONS:
            return ()
        form = AnswerForm(form.kind, abstain=form.abstain)  # the spans have been taken out
        name_of, answered = self._bare_replies(form)
        classes = tuple(sorted(set(name_of.values()), key=str.casefold))
        is_small = 2 <= len(classes) <= min(_MOST_CLASSES, self.questions / _QUESTIONS_A_CLASS)
        if not is_small or sum(self.replies[text] for text in name_of) < _BARE_SHARE * answered:
            return ()
        # Classes must neither part replies that are equal, such as 1/2 and 0.5, nor lose any.
        apart = [found.answer for found in _read(classes, form) if found.answer]
        named = [found.answer for found in _read(name_of, replace(form, classes=classes))]
        return classes if len(set(apart)) == len(apart) and named == [*name_of.values()] else ()

    def _bare_replies(self, form: AnswerForm) -> tuple[dict[str, str], int]:
        """Each bare reply's answer in its commonest spelling, and how many replies give any."""
        spellings: dict[str, str] = {}
        name_of, answered = {}, 0
        for text in sorted(self.replies, key=lambda text: (-self.replies[text], text)):
            (answer, source), words = _read([text], form)[0], text.strip("*\"'. ")
            if answer is None and words and words.casefold() in self.golds:
                answer = words  # "No response" is a class, if it can be right
            answered += self.replies[text] * (answer is not None)
            if answer and (source == "bare" or answer.casefold() == words.casefold()):
                spelling = answer if re.fullmatch(r"[-+.,\d]+", text) else words
                name_of[text] = spellings.setdefault(answer.casefold(), spelling)
        return name_of, answered


def with_classes_found(questions: Iterator[Question], spills: bool = True) -> Iterator[Question]:
    """The questions, with the classes that their replies show. Each JSON field has its own.

    Questions wait for as long as their replies may prove to be classes: in a file, if it `spills`.
    A gold adds no name that no reply gives, so that it cannot change a decision that way.
    """
    tallies: defaultdict[AnswerForm, _Tally] = defaultdict(_Tally)
    waiting = 0
    with SpooledTemporaryFile(_KEPT_IN_MEMORY) if spills else BytesIO() as spool:
        for question in questions:
            if _may_have_classes(question):
                tallies[question.form].add(question)
            if not tallies:
                yield question
                continue
            pickle.dump(question, spool)
            waiting += 1
            if all(len(tally.replies) > _MOST_SPELLINGS for tally in tallies.values()):
                break
        found = {form: tally.classes(form) for form, tally in tallies.items()}
        spool.seek(0)
        for question in (pickle.load(spool) for _ in range(waiting)):
            classes = _may_have_classes(question) and found[question.form]
            yield with_classes(question, classes) if classes else question
    yield from questions


def _may_have_classes(question: Question) -> bool:
    is_plain = question.kind in ("auto", "text") and not (question.choices or question.classes)
    return is_plain and bool(question.candidates)


def _spans(question: Question) -> list[str]:
    """What stands for each reply: the answer that the user points to, or else its whole text."""
    if question.answer_at or question.answer_pattern:
        return list(filter(None, answers_of(question)))
    spans = (each.text if each.answer is NOT_GIVEN else each.answer for each in question.candidates)
    return [span.strip() for span in spans if span]


def _read(texts: Iterable[str], form: AnswerForm) -> list[Found]:
    candidates = [Candidate("", text) for text in texts]
    try:
        return candidate_answers(None, candidates, form)
    except CredaxError:
        return [Found(None, "unread")] * len(candidates)
