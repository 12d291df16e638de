"""Every number that turns scores into a decision, as one pytree."""

import hashlib
import json
import math
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from credax.errors import CredaxWarning
from credax.plumbing.data import MODELS
from credax.plumbing.display import Displayed
from credax.plumbing.files import replace_file
from credax.selection.calibration import file
from credax.selection.calibration.file import STRENGTHS as STRENGTHS
from credax.selection.evidence.judges import SCORE, kind_of
from credax.selection.evidence.survey import Standing, Survey

UNSEEN_DOUBT = {
    "reliability.": 0.5,
    "habits.class ": 0.5,
    "candidate.weights.unread": 0.5,
    "none.weights.unread": 0.9,
}
"""By the start of its name, the standard deviation of a number that no label has told of."""

_LEAST_TEMPERATURE = 0.01
_LEVELS = "candidate", "claim", "none"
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
    standards: tuple[Standard, ...] = field(default=(), metadata=_STATIC)

    def standard(self, judge: str) -> Standard:
        """The judge's own standard, or else that of its kind."""
        known = {standard.judge: standard for standard in self.standards}
        return known.get(judge) or known[kind_of(judge)]

    @classmethod
    def from_entry(cls, entry: file.SigmoidEntry) -> "Sigmoid":
        judges = sorted(entry.judges.items())
        return cls(
            bias=entry.bias,
            slopes={name: judge.slope for name, judge in judges},
            weights={**entry.weights},
            standards=tuple(Standard(name, judge.mean, judge.scale) for name, judge in judges),
        )

    def entry(self) -> dict[str, Any]:
        """Its part of a calibration file."""
        judges = {
            judge: {"slope": self.slopes[judge], "mean": mean, "scale": scale}
            for judge, mean, scale in self.standards
        }
        return {"bias": self.bias, "judges": judges, "weights": self.weights}


@dataclass(frozen=True)
class Doubt:
    """The covariance of those numbers of a calibration that differ from panel to panel.

    `covariance` is its lower triangle, row by row.
    """

    names: tuple[str, ...]
    covariance: tuple[tuple[float, ...], ...] = field(repr=False)

    @classmethod
    def of(cls, names: Sequence[str], matrix: Float[np.ndarray, "n n"]) -> "Doubt":
        rows = matrix.round(6).tolist()
        return cls(tuple(names), tuple(tuple(row[: at + 1]) for at, row in enumerate(rows)))

    @cached_property
    def matrix(self) -> Float[np.ndarray, "n n"]:
        lower = np.zeros((len(self.names), len(self.names)))
        lower[np.tril_indices_from(lower)] = [value for row in self.covariance for value in row]
        return lower + np.tril(lower, -1).T


