"""The true bounds on a part that implies no independence, from one linear program.

Such a part admits every joint distribution that meets its sentences, and those are linear in the
masses of the worlds. With the mass of the evidence held to 1, so is the query (Charnes–Cooper).
Masses may differ by more than floating point can span, so the program is solved in integers.
"""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from itertools import chain
from math import inf
from time import monotonic

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, graph
from credax.solver.compiler.structure import Part
from credax.solver.result import Finding, Witness, WitnessTable

# Larger programs take longer in integers than the local searches do.
MAX_ATOMS, MAX_SENTENCES = 12, 48
# An end with more digits was computed, as 1/3 is, and is rounded outwards. Others are as written.
_DOWN, _UP = Context(14, ROUND_FLOOR), Context(14, ROUND_CEILING)
# A gain that floating point puts this far below 0, relative to its terms, is surely none.
_ROUNDING = 1e-12


@dataclass(eq=False)
class Exact(Finding):
    """Both bounds, and for each the joint distribution over `atoms` that attains it.

    Atom k is bit k of a world. `by_ends` has the slopes of each bound.
    """

    atoms: list[str]
    joints: Float[np.ndarray, "2 worlds"]
    by_ends: Float[np.ndarray, "2 2 sentences"]
    bounds: tuple[float, float]
    proved = True, True

    def witness(self, sense: int) -> Witness:
        """The joint as a chain: each atom given those before it."""
        tables, joint = {}, self.joints[sense]
        for position, atom in reversed(list(enumerate(self.atoms))):
            false, true = joint.reshape(2, -1)
            joint = false + true
            rows = np.divide(true, joint, out=np.full_like(joint, 0.5), where=joint > 0)
            tables[atom] = WitnessTable(tuple(self.atoms[:position]), rows)
        return Witness(tables, violation=0.0)

    def slopes(self, sense: int) -> np.ndarray:
        return self.by_ends[sense]


def solve(part: Part, seconds: float) -> Exact | None:
    """The bounds on a part that is more than tables, and has no independence that matters.

    Returns None for any other, if no member makes the evidence possible, or if the program is too
    large or slow.
    """
    network = part.numbered.network
    if not (atoms := [network.atoms[atom] for atom in _dependent_atoms(part)]):
        return None
    stated = {k: s for k, s in enumerate(network.sentences) if set(s.atoms).issubset(atoms)}
    if len(stated) > MAX_SENTENCES:
        return None

    def truth(formula: Formula | None) -> np.ndarray:
        return formula.truth(atoms) if formula else np.ones(1 << len(atoms), bool)

    # Each end gives a row: ±(P(formula and given) − end · P(given)) <= 0, in whole numbers.
    evidence = truth(part.given)
    rows, origins = [evidence.astype(int).astype(object)], []
    for number, sentence in stated.items():
        given = truth(sentence.given)
        case = given.astype(int) + (given & truth(sentence.formula))
        ends = _DOWN.create_decimal(str(sentence.lower)), _UP.create_decimal(str(sentence.upper))
        for end, sign in enumerate((-1, 1)):
            if ends[end] != end:
                top, bottom = ends[end].as_integer_ratio()
                rows.append(sign * np.array([0, -top, bottom - top], object)[case])
                origins.append((end, number, sign * bottom, given))

    bounds, joints, slopes = [], [], np.zeros((2, 2, len(network.sentences)))
    query = evidence & truth(part.query)
    try:
        simplex = _Simplex(np.array(rows), monotonic() + seconds)
        for sense, favoured in enumerate((evidence & ~query, query)):
            # The evidence counts too, so that it has mass even where the favoured side has none.
            masses, prices = simplex.maximise(favoured.astype(int) + evidence)
            if not masses[evidence].any():
                return None
            bounds.append(masses[query].sum() / masses[evidence].sum())
            joints.append(masses / masses.sum())
            for price, (end, number, scale, given) in zip(prices[1:], origins, strict=True):
                by_end = price * scale * masses[given].sum() / masses[evidence].sum()
                slopes[sense, end, number] = by_end if sense else -by_end
    except (TimeoutError, OverflowError):
        return None
    return Exact(atoms, np.array(joints, float), slopes, (bounds[0], bounds[1]))


def _dependent_atoms(part: Part) -> list[int]:
    """The atoms that matter, if they are few and none is independent of another, or else none.

    They lie at or above the query, the evidence, a cycle or a sentence that is no table row.
    """
    numbered, parents = part.numbered, part.numbered.parents
    if not (tied := [*numbered.others.values(), *numbered.cycles]):
        return []
    kept = graph.ancestors(chain(numbered.atoms_of(part.query, part.given), *tied), parents)
    # Without a cycle the last atom has no descendant, so all the others must be its parents.
    if len(kept) > min(MAX_ATOMS, inf if numbered.cycles else 1 + max(map(len, parents.values()))):
        return []
    children = graph.children_of(parents)
    for atom in kept:
        if kept - {atom, *parents[atom], *graph.descendants(atom, parents, children, kept)}:
            return []
    return sorted(kept)


class _Simplex:
    """The revised simplex method on x >= 0 and rows · x <= (1, 0, 0, ...), without rounding.

    It starts at x = 0. `inverse` is the basis's inverse times its determinant, which makes it
    whole, and its first column is the current point.
    """

    def __init__(self, rows: np.ndarray, deadline: float) -> None:
        height, self.width = rows.shape
        self.inverse, self.determinant = np.eye(height, dtype=int).astype(object), 1
        self.columns = np.concatenate([rows, self.inverse], axis=1)
        self.rounded = self.columns.astype(float)
        self.basis = self.width + np.arange(height)
        self.deadline = deadline

    def maximise(self, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The best x, as whole numbers in proportion to it, and the price of each row."""
        gains = np.pad(gains, (0, len(self.basis))).astype(object)
        while monotonic() < self.deadline:
            earning = gains[self.basis] != 0
            prices = gains[self.basis][earning] @ self.inverse[earning]
            entering = self._entering(gains, prices)
            if entering is None:
                point = np.zeros(len(gains), object)
                point[self.basis] = self.inverse[:, 0]
                return point[: self.width], prices / self.determinant
            self._pivot(entering)
        raise TimeoutError

    def _entering(self, gains: np.ndarray, prices: np.ndarray) -> int | None:
        """A column that gains more than it costs. Floating point proposes, and integers decide."""
        rough_gains, rough_prices = gains.astype(float), (prices / self.determinant).astype(float)
        profit = rough_gains - rough_prices @ self.rounded
        error = _ROUNDING * (rough_gains + np.abs(rough_prices) @ np.abs(self.rounded))
        hopeful = np.flatnonzero(profit >= -error)
        for column in hopeful[np.argsort(-profit[hopeful])]:
            if gains[column] * self.determinant > prices @ self.columns[:, column]:
                return int(column)
        return None

    def _pivot(self, entering: int) -> None:
        """Ties in the ratio test go by the later columns of the inverse, so no basis recurs."""
        direction = self.inverse @ self.columns[:, entering]
        leaving, *rivals = np.flatnonzero(direction > 0)
        for rival in rivals:
            for own, other in zip(self.inverse[leaving], self.inverse[rival], strict=True):
                if excess := own * direction[rival] - other * direction[leaving]:
                    leaving = rival if excess > 0 else leaving
                    break
        row, pivot = self.inverse[leaving], direction[leaving]
        self.inverse = (pivot * self.inverse - np.outer(direction, row)) // self.determinant
        self.inverse[leaving], self.determinant, self.basis[leaving] = row, pivot, entering
