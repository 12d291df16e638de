"""Undirected components as Markov random fields, described by log-potentials.

Where every edge of a component runs both ways, its positive distributions are those whose
logarithm is a sum of terms on cliques (Hammersley and Clifford). The Markov condition then holds
by construction, and the log-odds of an atom given its parents are linear in the terms' weights.
"""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.structure.cycles import Factorisation
from credax.solver.compiler.structure.rows import Numbered, Scope, project

# A step of the dense search costs the cube of its variables, and a pass for each constraint.
MAX_VARIABLES, MAX_CONSTRAINTS = 500, 200
_MAX_SCOPE = 12


class Field(NamedTuple):
    """A component's `atoms`, in the order of elimination, and the cliques that have a weight.

    A term adds half its weight to a world in which an even number of its atoms are false, and
    takes half away otherwise. `log_odds @ weights` gives the rows that `sources` bound.
    """

    atoms: Scope
    terms: list[Scope]
    log_odds: Float[np.ndarray, "sources terms"]
    sources: list[int]


def find_fields(numbered: Numbered, form: Factorisation) -> tuple[Field, ...]:
    """The undirected components, unless one is too large or a directed cycle needs constraints."""
    parents, fields = numbered.parents, []
    for block in map(set, numbered.cycles):
        if any(x not in parents[other] for x in block for other in block.intersection(parents[x])):
            if not block.isdisjoint(form.independent):
                return ()
            continue
        atoms = tuple(atom for atom in reversed(form.tables) if atom in block)
        if any(max(len(form.tables[x]), len(parents[x])) >= _MAX_SCOPE for x in atoms):
            return ()
        terms = list(islice(_terms(block, parents), MAX_VARIABLES + 1))
        if len(terms) > MAX_VARIABLES:
            return ()
        log_odds = []
        sources: list[int] = []
        for atom in atoms:
            boxes = numbered.boxes[atom]
            false, true = np.split(_features((*parents[atom], atom), terms), 2)
            log_odds.append((true - false)[list(boxes)])
            sources += boxes.values()
        fields.append(Field(atoms, terms, np.concatenate(log_odds), sources))
    return tuple(fields)


def _terms(block: set[int], parents: dict[int, Scope]) -> Iterator[Scope]:
    """Each clique of the block, with each set of outside parents that all its atoms have."""
    cliques: list[tuple[Scope, set[int]]] = [((x,), set(parents[x])) for x in sorted(block)]
    for clique, shared in cliques:
        outside = sorted(shared - block)
        for size in range(len(outside) + 1):
            yield from (clique + extra for extra in combinations(outside, size))
        later = sorted(atom for atom in shared & block if atom > clique[-1])
        cliques += [((*clique, atom), shared.intersection(parents[atom])) for atom in later]


def _features(scope: Scope, terms: list[Scope]) -> Float[np.ndarray, "worlds terms"]:
    """The value in each world of each term that has the scope's last atom and lies within it."""
    features = np.zeros((1 << len(scope), len(terms)))
    for column, term in enumerate(terms):
        if scope[-1] in term and set(term) <= set(scope):
            false_atoms = len(term) - np.bitwise_count(project(scope, term)).astype(int)
            features[:, column] = 0.5 - false_atoms % 2
    return features


class FieldTables:
    """A field's chain-rule `tables` as a function of its weights, by elimination in logarithms."""

    def __init__(self, field: Field, tables: dict[int, Scope]) -> None:
        self._atoms = field.atoms
        self._features = {x: _features((*tables[x], x), field.terms) for x in field.atoms}
        # What is left of an atom's terms goes to the first of its neighbours to be eliminated.
        self._heirs: dict[int, tuple[int, np.ndarray]] = {}
        for position, atom in enumerate(field.atoms):
            for heir in field.atoms[position + 1 :]:
                if heir in tables[atom]:
                    self._heirs[atom] = heir, project((*tables[heir], heir), tables[atom])
                    break

    def __call__(
        self, weights: Float[np.ndarray, " terms"]
    ) -> Iterator[tuple[int, Float[np.ndarray, " rows"], Float[np.ndarray, "rows terms"]]]:
        """Each atom, its rows, and their Jacobian."""
        slopes = dict(self._features)
        logs = {atom: features @ weights for atom, features in slopes.items()}
        for atom in self._atoms:
            false, true = logs[atom].reshape(2, -1)
            by_false, by_true = slopes[atom].reshape(2, len(false), -1)
            total = np.logaddexp(false, true)
            rows, complements = np.exp(true - total), np.exp(false - total)
            yield atom, rows, (rows * complements)[:, None] * (by_true - by_false)
            if atom in self._heirs:
                heir, worlds = self._heirs[atom]
                by_total = complements[:, None] * by_false + rows[:, None] * by_true
                logs[heir] = logs[heir] + total[worlds]
                slopes[heir] = slopes[heir] + by_total[worlds]
