"""The record that every reader produces."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from credax.answers import AnswerForm, Found, same_answer
from credax.answers.grading import TextGold
from credax.claims import candidate_answers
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

    @cached_property
    def found(self) -> tuple[Found, ...]:
        """Each candidate's answer and its source. Answers that are the same have one spelling."""
        return tuple(candidate_answers(self.choices, self.candidates, self.form, self.question))

    def reply_is_right(self, position: int) -> bool:
        """Whether the candidate at `position` gives the gold."""
        return self.is_right(self.found[position].answer)

    def is_right(self, answer: str | None) -> bool:
        """Whether `answer` is the gold answer or one of its aliases.

        In free text it may also have more words or fewer, or stand for replies whose sentences
        give the gold.
        """
        if answer is None or self.gold is None:
            return False
        golds = (self.gold, *self.aliases)
        if answer in golds or self.choices:
            return answer in golds
        # Earlier releases stored every lone letter as a capital, the imaginary unit too.
        if self.kind == "auto" and len(answer) == 1 and answer.upper() == self.gold:
            return True
        if any(same_answer(answer, gold, self.kind) for gold in golds):
            return True
        if not self._text_gold:
            return False
        return self._text_gold.is_given_by(answer) or answer in self._right_by_their_sentences

    @cached_property
    def _text_gold(self) -> TextGold:
        return TextGold((self.gold or "", *self.aliases), self.question, self.kind)

    @cached_property
    def _right_by_their_sentences(self) -> set[str | None]:
        """The answers of which most replies give the gold in a sentence."""
        lead: Counter[str | None] = Counter()
        with suppress(CredaxError):  # a reply past the limits has failed its question
            gives = [
                candidate.answer is NOT_GIVEN and self._text_gold.is_given_in(candidate.text)
                for candidate in self.candidates
            ]
            if any(gives):
                for (answer, _), is_right in zip(self.found, gives, strict=True):
                    lead[answer] += 1 if is_right else -1
        return {answer for answer, margin in lead.items() if margin > 0}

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
            "group": self.group,
            "candidates": [_candidate_to_json(candidate) for candidate in self.candidates],
            "images": list(self.images),
        }
        return {"id": self.id, "question": self.question} | {k: v for k, v in optional.items() if v}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Question":
        """The inverse of `to_json`. It checks nothing: users' records go to `read_questions`."""
        return cls(
            id=record["id"],
            question=record["question"],
            choices=tuple(record.get("choices", ())) or None,
            gold=record.get("gold"),
            group=record.get("group"),
            candidates=tuple(map(_candidate_from_json, record.get("candidates", ()))),
            images=tuple(record.get("images", ())),
            kind=record.get("kind", "auto"),
            aliases=tuple(record.get("aliases", ())),
            classes=tuple(record.get("classes", ())),
            answer_at=record.get("answer_at"),
            answer_pattern=record.get("answer_pattern"),
            abstain=tuple(record.get("abstain", ())),
            fields=tuple(record.get("fields", ())),
        )


def _candidate_to_json(candidate: Candidate) -> dict[str, Any]:
    line: dict[str, Any] = {
        "agent": candidate.agent,
        "text": candidate.text,
        "round": candidate.round,
    }
    if candidate.answer is not NOT_GIVEN:
        line["answer"] = candidate.answer
    if candidate.scores:
        line["scores"] = dict(candidate.scores)
    if candidate.steps:
        line["steps"] = list(candidate.steps)
    if candidate.step_scores:
        line["step_scores"] = {name: list(each) for name, each in candidate.step_scores.items()}
    return line


def _candidate_from_json(line: Mapping[str, Any]) -> Candidate:
    return Candidate(
        agent=line["agent"],
        text=line["text"],
        round=line.get("round", 0),
        answer=line.get("answer", NOT_GIVEN),
        scores=line.get("scores", {}),
        steps=tuple(line.get("steps", ())),
        step_scores={name: tuple(each) for name, each in line.get("step_scores", {}).items()},
    )
