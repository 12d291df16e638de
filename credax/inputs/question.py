"""The record that every reader produces."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from credax.answers import AnswerForm, Found, as_options
from credax.answers.comparing import Compared, as_answer, compare
from credax.answers.grading import Gold
from credax.claims.building import answer_sources
from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError


@dataclass(frozen=True)
class Question:
    """One question, with any answers recorded for it.

    `gold` is in the form that `extract_answer` gives: a value, or an option's letter. It never
    reaches a decision. `images` are URLs, data URLs or absolute paths. `fields` are the paths
    of all the answers that one JSON reply gives, of which `answer_at` is this question's.
    """

    id: str
    question: str
    choices: tuple[str, ...] | None = None
    gold: str | None = None
    group: str | None = None
    candidates: tuple[Candidate, ...] = ()
    images: tuple[str, ...] = ()
    kind: str = "auto"
    aliases: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    answer_at: str | None = None
    answer_pattern: str | None = None
    abstain: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    classes_found: bool = False  # from the run's replies, so that a gold may be none of them

    @property
    def form(self) -> AnswerForm:
        """How its answers are found and compared."""
        return AnswerForm(
            kind=self.kind,
            classes=self.classes,
            answer_at=self.answer_at,
            answer_pattern=self.answer_pattern,
            abstain=self.abstain,
        )

    @property
    def found(self) -> tuple[Found, ...]:
        """Each candidate's answer and its source. Answers that are the same have one spelling."""
        return tuple(self._compared.found)

    def reply_is_right(self, position: int) -> bool:
        """Whether the candidate at `position` gives the gold, in any part of its sentences."""
        if self._gold is None:
            return self.is_right(self._compared.found[position].answer)
        answer, _, prose = self._compared.findings[position]
        if answer and self._gold.is_same_as(answer):
            return True
        return prose is not None and self._gold.is_given_in(prose)

    def is_right(self, answer: str | None) -> bool:
        """Whether `answer` is the gold answer or one of its aliases.

        If it is how some candidates' answer is shown, it has their unit. In free text it is also
        right if most of those candidates give the gold in their sentences.
        """
        if answer is None or self.gold is None:
            return False
        if self._gold is None:
            return answer in (self.gold, *self.aliases)
        with suppress(CredaxError):  # a reply past the limits has failed its question
            if fullest := self._compared.fullest.get(answer):
                return self._gold.is_same_as(fullest) or self._is_right_in_most_sentences(answer)
        return self._gold.is_same_as(as_answer(answer, self.kind))

    def _is_right_in_most_sentences(self, answer: str) -> bool:
        findings, found, _ = self._compared
        giving = [position for position, each in enumerate(found) if each.answer == answer]
        right = [n for n in giving if findings[n].prose and self.reply_is_right(n)]
        return 2 * len(right) > len(giving)

    @cached_property
    def _compared(self) -> Compared:
        replies = answer_sources(self.candidates)
        return compare(replies, as_options(self.choices), self.form, self.question)

    @cached_property
    def _gold(self) -> Gold | None:
        """None without a gold, and where options or classes give each answer one spelling."""
        if self.gold is None or self.choices or self.classes:
            return None
        return Gold((self.gold, *self.aliases), self.question, self.kind)

    def to_json(self) -> dict[str, Any]:
        """A line of credax's own input form, without the empty fields."""
        optional = {
            "choices": list(self.choices or ()),
            "gold": self.gold,
            "aliases": list(self.aliases),
            "kind": None if self.kind == "auto" else self.kind,
            "classes": list(self.classes),
            "answer_at": self.answer_at,
            "answer_pattern": self.answer_pattern,
            "abstain": list(self.abstain),
            "fields": list(self.fields),
            "classes_found": self.classes_found,
            "group": self.group,
            "candidates": [_candidate_to_json(candidate) for candidate in self.candidates],
            "images": list(self.images),
        }
        return {"id": self.id, "question": self.question} | {k: v for k, v in optional.items() if v}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Question":
        """The inverse of `to_json`. It checks nothing: users' records go to `read_questions`."""
        known = _fields_of(cls, record)
        replies = [Candidate(**_fields_of(Candidate, line)) for line in known.pop("candidates", ())]
        return cls(**known, candidates=tuple(replies))


def _candidate_to_json(candidate: Candidate) -> dict[str, Any]:
    line = {"agent": candidate.agent, "text": candidate.text, "round": candidate.round}
    if candidate.answer is not NOT_GIVEN:
        line["answer"] = candidate.answer
    optional = {
        "cut_off": candidate.cut_off,
        "scores": dict(candidate.scores),
        "steps": list(candidate.steps),
        "step_scores": {name: list(each) for name, each in candidate.step_scores.items()},
    }
    return line | {name: value for name, value in optional.items() if value}


def _fields_of(kind: Any, line: Mapping[str, Any]) -> dict[str, Any]:
    """What a line of JSON has of the fields of a dataclass, with tuples for lists."""
    return {name: _frozen(line[name]) for name in line.keys() & kind.__dataclass_fields__}


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _frozen(each) for name, each in value.items()}
    return tuple(value) if isinstance(value, list) else value
