"""The true bounds on a part that implies no independence, from one linear program.

Such a part admits every joint distribution that meets its sentences, and those are linear in the
masses of the worlds. With the mass of the evidence held to 1, so is the query (Charnes–Cooper).
Masses may differ by more than floating point can span, so the program is solved in integers.
"""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from time import monotonic
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, graph
from credax.solver.compiler.structure.parts import Part

# Larger programs take longer in integers than the local searches do.
MAX_ATOMS, MAX_SENTENCES = 12, 48
# An end with more digits was computed, as 1/3 is, and is rounded outwards. Others are as written.
_DOWN, _UP = Context(14, ROUND_FLOOR), Context(14, ROUND_CEILING)
# A gain that floating point puts this far below 0, relative to its terms, is surely none.
_ROUNDING = 1e-12


class Exact(NamedTuple):
    """Both bounds, and for each the joint distribution over `atoms` that attains it.

    Atom k is bit k of a world. `slopes` are those of each bound by each end of each sentence.
    """

    bounds: tuple[float, float]
    atoms: list[str]
    joints: Float[np.ndarray, "2 worlds"]
    slopes: Float[np.ndarray, "2 2 sentences"]

    def tables(self, sense: int) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """The lower (0) or upper (1) bound's joint as a chain: each atom given those before it."""
        tables, joint = {}, self.joints[sense]
        for position, atom in reversed(list(enumerate(self.atoms))):
            false, true = joint.reshape(2, -1)
            joint = false + true
            rows = np.divide(true, joint, out=np.full_like(joint, 0.5), where=joint > 0)
            tables[atom] = tuple(self.atoms[:position]), rows
        return tables


def applies(part: Part) -> bool:
    """Whether the part is more than tables, is small, and has no independence that matters."""
    numbered = part.numbered
    if numbered.acyclic and not numbered.others:
        return False
    kept, parents = _relevant(part), numbered.parents
    # Without a cycle the last atom has no descendant, so all the others must be its parents.
    if len(kept) > (1 + max(map(len, parents)) if numbered.acyclic else MAX_ATOMS):
        return False
    children = graph.children_of(parents)
    return len(kept) <= MAX_ATOMS and all(
        len(parents[atom]) + len(graph.descendants(atom, parents, children, kept)) + 1 == len(kept)
        for atom in kept
    )


def solve(part: Part, seconds: float) -> Exact | None:
    """The bounds on a part that `applies`.

    Returns None if no member makes the evidence possible, or the program is too large or slow.
    """
    network = part.numbered.network
    atoms = [network.atoms[atom] for atom in sorted(_relevant(part))]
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
    return Exact((bounds[0], bounds[1]), atoms, np.array(joints, float), slopes)


def _relevant(part: Part) -> set[int]:
    """The atoms at or above the query, the evidence, a cycle or a sentence that is no table row."""
    numbered = part.numbered
    tied = numbered.other_atoms + [block for block in numbered.blocks if len(block) > 1]
    asked = numbered.atoms_of(part.query, part.given)
    return graph.ancestors([*asked, *(atom for scope in tied for atom in scope)], numbered.parents)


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
