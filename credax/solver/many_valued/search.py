"""The vertex climb on many-valued tables, which dense variable elimination evaluates.

`compile` runs it in JAX. `bounds` runs it in NumPy and float64, since each network and evidence
would be a new XLA program, which takes far longer to compile than to run.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from credax.solver.compiler.elimination import Order, TooWide
from credax.solver.compiler.structure import Scope, source_ends
from credax.solver.compiler.variables import Allowed, Observed
from credax.solver.device.launch import Stopwatch
from credax.solver.inner.envelope import Slopes
from credax.solver.inner.plan import VERTEX
from credax.solver.inner.solve import HURRY, Allowance, Effort, Request, solve
from credax.solver.many_valued.region import Entries, Region
from credax.solver.optimum import CONVERGED, FAINTEST, NO_SHARE, LocalOptimum, share_weights
from credax.solver.result import Finding, ManyValuedWitness, WitnessTable

# The axis that is not summed. Along it lie the mass of query and evidence, and of the evidence.
_SIDE = -1
# Cells times lanes in one pass. More spread the cost of each call, and fewer stay in the cache.
_CELLS_AT_ONCE = 2**19
# A climb overlooks gains of about 1e-15, divided by the share of its mass that the evidence keeps.
_MASS_KEPT = 1e-9

# For each variable that is asked about, the values that each lane's query allows, on both sides.
Truths = list[Bool[np.ndarray, "cells lanes"]]

# The cells of all the products, for one search. Each takes 8 bytes, and a few nanoseconds a step.
MAX_CELLS = 2**23

_EFFORT = Effort(least=32, most=128)


def _region_of(observed: Observed, variables: Collection[int]) -> Region:
    """The region of these variables' tables. Raises `TooWide` before it builds one too large."""
    families, network = list(map(observed.family, variables)), observed.network
    entries = sum(prod(observed.sizes[x] for x in family) for family in families)
    _check_cells(entries, width=max(map(len, families)) - 1)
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
        self._contraction = _Contraction(scopes, {_SIDE: 2} | observed.hidden(relevant), _SIDE)
        self.region = _region_of(observed, [x for x in relevant if x not in observed.gates])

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


def _check_cells(cells: int, width: int) -> None:
    if cells > MAX_CELLS:
        size = f"the network is too large to solve exactly: it needs over {MAX_CELLS:,} table cells"
        raise TooWide(size, width, "Remove links between distant variables.")


class _Step(NamedTuple):
    """Multiply two arrays and sum over the axes `summed`. The result becomes the next array.

    `shapes` are those that the two and the result take to broadcast, without their lanes.
    """

    operands: list[int]
    shapes: list[list[int]]
    summed: tuple[int, ...]

    def read(self, values: Sequence[Any]) -> tuple[Any, Any]:
        (left, right), (left_shape, right_shape, _) = self.operands, self.shapes
        return values[left].reshape(*left_shape, -1), values[right].reshape(*right_shape, -1)


class _Contraction:
    """The product of arrays with these `scopes`, summed over every axis but `kept`.

    A scope lists an array's axes by number, in increasing order. A last axis of lanes follows them.
    Raises `TooWide` if that takes more than `MAX_CELLS`, and builds no array to find out.
    """

    def __init__(self, scopes: list[list[int]], sizes: Mapping[int, int], kept: int) -> None:
        self._sizes, self._scopes, self._kept = sizes, list(scopes), kept
        self._steps: list[_Step] = []
        self.cells = 0
        # For each axis, the arrays that have it and are still to be multiplied.
        self._holders: dict[int, set[int]] = defaultdict(set)
        for number, scope in enumerate(scopes):
            for axis in scope:
                self._holders[axis].add(number)
        for axis in Order.of(scopes, keep=[kept]):
            self._multiply(self._holders[axis])
        used = {number for step in self._steps for number in step.operands}
        self._multiply(set(range(len(self._scopes))) - used)

    def _multiply(self, numbers: set[int]) -> None:
        """Smallest first. An axis is summed as soon as no other array has it."""
        sizes, scopes, holders = self._sizes, self._scopes, self._holders
        queue = sorted(numbers, key=lambda k: (prod(sizes[axis] for axis in scopes[k]), k))
        while len(queue) > 1:
            pair = queue[:2]
            queue[:2] = [len(scopes)]
            left, right = (scopes[number] for number in pair)
            union = sorted({*left, *right})
            self.cells += prod(sizes[axis] for axis in union)
            _check_cells(self.cells, width=len(union) - 1)
            for axis in union:
                holders[axis].difference_update(pair)
            result = [axis for axis in union if axis == self._kept or holders[axis]]
            for axis in result:
                holders[axis].add(len(scopes))
            scopes.append(result)
            shapes = [[sizes[x] if x in own else 1 for x in union] for own in (left, right, result)]
            summed = tuple(place for place, axis in enumerate(union) if axis not in result)
            self._steps.append(_Step(pair, shapes, summed))

    def forward(self, arrays: Sequence[Any]) -> list[Any]:
        """`arrays` and the result of each step. The last is the whole contraction."""
        values = list(arrays)
        for step in self._steps:
            left, right = step.read(values)
            product = left * right
            values.append(product.sum(step.summed, product.dtype) if step.summed else product)
        return values

    def backward(self, values: Sequence[Any], weights: Any, wanted: int) -> list[Any]:
        """The gradient of the weighted result by the cells of the first `wanted` arrays."""
        xp, lanes = weights.__array_namespace__(), weights.shape[-1]
        gradients = {len(values) - 1: weights}
        inputs = len(values) - len(self._steps)
        for result, step in reversed(list(enumerate(self._steps, inputs))):
            above = gradients.pop(result).reshape(*step.shapes[2], -1)
            others = step.read(values)
            for number, shape, other in zip(step.operands, step.shapes, others[::-1], strict=False):
                if wanted <= number < inputs:
                    continue
                terms = above * other
                summed = tuple(k for k, size in enumerate(shape) if size < terms.shape[k])
                gradient = terms.sum(summed, keepdims=True) if summed else terms
                if gradient.shape != (*shape, lanes):
                    gradient = xp.broadcast_to(gradient, (*shape, lanes))
                gradients[number] = gradient
        return [gradients[number].reshape(-1, lanes) for number in range(wanted)]


