"""Spatial branch and bound over the ratios of a relaxation, by a linear program in each region.

HiGHS only proposes multipliers. Each bound is worked out from them afresh, with an allowance for
rounding, so a poor solve can loosen a bound but cannot make it wrong.
"""

import heapq
from dataclasses import dataclass
from itertools import count, product
from time import monotonic
from typing import Any, NamedTuple

import highspy
import numpy as np
from jaxtyping import Float

from credax.solver.compiler.structure import project
from credax.solver.outer import EPSILON
from credax.solver.outer.relaxation import Relaxation

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "simplex_strategy": 0,  # Primal or dual, whichever the last basis is feasible for.
    "simplex_scale_strategy": 0,
    "simplex_dual_edge_weight_strategy": 1,  # Devex: a new basis needs no set-up.
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}
# Claiming this much less than the program's optimum leaves room for rounding.
_MARGIN = 1e-8
# For each of a product's four rows, the end (0 lower, 1 upper) of its first and second ratio.
_FIRST, _SECOND = np.array([[0, 1, 0, 1], [0, 0, 1, 1]])
_SIGN = np.array([1.0, -1.0])

# Ratios tightened in one round, and the share of the gap that a round must close to earn another.
_TIGHTENED = 20
_PROGRESS = 0.2
# An optimum whose products are off by less than this is as good as a distribution of the network.
_EXACT = 1e-8
# A ratio narrower than this is neither tightened nor split.
_NARROWEST = 1e-7
# An end is tightened only if that could gain more than this share of the ratio's width.
_WORTH_TIGHTENING = 0.05
# A product that no proof has used yet is blamed as if it had this price.
_LEAST_PRICE = 1e-3
# Splitting a row into its two ends removes its whole interior, so it is preferred by this factor.
_PREFER_ENDS = 4
# Ends tightened any closer than this make nearly parallel rows, on which the simplex method fails.
_SLACK = 1e-6


@dataclass
class Region:
    """The distributions whose ratios lie in `box`. `floors` are lower bounds on their masses."""

    box: Float[np.ndarray, "2 ratios"]
    floors: dict[int, float]
    basis: Any = None


class Relaxed(NamedTuple):
    """`bound` is proved: +inf if the denominator must be 0, -inf if nothing could be shown.

    `masses` is the program's optimum, and `prices` the weight of each product in the proof.
    """

    bound: float
    masses: Float[np.ndarray, " masses"] | None = None
    prices: Float[np.ndarray, " products"] | None = None


