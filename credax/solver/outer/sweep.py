"""Proving that P(query | evidence) <= level, in one sweep outwards from the query.

That holds if the payoff 1[query] − level has no positive expectation on the evidence. The sweep
pushes the payoff through one table after another. At each row it must cover every vertex. The
ratios of the message from the remaining tables tell it how little of the worse ones will do.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import log2, prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.solver.compiler.structure import Scope
from credax.solver.outer.ratios import Message, Sizes, Table, Transport, passed, rounded_up, spread

# The variable that is 1 where the query holds.
QUERY = -1
# The cells times vertices of one step and of all, and the vertices of a row. More would free fewer
# variables, and take longer.
_STEP_CELLS, _MOST_CELLS, _MOST_VERTICES = 2**18, 2**21, 256
# The ratios in one array, and in one for each table. More would tighten wide networks' bounds.
_MOST_RATIOS, _ALL_RATIOS = 2**21, 2**25
# What counts in the order, beside the bits of a table's frontier: its distance from the query, and
# that its own variable leaves the frontier, so that fewer contexts can disagree.
_NEARNESSES, _CLOSING = (3, 1.5, 0.5, 0), 0.3
# An order with more cells than this is compared with those that heed the distance less.
_FEW_CELLS = 2**16
# After every so many tables, the sweep looks whether the payoff is already covered.
_LOOK_EVERY = 4
# Payoffs are rounded up to 0 or to this size, and table entries must be 0 or larger.
_TINY = 1e-100
# The floor under a central message, which has to be positive.
_LEAST_MASS = 1e-60

# A node of a search allows some of the vertices of each row.
Nodes = Bool[np.ndarray, "rows vertices nodes"]


@dataclass(eq=False)
class _Step:
    """One table. The frontier is the variables that both the earlier and the later tables have.

    `messages` enclose the product of the later tables. `central` is that product with each row at
    the mean of its vertices, and `centre` is the same, laid out by this table's rows.
    """

    table: Table
    before: Scope
    after: Scope
    rows: slice
    sizes: Sizes
    messages: list[Message]
    central: np.ndarray
    most_flows: int

    @cached_property
    def scope(self) -> Scope:
        """The parents, and then the rest of `after`, with the variables nearest the query last."""
        return self.table.parents + tuple(x for x in self.after if x not in self.table.parents)

    @cached_property
    def centre(self) -> Float[np.ndarray, "rows contexts 1"]:
        shape = [self.sizes[x] for x in self.scope]
        centre = np.broadcast_to(spread(self.after, self.central, self.scope), shape)
        return centre.reshape(self.rows.stop - self.rows.start, -1, 1)

    @cached_property
    def within_rows(self) -> Transport:
        return self._transport(self.scope, len(self.table.parents), self.centre)

    @cached_property
    def across_rows(self) -> Transport:
        return self._transport(self.after, 0, self.central)

    def _transport(self, scope: Scope, held: int, centre: np.ndarray) -> Transport:
        """Flows between cells that agree on the first `held` variables, or on more if need be."""
        flows = centre.size * prod(self.sizes[x] for x in scope[held:])
        while scope[held:] and flows > self.most_flows:
            flows, held = flows // self.sizes[scope[held]], held + 1
        return Transport(self.messages, scope[:held], scope[held:], self.sizes, centre)

    def push(self, payoffs: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """Payoffs times entries, as rows by contexts by further axes."""
        parents, own, _ = self.table
        onto = self.scope + tuple(x for x in own if x not in self.scope)
        terms = spread(self.before, payoffs, onto) * spread(parents + own, entries, onto)
        terms = terms.sum(len(self.scope)) if len(onto) > len(self.scope) else terms
        return terms.reshape(*self.centre.shape[:2], *terms.shape[len(self.scope) :])

    def gather(self, terms: np.ndarray) -> np.ndarray:
        """From rows by contexts to the frontier `after`."""
        terms = terms.reshape(*(self.sizes[x] for x in self.scope), *terms.shape[2:])
        terms = terms.sum(tuple(k for k, x in enumerate(self.scope) if x not in self.after))
        return spread([x for x in self.scope if x in self.after], terms, self.after)


class Swept(NamedTuple):
    """For the rows that a sweep reached: what covering each added, and its best vertex."""

    proved: Bool[np.ndarray, " nodes"]
    slack: Float[np.ndarray, "rows nodes"]
    picks: Int[np.ndarray, "rows nodes"]


class Sweep:
    """The steps for some tables. Raises `OverflowError` if they are past a limit."""

    def __init__(self, tables: list[Table]) -> None:
        sizes = {
            x: size
            for parents, own, vertices in tables
            for x, size in zip(parents + own, vertices.shape, strict=False)
        }
        for vertices in (table.vertices for table in tables):
            if vertices.shape[-1] > _MOST_VERTICES or ((vertices > 0) & (vertices < _TINY)).any():
                raise OverflowError
        ordered, afters = zip(*_narrow_order(tables, sizes), strict=True)
        frontiers = [(QUERY,), *afters]

        self._steps: list[_Step] = []
        starts = np.cumsum([0, *(prod(sizes[x] for x in table.parents) for table in ordered)])
        most = min(_MOST_RATIOS, _ALL_RATIOS // len(tables))
        messages: list[Message] = []
        central = np.ones(())
        for number, table in reversed(list(enumerate(ordered))):
            before, after = frontiers[number : number + 2]
            family = table.parents + table.own
            onto = tuple(dict.fromkeys(before + after + family))
            mass = spread(after, central, onto) * spread(family, table.vertices.mean(-1), onto)
            mass = mass.sum(tuple(range(len(before), len(onto))))
            # Scaling a table changes no sign, and makes the slacks of different tables comparable.
            total = max(mass.sum(), _LEAST_MASS)
            scaled = table._replace(vertices=table.vertices / total)
            rows = slice(*starts[number : number + 2])
            step = _Step(scaled, before, after, rows, sizes, messages, central, most // 4)
            self._steps.insert(0, step)
            messages = passed(messages, table, before, sizes, most)
            central = np.maximum(mass / total, _LEAST_MASS)
        self.widest = max(step.centre.size for step in self._steps)

    def everything(self) -> Nodes:
        """The node that allows each distinct vertex of each row."""
        most = max(step.table.vertices.shape[-1] for step in self._steps)
        allowed = np.zeros((self._steps[-1].rows.stop, most, 1), bool)
        for step in self._steps:
            count = step.table.vertices.shape[-1]
            rows = step.table.vertices.reshape(len(step.centre), -1, count)
            repeats = np.tril((rows[..., :, None] == rows[..., None, :]).all(1), -1).any(2)
            allowed[step.rows, :count, 0] = ~repeats
        return allowed

    def prove(self, payoffs: Float[np.ndarray, "2 nodes"], allowed: Nodes) -> Swept:
        """Whether each node's payoff has no positive expectation. Ends once all are settled."""
        proved, failed = np.zeros((2, allowed.shape[-1]), bool)
        slacks, picks = [], []
        for number, step in enumerate(self._steps, 1):
            merged, slack, pick = _cover(step, payoffs, allowed[step.rows])
            # Slack that comes after a proof has failed is not to blame for that.
            slacks.append(slack * ~failed)
            picks.append(pick)
            payoffs = _in_range(step.gather(rounded_up(merged, len(merged))))
            flat = payoffs.reshape(-1, len(proved))
            failed |= step.central.ravel() @ flat > 0
            proved |= flat.max(0) <= 0
            if number % _LOOK_EVERY == 0:
                transport = step.across_rows
                blocks = flat.reshape(*transport.centre.shape[:2], -1)
                cover = transport.least_cover(np.maximum(blocks, 0), np.maximum(-blocks, 0))
                proved |= (cover == 1).all((0, 1))
            if (proved | failed).all():
                break
        return Swept(proved, np.concatenate(slacks), np.concatenate(picks))

    @np.errstate(over="ignore", invalid="ignore")
    def attained(self, picks: Int[np.ndarray, "rows nodes"]) -> Float[np.ndarray, " nodes"]:
        """P(query | evidence) with the first rows at `picks` and the rest central, or NaN."""
        masses = np.eye(2)[..., None]
        for step in (step for step in self._steps if step.rows.stop <= len(picks)):
            vertices = step.table.vertices
            rows = vertices.reshape(len(step.centre), -1, vertices.shape[-1])
            entries = np.take_along_axis(rows, picks[step.rows, None], 2)
            masses = step.gather(step.push(masses, entries.reshape(*vertices.shape[:-1], 1, -1)))
            central = step.central.ravel()
        false, true = np.tensordot(central, masses.reshape(len(central), 2, -1), 1)
        # Any less may be nothing but the floor under the central messages.
        return true / np.where(false + true > _LEAST_MASS**0.5, false + true, np.nan)


