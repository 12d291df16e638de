"""Spatial branch and bound over the ratios of a relaxation."""

import heapq
from itertools import count, product

import numpy as np
from jaxtyping import Float

from credax.solver.outer.linear_program import LinearProgram, Region, Relaxed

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
        children = [region.copy() for _ in parts]
        for child, (start, stop) in zip(children, parts, strict=True):
            child.box[:, ratio] = max(low, start), min(high, stop)
        return children