class LinearProgram:
    """Minimises ratios of masses over a region, with each product in its McCormick envelope.

    Every row is homogeneous, so fixing the denominator at 1 makes a ratio linear (Charnes–Cooper).
    `used` marks the ratios whose ends have entered a proof, and `solves` counts the programs.
    """

    def __init__(self, relaxation: Relaxation, deadline: float) -> None:
        self.relaxation, self.deadline, self.solves = relaxation, deadline, 0
        numerator, denominator = relaxation.ratios
        first, second, joint = relaxation.products
        self.used = np.zeros(len(numerator), bool)
        ends = np.tile(relaxation.ratios.T, (2, 1))
        corners = np.stack([joint, numerator[first], numerator[second], denominator[first]], 1)
        self._columns = np.concatenate([ends.ravel(), np.tile(corners, (4, 1)).ravel()])
        self._widths = np.repeat([2, 4], [len(ends), 4 * len(corners)])
        equal = relaxation.equalities
        self._starts = np.concatenate([equal.indptr, equal.nnz + np.cumsum(self._widths)])
        self._indices = np.concatenate([equal.indices, self._columns])
        self._ceiling = np.full(equal.shape[1], np.inf)
        self._ceiling[: len(relaxation.ruled_out)][relaxation.ruled_out] = 0
        self._spread = relaxation.sums.T.tocsr()
        self._messages = _messages(relaxation)
        terms = np.bincount(self._columns).max() + np.diff(self._spread.indptr).max()
        self._rounding = EPSILON * (8 + terms + len(relaxation.tree))
        self._highs: Any = highspy.Highs()  # Its stubs lack `getDualRay`.
        for name, value in _OPTIONS.items():
            self._highs.setOptionValue(name, value)

    @property
    def expired(self) -> bool:
        return monotonic() >= self.deadline

    def enter(self, region: Region) -> None:
        """Load the rows for `region.box`. Call it again for a change to the box to take effect."""
        self._region = region
        self._values, self._live = _rows(self.relaxation, region.box)
        equal = self.relaxation.equalities
        height, width = equal.shape
        values = np.concatenate([equal.data, self._values])
        lower = np.concatenate([np.zeros(height), np.where(self._live, 0, -np.inf)])
        upper = np.concatenate([np.zeros(height), np.full(len(self._live), np.inf)])
        zeros = np.zeros(width)
        self._highs.passModel(
            *(width, len(lower), len(values), highspy.MatrixFormat.kRowwise, 1, 0.0),
            *(zeros, zeros, self._ceiling, lower, upper),
            *(self._starts, self._indices, values, zeros.astype(np.int32)),
        )
        if region.basis is not None:
            self._highs.setBasis(region.basis)

    def remember_basis(self) -> None:
        """Let the region and its later copies start from the last solution."""
        basis = self._highs.getBasis()
        self._region.basis = basis if basis.valid else None

    def minimise(self, numerator: int, denominator: int, sign: float = 1.0) -> Relaxed:
        """The least `sign · numerator / denominator` where the denominator is positive."""
        if self.expired:
            return Relaxed(-np.inf)
        if not self._ceiling[denominator]:
            return Relaxed(np.inf)
        level, multipliers, masses = self._solve(numerator, denominator, sign)
        if multipliers is None:
            return Relaxed(-np.inf)
        multipliers = np.where(self._live, np.maximum(multipliers, 0), 0)
        cost = np.zeros(len(self._ceiling))
        cost[numerator] = 0 if masses is None else sign
        deficit = -self._least(cost, denominator, level, multipliers)
        ratios = len(self.used)
        prices = multipliers[2 * ratios :].reshape(4, -1).sum(0)
        self.used |= multipliers[: 2 * ratios].reshape(2, -1).any(0)
        self.used[self.relaxation.products[:2, prices > 0]] = True
        if deficit > 0:
            floor = self._floor(denominator)
            level -= deficit / floor * (1 + 4 * EPSILON) if floor > 0 else np.inf
        if masses is None:
            return Relaxed(np.inf if level > 0 else -np.inf)
        return Relaxed(level, masses, prices)

    def _solve(
        self, numerator: int, denominator: int, sign: float
    ) -> tuple[float, np.ndarray | None, np.ndarray | None]:
        """A level to prove, the multipliers that should do it, and the optimum if there is one."""
        highs, equal = self._highs, self.relaxation.equalities
        height = equal.shape[0]
        highs.changeColCost(numerator, sign)
        highs.changeColBounds(denominator, 1, 1)
        self.solves += 1
        found: tuple[float, np.ndarray | None, np.ndarray | None] = 0.0, None, None
        # HiGHS presolves only when it has no basis. After a failure it starts again without either.
        for presolve in ("on", "off"):
            highs.setOptionValue("presolve", presolve)
            remaining = max(self.deadline - monotonic(), 0)
            highs.setOptionValue("time_limit", highs.getRunTime() + remaining)
            highs.run()
            status = highs.getModelStatus()
            if status == highspy.HighsModelStatus.kOptimal:
                solution = highs.getSolution()
                masses = np.array(solution.col_value)
                duals = np.array(solution.row_dual[height:])
                found = sign * masses[numerator] - _MARGIN, duals, masses
                break
            if status == highspy.HighsModelStatus.kInfeasible and (ray := highs.getDualRay())[1]:
                weights = np.repeat(ray[2], np.diff(self._starts))
                entries = np.concatenate([equal.data, self._values]) * weights
                found = -entries[self._indices == denominator].sum() / 2, ray[2][height:], None
                break
            highs.clearSolver()
        highs.changeColCost(numerator, 0)
        highs.changeColBounds(denominator, 0, np.inf)
        return found

    def _least(
        self, cost: np.ndarray, denominator: int, level: float, multipliers: np.ndarray
    ) -> float:
        """A lower bound on `cost · masses - level · denominator` over the region.

        Taking away rows that cannot be negative leaves an expectation, which is at least its value
        in the worst world. Min-sum messages along the tree find that world.
        """
        terms = self._values * np.repeat(multipliers, self._widths)
        error = np.abs(cost) + np.bincount(self._columns, np.abs(terms), len(cost))
        error[denominator] += abs(level)
        cost = cost - np.bincount(self._columns, terms, len(cost))
        cost[denominator] -= level
        cells = self._spread @ (cost - self._rounding * error)
        cells[self.relaxation.ruled_out] = np.inf
        for grouped, target, index in self._messages:
            cells[target] += cells[grouped].min(1)[index]
        return -np.inf if np.isnan(cells[-1]) else float(cells[-1])

    def _floor(self, mass: int) -> float:
        floors, total = self._region.floors, self.relaxation.total
        if mass == total:
            return 1.0
        if floors.get(mass, 0) <= 0:
            floors[mass] = min(self.minimise(mass, total).bound, 1)
        return floors[mass]


