"""The choices that a user makes about deciding."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

from credax.errors import CredaxError
from credax.selection.calibration.parameters import Calibration
from credax.solver import MAX_WIDTH
from credax.solver.propagation import MAX_ITERATIONS

_CHOICES: dict[str, tuple[Any, ...]] = {
    "method": ("auto", "exact", "propagate"),
    "semantics": ("noisy-or", "pairwise"),
    "per": (None, "token", "byte"),
}
_COUNTS = {
    "max_treewidth": (1, MAX_WIDTH),
    "max_iterations": (1, 10**6),
    "prune_budget": (0, 10**6),
}
_FLOORS = {
    "beta": 0,
    "min_confidence": -math.inf,
    "max_width": 0,
    "prune_cost": 0,
    "prune_divergence": 0,
    "prune_rise": 0,
    "prune_entropy_weight": 0,
    "prune_width_weight": 0,
}


@dataclass(frozen=True)
class Options:
    """How bounds are found and read. A field left at None takes the calibration's value.

    The method "auto" is exact up to `max_treewidth`. Past it, it prunes, and propagates if that
    is not enough. `prune` prunes every question, whatever the method.

    Pruning removes at most `prune_budget` edges from a question. No removal costs more than
    `prune_cost` (τ), moves the answers by a Jensen-Shannon divergence above `prune_divergence`
    (ε), or raises their entropy or the pick's width by more than `prune_rise` (δ). The cost adds
    the two rises to the divergence, weighted by λ1 and λ2, the last two fields.
    """

    method: str = "auto"
    prune: bool = False
    semantics: str = "noisy-or"
    beta: float | None = None
    per: str | None = None
    min_confidence: float | None = None
    max_width: float | None = None
    max_treewidth: int = 12
    max_iterations: int = MAX_ITERATIONS
    prune_budget: int = 32
    prune_cost: float = 1e-3
    prune_divergence: float = 1e-4
    prune_rise: float = 0.01
    prune_entropy_weight: float = 0.1
    prune_width_weight: float = 0.1

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                named = ", ".join(filter(None, choices))
                raise CredaxError(f"{name} must be one of {named}, not {value!r}")
        # Numbers are stored as Python's own, so that NumPy's can be given and still be saved.
        for name, (least, most) in _COUNTS.items():
            value = getattr(self, name)
            if not (_is(value, Integral) and least <= value <= most):
                raise CredaxError(
                    f"{name} must be a whole number from {least} to {most:,}, not {value!r}"
                )
            object.__setattr__(self, name, int(value))
        for name, floor in _FLOORS.items():
            value = getattr(self, name)
            if value is None and getattr(Options, name) is None:
                continue
            if not (_is(value, Real) and math.isfinite(value) and value >= floor):
                limit = "" if floor else " of at least 0"
                raise CredaxError(f"{name} must be a finite number{limit}, not {value!r}")
            if name in ("min_confidence", "max_width") and value > 1:
                raise CredaxError(f"{name} is a probability of at most 1, not {value!r}")
            object.__setattr__(self, name, float(value))
        if self.prune not in (False, True):
            raise CredaxError(f"prune must be True or False, not {self.prune!r}")
        object.__setattr__(self, "prune", bool(self.prune))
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


def _is(value: Any, kind: type) -> bool:
    """Whether `value` is a number of that kind, or a scalar array of one."""
    number = value.item() if getattr(value, "shape", None) == () else value
    return isinstance(number, kind) and not isinstance(number, bool)
