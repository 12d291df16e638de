"""The choices that a user makes about deciding."""

import math
from dataclasses import dataclass, replace
from typing import Any

from credax.errors import CredaxError
from credax.selection.calibration import Calibration

_CHOICES: dict[str, tuple[Any, ...]] = {
    "method": ("auto", "exact", "propagate"),
    "semantics": ("noisy-or", "pairwise"),
    "per": (None, "token", "byte"),
}


@dataclass(frozen=True)
class Options:
    """How bounds are found and read. A field left at None takes the calibration's value."""

    method: str = "auto"
    prune: bool = False
    semantics: str = "noisy-or"
    beta: float | None = None
    per: str | None = None
    min_confidence: float | None = None
    max_width: float | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                named = ", ".join(filter(None, choices))
                raise CredaxError(f"{name} must be one of {named}, not {value!r}")
        for name, least in (("beta", 0), ("max_width", 0), ("min_confidence", -math.inf)):
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and value >= least):
                floor = "" if least else " of at least 0"
                raise CredaxError(f"{name} must be a finite number{floor}, not {value}")
        if self.semantics == "pairwise" and (self.method == "propagate" or self.prune):
            raise CredaxError(
                "propagation and pruning need noisy-or semantics; pairwise networks are solved "
                "exactly"
            )

    def applied_to(self, calibration: Calibration) -> Calibration:
        """The calibration with these options' values in place of its own."""

        def given(*names: str) -> dict[str, Any]:
            return {name: value for name in names if (value := getattr(self, name)) is not None}

        review = replace(calibration.review, **given("min_confidence", "max_width"))
        return replace(calibration, review=review, **given("beta", "per"))
