"""The record that every reader produces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from credax.claims.graph import Candidate


@dataclass(frozen=True)
class Question:
    """One question, with any answers recorded for it.

    `gold` is in the form that `extract_answer` gives: a value, or an option's letter. It never
    reaches a decision. `images` are URLs, data URLs or absolute paths.
    """

    id: str
    question: str
    choices: tuple[str, ...] | None = None
    gold: str | None = None
    group: str | None = None
    candidates: tuple[Candidate, ...] = ()
    images: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """A line of credax's own input form, without the empty fields."""
        optional = {
            "choices": list(self.choices or ()),
            "gold": self.gold,
            "group": self.group,
            "candidates": [
                {"agent": c.agent, "text": c.text, "round": c.round} for c in self.candidates
            ],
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
            candidates=tuple(Candidate(**c) for c in record.get("candidates", ())),
            images=tuple(record.get("images", ())),
        )