@dataclass(frozen=True)
class Review:
    """When a pick goes to review. The thresholds promise nothing unless `risk` is set.

    A risk holds for the `method`, the `prune` and the `numbers` that it was tested with.
    """

    min_confidence: float = 0.5
    max_width: float = 0.5
    risk: float | None = None
    method: str = "auto"
    prune: bool = False
    numbers: bytes | None = field(default=None, repr=False, compare=False)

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
    """How far an agent is trusted, and why.

    Attributes:
        weight: That of its vote, as a share of the most trusted agent's.
        from_agreement: What the survey adds to the log of that weight, beside the panel's mean.
        from_labels: What the labels add to it.
        closest: The agent that it agrees with most, and `likeness` on what share of the questions.
        copies: The other agents with which it counts as one.
    """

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
    calibration too. A number past its `limits`, as a step of an optimiser may leave it, counts as
    on them wherever it is used or saved.

    Attributes:
        beta: How many widths a pick's confidence lies below its midpoint.
        temperature: That of the loss by which β is fitted.
        candidate: How a candidate is rated.
        claim: How a claim is rated.
        none: How the answer "none of these" is rated.
        reliability: By agent, what labels added to the rating of its candidates.
        strengths: Those of the edges between claims, and an answer's leak.
        repeat: How much one agent's answers to a question repeat each other, from 0 to 1.
        habits: The weights of the surveyed habits, and what labels added for classes and votes.
        doubt: What is not known about the panel, which gives the intervals their width.
        tail: How far below 1 the lower bounds stay, as a multiple of the gap without labels.
        survey: What the agents' agreement told about them.
        per: The unit of the scorers' mean log-probabilities, "token" or "byte".
        review: When a pick goes to review.
        fitted_on: What the numbers were fitted on.
    """

    beta: ArrayLike
    temperature: ArrayLike
    candidate: Sigmoid
    claim: Sigmoid
    none: Sigmoid
    reliability: dict[str, ArrayLike]
    strengths: dict[str, ArrayLike]
    repeat: ArrayLike
    habits: dict[str, ArrayLike]
    doubt: Doubt = field(metadata=_STATIC)
    tail: float = field(default=1.0, metadata=_STATIC)
    survey: Survey | None = field(default=None, metadata=_STATIC)
    per: str = field(default="token", metadata=_STATIC)
    review: Review = field(default=Review(), metadata=_STATIC)
    fitted_on: Provenance = field(default=Provenance(), metadata=_STATIC)

    @classmethod
    def default(cls, panel: str | None = None) -> "Calibration":
        """The bundled calibration of a preset panel, or else the one that needs no names."""
        # A copy, as a caller may change its dicts.
        return _bundled(panel or "default").within_limits()

    @classmethod
    def load(cls, path: str | Path) -> "Calibration":
        """Read a calibration file."""
        return cls.from_json(file.read(Path(path)), str(path))

    def save(self, path: str | Path) -> None:
        """Write a calibration file, whole or not at all."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        replace_file(Path(path), [json.dumps(self.to_json(), indent=2).encode(), b"\n"])

    @classmethod
    def from_json(cls, data: Any, place: str = "calibration") -> "Calibration":
        """The inverse of `to_json`. `place` names the source in errors."""
        read = file.checked(data, place)
        fit = read.fitted_on
        history = tuple(zip(fit.fitted_loss, fit.held_back_loss, strict=True))
        questions = frozenset(fit.questions.split())
        fields = {name: value for name, value in read if name not in ("format", "version")}
        fields |= {level: Sigmoid.from_entry(fields[level]) for level in _LEVELS}
        fields["doubt"], fields["review"] = Doubt(**dict(read.doubt)), Review(**dict(read.review))
        fields["fitted_on"] = Provenance(fit.description, fit.seed, history, questions)
        return cls(**fields).as_tested()

    def to_json(self) -> dict[str, Any]:
        """The content of a calibration file."""
        own, review, fit = self.within_limits(), asdict(self.review), self.fitted_on
        if review.pop("numbers") not in (None, own.as_tested().review.numbers) and review["risk"]:
            message = f"the {review.pop('risk'):.1%} risk is withdrawn, as the numbers have changed"
            warnings.warn(message, CredaxWarning, stacklevel=2)
        provenance = {
            "description": fit.description,
            "seed": fit.seed,
            "fitted_loss": [fitted for fitted, _ in fit.history],
            "held_back_loss": [held_back for _, held_back in fit.history],
            "questions": " ".join(sorted(fit.questions)),
        }
        fields = vars(own) | {level: getattr(own, level).entry() for level in _LEVELS}
        fields |= {"doubt": asdict(own.doubt), "review": review, "fitted_on": provenance}
        return file.checked(
            {"format": file.FORMAT, "version": file.VERSION} | fields, "calibration"
        ).model_dump(mode="json")

    def names(self) -> tuple[str, ...]:
        """The name of each leaf, such as "beta" or "candidate.weights.hedging"."""
        return _names(jax.tree.structure(self))

    def limits(self) -> Float[np.ndarray, "2 leaves"]:
        """The least and the greatest value of each leaf."""
        return _limits(self.names())

    def with_leaves(self, values: Any) -> "Calibration":
        """The same calibration with other numbers, in the order of `names`."""
        changed: Calibration = jax.tree.unflatten(jax.tree.structure(self), values.tolist())
        return changed

    def within_limits(self) -> "Calibration":
        """The calibration with plain numbers, each within its limits."""
        return self.with_leaves(np.clip(np.array(jax.tree.leaves(self), float), *self.limits()))

    def as_tested(self) -> "Calibration":
        """The calibration with a note of its numbers, so that any change withdraws its risk."""
        numbers = np.array(jax.tree.leaves(self), np.float32).tobytes()
        return replace(self, review=replace(self.review, numbers=numbers))

    @property
    def learns(self) -> bool:
        """Whether it suits any panel, and so gains from a survey of the questions in hand."""
        return self.survey is None and self.review.risk is None

    @property
    def agents(self) -> list[str]:
        """The agents that it knows from the labels or the survey, sorted by name."""
        survey = self.survey or Survey()
        return sorted({*self.reliability, *survey.skills, *survey.originals})

    @property
    def copies(self) -> tuple[tuple[str, ...], ...]:
        """The groups of agents that count as one."""
        return self.survey.copies if self.survey else ()

    def trust(self, agent: str) -> float:
        """The log of what an agent's vote weighs, from the survey and the labels together."""
        return sum(self._causes(agent))

    def explain_trust(self) -> list[Trust]:
        """Each known agent's trust with its causes, the most trusted first."""
        survey, causes = self.survey or Survey(), {name: self._causes(name) for name in self.agents}
        best = max(map(sum, causes.values()), default=0.0)
        mean = sum(surveyed for surveyed, _ in causes.values()) / max(len(causes), 1)
        found = []
        for agent, (surveyed, labelled) in causes.items():
            standing = survey.standings.get(survey.originals.get(agent, agent), Standing())
            group = next((group for group in survey.copies if agent in group), ())
            found.append(
                Trust(
                    agent=agent,
                    weight=math.exp(surveyed + labelled - best),
                    from_agreement=surveyed - mean,
                    from_labels=labelled,
                    closest=standing.closest,
                    likeness=standing.likeness,
                    copies=tuple(name for name in group if name != agent),
                )
            )
        return sorted(found, key=lambda trust: -trust.weight)

    def has_seen(self, question: str) -> bool:
        """Whether the fit used a question with this text."""
        return question_hash(question) in self.fitted_on.questions

    def _causes(self, agent: str) -> tuple[float, float]:
        survey, weights = self.survey or Survey(), self.candidate.weights
        agent = survey.originals.get(agent, agent)
        terms = [weights.get(name, 0.0) * value for name, value in survey.traits(agent).items()]
        added = [self.reliability.get(name, 0.0) * share for name, share in survey.members(agent)]
        return float(np.array(terms).sum()), float(np.array(added).sum())


@cache
def _bundled(name: str) -> Calibration:
    paths = {path.stem: path for path in MODELS.glob("*.json")}
    return Calibration.load(paths.get(name, paths["default"]))


@lru_cache(maxsize=16)
def _names(structure: Any) -> tuple[str, ...]:
    leaves = jax.tree.leaves_with_path(structure.unflatten(range(structure.num_leaves)))
    return tuple(jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves)


@lru_cache(maxsize=16)
def _limits(names: tuple[str, ...]) -> Float[np.ndarray, "2 leaves"]:
    """Only a given score may be read backwards."""

    def of(name: str) -> tuple[float, float]:
        level, _, rest = name.partition(".")
        if level in ("strengths", "repeat"):
            return 0.0, 1.0
        is_slope = level in _LEVELS and rest.startswith("slopes.")
        if name == "beta" or (is_slope and not rest.startswith(f"slopes.{SCORE}:")):
            return 0.0, math.inf
        return _LEAST_TEMPERATURE if name == "temperature" else -math.inf, math.inf

    return np.array([of(name) for name in names]).T
