"""Every number that turns scores into a decision, as one pytree."""

import hashlib
import json
import math
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.errors import CredaxError, notify
from credax.plumbing.data import MODELS
from credax.plumbing.display import Displayed
from credax.plumbing.files import replace_file
from credax.plumbing.validation import first_fault
from credax.selection.calibration import file
from credax.selection.calibration.parts import (
    STATIC,
    Doubt,
    Number,
    Per,
    Provenance,
    Review,
    StoredProvenance,
    StoredSigmoid,
)
from credax.selection.evidence.judges import AGENT, SCORE, SCORER
from credax.selection.evidence.survey import Standing, Survey
from credax.selection.evidence.traits import CANDIDATE_TRAITS, NONE_TRAITS

STRENGTHS = ("leak", "support", "contradict", "refine")

UNSEEN_DOUBT = {
    "reliability.": 0.5,
    "habits.class ": 0.5,
    "candidate.weights.unread": 0.5,
    "none.weights.unread": 0.9,
}
"""By the start of its name, the standard deviation of a number that no label has told of."""

_LEAST_TEMPERATURE = 0.01


def question_hash(question: str) -> str:
    """A short hash of a question's text, blind to case and spacing."""
    words = " ".join(question.casefold().split())
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:10]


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
@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True, kw_only=True)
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

    beta: Number
    temperature: Number = 0.2
    candidate: StoredSigmoid
    claim: StoredSigmoid
    none: StoredSigmoid
    reliability: dict[str, Number] = field(default_factory=dict)
    strengths: dict[str, Number]
    repeat: Number
    habits: dict[str, Number] = field(default_factory=dict)
    doubt: Doubt = field(metadata=STATIC)
    tail: Annotated[float, Field(ge=0)] = field(default=1.0, metadata=STATIC)
    survey: Survey | None = field(default=None, metadata=STATIC)
    per: Per = field(default="token", metadata=STATIC)
    review: Review = field(default=Review(), metadata=STATIC)
    fitted_on: StoredProvenance = field(default=Provenance(), metadata=STATIC)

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
        fields = file.current_fields(data, place)
        try:
            found = _as_json().validate_python(fields)
            found._check()
        except (ValidationError, CredaxError) as error:
            cause = first_fault(error) if isinstance(error, ValidationError) else error
            raise CredaxError(f"{place}: {cause}") from None
        return found.as_tested()

    def to_json(self) -> dict[str, Any]:
        """The content of a calibration file."""
        own, risk = self.within_limits(), self.review.risk
        if risk and self.review.numbers not in (None, own.as_tested().review.numbers):
            notify(f"the {risk:.1%} risk is withdrawn, as the numbers have changed")
            own = replace(own, review=replace(self.review, risk=None))
        own._check()
        content: dict[str, Any] = _as_json().dump_python(own, mode="json")
        return file.HEADING | content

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

    def _check(self) -> None:
        """Refuse what the types of the fields let through."""
        if self.strengths.keys() != set(STRENGTHS):
            raise CredaxError(f"strengths must be exactly {', '.join(STRENGTHS)}")
        kinds = AGENT, SCORER, SCORE
        self.candidate.check("candidate", kinds, (*CANDIDATE_FEATURES, *CANDIDATE_TRAITS))
        self.claim.check("claim", kinds, (*CLAIM_FEATURES, "stand_in", "restates"))
        self.none.check("none", (), NONE_TRAITS)
        leaves = zip(self.names(), jax.tree.leaves(self), *self.limits(), strict=True)
        for name, value, least, most in leaves:
            if not math.isfinite(value):
                raise CredaxError(f"{name} must be a finite number, not {value}")
            if not least <= value <= most:
                limit = f"at least {least:g}" if value < least else f"at most {most:g}"
                raise CredaxError(f"{name} must be {limit}, not {value}")

    def _causes(self, agent: str) -> tuple[float, float]:
        survey, weights = self.survey or Survey(), self.candidate.weights
        agent = survey.originals.get(agent, agent)
        terms = [weights.get(name, 0.0) * value for name, value in survey.traits(agent).items()]
        added = [self.reliability.get(name, 0.0) * share for name, share in survey.members(agent)]
        return float(np.array(terms).sum()), float(np.array(added).sum())


@cache
def _as_json() -> TypeAdapter[Calibration]:
    return TypeAdapter(Calibration)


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
        is_slope = level in ("candidate", "claim", "none") and rest.startswith("slopes.")
        if name == "beta" or (is_slope and not rest.startswith(f"slopes.{SCORE}:")):
            return 0.0, math.inf
        return _LEAST_TEMPERATURE if name == "temperature" else -math.inf, math.inf

    return np.array([of(name) for name in names]).T
