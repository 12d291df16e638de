"""The pick among a question's answers, and the reasons to have a person look at it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, TypeVar

from jaxtyping import Array

from credax._display import Displayed
from credax.selection.calibration.parameters import Review

Number = TypeVar("Number", float, Array)

# Confidences this close count as tied, so that rounding on another device picks the same answer.
TIE = 1e-5


class AnswerInterval(NamedTuple):
    """The bounds on the probability that one answer is right; None where none was found."""

    answer: str
    lower: float | None
    upper: float | None


class RemovedEdge(NamedTuple):
    """An edge that pruning removed. Nodes count claims first, then answers."""

    source: int
    target: int
    relation: str
    cost: float


@dataclass(frozen=True)
class Decision(Displayed):
    """One line of decisions.jsonl. `reasons` send a question to review; `notes` only inform."""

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

    @classmethod
    def without_pick(cls, id: str, reason: str, **fields: Any) -> "Decision":
        """A question that goes to review with no answer."""
        fields = {"method": None, "status": None, **fields}
        return cls(id, None, 0.0, 0.0, 0.0, True, (reason,), **fields)

    @classmethod
    def failed(cls, id: str, message: str) -> "Decision":
        """A question that could not be worked on."""
        return cls.without_pick(id, f"error: {message}", status="error")

    def to_json(self) -> dict[str, Any]:
        """The line's content. `notes`, `pruned` and `judge` are left out when empty."""
        line = asdict(self) | {
            "reasons": list(self.reasons),
            "answers": [answer._asdict() for answer in self.answers],
            "notes": list(self.notes),
            "pruned": [edge._asdict() for edge in self.pruned],
        }
        return {k: v for k, v in line.items() if v or k not in ("notes", "pruned", "judge")}

    @classmethod
    def from_json(cls, line: Mapping[str, Any]) -> "Decision":
        """The inverse of `to_json`."""
        sequences = {
            "reasons": tuple(line["reasons"]),
            "answers": tuple(AnswerInterval(**answer) for answer in line["answers"]),
            "notes": tuple(line.get("notes", ())),
            "pruned": tuple(RemovedEdge(**edge) for edge in line.get("pruned", ())),
        }
        return cls(**{**line, **sequences})


def confidence(lower: Number, upper: Number, beta: Number) -> Number:
    """Midpoint less `beta` widths: 0 ranks by midpoint, 0.5 by lower bound."""
    return (lower + upper) / 2 - beta * (upper - lower)


def pick(
    id: str,
    answers: Sequence[AnswerInterval],
    status: str,
    beta: float,
    review: Review,
    **rest: Any,
) -> Decision:
    """Take the most confident answer, the earliest among equals. `rest` are further fields."""
    bounded = [(a, low, high) for a, low, high in answers if low is not None and high is not None]
    fields = {"status": status, "answers": tuple(answers), **rest}
    if len(bounded) < len(answers):
        return Decision.without_pick(id, status, **fields)
    values = [confidence(lower, upper, beta) for _, lower, upper in bounded]
    best = next(index for index, value in enumerate(values) if value >= max(values) - TIE)
    (answer, lower, upper), value = bounded[best], round(values[best], 6)
    checks = {
        "low_confidence": value < review.min_confidence,
        "wide_interval": upper - lower > review.max_width,
        status: status not in ("converged", "approximate"),
    }
    reasons = tuple(reason for reason, applies in checks.items() if applies)
    return Decision(id, answer, lower, upper, value, bool(reasons), reasons, **fields)