def _cover(step: _Step, payoffs: np.ndarray, allowed: Nodes) -> tuple[np.ndarray, ...]:
    """Payoffs that cover each row's allowed vertices, their slack, and the row's best vertex."""
    vertices = step.table.vertices
    count, values = vertices.shape[-1], vertices.size // vertices.shape[-1] // len(step.centre)
    options = step.push(rounded_up(payoffs, values + 2)[..., None, :], vertices[..., None])
    worth = (options * step.centre[..., None]).sum(1)
    pick = np.where(allowed[:, :count], worth, -np.inf).argmax(1)
    best = merged = np.take_along_axis(options, pick[:, None, None], 2)[:, :, 0]
    for shift in range(1, count):
        rival = (pick[:, None] + shift) % count
        other = np.take_along_axis(options, rival[:, None], 2)[:, :, 0]
        other = np.where(np.take_along_axis(allowed, rival, 1), other, merged)
        if (other > merged).any():
            shape = *step.within_rows.centre.shape[:2], -1
            merged = step.within_rows.above_both(merged.reshape(shape), other.reshape(shape))
            merged = merged.reshape(best.shape)
    return merged, ((merged - best) * step.centre).sum(1), pick


def _in_range(payoffs: np.ndarray) -> np.ndarray:
    """Rounded up, so that the next table cannot make them underflow or overflow.

    A node that has grown too large gets a gain everywhere, which only impossible evidence covers.
    """
    payoffs = np.where(np.abs(payoffs) < _TINY, _TINY * (payoffs > 0), payoffs)
    too_large = payoffs.reshape(-1, payoffs.shape[-1]).max(0) > 1 / _TINY
    return np.maximum(np.where(too_large, 1, payoffs), -1 / _TINY)


