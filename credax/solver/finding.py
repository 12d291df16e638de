"""What a method finds out about a query's two bounds, and the members that attain them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import nan, prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.errors import CredaxError

_MAX_JOINT_ATOMS = 22


class WitnessTable(NamedTuple):
    """P(atom) for each assignment to `given`, whose atom k is bit k of the row."""

    given: tuple[str, ...]
    rows: Float[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class Witness:
    """A member of the network that attains a bound: the product of one table per atom.

    `violation` is its largest residual, computed from the tables in float64.
    """

    tables: Mapping[str, WitnessTable]
    violation: float

    def joint(self) -> Float[np.ndarray, " worlds"]:
        """The probability of each world. Atom k of the network is bit k of the world's index."""
        if len(self.tables) > _MAX_JOINT_ATOMS:
            raise CredaxError(
                f"a joint table takes at most {_MAX_JOINT_ATOMS} atoms, not {len(self.tables)}; "
                "read `tables` instead"
            )
        worlds = np.arange(1 << len(self.tables))
        bit = {atom: position for position, atom in enumerate(self.tables)}
        joint = np.ones(len(worlds))
        for atom, (given, rows) in self.tables.items():
            row = sum((worlds >> bit[other] & 1) << k for k, other in enumerate(given))
            joint *= np.where(worlds >> bit[atom] & 1, rows[row], 1 - rows[row])
        return joint


class ManyValuedWitness(Witness):
    """A member of the network that attains a bound: the product of one table per variable.

    A table's `rows` have an axis for each variable of `given`, and a last one for its own values,
    all in the order of `network.values`.
    """

    def joint(self) -> Float[np.ndarray, "*variables"]:
        """The probability of each world, with an axis for each variable of the network."""
        sizes = {name: table.rows.shape[-1] for name, table in self.tables.items()}
        if prod(max(size, 2) for size in sizes.values()) > 2**_MAX_JOINT_ATOMS:
            raise CredaxError(
                f"a joint table takes at most {2**_MAX_JOINT_ATOMS:,} worlds; read `tables` instead"
            )
        grid = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
        joint = np.ones(tuple(sizes.values()))
        for name, (given, rows) in self.tables.items():
            joint *= rows[tuple(grid[each] for each in (*given, name))]
        return joint


class Finding:
    """A *sense* is 0 for the lower bound and 1 for the upper. A bound with no witness is NaN.

    A finding is `constrained` if it heeds sentences that are no rows of a table, which can clash.
    It is `late` if the time limit cut it short.
    """

    bounds = nan, nan
    proved = False, False
    converged, constrained, late = True, False, False

    def witness(self, sense: int) -> Witness:
        """The tables that attain a bound, for the variables that bear on it."""
        raise NotImplementedError

    def slopes(self, sense: int) -> Float[np.ndarray, "end=2 sentences"]:
        """The derivatives of a bound by each end of the network's sentences."""
        raise NotImplementedError

    def has_support(self) -> bool:
        """Whether the rows leave the evidence any world at all. Logic cannot underflow."""
        return True
