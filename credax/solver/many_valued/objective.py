"""Queries with the same evidence, as a function of table entries."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.lcn import Formula
from credax.lcn.graph import ancestors
from credax.lcn.values import variables_of
from credax.solver.compiler.structure.rows import Scope
from credax.solver.many_valued.contraction import MAX_CELLS, Contraction, too_wide
from credax.solver.many_valued.tables import (
    Entries,
    NotTables,
    TableEntries,
    TableRegion,
    ValueTables,
)
from credax.solver.optimum import share_weights

# A conjunct of a formula is a truth table. The encoding in bits takes those that are larger.
_MAX_WORLDS = 2**16
# The axis that is not summed. Along it lie the mass of query and evidence, and of the evidence.
_SIDE = -1
# Cells times lanes in one pass. More spread the cost of each call, and fewer stay in the cache.
_CELLS_AT_ONCE = 2**19


class Aims(NamedTuple):
    """What each lane maximises: the share of a query if `affirmed`, and else of its negation.

    `truths` has a table for each scope of the objective. The query is their product.
    """

    affirmed: Bool[np.ndarray, " lanes"]
    truths: tuple[Float[Any, "cells lanes"], ...]

    def take(self, lanes: Any) -> "Aims":
        return Aims(self.affirmed[lanes], tuple(truth[:, lanes] for truth in self.truths))


def scopes_of(tables: ValueTables, formula: Formula) -> frozenset[frozenset[str]]:
    """The variables of each conjunct. Raises `NotTables` if one has too many."""
    scopes = frozenset(frozenset(variables_of(part.atoms)) for part, _ in formula.conjuncts())
    if any(prod(tables.sizes[name] for name in scope) > _MAX_WORLDS for scope in scopes):
        raise NotTables
    return scopes


class Objective:
    """The probability, given some evidence, of any query whose conjuncts have these `scopes`.

    Only the ancestors of queries and evidence take part. An observed variable has no axis: its
    tables are cut to the observed value, and its own is scaled so that its greatest chance is 1,
    lest many observations underflow. Raises `TooWide` past the size limit.
    """

    def __init__(
        self, tables: ValueTables, scopes: frozenset[frozenset[str]], given: Formula | None
    ) -> None:
        self.tables, network = tables, tables.network
        self._axes = {name: number for number, name in enumerate(tables.sizes)}
        self._known_worlds: dict[frozenset[str], dict[str, np.ndarray]] = {}
        self._scopes = sorted(scopes, key=sorted)
        self._observed = {name: 0 for name, size in tables.sizes.items() if size == 1}
        evidence = [part if holds else ~part for part, holds in given.conjuncts()] if given else []
        for part in evidence:
            self._observed |= network.setting(part) or {}
        seen = sorted(scopes_of(tables, given), key=sorted) if given else []
        needed = ancestors(frozenset().union(*scopes, *seen), network.parents)
        families = {x: (*network.parents[x], x) for x in tables.sizes if x in needed}

        arrays = [self._scope(names) for names in (*families.values(), *seen)]
        arrays += [(_SIDE, *self._scope(names)) for names in self._scopes]
        sizes = {_SIDE: 2} | {self._axes[name]: tables.sizes[name] for name in families}
        self._contraction = Contraction(arrays, sizes, kept=_SIDE)
        if sum(prod(tables.shape(name)) for name in families) > MAX_CELLS:
            raise too_wide(max(map(len, families.values())) - 1)
        self.rows = TableEntries(tables, families)
        self._evidence = [truth[:, None] for truth in self._truths(given, seen)] if given else []
        self._gathers = [self._entries(name, family) for name, family in families.items()]
        self._scaled = [k for k, name in enumerate(families) if name in self._observed]
        # The entries that the evidence leaves, and for each entry its place among them or -1.
        self.used = np.concatenate(self._gathers)
        self._places = np.full(len(self.rows.row), -1)
        self._places[self.used] = np.arange(len(self.used))

    @property
    def lanes_at_once(self) -> int:
        return max(_CELLS_AT_ONCE // (self._contraction.cells + len(self._places)), 1)

    def aims(self, queries: Sequence[Formula], dtype: Any = float) -> Aims:
        """A lane for the lower bound of each query, and then one for each upper bound."""
        truths = zip(*(self._truths(query, self._scopes) for query in queries), strict=True)
        sides = (np.stack(each * 2, 1) for each in truths)
        return Aims(
            affirmed=np.repeat([False, True], len(queries)),
            truths=tuple(
                np.concatenate([side, np.ones_like(side)]).astype(dtype) for side in sides
            ),
        )

    def share(self, entries: Entries, aims: Aims) -> tuple[Any, Any, Entries]:
        """By lane: the favoured and the opposed mass, both scaled, and the share's gradient."""
        xp = entries.__array_namespace__()
        values, scales = self._forward(entries, aims.truths)
        holds, mass = values[-1].reshape(2, -1)
        fails = xp.maximum(mass - holds, 0)
        favoured, opposed = (
            xp.where(aims.affirmed, *pair) for pair in ((holds, fails), (fails, holds))
        )
        by_holds, by_fails = share_weights(holds, fails)
        weights = xp.stack([by_holds - by_fails, by_fails])
        return (
            favoured,
            opposed,
            self._backward(values, xp.where(aims.affirmed, weights, -weights), scales),
        )

    def log_evidence(self, entries: Entries) -> tuple[float, Entries]:
        """The log of the evidence's mass at one point, and the direction of its gradient."""
        values, scales = self._forward(entries, self._anything())
        with np.errstate(divide="ignore"):
            log_mass = np.log(
                [values[-1].item(-1), *(each.item() for each in scales.values())]
            ).sum()
        return log_mass, self._backward(values, np.array([[0.0], [1.0]]), scales)

    def possible(self) -> bool:
        """Whether some member gives the evidence any mass. Logic cannot underflow."""
        support = TableRegion(self.rows, self.tables.ends).centre > 0
        tables = [support[gather] for gather in self._gathers]
        arrays = [*tables, *self._evidence, *self._anything()]
        return bool(self._contraction.forward(arrays)[-1].any())

    def _anything(self) -> list[Bool[np.ndarray, "cells 1"]]:
        """The truths of a query that always holds."""
        return [np.tile(self._everywhere(names), 2)[:, None] for names in self._scopes]

    def _forward(self, entries: Entries, truths: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
        """Every array of the contraction, and what each observed table was divided by."""
        xp, tables = entries.__array_namespace__(), [entries[gather] for gather in self._gathers]
        scales = {
            k: xp.maximum(tables[k].max(0), xp.finfo(entries.dtype).tiny) for k in self._scaled
        }
        tables = [table / scales[k] if k in scales else table for k, table in enumerate(tables)]
        return self._contraction.forward([*tables, *self._evidence, *truths]), scales

    def _backward(
        self, values: list[Any], weights: Float[Any, "2 lanes"], scales: dict[int, Any]
    ) -> Entries:
        xp = weights.__array_namespace__()
        parts = self._contraction.backward(values, weights, len(self._gathers), xp)
        flat = [part.reshape(-1, weights.shape[1]) for part in parts]
        flat = [part / scales[k] if k in scales else part for k, part in enumerate(flat)]
        return xp.concatenate([*flat, xp.zeros_like(weights[:1])])[self._places]

    def _scope(self, names: Iterable[str]) -> Scope:
        return tuple(sorted(self._axes[name] for name in names if name not in self._observed))

    def _worlds(self, names: Iterable[str]) -> dict[str, Int[np.ndarray, " cells"]]:
        """Each variable's value in each cell of the array over `names`."""
        key = frozenset(names)
        if key not in self._known_worlds:
            hidden = sorted(key - self._observed.keys(), key=self._axes.__getitem__)
            shape = [self.tables.sizes[name] for name in hidden]
            grid = np.indices(shape).reshape(len(shape), prod(shape))
            worlds = {x: np.full(prod(shape), self._observed[x]) for x in key.difference(hidden)}
            self._known_worlds[key] = worlds | dict(zip(hidden, grid, strict=True))
        return self._known_worlds[key]

    def _everywhere(self, names: Iterable[str]) -> Bool[np.ndarray, " cells"]:
        return np.ones(len(next(iter(self._worlds(names).values()))), bool)

    def _entries(self, name: str, family: tuple[str, ...]) -> np.ndarray:
        """The entry of `name`'s table for each cell of its array."""
        worlds, within = self._worlds(family), np.zeros((), int)
        for each in family:
            within = within * self.tables.sizes[each] + worlds[each]
        return self.rows.spans[name].start + within

    def _truths(
        self, formula: Formula, scopes: Sequence[frozenset[str]]
    ) -> list[Bool[np.ndarray, " cells"]]:
        """For each scope, where all of the formula's conjuncts on those variables hold."""
        truths = {scope: self._everywhere(scope) for scope in scopes}
        for part, holds in formula.conjuncts():
            scope = frozenset(variables_of(part.atoms))
            positions = self._worlds(scope)
            places = {atom: self.tables.network.places[atom] for atom in part.atoms}
            atoms = {atom: positions[name] == value for atom, (name, value) in places.items()}
            truths[scope] &= part.evaluate(atoms) == holds
        return list(truths.values())
