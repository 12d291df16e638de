"""The choices that a user makes about deciding."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, create_model

from credax.errors import CredaxError
from credax.plumbing.validation import first_fault
from credax.selection.calibration.parameters import Calibration
from credax.selection.calibration.parts import Method, Per, one_of
from credax.solver import MAX_WIDTH
from credax.solver.propagation import MAX_ITERATIONS

# NumPy's and JAX's numbers are taken as Python's own, so that they can be saved.
_Plain = BeforeValidator(lambda x: x.item() if getattr(x, "shape", None) == () else x)
_ZeroOrOne = BeforeValidator(lambda x: bool(x) if x in (0, 1) else x)
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Size = Annotated[_Number, Field(ge=0), _Plain]


@dataclass(frozen=True)
class Options:
    """How bounds are found and read. A field left at None takes the calibration's value.

    `credax.run` describes each field. `stop_margin` is None unless questions stop early.
    """

    method: Method = "auto"
    prune: Annotated[bool, Field(strict=True), _ZeroOrOne] = False
    semantics: Annotated[str, one_of("noisy-or", "pairwise")] = "noisy-or"
    beta: _Size | None = None
    per: Per | None = None
    min_confidence: Annotated[_Number, Field(le=1), _Plain] | None = None
    max_width: Annotated[_Number, Field(ge=0, le=1), _Plain] | None = None
    max_treewidth: Annotated[int, Field(strict=True, ge=1, le=MAX_WIDTH), _Plain] = 12
    max_iterations: Annotated[int, Field(strict=True, ge=1, le=10**6), _Plain] = MAX_ITERATIONS
    prune_budget: Annotated[int, Field(strict=True, ge=0, le=10**6), _Plain] = 32
    prune_cost: _Size = 1e-3
    prune_divergence: _Size = 1e-4
    prune_rise: _Size = 0.01
    prune_entropy_weight: _Size = 0.1
    prune_width_weight: _Size = 0.1
    stop_margin: _Size | None = None

    def __post_init__(self) -> None:
        try:
            checked = _Checked(**vars(self))
        except ValidationError as error:
            raise CredaxError(first_fault(error)) from None
        vars(self).update(checked)
        if self.semantics == "pairwise" and (self.method == "propagate" or self.prune):
            raise CredaxError(
                "propagation and pruning need noisy-or semantics; pairwise networks are solved "
                "exactly"
            )

    def applied_to(self, calibration: Calibration) -> Calibration:
        """The calibration with these options' values in place of its own, ready to decide."""

        def given(*names: str) -> dict[str, Any]:
            return {name: value for name in names if (value := getattr(self, name)) is not None}

        review = replace(calibration.review, **given("min_confidence", "max_width"))
        return replace(calibration, review=review, **given("beta", "per")).within_limits()


_FIELDS: dict[str, Any] = {field.name: (field.type, ...) for field in fields(Options)}
_Checked = create_model("Options", **_FIELDS)
