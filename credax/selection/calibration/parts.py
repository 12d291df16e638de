"""The parts of a calibration, annotated so that pydantic reads them from a file and writes them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float
from pydantic import Field, GetPydanticSchema, PlainSerializer, ValidateAs

from credax.errors import CredaxError
from credax.selection.evidence.judges import Row, kind_of


def one_of(*choices: str) -> GetPydanticSchema:
    """Checks as a `Literal` would, while callers may pass any `str`."""
    return GetPydanticSchema(lambda _, schema_of: schema_of(Literal[choices]))


Method = Annotated[str, one_of("auto", "exact", "propagate")]
Per = Annotated[str, one_of("token", "byte")]

Number = Annotated[ArrayLike, GetPydanticSchema(lambda _, handler: handler(float))]
"""A float in a file, which JAX may replace by an array."""

STATIC = {"static": True}
"""Marks a field that is no leaf of the pytree."""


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
    standards: tuple[Standard, ...] = field(default=(), metadata=STATIC)

    def standard(self, judge: str) -> Standard:
        """The judge's own standard, or else that of its kind."""
        known = {standard.judge: standard for standard in self.standards}
        return known.get(judge) or known[kind_of(judge)]

    def check(self, level: str, kinds: Collection[str], features: Collection[str]) -> None:
        """Refuse a missing kind of judge, and a weight on a feature that does not exist."""
        if missing := set(kinds) - self.slopes.keys():
            raise CredaxError(f"{level}.judges must include {min(missing)!r}")
        if unknown := self.weights.keys() - set(features):
            raise CredaxError(
                f"{level}.weights: there is no feature {min(unknown)!r}, only {', '.join(features)}"
            )


@dataclass
class _Judge:
    slope: float
    mean: float | None
    scale: Annotated[float, Field(gt=0)]


@dataclass
class _SigmoidInFile:
    """A file keeps each judge's slope and standard together."""

    bias: float
    judges: dict[str, _Judge] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)

    def read(self) -> Sigmoid:
        judges = sorted(self.judges.items())
        standards = tuple(Standard(name, judge.mean, judge.scale) for name, judge in judges)
        slopes: dict[str, ArrayLike] = {name: judge.slope for name, judge in judges}
        return Sigmoid(self.bias, slopes, {**self.weights}, standards)

    @staticmethod
    def written(sigmoid: Sigmoid) -> dict[str, Any]:
        judges = {
            judge: {"slope": sigmoid.slopes[judge], "mean": mean, "scale": scale}
            for judge, mean, scale in sigmoid.standards
        }
        return {"bias": sigmoid.bias, "judges": judges, "weights": sigmoid.weights}


StoredSigmoid = Annotated[
    Sigmoid,
    ValidateAs(_SigmoidInFile, _SigmoidInFile.read),
    PlainSerializer(_SigmoidInFile.written),
]


@dataclass(frozen=True)
class Doubt:
    """The covariance of those numbers of a calibration that differ from panel to panel.

    `covariance` is its lower triangle, row by row.
    """

    names: tuple[str, ...]
    covariance: tuple[Row, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if [len(row) for row in self.covariance] != list(range(1, len(self.names) + 1)):
            raise ValueError(
                "the n-th row of the covariance needs n numbers, one row for each name"
            )
        if any(row[-1] < 0 for row in self.covariance):
            raise ValueError("a variance is negative")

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
    max_width: Annotated[float, Field(ge=0)] = 0.5
    risk: Annotated[float, Field(gt=0, lt=1)] | None = None
    method: Method = "auto"
    prune: bool = False
    numbers: Annotated[bytes | None, Field(exclude=True)] = field(
        default=None, repr=False, compare=False
    )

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


@dataclass
class _ProvenanceInFile:
    """A file keeps each long sequence as one string."""

    description: str = ""
    seed: int | None = None
    fitted_loss: Row = ()
    held_back_loss: Row = ()
    questions: str = ""

    def read(self) -> Provenance:
        if len(self.fitted_loss) != len(self.held_back_loss):
            raise ValueError("the losses must pair up")
        history = tuple(zip(self.fitted_loss, self.held_back_loss, strict=True))
        return Provenance(self.description, self.seed, history, frozenset(self.questions.split()))

    @classmethod
    def written(cls, fit: Provenance) -> "_ProvenanceInFile":
        fitted, held_back = (tuple(step[at] for step in fit.history) for at in range(2))
        return cls(fit.description, fit.seed, fitted, held_back, " ".join(sorted(fit.questions)))


StoredProvenance = Annotated[
    Provenance,
    ValidateAs(_ProvenanceInFile, _ProvenanceInFile.read),
    PlainSerializer(_ProvenanceInFile.written, return_type=_ProvenanceInFile),
]
