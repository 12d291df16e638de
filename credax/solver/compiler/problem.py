"""A compiled query: a circuit over table rows, with boxes and constraints.

Nothing here holds a sentence's interval, so one problem serves all intervals.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.structure.rows import Scope

if TYPE_CHECKING:
    from credax.solver.compiler.by_table import Outline
    from credax.solver.compiler.circuit import Circuit
    from credax.solver.compiler.structure.fields import Field


class IntervalEnds(NamedTuple):
    """Lower and upper ends for each table row, and for each constraint."""

    row_lower: Any
    row_upper: Any
    lower: Any
    upper: Any

    @classmethod
    def read(cls, ends: Float[Any, "2 sources"], rows: Any, constraints: Any) -> "IntervalEnds":
        """Look the sources of rows and of constraints up in the result of `source_ends`."""
        return cls(ends[0][rows], ends[1][rows], ends[0][constraints], ends[1][constraints])


class Problem(NamedTuple):
    """The circuit's outputs come in pairs (fails, holds): the query, then each constraint.

    A constraint bounds `holds / (fails + holds)`. `rows` and `constraints` hold the source of
    each one's interval. `tables` gives each atom's conditioning atoms, and `first_row` where its
    table starts, for the atoms that the circuit needs. The tables of the atoms of `fields` are
    not free, but follow from potentials.
    """

    circuit: "Circuit | Outline"
    rows: Sequence[int]
    constraints: Sequence[int]
    tables: dict[int, Scope]
    first_row: dict[int, int]
    fields: tuple["Field", ...] = ()

    def intervals(self, ends: Float[np.ndarray, "2 sources"]) -> IntervalEnds:
        return IntervalEnds.read(ends, np.array(self.rows, int), np.array(self.constraints, int))

    def table_rows(self, atom: int) -> slice:
        first = self.first_row[atom]
        return slice(first, first + (1 << len(self.tables[atom])))
