"""The calibration file: versioned JSON, checked as it is read."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from credax.errors import CredaxError
from credax.selection.calibration.parameters import (
    AGENT,
    SCORER,
    STRENGTHS,
    Calibration,
    Provenance,
    Review,
    Sigmoid,
    Standard,
)

FORMAT, VERSION = "credax-calibration", 1


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Judge(_Strict):
    slope: float = Field(ge=0)
    mean: float | None
    scale: float = Field(gt=0)


class _Sigmoid(_Strict):
    bias: float
    judges: dict[str, _Judge]
    weights: dict[str, float]

    @model_validator(mode="after")
    def _has_fallbacks(self) -> Self:
        if not {AGENT, SCORER} <= self.judges.keys():
            raise ValueError(f"judges must include {AGENT!r} and {SCORER!r}")
        return self

    def sigmoid(self) -> Sigmoid:
        judges = sorted(self.judges.items())
        return Sigmoid(
            self.bias,
            {name: judge.slope for name, judge in judges},
            {**self.weights},
            tuple(Standard(name, judge.mean, judge.scale) for name, judge in judges),
        )


class _Review(_Strict):
    min_confidence: float
    max_width: float = Field(ge=0)
    risk: float | None = Field(gt=0, lt=1)


class _Provenance(_Strict):
    description: str
    seed: int | None
    fitted_loss: str
    held_back_loss: str
    questions: str


class _File(_Strict):
    format: str
    version: int
    beta: float = Field(ge=0)
    temperature: float = Field(gt=0)
    per: Literal["token", "byte"]
    review: _Review
    strengths: dict[str, Annotated[float, Field(ge=0, le=1)]]
    reliability: dict[str, float]
    candidate: _Sigmoid
    claim: _Sigmoid
    fitted_on: _Provenance

    @model_validator(mode="after")
    def _has_strengths(self) -> Self:
        if self.strengths.keys() != set(STRENGTHS):
            raise ValueError(f"strengths must be exactly {', '.join(STRENGTHS)}")
        return self

    def calibration(self) -> Calibration:
        fit = self.fitted_on
        losses = (map(float, line.split()) for line in (fit.fitted_loss, fit.held_back_loss))
        history = tuple(zip(*losses, strict=True))
        return Calibration(
            beta=self.beta,
            temperature=self.temperature,
            candidate=self.candidate.sigmoid(),
            claim=self.claim.sigmoid(),
            reliability={**self.reliability},
            strengths={**self.strengths},
            per=self.per,
            review=Review(**self.review.model_dump()),
            fitted_on=Provenance(
                fit.description, fit.seed, history, frozenset(fit.questions.split())
            ),
        )


def from_json(data: Any, place: str) -> Calibration:
    """Check `data` and build its calibration. `place` names the source in errors."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise CredaxError(f"{place} is not a credax calibration; `credax fit` writes one")
    if data.get("version") != VERSION:
        raise CredaxError(
            f"{place} has format version {data.get('version')!r}, and this credax reads version "
            f"{VERSION}; upgrade credax"
        )
    try:
        return _File.model_validate(data).calibration()
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "calibration"
        raise CredaxError(f"{place}: {where}: {first['msg']}") from None
    except ValueError:
        raise CredaxError(f"{place}: fitted_on: the losses must pair up as numbers") from None


def to_json(calibration: Calibration) -> dict[str, Any]:
    """The file's content. Long lists are single strings, which keeps the file short to read."""

    def numbers(values: dict[str, Any]) -> dict[str, float]:
        return {name: float(values[name]) for name in sorted(values)}

    def sigmoid(level: Sigmoid) -> dict[str, Any]:
        slopes = numbers(level.slopes)
        judges = {
            judge: {"slope": slopes[judge], "mean": mean, "scale": scale}
            for judge, mean, scale in level.standards
        }
        bias = numbers({"bias": level.bias})
        return {**bias, "judges": judges, "weights": numbers(level.weights)}

    fit = calibration.fitted_on
    return {
        "format": FORMAT,
        "version": VERSION,
        **numbers({"beta": calibration.beta, "temperature": calibration.temperature}),
        "per": calibration.per,
        "review": asdict(calibration.review),
        "strengths": numbers(calibration.strengths),
        "reliability": numbers(calibration.reliability),
        "candidate": sigmoid(calibration.candidate),
        "claim": sigmoid(calibration.claim),
        "fitted_on": {
            "description": fit.description,
            "seed": fit.seed,
            "fitted_loss": " ".join(str(fitted) for fitted, _ in fit.history),
            "held_back_loss": " ".join(str(held_back) for _, held_back in fit.history),
            "questions": " ".join(sorted(fit.questions)),
        },
    }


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
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(json.dumps(to_json(calibration), indent=2) + "\n", encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
