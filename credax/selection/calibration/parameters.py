"""Every number that turns scores into a decision, as one pytree."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.plumbing.data import MODELS
from credax.plumbing.display import Displayed
from credax.selection.evidence.judges import AGENT, SCORER, kind_of
from credax.selection.evidence.survey import Survey
from credax.selection.evidence.traits import agent_traits

STRENGTHS = ("leak", "support", "contradict", "refine")

UNSEEN_AGENT_DOUBT = 0.5
"""The standard deviation of an agent's log-weight about the prior's, until labels tell more."""

_STATIC = {"static": True}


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
    """How an item is rated: `bias`, plus `weights` on its features and `slopes` on its scores."""

    bias: ArrayLike
    slopes: dict[str, ArrayLike]
    weights: dict[str, ArrayLike]
    standards: tuple[Standard, ...] = field(
        default=(Standard(AGENT, 0.5, 0.5), Standard(SCORER, None, 0.5)), metadata=_STATIC
    )

    def standard(self, judge: str) -> Standard:
        """The judge's own standard, or else that of its kind."""
        known = {standard.judge: standard for standard in self.standards}
        return known.get(judge) or known[kind_of(judge)]


@dataclass(frozen=True)
class Doubt:
    """The covariance of those numbers of a calibration that differ from panel to panel."""

    names: tuple[str, ...]
    covariance: tuple[tuple[float, ...], ...] = field(repr=False)


@dataclass(frozen=True)
class Review:
    """When a pick goes to review. The thresholds promise nothing unless `risk` is set.

    A risk holds for the `method` and the `prune` that it was tested with.
    """

    min_confidence: float = 0.5
    max_width: float = 0.5
    risk: float | None = None
    method: str = "auto"
    prune: bool = False

    def reasons(self, confidence: float, width: float) -> tuple[str, ...]:
        """Why a pick with this confidence and width needs a person, if it does."""
        checks = {
            "low_confidence": round(confidence, 6) < self.min_confidence,
            "wide_interval": width > self.max_width,
        }
        return tuple(reason for reason, applies in checks.items() if applies)


@dataclass(frozen=True)
class Provenance:
    """What a calibration was fitted on.

    `history` has, for each step, the loss on the labels and the loss expected on new questions.
    """

    description: str = "Starting values, not fitted."
    seed: int | None = None
    history: tuple[tuple[float, float], ...] = ()
    questions: frozenset[str] = field(default=frozenset(), repr=False)


class Trust(NamedTuple):
    """How far an agent is trusted, and why."""

    agent: str
    weight: float
    from_agreement: float
    from_labels: float
    closest: str | None
    likeness: float | None
    copies: tuple[str, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Calibration(Displayed):
    """Every number between the evidence and a decision.

    The numbers are the leaves of a pytree, so a gradient with respect to a calibration is a
    calibration too. One of format version 1 has no `none`, `repeat`, `doubt` or `survey`: its
    intervals run from the least to the greatest of the judges' probabilities.

    Attributes:
        beta: How many widths a pick's confidence lies below its midpoint.
        temperature: That of the loss by which β is fitted.
        candidate: How a candidate is rated.
        claim: How a claim is rated.
        reliability: By agent, what labels added to the rating of its candidates.
        strengths: Those of the edges between claims, and an answer's leak.
        per: The unit of the scorers' mean log-probabilities, "token" or "byte".
        review: When a pick goes to review.
        fitted_on: What the numbers were fitted on.
        none: How the answer "none of these" is rated.
        repeat: How much one agent's answers to a question repeat each other, from 0 to 1.
        doubt: What is not known about the panel, which gives the intervals their width.
        survey: What the agents' agreement told about them.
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
    none: Sigmoid | None = None
    repeat: ArrayLike | None = None
    doubt: Doubt | None = field(default=None, metadata=_STATIC)
    survey: Survey | None = field(default=None, metadata=_STATIC)

    @classmethod
    def initial(cls) -> "Calibration":
        """A calibration of version 1 whose values were chosen, and not fitted."""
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
    def from_json(cls, data: Any, place: str = "calibration") -> "Calibration":
        """The inverse of `to_json`. `place` names the source in errors."""
        from credax.selection.calibration import file

        return file.from_json(data, place)

    def to_json(self) -> dict[str, Any]:
        """The content of a calibration file."""
        from credax.selection.calibration import file

        return file.to_json(self)

    def names(self) -> list[str]:
        """The name of each leaf, such as "beta" or "candidate.weights.hedging"."""
        paths = [path for path, _ in jax.tree.leaves_with_path(self)]
        return [jax.tree_util.keystr(path, simple=True, separator=".") for path in paths]

    def numbers(self) -> "Calibration":
        """The same leaves with default settings, so that one compiled function serves many fits."""
        return Calibration(
            beta=self.beta,
            temperature=self.temperature,
            candidate=replace(self.candidate, standards=()),
            claim=replace(self.claim, standards=()),
            reliability=self.reliability,
            strengths=self.strengths,
            none=self.none,
            repeat=self.repeat,
        )

    @property
    def learns(self) -> bool:
        """Whether it suits any panel, and so gains from a survey of the questions in hand."""
        return self.doubt is not None and self.survey is None and self.review.risk is None

    @property
    def agents(self) -> list[str]:
        """The agents that it knows from the labels or the survey, sorted by name."""
        surveyed = self.survey.skills if self.survey else ()
        return sorted({*self.reliability, *surveyed})

    def trust(self, agent: str) -> float:
        """The log of what an agent's vote weighs, from the survey and the labels together."""
        weights = self.candidate.weights
        traits = agent_traits(agent, self.survey)
        terms = [weights.get(name, 0.0) * value for name, value in traits.items()]
        return float(np.sum([*terms, self.reliability.get(agent, 0.0)]))

    @property
    def copies(self) -> tuple[tuple[str, ...], ...]:
        """The groups of agents that count as one."""
        return ()

    def explain_trust(self) -> list[Trust]:
        """Each known agent's trust with its causes, the most trusted first."""
        ranked = sorted(self.agents, key=self.trust, reverse=True)
        labels = {agent: float(np.asarray(self.reliability.get(agent, 0.0))) for agent in ranked}
        agreement = {agent: self.trust(agent) - labels[agent] for agent in ranked}
        mean = sum(agreement.values()) / max(len(ranked), 1)
        weights = {a: float(np.exp(self.trust(a) - self.trust(ranked[0]))) for a in ranked}
        return [
            Trust(a, weights[a], agreement[a] - mean, labels[a], None, None, ()) for a in ranked
        ]

    def has_seen(self, question: str) -> bool:
        """Whether the fit used a question with this text."""
        return question_hash(question) in self.fitted_on.questions
