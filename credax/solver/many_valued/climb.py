"""The local search on tables, for NumPy and for JAX.

A conditional probability is a ratio of functions that are linear in each table, so its extremes
lie at vertices. Every row goes to the vertex that its gradient points at. If that is no better,
only the most promising table moves, which cannot fail short of a local optimum.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.solver.inner.starts import uniform
from credax.solver.many_valued.objective import Aims, Objective
from credax.solver.many_valued.tables import Entries, SentenceEnds, TableEntries

MAX_STEPS = 500
# The merit of a point where the evidence has no mass. Any other has at least -1.
NO_MERIT = -2.0
# A start lies this share of the way from a vertex to the centre, so the evidence stays possible.
_INWARD = 0.01
# But one start in this many is at its vertex. Beside a vertex at which the evidence is far less
# likely than at the centre, that vertex has no effect that floating point could show.
_AT_VERTEX = 4


class Climb(NamedTuple):
    """The best point of each lane, and the `trial` that comes next.

    `merit` is the aim's sign times the probability. A `cautious` trial moves a single table.
    """

    entries: Entries
    gradient: Entries
    merit: Float[Any, " lanes"]
    mass: Float[Any, " lanes"]
    trial: Entries
    cautious: Bool[Any, " lanes"]
    converged: Bool[Any, " lanes"]

    def take(self, lanes: Any) -> "Climb":
        return Climb(*(array[..., lanes] for array in self))


def drawn(
    rows: TableEntries, ends: SentenceEnds, draws: Int[Any, " lanes"], xp: Any = np
) -> Entries:
    """The centre for draw 0, and for any other a pseudo-random vertex."""
    directions = uniform(len(rows.row), draws, xp).astype(ends.lower.dtype)
    return xp.where(draws == 0, rows.centre(ends, xp), rows.best(directions, ends, xp))


def begin(
    rows: TableEntries, ends: SentenceEnds, near: Entries, draws: Any = 0, xp: Any = np
) -> Climb:
    """Climbs whose first trials are at or beside the points `near`, going by their `draws`."""
    beside = near + _INWARD * (rows.centre(ends, xp) - near)
    start = xp.where(draws % _AT_VERTEX == 2, near, beside)
    zero = xp.zeros_like(start[0])
    return Climb(
        entries=start,
        gradient=xp.zeros_like(start),
        merit=zero + NO_MERIT,
        mass=zero,
        trial=start,
        cautious=zero > 0,
        converged=zero > 0,
    )


def step(objective: Objective, ends: SentenceEnds, aims: Aims, climb: Climb, xp: Any = np) -> Climb:
    value, mass, gradient = objective.evaluate(climb.trial, aims, xp)
    merit = xp.where(mass > 0, aims.sign * value, NO_MERIT)
    better = (merit > climb.merit) & ~climb.converged
    found = climb.trial, gradient, merit, mass
    entries, gradient, merit, mass = (
        xp.where(better, new, old) for new, old in zip(found, climb, strict=False)
    )

    rows = objective.rows
    target = rows.best(gradient, ends, xp)
    promised = gradient * (target - entries)
    gains = xp.stack([promised[span].sum(0) for span in rows.spans.values()])
    flat = gains.max(0) <= 4 * xp.finfo(merit.dtype).eps * xp.abs(merit)
    moves = better | (rows.table[:, None] == gains.argmax(0))
    return Climb(
        entries=entries,
        gradient=gradient,
        merit=merit,
        mass=mass,
        trial=xp.where(moves, target, entries),
        cautious=~better,
        converged=climb.converged | flat | (climb.cautious & ~better),
    )
