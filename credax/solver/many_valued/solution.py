"""Solutions and witnesses that speak of a many-valued network's variables and values."""

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Float

from credax.errors import CredaxError
from credax.solver.inner.witness import Witness
from credax.solver.solution import Sensitivity, Solution
from credax.solver.status import Query

_MAX_WORLDS = 2**22


class ManyValuedWitness(Witness):
    """A member of the network that attains a bound: the product of one table per variable.

    A table's `rows` have an axis for each variable of `given`, and a last one for its own values,
    all in the order of `network.values`.
    """

    def joint(self) -> Float[np.ndarray, "*variables"]:
        """The probability of each world, with an axis for each variable of the network."""
        sizes = {name: table.rows.shape[-1] for name, table in self.tables.items()}
        if prod(max(size, 2) for size in sizes.values()) > _MAX_WORLDS:
            raise CredaxError(
                f"a joint table takes at most {_MAX_WORLDS:,} worlds; read `tables` instead"
            )
        grid = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
        joint = np.ones(tuple(sizes.values()))
        for name, (given, rows) in self.tables.items():
            joint *= rows[tuple(grid[each] for each in (*given, name))]
        return joint


class Reasons(Protocol):
    """What a search left behind, from which the reasons for its bounds are made on demand."""

    def witness(self, sense: int) -> Witness | None:
        """The member that attains the lower (0) or the upper (1) bound."""

    def sensitivities(self) -> list[Sensitivity]: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class ManyValuedSolution(Solution):
    """The answer to one query. A `conflict` may hold lists of vertices besides sentences."""

    _reasons: Reasons | None = field(default=None, metadata={"static": True})

    @cached_property
    def witnesses(self) -> tuple[Witness | None, Witness | None]:
        """The distributions that attain the lower and the upper bound."""
        if self._reasons is None:
            return None, None
        return self._reasons.witness(0), self._reasons.witness(1)

    def sensitivities(self, top: int | None = None) -> list[Sensitivity]:
        """The sentence ends that the bounds depend on, steepest first, and at most `top`."""
        found = self._reasons.sensitivities() if self._reasons else []
        return sorted(found, key=lambda each: -abs(each.slope))[:top]


def answer(
    asked: Query, lower: float, upper: float, code: int, **fields: Any
) -> ManyValuedSolution:
    """The solution to a query."""
    fields |= {"query": str(asked.query), "given": str(asked.given) if asked.given else None}
    return ManyValuedSolution(lower, upper, code, network=asked.network, **fields)