def _narrow_order(tables: list[Table], sizes: Sizes) -> list[tuple[Table, Scope]]:
    """The first greedy order that has few cells, or else the last that halves them."""
    best: list[tuple[Table, Scope]] = []
    least = _MOST_CELLS
    for nearness in _NEARNESSES:
        order, work = [], 0
        for table, after in _outwards(tables, sizes, nearness):
            order.append((table, after))
            scope = {*after, *table.parents, *table.own}
            cells = prod(sizes[x] for x in scope) * table.vertices.shape[-1]
            work += cells
            if cells > _STEP_CELLS or work >= least:
                break
        else:
            if work <= _FEW_CELLS:
                return order
            best, least = order, work // 2
    if not best:
        raise OverflowError
    return best


def _outwards(tables: list[Table], sizes: Sizes, nearness: float) -> Iterator[tuple[Table, Scope]]:
    """The tables in a greedy order from the query, each with the frontier that it leaves."""
    left = {number: {*table.parents, *table.own} for number, table in enumerate(tables)}
    users: dict[int, set[int]] = {x: set() for x in sizes}
    for number, family in left.items():
        for variable in family:
            users[variable].add(number)
    distance, queue = {QUERY: 0}, [QUERY]
    for variable in queue:
        fresh = {x for number in users[variable] for x in left[number]} - distance.keys()
        distance |= dict.fromkeys(fresh, distance[variable] + 1)
        queue += fresh
    frontier = {QUERY}

    def after(number: int) -> set[int]:
        return {x for x in frontier | left[number] if len(users[x]) > (x in left[number])}

    def cost(number: int) -> float:
        kept, family = after(number), left[number]
        far = sum(distance[x] for x in family) / len(family)
        closes = kept.isdisjoint(tables[number].own)
        return log2(prod(sizes[x] for x in kept)) + nearness * far - _CLOSING * closes

    while left:
        number = min(sorted({number for x in frontier for number in users[x]}), key=cost)
        frontier = after(number)
        for variable in left.pop(number):
            users[variable].remove(number)
        yield tables[number], tuple(sorted(frontier, key=lambda x: (-distance[x], x)))