@dataclass(eq=False)
class Climb(Finding):
    """A query that the `objective` covers, and after `search` the `best` climb for each bound."""

    objective: Objective
    query: Allowed

    def adopt(self, best: LocalOptimum, is_global: bool) -> None:
        self.best = best
        self.converged = bool((best.outcome == CONVERGED).all())
        if (best.mass >= FAINTEST).all():
            lower, upper = sorted(best.bounds[0].tolist())
            is_exact = is_global and self.converged
            self.bounds = lower, upper
            self.proved = is_exact or lower == 0, is_exact or upper == 1

    def has_support(self) -> bool:
        return self.objective.has_support()

    def witness(self, sense: int) -> ManyValuedWitness:
        """A table that cannot move the query is at its centre."""
        observed, network = self.objective.observed, self.objective.observed.network
        whole = _region_of(observed, range(len(network.parents)))
        entries, tables = whole.centre[:, 0], {}
        for variable, span in self.objective.region.spans.items():
            entries[whole.spans[variable]] = self.best.rows[span, sense]
        for variable, (name, parents) in enumerate(network.parents.items()):
            shape = [observed.sizes[x] for x in observed.family(variable)]
            tables[name] = WitnessTable(parents, entries[whole.spans[variable]].reshape(shape))
        low, high = source_ends(network.lower, network.upper)[:, whole.source]
        totals = np.bincount(whole.row, entries)[whole.row]
        violation = np.max([low - entries, entries - high, np.abs(totals - 1)])
        return ManyValuedWitness(tables, float(violation))

    def slopes(self, sense: int) -> np.ndarray:
        count = len(self.objective.observed.network.sentences)
        return slopes_at(self.objective.region, self.best.row_slopes, count).dense(sense, count)


def search(climbs: Sequence[Climb], starts: int | None, seconds: float) -> None:
    """Find the bounds of queries that share an objective."""
    objective = climbs[0].objective
    is_global = objective.has_one_optimum()
    at_once = max(objective.lanes_at_once // 2, 1)
    for chunk in (climbs[first : first + at_once] for first in range(0, len(climbs), at_once)):
        used = Stopwatch().allowance(seconds * len(chunk))
        best = best_climbs(objective, objective.region, chunk, 1 if is_global else starts, used)
        for number, climb in enumerate(chunk):
            own = LocalOptimum(*(array[..., 2 * number : 2 * number + 2] for array in best))
            climb.adopt(own, is_global)
            climb.late = used(0) >= HURRY


class _Model(NamedTuple):
    """Each lane maximises the share of its query if `affirmed`, and else of its negation."""

    objective: Objective
    region: Region
    truths: Truths
    affirmed: Bool[np.ndarray, " lanes"]

    @property
    def lanes(self) -> int:
        return len(self.affirmed)

    def share(self, scratch: None, entries: Any) -> tuple:
        return scratch, *self.objective.share(entries, self.truths, self.affirmed)

    def only(self, lanes: np.ndarray) -> "_Model":
        truths = [truth[:, lanes] for truth in self.truths]
        return self._replace(truths=truths, affirmed=self.affirmed[lanes])


def best_climbs(
    objective: Objective,
    region: Region,
    climbs: Sequence[Climb],
    starts: int | None,
    used: Allowance = lambda steps: 0.0,
) -> LocalOptimum:
    """The best climb for the lower and the upper bound of each query in turn."""
    xp, bounds = region.centre.__array_namespace__(), 2 * len(climbs)
    effort = Effort(starts, starts) if starts else _EFFORT
    side_by_side = max(min(objective.lanes_at_once // bounds, effort.least), 1)
    lanes = np.arange(bounds * side_by_side)
    truths = objective.truths([climb.query for climb in climbs])
    model = _Model(objective, region, [t[:, lanes % bounds // 2] for t in truths], lanes % 2 == 1)
    to_beat = xp.full(bounds, NO_SHARE, region.centre.dtype)
    request = Request(region.centre.repeat(bounds, 1), to_beat[None][:0], effort, to_beat)
    return solve(VERTEX, model, request, used)[0]


def slopes_at(region: Region, gradients: Float[Any, "entries bounds"], sentences: int) -> Slopes:
    """From the gradient of the share at the optimum for each bound."""
    stated = np.flatnonzero(region.source >= 0)
    queries = np.arange(gradients.shape[1] // 2)
    rising = region.slopes(gradients)[stated].reshape(-1, 2)
    sources = region.source[stated].repeat(len(queries))
    return Slopes.of_shares(np.tile(queries, len(stated)), sources, rising, sentences)
