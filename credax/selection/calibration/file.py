"""The calibration file: versioned JSON, checked as it is read.

Version 3 adds `habits`, `tail` and most of the survey, and version 2 is the case without them.
Version 1 was another model, and is converted as it is read.
"""

import json
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.errors import CredaxError, CredaxWarning
from credax.plumbing.data import MODELS
from credax.plumbing.validation import first_fault
from credax.selection.evidence.judges import AGENT, SCORE, SCORER, Row
from credax.selection.evidence.survey import Survey
from credax.selection.evidence.traits import CANDIDATE_TRAITS, NONE_TRAITS

FORMAT, VERSION = "credax-calibration", 3
STRENGTHS = ("leak", "support", "contradict", "refine")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Judge(_Strict):
    slope: float
    mean: float | None
    scale: float = Field(gt=0)


class SigmoidEntry(_Strict):
    bias: float
    judges: dict[str, _Judge] = {}
    weights: dict[str, float] = {}

    def check(self, level: str, kinds: Collection[str], features: Collection[str]) -> None:
        if missing := set(kinds) - self.judges.keys():
            raise ValueError(f"{level}.judges must include {min(missing)!r}")
        for name, judge in self.judges.items():
            if judge.slope < 0 and not name.startswith(f"{SCORE}:"):
                raise ValueError(f"{level}.judges.{name}.slope must be at least 0")
        if unknown := self.weights.keys() - set(features):
            raise ValueError(
                f"{level}.weights: there is no feature {min(unknown)!r}, only {', '.join(features)}"
            )


class _Review(_Strict):
    min_confidence: float = 0.5
    max_width: float = Field(0.5, ge=0)
    risk: float | None = Field(None, gt=0, lt=1)
    method: Literal["auto", "exact", "propagate"] = "auto"
    prune: bool = False


class _Provenance(_Strict):
    description: str = ""
    seed: int | None = None
    fitted_loss: Row = ()
    held_back_loss: Row = ()
    questions: str = ""

    @model_validator(mode="after")
    def _losses_pair_up(self) -> Self:
        if len(self.fitted_loss) != len(self.held_back_loss):
            raise ValueError("the losses must pair up")
        return self


class _Doubt(_Strict):
    """`covariance` is the lower triangle, row by row."""

    names: tuple[str, ...]
    covariance: tuple[Row, ...]

    @model_validator(mode="after")
    def _is_a_triangle(self) -> Self:
        if [len(row) for row in self.covariance] != list(range(1, len(self.names) + 1)):
            raise ValueError(
                "the n-th row of the covariance needs n numbers, one row for each name"
            )
        if any(row[-1] < 0 for row in self.covariance):
            raise ValueError("a variance is negative")
        return self


class File(_Strict):
    """The content of a calibration file."""

    format: str = FORMAT
    version: int = VERSION
    beta: float = Field(ge=0)
    temperature: float = Field(0.2, gt=0)
    per: Literal["token", "byte"] = "token"
    review: _Review = _Review.model_validate({})
    strengths: dict[str, Annotated[float, Field(ge=0, le=1)]]
    reliability: dict[str, float] = {}
    candidate: SigmoidEntry
    claim: SigmoidEntry
    none: SigmoidEntry
    repeat: float = Field(ge=0, le=1)
    habits: dict[str, float] = {}
    tail: float = Field(1.0, ge=0)
    doubt: _Doubt
    survey: Survey | None = None
    fitted_on: _Provenance = _Provenance()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.strengths.keys() != set(STRENGTHS):
            raise ValueError(f"strengths must be exactly {', '.join(STRENGTHS)}")
        kinds = AGENT, SCORER, SCORE
        self.candidate.check("candidate", kinds, (*CANDIDATE_FEATURES, *CANDIDATE_TRAITS))
        self.claim.check("claim", kinds, (*CLAIM_FEATURES, "stand_in", "restates"))
        self.none.check("none", (), NONE_TRAITS)
        return self


def checked(data: Any, place: str) -> File:
    """The content of a file of any version, in today's. `place` names the source in errors."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise CredaxError(f"{place} is not a credax calibration; `credax fit` writes one")
    if data.get("version") not in range(1, VERSION + 1):
        raise CredaxError(
            f"{place} has format version {data.get('version')!r}, and this credax reads versions "
            f"up to {VERSION}; upgrade credax"
        )
    try:
        if data["version"] < VERSION and "doubt" not in data:
            return _from_version_1(data, place)
        file = File.model_validate(data)
    except ValidationError as error:
        raise CredaxError(f"{place}: {first_fault(error)}") from None
    if file.version == 2 and (file.review.risk or (file.reliability and file.survey)):
        # Its labels have had their say on its bounds, and any risk was tested without a ceiling.
        file.tail = 0.0
    return file


def _from_version_1(data: dict[str, Any], place: str) -> File:
    """The bundled prior, with the file's β, thresholds, trust and provenance."""
    kept = "beta", "temperature", "per", "review", "reliability", "fitted_on"
    own = {key: data[key] for key in kept if key in data}
    file = File.model_validate(read(MODELS / "default.json") | {"fitted_on": {}} | own)
    if risk := file.review.risk:
        file.review.risk = None
        warnings.warn(
            f"{place} is of version 1, whose bounds credax no longer gives, so its {risk:.1%} risk "
            "is withdrawn; `credax fit --risk` tests a new one",
            CredaxWarning,
            stacklevel=4,
        )
    return file


def read(path: Path) -> Any:
    """A file's JSON, unchecked."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise CredaxError(f"cannot read the calibration {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CredaxError(f"{path} is not a credax calibration: {error}") from None
