"""Queries with the same evidence, as a function of table entries."""

from collections.abc import Collection, Sequence
from math import prod
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from credax.solver.compiler.structure.rows import Scope, source_ends
from credax.solver.compiler.structure.variables import Allowed, Observed
from credax.solver.many_valued.contraction import Contraction, check_cells
from credax.solver.many_valued.region import Entries, Region
from credax.solver.optimum import share_weights

# The axis that is not summed. Along it lie the mass of query and evidence, and of the evidence.
_SIDE = -1
# Cells times lanes in one pass. More spread the cost of each call, and fewer stay in the cache.
_CELLS_AT_ONCE = 2**19
# A climb overlooks gains of about 1e-15, divided by the share of its mass that the evidence keeps.
_MASS_KEPT = 1e-9

# For each variable that is asked about, the values that each lane's query allows, on both sides.
Truths = list[Bool[np.ndarray, "cells lanes"]]


def region_of(observed: Observed, variables: Collection[int]) -> Region:
    """The region of these variables' tables. Raises `TooWide` before it builds one too large."""
    families, network = list(map(observed.family, variables)), observed.network
    entries = sum(prod(observed.sizes[x] for x in family) for family in families)
    check_cells(entries, width=max(map(len, families)) - 1)
    return Region(observed.tables, variables, source_ends(network.lower, network.upper))


class Objective:
    """The probability, given some evidence, of any query that restricts the variables `asked`.

    An observed variable's table is scaled so that its greatest chance is 1, lest many observations
    underflow. Raises `TooWide` past the size limit.
    """

    def __init__(self, observed: Observed, asked: Collection[int]) -> None:
        self.observed, self._asked = observed, sorted(asked)
        relevant = sorted(observed.relevant(asked))
        scopes = [sorted(observed.hidden(observed.family(x))) for x in relevant]
        scopes += [[_SIDE, *observed.hidden([x])] for x in self._asked]
        self._contraction = Contraction(scopes, {_SIDE: 2} | observed.hidden(relevant), _SIDE)
        self.region = region_of(observed, [x for x in relevant if x not in observed.gates])

        # For each table, the entries that the evidence leaves. The gates' tables come last.
        entries = np.arange(len(self.region.row))
        spans = self.region.spans
        self._gathers = [self._flat(observed.family(x), entries[spans[x]]) for x in spans]
        gates = relevant[len(spans) :]
        self._gates = [self._flat(observed.family(x), observed.gates[x])[:, None] for x in gates]
        self._scaled = [number for number, x in enumerate(spans) if x in observed.allowed]
        self._used = np.concatenate(self._gathers)
        self._places = np.full(len(entries), -1)
        self._places[self._used] = np.arange(len(self._used))
        self.lanes_at_once = max(_CELLS_AT_ONCE // (self._contraction.cells + len(entries)), 1)

    def truths(self, queries: Sequence[Allowed]) -> Truths:
        """With a lane for each query."""
        truths = []
        for variable in self._asked:
            anything = np.ones(self.observed.sizes[variable], bool)
            lanes = np.stack([query.get(variable, anything) for query in queries], 1)
            side = self.observed.cut((variable,), lanes).reshape(-1, len(queries))
            truths.append(np.concatenate([side, np.ones_like(side)]))
        return truths

    def share(self, entries: Entries, truths: Truths, affirmed: Any) -> tuple[Any, Any, Entries]:
        """By lane: the favoured and the opposed mass, both scaled, and the share's gradient."""
        xp = entries.__array_namespace__()
        values, scales = self._forward(entries, truths)
        holds, mass = values[-1].reshape(2, -1)
        fails = xp.maximum(mass - holds, 0)
        by_holds, by_fails = share_weights(holds, fails)
        weights = xp.stack([by_holds - by_fails, by_fails])
        gradient = self._backward(values, xp.where(affirmed, weights, -weights), scales)
        return xp.where(affirmed, holds, fails), xp.where(affirmed, fails, holds), gradient

    def has_one_optimum(self) -> bool:
        """With one table left to choose, the probability is a ratio of linear functions, and a
        local optimum is global. A climb is sure to reach it if the evidence keeps some of its mass.
        """
        region, used = self.region, self._used
        imprecise = len(np.unique(region.unit[used[region.imprecise()[used]]]))
        if imprecise != 1 or not self.observed.allowed:
            return imprecise <= 1
        anything = self.truths([{}])
        values, scales = self._forward(region.centre, anything)
        slopes = self._backward(values, np.array([[0.0], [1.0]]), scales)
        values, scales = self._forward(region.furthest(slopes * [-1, 1]), anything)
        _, masses = values[-1].reshape(2, 2)
        with np.errstate(divide="ignore"):
            least, most = np.log([masses, *scales.values()]).sum(0)
        return bool(least >= np.log(_MASS_KEPT) + most)

    def has_support(self) -> bool:
        support = self.region.centre > 0
        arrays = [*(support[gather] for gather in self._gathers), *self._gates, *self.truths([{}])]
        return bool(self._contraction.forward(arrays)[-1].any())

    def _forward(self, entries: Entries, truths: Truths) -> tuple[list[Any], dict[int, Any]]:
        """Every array of the contraction, and what each observed table was divided by."""
        xp, tables = entries.__array_namespace__(), [entries[gather] for gather in self._gathers]
        tiny = xp.finfo(entries.dtype).tiny
        scales = {number: xp.maximum(tables[number].max(0), tiny) for number in self._scaled}
        for number, scale in scales.items():
            tables[number] /= scale
        constants = [array.astype(entries.dtype) for array in self._gates + truths]
        return self._contraction.forward(tables + constants), scales

    def _backward(self, values: list, weights: Float[Any, "2 lanes"], scales: dict) -> Entries:
        xp = weights.__array_namespace__()
        parts = self._contraction.backward(values, weights, len(self._gathers))
        parts = [part / scales[k] if k in scales else part for k, part in enumerate(parts)]
        return xp.concatenate([*parts, xp.zeros_like(weights[:1])])[self._places]

    def _flat(self, family: Scope, table: np.ndarray) -> np.ndarray:
        """The cells that the evidence leaves of a table, in the order of the variables' numbers."""
        order = np.argsort(list(self.observed.hidden(family)))
        return self.observed.cut(family, table)[..., 0].transpose(order).ravel()
