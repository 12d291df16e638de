"""The pick among a question's answers, and the reasons to have a person look at it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from jaxtyping import Array
from pydantic import TypeAdapter

from credax.plumbing.display import Displayed
from credax.selection.calibration.parts import Review

Number = TypeVar("Number", float, Array)

# Confidences this close count as tied, so that rounding on another device picks the same answer.
TIE = 1e-5

SOLVED = ("converged", "approximate")
"""The solver's statuses that give no reason for a review."""


class AnswerInterval(NamedTuple):
    """The bounds on the probability that one answer is right; None where none was found.

    `candidates` are the positions, from 0, of the question's candidates that give this answer.
    """

    answer: str
    lower: float | None
    upper: float | None
    candidates: tuple[int, ...] = ()


class RemovedEdge(NamedTuple):
    """An edge that pruning removed. Nodes count claims first, then answers."""

    source: int
    target: int
    relation: str
    cost: float


@dataclass(frozen=True)
class Decision(Displayed):
    """One line of decisions.jsonl. `reasons` send a question to review; `notes` only inform.

    `used` counts the candidates that were heard. Where stopping early left out some that are on
    record, `heard` has the positions of the others.
    """

    id: str
    answer: str | None
    lower: float
    upper: float
    confidence: float
    review: bool
    reasons: tuple[str, ...]
    method: str | None
    status: str | None
    answers: tuple[AnswerInterval, ...] = ()
    notes: tuple[str, ...] = ()
    pruned: tuple[RemovedEdge, ...] = ()
    judge: Mapping[str, Any] | None = None
    used: int = 0
    heard: tuple[int, ...] = ()

    @classmethod
    def without_pick(cls, id: str, reason: str, **fields: Any) -> "Decision":
        """A question that goes to review with no answer."""
        fields = {"method": None, "status": None, **fields}
        return cls(id, None, 0.0, 0.0, 0.0, True, (reason,), **fields)

    @classmethod
    def failed(cls, id: str, message: str) -> "Decision":
        """A question that could not be worked on."""
        return cls.without_pick(id, f"error: {message}", status="error")

    def with_errors(self, errors: Sequence[str]) -> "Decision":
        """Sent to review for these `errors`, if there are any."""
        reasons = (*self.reasons, *(f"error: {error}" for error in errors))
        return replace(self, review=True, reasons=reasons) if errors else self

    @property
    def codes(self) -> tuple[str, ...]:
        """The distinct reasons, each without the detail that follows its colon."""
        return tuple(dict.fromkeys(reason.partition(":")[0] for reason in self.reasons))

    @property
    def errors(self) -> tuple[str, ...]:
        """What went wrong on the way to this decision."""
        failures = (reason for reason in self.reasons if reason.startswith("error:"))
        return tuple(reason.removeprefix("error:").strip() for reason in failures)

    def to_json(self) -> dict[str, Any]:
        """The line's content. The fields that few lines have are left out when empty."""
        line = vars(self) | {
            "reasons": list(self.reasons),
            "answers": [a._asdict() | {"candidates": list(a.candidates)} for a in self.answers],
            "notes": list(self.notes),
            "pruned": [edge._asdict() for edge in self.pruned],
            "heard": list(self.heard),
        }
        rare = ("notes", "pruned", "judge", "heard")
        return {name: value for name, value in line.items() if value or name not in rare}

    @classmethod
    def from_json(cls, line: Mapping[str, Any]) -> "Decision":
        """The inverse of `to_json`."""
        return _READER.validate_python(line)


_READER = TypeAdapter(Decision)


def confidence(lower: Number, upper: Number, beta: Number) -> Number:
    """Midpoint less `beta` widths: 0 ranks by midpoint, 0.5 by lower bound."""
    return (lower + upper) / 2 - beta * (upper - lower)


def most_confident(confidences: Sequence[float]) -> int:
    """The position of the highest confidence, the earliest among those that are tied."""
    highest = max(confidences)
    return next(index for index, value in enumerate(confidences) if value >= highest - TIE)


def pick(
    id: str,
    answers: Sequence[AnswerInterval],
    status: str,
    beta: float,
    review: Review,
    **rest: Any,
) -> Decision:
    """Take the most confident answer. `rest` are further fields.

    Among equals it is the one that most replies give, and then the first in alphabetical order.
    """
    bounded = [
        (answer, lower, upper)
        for answer, lower, upper, _ in sorted(answers, key=lambda a: (-len(a.candidates), a.answer))
        if lower is not None and upper is not None
    ]
    fields = {"status": status, "answers": tuple(answers), **rest}
    if len(bounded) < len(answers):
        return Decision.without_pick(id, status, **fields)
    values = [confidence(lower, upper, beta) for _, lower, upper in bounded]
    best = most_confident(values)
    (answer, lower, upper), value = bounded[best], round(values[best], 6)
    reasons = review.reasons(value, upper - lower)
    if status not in SOLVED:
        reasons += (status,)
    return Decision(id, answer, lower, upper, value, bool(reasons), reasons, **fields)
