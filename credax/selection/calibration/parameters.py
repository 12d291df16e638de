"""Every number that turns scores into a decision, as one pytree."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.typing import ArrayLike

from credax._data import MODELS
from credax._display import Displayed
from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES

AGENT, SCORER = "agent", "scorer"
STRENGTHS = ("leak", "support", "contradict", "refine")
_STATIC = {"static": True}


def judge_key(kind: str, name: str) -> str:
    """A judge's name in a calibration. The bare kind stands for judges that were never seen."""
    return f"{kind}:{name}"


def question_hash(question: str) -> str:
    """A short hash of a question's text, blind to case and spacing."""
    words = " ".join(question.casefold().split())
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:10]


class Standard(NamedTuple):
    """How a judge's scores are standardised. With no `mean`, each question supplies its own."""

    judge: str
    mean: float | None
    scale: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sigmoid:
    """Judge i's probability for x: `sigmoid(slopes[i] * score_i(x) + bias + weights . x)`."""

    bias: ArrayLike
    slopes: dict[str, ArrayLike]
    weights: dict[str, ArrayLike]
    standards: tuple[Standard, ...] = field(
        default=(Standard(AGENT, 0.5, 0.5), Standard(SCORER, None, 0.5)), metadata=_STATIC
    )


@dataclass(frozen=True)
class Review:
    """When a pick goes to review. The thresholds promise nothing unless `risk` is set."""

    min_confidence: float = 0.5
    max_width: float = 0.5
    risk: float | None = None


@dataclass(frozen=True)
class Provenance:
    """What a calibration was fitted on. `history` has each epoch's fitted and held-back loss."""

    description: str = "Starting values, not fitted."
    seed: int | None = None
    history: tuple[tuple[float, float], ...] = ()
    questions: frozenset[str] = field(default=frozenset(), repr=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Calibration(Displayed):
    """β, the judges' sigmoids, the agents' reliabilities and the edge strengths.

    The numbers are the leaves of a pytree, so a gradient with respect to a calibration is a
    calibration too. `temperature` only serves the loss. `per` is the unit of the scorers' means.
    """

    beta: ArrayLike
    temperature: ArrayLike
    candidate: Sigmoid
    claim: Sigmoid
    reliability: dict[str, ArrayLike]
    strengths: dict[str, ArrayLike]
    per: str = field(default="token", metadata=_STATIC)
    review: Review = field(default=Review(), metadata=_STATIC)
    fitted_on: Provenance = field(default=Provenance(), metadata=_STATIC)

    @classmethod
    def initial(cls) -> "Calibration":
        """The values that a fit starts from."""
        candidate = dict.fromkeys((*CANDIDATE_FEATURES, "agreement"), 0.0)
        claim = dict.fromkeys((*CLAIM_FEATURES, "agreement", "reliability", "stand_in"), 0.0)
        return cls(
            beta=0.25,
            temperature=0.2,
            candidate=Sigmoid(
                0.0, {AGENT: 0.5, SCORER: 0.25}, {**candidate, "failed_arithmetic": -1.0}
            ),
            claim=Sigmoid(1.0, {AGENT: 1.0, SCORER: 0.25}, {**claim, "failed_arithmetic": -2.0}),
            reliability={},
            strengths={"leak": 0.018, "support": 0.27, "contradict": 0.27, "refine": 0.5},
        )

    @classmethod
    def default(cls, panel: str | None = None) -> "Calibration":
        """The bundled calibration of a preset panel, or else the one that needs no names."""
        bundled = {path.stem: path for path in MODELS.glob("*.json")}
        return cls.load(bundled.get(panel or "default", bundled["default"]))

    @classmethod
    def load(cls, path: str | Path) -> "Calibration":
        """Read a calibration file."""
        from credax.selection.calibration import file

        return file.load(Path(path))

    def save(self, path: str | Path) -> None:
        """Write a calibration file, whole or not at all."""
        from credax.selection.calibration import file

        file.save(self, Path(path))

    @classmethod
    def from_json(cls, data: Any) -> "Calibration":
        """The inverse of `to_json`."""
        from credax.selection.calibration import file

        return file.from_json(data, "calibration")

    def to_json(self) -> dict[str, Any]:
        """The content of a calibration file."""
        from credax.selection.calibration import file

        return file.to_json(self)

    def numbers(self) -> "Calibration":
        """The same leaves without the static fields, which would each be compiled anew."""
        return Calibration(
            self.beta,
            self.temperature,
            replace(self.candidate, standards=()),
            replace(self.claim, standards=()),
            self.reliability,
            self.strengths,
        )

    def has_seen(self, question: str) -> bool:
        """Whether the fit used a question with this text."""
        return question_hash(question) in self.fitted_on.questions
