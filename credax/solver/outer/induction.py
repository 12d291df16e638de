"""A quick outer bound by backward induction, from the sentences that bound single rows.

Each row may take another value in each context, which can only widen the bounds. The cost is one
pass over the atoms, and rare evidence costs no precision.
"""

from collections.abc import Sequence
from time import monotonic
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.formulas import FormulaEvent
from credax.solver.compiler.structure.rows import Scope
from credax.solver.compiler.structure.worlds import project
from credax.solver.compiler.treewidth import MAX_WIDTH
from credax.solver.outer.junction_tree import Sinks
from credax.solver.outer.relevance import EPSILON, Relevance

_MOST_ATOMS = 12
# Levels tried at once, and rounds of refinement: together they resolve 2^-24.
_LEVELS, _ROUNDS = 16, 6
_TINY = 1e-150


class _Removal(NamedTuple):
    """Take an atom out of a table whose rows are worlds: `gather` lays the table out as
    (atom, new world, forgotten atoms), `seen` is the evidence and `box` bounds P(atom) there.
    """

    gather: np.ndarray
    seen: np.ndarray
    box: np.ndarray


def induct(
    graph: Relevance, query: FormulaEvent, evidence: list[FormulaEvent], deadline: float
) -> list[float]:
    """Lower bounds on P(query | evidence) and on minus that, for a conjunction of evidence.

    A level is proved when the least expectation of `evidence · (±query − level)` is not negative.
    """
    steps = _plan(graph, query.scope, evidence)
    payoff = np.outer(_indicator(query, query.scope), [1.0, -1.0])[:, :, None]
    if not evidence:
        return _least(steps, payoff, rescale=False).ravel().tolist()
    proved, span = np.array([0.0, -1.0]), 1.0
    for _ in range(_ROUNDS):
        span /= _LEVELS
        levels = proved[:, None] + span * np.arange(1, _LEVELS + 1)
        holds = _least(steps, payoff - levels, rescale=True) >= 0
        proved = np.where(holds, levels, proved[:, None]).max(1)
        if monotonic() >= deadline:
            break
    return proved.tolist()


def _least(
    steps: list[_Removal], table: Float[np.ndarray, "worlds 2 levels"], rescale: bool
) -> Float[np.ndarray, "2 levels"]:
    """The least expectation of `table`, rounded down; with `rescale`, only its sign is kept."""
    for gather, seen, box in steps:
        false, true = table[gather].min(2) * seen
        error = 4 * EPSILON * (np.abs(false) * (box[0] < 1) + np.abs(true) * box[1])
        table = ((1 - box) * false + box * true).min(0) - error
        if rescale:
            table /= np.maximum(np.abs(table).max(0), _TINY)
            # A loss must never underflow to zero.
            losing = ((false < 0) & (box[0] < 1)) | ((true < 0) & (box[1] > 0))
            table[losing & (np.abs(table) < _TINY)] = -_TINY
    return table.min(0)


def _plan(graph: Relevance, scope: Scope, evidence: list[FormulaEvent]) -> list[_Removal]:
    blocks = graph.blocks([*scope, *(atom for event in evidence for atom in event.scope)])
    # These atoms take whichever value is worst: their tables do not define them, or are too large.
    loose = {x for b in blocks for x in b if len(b) > 1 or len(graph.parents[x]) > MAX_WIDTH}
    waiting: dict[int, list[FormulaEvent]] = {}
    for event in evidence:
        for atom in event.scope:
            waiting.setdefault(atom, []).append(event)

    def grown(atom: int) -> set[int]:
        observed = (other for event in waiting.get(atom, ()) for other in event.scope)
        return {*graph.parents[atom] * (atom not in loose), *observed} - {atom}

    steps, sinks = [], Sinks(graph.parents, blocks, 0)
    while sinks.ready:
        (atom,) = min(
            reversed(sinks.ready), key=lambda g: len(grown(*g).difference(scope)) - (g[0] in scope)
        )
        sinks.take((atom,))
        needed, events = grown(atom), list(waiting.get(atom, ()))
        for event in events:
            for other in event.scope:
                waiting[other].remove(event)
        # Past the size limit, atoms are forgotten: they take whichever value is worst.
        spare = [other for other in scope if other != atom and other not in needed]
        forgotten = tuple(spare[: max(len(spare) + len(needed) - _MOST_ATOMS, 0)])
        kept = (*spare[len(forgotten) :], *sorted(needed))
        gather = project((*forgotten, *kept, atom), scope).reshape(2, 1 << len(kept), -1)
        seen = np.ones(2 << len(kept))
        for event in events:
            seen *= _indicator(event, (*kept, atom))
        if atom in loose:
            box = np.array([[0.0], [1.0]])
        else:
            box = graph.box(atom)[:, project(kept, graph.parents[atom])]
        steps.append(_Removal(gather, seen.reshape(2, -1, 1, 1), box[:, :, None, None]))
        scope = kept
    return steps


def _indicator(event: FormulaEvent, scope: Sequence[int]) -> Float[np.ndarray, " worlds"]:
    return np.isin(project(tuple(scope), event.scope), event.holds).astype(float)
