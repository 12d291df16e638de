"""A compiled query: a circuit over table rows, with boxes and constraints.

Nothing here holds a sentence's interval, so one problem serves all intervals.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.solver.compiler.cycles import Field
from credax.solver.compiler.structure import Scope


class Outline(NamedTuple):
    """A small circuit as the steps of `by_table`. Each has a template, and four `bases`."""

    templates: list[Int[np.ndarray, "gates 4"]]
    bases: list[int]
    outputs: list[int]
    gates: int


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


class Boxes(NamedTuple):
    """The region of the vertex climb for Boolean rows, each of which has one entry."""

    low: Float[Any, "rows 1"]
    high: Float[Any, "rows 1"]

    @property
    def unit(self) -> np.ndarray:
        """For each entry, the number of the unit that it moves with."""
        return np.arange(len(self.low), dtype=np.int32)[:, None]

    def furthest(self, direction: Any) -> Any:
        """The vertex of each row that lies furthest along `direction`."""
        return direction.__array_namespace__().where(direction > 0, self.high, self.low)

    def gains(self, by_entry: Any) -> Any:
        """For each entry, the sum over its unit."""
        return by_entry

    def by_row(self, numbers: Any) -> Any:
        """For each entry, the number at the first entry of its row."""
        return numbers

    def start_near(self, rows: Any, number: Any) -> Any:
        """Where the start of this number begins, if it was drawn at `rows`."""
        return rows


class Problem(NamedTuple):
    """The circuit's outputs come in pairs (fails, holds): the query, then each constraint.

    A constraint bounds `holds / (fails + holds)`. `rows` and `constraints` hold the source of
    each one's interval. `tables` gives each atom's conditioning atoms, and `first_row` where its
    table starts, for the atoms that the circuit needs. The tables of the atoms of `fields` are
    not free, but follow from potentials, whose weights are the last of the `rows`.

    `scales` pairs a row that multiplies one observation with the source of each of its chances.
    The row is set so that the greatest becomes 1, which keeps the observations' product in range.
    """

    circuit: Any  # A `Circuit` or an `Outline`.
    rows: Sequence[int]
    constraints: Sequence[int]
    tables: dict[int, Scope]
    first_row: dict[int, int]
    fields: tuple[Field, ...] = ()
    scales: Sequence[tuple[int, int]] = ()

    def table_rows(self, atom: int) -> slice:
        first = self.first_row[atom]
        return slice(first, first + (1 << len(self.tables[atom])))
