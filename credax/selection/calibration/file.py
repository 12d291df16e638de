"""The calibration file: versioned JSON, checked as it is read.

Version 2 adds `none`, `repeat`, `doubt` and `survey`, and the method that a risk was tested with.
A file without them is of version 1, and decides as it always has.
"""

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.errors import CredaxError
from credax.plumbing.files import replace_file
from credax.plumbing.validation import first_fault
from credax.selection.calibration.parameters import (
    STRENGTHS,
    Calibration,
    Doubt,
    Provenance,
    Review,
    Sigmoid,
    Standard,
)
from credax.selection.evidence.judges import AGENT, SCORE, SCORER
from credax.selection.evidence.survey import Scale, Survey
from credax.selection.evidence.traits import CANDIDATE_TRAITS, NONE_TRAITS

FORMAT, VERSION = "credax-calibration", 2

# A long list of numbers is one string, which keeps the file short to read.
_Row = Annotated[tuple[float, ...], BeforeValidator(lambda row: str(row).split())]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Judge(_Strict):
    slope: float
    mean: float | None
    scale: float = Field(gt=0)


class _Sigmoid(_Strict):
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

    def sigmoid(self) -> Sigmoid:
        judges = sorted(self.judges.items())
        return Sigmoid(
            bias=self.bias,
            slopes={name: judge.slope for name, judge in judges},
            weights={**self.weights},
            standards=tuple(Standard(name, judge.mean, judge.scale) for name, judge in judges),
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
    fitted_loss: _Row = ()
    held_back_loss: _Row = ()
    questions: str = ""

    @model_validator(mode="after")
    def _losses_pair_up(self) -> Self:
        if len(self.fitted_loss) != len(self.held_back_loss):
            raise ValueError("the losses must pair up")
        return self

    def provenance(self) -> Provenance:
        history = tuple(zip(self.fitted_loss, self.held_back_loss, strict=True))
        return Provenance(self.description, self.seed, history, frozenset(self.questions.split()))


class _Doubt(_Strict):
    """`covariance` is the lower triangle, row by row."""

    names: list[str]
    covariance: list[_Row]

    @model_validator(mode="after")
    def _is_a_triangle(self) -> Self:
        if [len(row) for row in self.covariance] != list(range(1, len(self.names) + 1)):
            raise ValueError(
                "the n-th row of the covariance needs n numbers, one row for each name"
            )
        if any(row[-1] < 0 for row in self.covariance):
            raise ValueError("a variance is negative")
        return self

    def doubt(self) -> Doubt:
        rows, places = self.covariance, range(len(self.names))
        full = [tuple(rows[max(i, j)][min(i, j)] for j in places) for i in places]
        return Doubt(tuple(self.names), tuple(full))


class _Scale(_Strict):
    scores: _Row
    ranks: _Row

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if not 0 < len(self.scores) == len(self.ranks) or (np.diff(self.scores) <= 0).any():
            raise ValueError("the scores must rise, and each needs a rank")
        return self


class _Survey(_Strict):
    questions: int = Field(ge=0)
    skills: dict[str, float] = {}
    scales: dict[str, _Scale] = {}

    def survey(self) -> Survey:
        scales = {judge: Scale(scale.scores, scale.ranks) for judge, scale in self.scales.items()}
        return Survey(self.questions, self.skills, scales)


class _File(_Strict):
    format: str
    version: int
    beta: float = Field(ge=0)
    temperature: float = Field(0.2, gt=0)
    per: Literal["token", "byte"] = "token"
    review: _Review = _Review.model_validate({})
    strengths: dict[str, Annotated[float, Field(ge=0, le=1)]]
    reliability: dict[str, float] = {}
    candidate: _Sigmoid
    claim: _Sigmoid
    none: _Sigmoid | None = None
    repeat: float | None = Field(None, ge=0, le=1)
    doubt: _Doubt | None = None
    survey: _Survey | None = None
    fitted_on: _Provenance = _Provenance()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.strengths.keys() != set(STRENGTHS):
            raise ValueError(f"strengths must be exactly {', '.join(STRENGTHS)}")
        if len({part is None for part in (self.none, self.repeat, self.doubt)}) > 1:
            raise ValueError("none, repeat and doubt must all be given, or none of them")
        kinds = (AGENT, SCORER, SCORE) if self.doubt else (AGENT, SCORER)
        traits = CANDIDATE_TRAITS if self.doubt else ()
        self.candidate.check("candidate", kinds, (*CANDIDATE_FEATURES, "agreement", *traits))
        self.claim.check("claim", kinds, (*CLAIM_FEATURES, "agreement", "reliability", "stand_in"))
        if self.none:
            self.none.check("none", (), NONE_TRAITS)
        return self

    def calibration(self) -> Calibration:
        return Calibration(
            beta=self.beta,
            temperature=self.temperature,
            candidate=self.candidate.sigmoid(),
            claim=self.claim.sigmoid(),
            reliability={**self.reliability},
            strengths={**self.strengths},
            per=self.per,
            review=Review(**self.review.model_dump()),
            fitted_on=self.fitted_on.provenance(),
            none=self.none.sigmoid() if self.none else None,
            repeat=self.repeat,
            doubt=self.doubt.doubt() if self.doubt else None,
            survey=self.survey.survey() if self.survey else None,
        )


def from_json(data: Any, place: str) -> Calibration:
    """Check `data` and build its calibration. `place` names the source in errors."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise CredaxError(f"{place} is not a credax calibration; `credax fit` writes one")
    if data.get("version") not in (1, VERSION):
        raise CredaxError(
            f"{place} has format version {data.get('version')!r}, and this credax reads versions "
            f"up to {VERSION}; upgrade credax"
        )
    try:
        return _File.model_validate(data).calibration()
    except ValidationError as error:
        raise CredaxError(f"{place}: {first_fault(error)}") from None


def to_json(calibration: Calibration) -> dict[str, Any]:
    """The file's content, in the oldest version that can hold it."""
    review, fit = calibration.review, calibration.fitted_on
    added = _added_in_version_2(calibration)
    tested = {"method": review.method, "prune": review.prune}
    is_old = not added and tested == {"method": "auto", "prune": False}
    return {
        "format": FORMAT,
        "version": 1 if is_old else VERSION,
        **_numbers({"beta": calibration.beta, "temperature": calibration.temperature}),
        "per": calibration.per,
        "review": {
            "min_confidence": review.min_confidence,
            "max_width": review.max_width,
            "risk": review.risk,
            **({} if is_old else tested),
        },
        "strengths": _numbers(calibration.strengths),
        "reliability": _numbers(calibration.reliability),
        "candidate": _sigmoid(calibration.candidate),
        "claim": _sigmoid(calibration.claim),
        **added,
        "fitted_on": {
            "description": fit.description,
            "seed": fit.seed,
            "fitted_loss": _row([fitted for fitted, _ in fit.history]),
            "held_back_loss": _row([held_back for _, held_back in fit.history]),
            "questions": " ".join(sorted(fit.questions)),
        },
    }


def _added_in_version_2(calibration: Calibration) -> dict[str, Any]:
    added: dict[str, Any] = {}
    if calibration.none and (doubt := calibration.doubt):
        added["none"] = _sigmoid(calibration.none)
        added |= _numbers({"repeat": calibration.repeat})
        added["doubt"] = {
            "names": list(doubt.names),
            "covariance": [_row(row[: index + 1]) for index, row in enumerate(doubt.covariance)],
        }
    if survey := calibration.survey:
        scales = {
            judge: {"scores": _row(scale.scores), "ranks": _row(scale.ranks)}
            for judge, scale in survey.scales.items()
        }
        skills = _numbers(survey.skills)
        added["survey"] = {"questions": survey.questions, "skills": skills, "scales": scales}
    return added


def _sigmoid(sigmoid: Sigmoid) -> dict[str, Any]:
    slopes = _numbers(sigmoid.slopes)
    judges = {
        judge: {"slope": slopes[judge], "mean": mean, "scale": scale}
        for judge, mean, scale in sigmoid.standards
    }
    return {
        **_numbers({"bias": sigmoid.bias}),
        "judges": judges,
        "weights": _numbers(sigmoid.weights),
    }


def _numbers(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(values[name]) for name in sorted(values)}


def _row(values: Collection[float]) -> str:
    return " ".join(map(str, values))


def load(path: Path) -> Calibration:
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise CredaxError(f"cannot read the calibration {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CredaxError(f"{path} is not a credax calibration: {error}") from None
    return from_json(data, str(path))


def save(calibration: Calibration, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, [json.dumps(to_json(calibration), indent=2).encode(), b"\n"])