def _rows(relaxation: Relaxation, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the rows that are at least 0, and which rows say something new.

    A ratio gives ±(ratio − end) ≥ 0. A product gives the four products of two of those.
    """
    first, second, _ = relaxation.products
    ends = np.stack([np.ones_like(box), -box], -1) * _SIGN[:, None, None]
    a, b = box[:, first][_FIRST], box[:, second][_SECOND]
    corners = np.stack([np.ones_like(a), -b, -a, a * b], -1)
    corners *= (_SIGN[_FIRST] * _SIGN[_SECOND])[:, None, None]
    binding = box != [[0], [1]]
    live = binding[:, first][_FIRST] | binding[:, second][_SECOND]
    live[2:] &= binding[1, second] | ~relaxation.partition
    # A sentence that is certain is already imposed, and exactly, by the cells it rules out.
    binding &= relaxation.box != [[1], [0]]
    values = np.concatenate([ends.ravel(), corners.ravel()])
    return values, np.concatenate([binding.ravel(), live.ravel()])


def _messages(relaxation: Relaxation) -> list[tuple[np.ndarray, slice, np.ndarray]]:
    """For each link: the child's cells by shared world, the parent's cells and their worlds."""
    tree, starts, messages = relaxation.tree, relaxation.starts, []
    for (scope, shared, parent), start in zip(tree[:-1], starts, strict=False):
        grouped = start + np.argsort(project(scope, shared)).reshape(1 << len(shared), -1)
        target = slice(starts[parent], starts[parent + 1])
        messages.append((grouped, target, project(tree[parent].scope, shared)))
    return messages


class BranchAndBound:
    """Raises a proved lower `bound` on `sign` times the goal until it reaches `target`.

    The target only says where to stop: whatever lies beyond it is left unexplored, and the bound
    claims nothing there, so a wrong target cannot make it wrong. `point` holds the masses at the
    last optimum short of the target, and `attained` says that they are as good as a distribution.
    """

    def __init__(self, program: LinearProgram, sign: float, target: float, known: float) -> None:
        self.program, self.sign, self.target = program, sign, target
        self._order = count(0, -1)
        self._open: list[tuple[float, int, Region]] = []
        self.steps, self.attained = 0, False
        self.point: np.ndarray | None = None
        self._push(known, Region(program.relaxation.box.copy(), {}))

    @property
    def done(self) -> bool:
        return not self._open or self._open[0][0] >= self.target

    @property
    def bound(self) -> float:
        return self.target if self.done else self._open[0][0]

    def step(self) -> None:
        """Tighten the region with the least bound, and split it if that is not enough.

        The first step only solves the relaxation as it stands.
        """
        bound, _, region = heapq.heappop(self._open)
        solution = self._solve(region)
        self.steps += 1
        if self.steps == 1:
            # Nothing has been cut off yet, so the first bound holds even beyond the target.
            self.target = max(self.target, solution.bound)
            self._push(max(bound, solution.bound), region)
            return
        if abs(self.target) <= 1:
            region.box[int(self.sign > 0), 0] = self.sign * self.target
        gap = np.inf
        while True:
            bound = max(bound, solution.bound)
            if bound >= self.target:
                return
            blame = self._blame(solution, region)
            if not blame.any():
                # The bound is attained, as far as can be told, so no search could raise it.
                self.target, self.attained = bound, True
                return
            if solution.masses is None or self.target - bound > (1 - _PROGRESS) * gap:
                break
            gap = self.target - bound
            self._tighten(region, blame, solution)
            solution = self._solve(region)
        for child in self._split(region, blame, solution):
            self._push(bound, child)

    def _push(self, bound: float, region: Region) -> None:
        heapq.heappush(self._open, (bound, next(self._order), region))

    def _solve(self, region: Region) -> Relaxed:
        self.program.enter(region)
        numerator, denominator = self.program.relaxation.ratios[:, 0]
        solution = self.program.minimise(numerator, denominator, self.sign)
        self.program.remember_basis()
        if solution.masses is not None and solution.bound < self.target:
            self.point = solution.masses
        return solution

    def _ratios(self, solution: Relaxed) -> Float[np.ndarray, " ratios"]:
        if solution.masses is None:
            return np.full(len(self.program.used), 0.5)
        numerator, denominator = solution.masses[self.program.relaxation.ratios]
        return np.clip(numerator / np.maximum(denominator, 1e-12), 0, 1)

    def _blame(self, solution: Relaxed, region: Region) -> Float[np.ndarray, " ratios"]:
        """How much each ratio's width costs, by the errors of its products and their prices."""
        relaxation, width = self.program.relaxation, region.box[1] - region.box[0]
        first, second, joint = relaxation.products
        if solution.masses is None or solution.prices is None:
            cost = np.abs(width[first] * width[second])
        else:
            exact = self._ratios(solution)[first] * solution.masses[relaxation.ratios[0, second]]
            error = np.abs(solution.masses[joint] - exact)
            cost = np.where(error > _EXACT, error, 0) * (solution.prices + _LEAST_PRICE)
        blame = np.bincount(first, cost, len(width)) + np.bincount(second, cost, len(width))
        return np.where(width > _NARROWEST, blame, 0)

    def _tighten(self, region: Region, blame: np.ndarray, solution: Relaxed) -> None:
        """Shrink the ratios most to blame to what the program allows short of the target."""
        program, box = self.program, region.box
        program.enter(region)
        seen = np.tile(self._ratios(solution), (2, 1))
        chosen = [ratio for ratio in np.argsort(-blame)[:_TIGHTENED] if blame[ratio] > 0]
        # Programs with one denominator share their feasible set, so each starts near its optimum.
        numerators, denominators = program.relaxation.ratios
        for ratio, end in sorted(product(chosen, (0, 1)), key=lambda p: (denominators[p[0]], p[1])):
            sign = 1.0 - 2 * end
            room = sign * (seen[end, ratio] - box[end, ratio])
            if room <= _WORTH_TIGHTENING * (box[1, ratio] - box[0, ratio]):
                continue
            found = program.minimise(numerators[ratio], denominators[ratio], sign)
            proved = float(np.clip(sign * (found.bound - _SLACK), 0, 1))
            box[end, ratio] = sign * max(sign * box[end, ratio], sign * proved)
            if found.masses is None:
                return
            values = self._ratios(found)
            seen = np.stack([np.minimum(seen[0], values), np.maximum(seen[1], values)])

    def _split(self, region: Region, blame: np.ndarray, solution: Relaxed) -> list[Region]:
        relaxation, width = self.program.relaxation, region.box[1] - region.box[0]
        ratio = np.argmax(blame * np.where(relaxation.extreme, _PREFER_ENDS, 1) * width)
        low, high = region.box[:, ratio]
        if relaxation.extreme[ratio]:
            parts = [(end, end) for end in relaxation.box[:, ratio]]
        else:
            middle = (self._ratios(solution)[ratio].clip(low, high) + (low + high) / 2) / 2
            parts = [(low, middle), (middle, high)]
        children = [Region(region.box.copy(), dict(region.floors), region.basis) for _ in parts]
        for child, (start, stop) in zip(children, parts, strict=True):
            child.box[:, ratio] = max(low, start), min(high, stop)
        return children
