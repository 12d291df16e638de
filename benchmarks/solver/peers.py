"""Ipopt and SCIP on acyclic networks. Each returns (lower, upper), NaN where it fails.

A sentence on one table row is a bound on a variable, and other sentences are linear in the masses,
never divided by their condition. Except on the joint, atoms that cannot matter are dropped.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import casadi
import numpy as np
import pyscipopt

from credax.lcn import Formula, Network, Sentence

SCIP_SECONDS = 5.0
_IPOPT = {"print_level": 0, "sb": "yes", "tol": 1e-6, "max_iter": 300, "mu_init": 1e-2}

Scope = tuple[str, ...]


class _Tables:
    """The rows of the conditional tables with their bounds, and the sentences that remain."""

    def __init__(
        self, network: Network, query: Formula, given: Formula | None, keep: Scope = ()
    ) -> None:
        self.parents = network.parents
        self.goal = Sentence("goal", query, given, 0, 1)
        self.sentences: list[Sentence] = []
        self.boxes = {x: np.tile([[0.0], [1.0]], 1 << len(up)) for x, up in self.parents.items()}
        for sentence in network.sentences:
            if not self._box(sentence):
                self.sentences.append(sentence)
        self.order: list[str] = []
        for atom in (*(a for s in (self.goal, *self.sentences) for a in s.atoms), *keep):
            self._visit(atom)
        self.box = np.concatenate([self.boxes[atom] for atom in self.order], axis=1)
        sizes = [self.boxes[atom].shape[1] for atom in self.order]
        self.first = dict(zip(self.order, np.cumsum([0, *sizes]).tolist(), strict=False))

    def _box(self, sentence: Sentence) -> bool:
        atom, *others = sentence.formula.atoms
        given = sentence.given
        if others or set(given.atoms if given else ()) != set(self.parents[atom]):
            return False
        rows = np.flatnonzero(_truth(given, self.parents[atom]))
        if len(rows) == 1:
            ends = np.array([sentence.lower, sentence.upper])
            positive = sentence.formula.truth([atom])[1]
            self.boxes[atom][:, rows[0]] = ends if positive else 1 - ends[::-1]
        return len(rows) == 1

    def _visit(self, atom: str) -> None:
        if atom not in self.order:
            for parent in self.parents[atom]:
                self._visit(parent)
            self.order.append(atom)

    def rows(self, atom: str, scope: Scope) -> np.ndarray:
        """The table row of `atom` in each world over `scope`."""
        return self.first[atom] + _restrict(scope, self.parents[atom])

    def sweep(self) -> Iterator[tuple[str, Scope, list[Sentence]]]:
        """Each atom, the earlier atoms still needed, and the sentences that it completes."""
        waiting, live = [self.goal, *self.sentences], tuple[str, ...]()
        for position, atom in enumerate(self.order):
            needed = {a for sentence in waiting for a in sentence.atoms}
            needed.update(a for later in self.order[position:] for a in self.parents[later])
            live = tuple(a for a in live if a in needed)
            complete = [s for s in waiting if set(s.atoms) <= {*live, atom}]
            waiting = [s for s in waiting if s not in complete]
            yield atom, live, complete
            live = (*live, atom)


def ipopt_tables(network: Network, query: Formula, given: Formula | None) -> tuple[float, float]:
    """Variables are table rows; masses come from one shared pass of variable elimination."""
    tables = _Tables(network, query, given)
    theta = casadi.SX.sym("theta", tables.box.shape[1])
    masses, scope, found = casadi.SX.ones(1), tuple[str, ...](), {}
    for atom, live, complete in tables.sweep():
        masses = _summing(scope, live) @ masses if live else casadi.SX.ones(1)
        true = masses * theta[tables.rows(atom, live).tolist()]
        masses, scope = casadi.vertcat(masses - true, true), (*live, atom)
        for sentence in complete:
            found[sentence] = _sparse(_weights(sentence, scope, tables.goal)) @ masses
    goal = found.pop(tables.goal)
    objective = goal[0] / goal[1] if given else goal[0]
    constraints = casadi.vertcat(*found.values())
    return _ipopt(theta, objective, constraints, tables.box.mean(0), tables.box, np.inf)


def ipopt_joint(network: Network, query: Formula, given: Formula | None) -> tuple[float, float]:
    """Variables are table rows, the 2^n worlds and their marginals on the first 1, 2, ... atoms.

    The marginals keep the equations sparse: without them Ipopt takes many times longer.
    """
    tables = _Tables(network, query, given, network.atoms)
    scope, middle = tuple(tables.order), tables.box.mean(0)
    theta = casadi.MX.sym("theta", len(middle))
    levels, starts, equations = [casadi.MX.ones(1)], [np.ones(1)], []
    for position, atom in enumerate(scope):
        rows = tables.rows(atom, scope[:position])
        false, true = (casadi.MX.sym(name, len(rows)) for name in ("false", "true"))
        equations += [true - theta[rows.tolist()] * levels[-1], false + true - levels[-1]]
        levels.append(casadi.vertcat(false, true))
        starts.append(np.concatenate([starts[-1] * (1 - middle[rows]), starts[-1] * middle[rows]]))

    def sums(sentence: Sentence) -> casadi.MX:
        atoms = 1 + max(map(scope.index, sentence.atoms))
        return _sparse(_weights(sentence, scope[:atoms], tables.goal)) @ levels[atoms]

    # The goal's two sums are variables too, or evidence would make the Hessian dense.
    goal, start = casadi.MX.sym("goal", 2), np.concatenate(starts[1:])
    first = _weights(tables.goal, scope, tables.goal) @ starts[-1]
    return _ipopt(
        casadi.vertcat(theta, goal, *levels[1:]),
        goal[0] / goal[1] if given else goal[0],
        casadi.vertcat(goal - sums(tables.goal), *equations, *map(sums, tables.sentences)),
        np.concatenate([middle, first, start]),
        np.concatenate([tables.box, np.tile([[-np.inf], [np.inf]], 2 + len(start))], axis=1),
        np.repeat([0, np.inf], [2 + len(start), 2 * len(tables.sentences)]),
    )


def scip(
    network: Network,
    query: Formula,
    given: Formula | None,
    seconds: float = SCIP_SECONDS,
    outer: bool = False,
) -> tuple[float, float]:
    """Spatial branch and bound to a gap of 1e-4, on the masses of variable elimination.

    Each bound gets `seconds`. With `outer`, the bounds are those proved, and not those attained.
    """
    tables = _Tables(network, query, given)
    model = pyscipopt.Model()
    theta = np.array([model.addVar(lb=low, ub=high) for low, high in tables.box.T])
    value = model.addVar(ub=1)

    def variables(expressions: Sequence[Any]) -> np.ndarray:
        cells = np.array([model.addVar(ub=1) for _ in expressions])
        for cell, expression in zip(cells, expressions, strict=True):
            model.addCons(cell == expression)
        return cells

    masses, scope = variables([1.0]), tuple[str, ...]()
    for atom, live, complete in tables.sweep():
        worlds = _restrict(scope, live)
        masses = variables([masses[worlds == world].sum() for world in range(1 << len(live))])
        true = variables(masses * theta[tables.rows(atom, live)])
        masses, scope = np.concatenate([variables(masses - true), true]), (*live, atom)
        for sentence in complete:
            first, second = _weights(sentence, scope, tables.goal) @ masses
            if sentence is not tables.goal:
                model.addCons(first >= 0)
                model.addCons(second >= 0)
            else:
                model.addCons(first == (value * variables([second])[0] if given else value))
    for row in theta:
        model.chgVarBranchPriority(row, 1)
    model.hideOutput()
    model.setParams({"limits/absgap": 1e-4, "limits/time": seconds, "timing/clocktype": 1})

    def optimum(sense: str) -> float:
        model.freeTransform()
        model.setObjective(value, sense)
        model.optimize()
        if outer:
            return float(np.clip(model.getDualbound(), 0, 1))
        return model.getObjVal() if model.getNSols() else np.nan

    return optimum("minimize"), optimum("maximize")


def _ipopt(
    x: Any, objective: Any, constraints: Any, start: np.ndarray, box: np.ndarray, ceiling: Any
) -> tuple[float, float]:
    """Both senses from one start, with exact first and second derivatives built once."""
    sign = type(x).sym("sign")
    problem = {"x": x, "p": sign, "f": sign * objective, "g": constraints}
    options = {"ipopt": _IPOPT, "print_time": False, "no_nlp_grad": True, "calc_lam_p": False}
    solve = casadi.nlpsol("bound", "ipopt", problem, options)

    def optimum(sense: int) -> float:
        result = solve(x0=start, p=sense, lbx=box[0], ubx=box[1], lbg=0, ubg=ceiling)
        return sense * float(result["f"]) if solve.stats()["success"] else np.nan

    return optimum(1), optimum(-1)


def _weights(sentence: Sentence, scope: Scope, goal: Sentence) -> np.ndarray:
    """For the goal, its numerator and denominator; otherwise two sums that must be at least 0."""
    truth, condition = sentence.formula.truth(scope), _truth(sentence.given, scope)
    if sentence is goal:
        return np.array([truth & condition, condition], float)
    return np.array([truth - sentence.lower, sentence.upper - truth]) * condition


def _truth(formula: Formula | None, scope: Scope) -> np.ndarray:
    return formula.truth(scope) if formula else np.ones(1 << len(scope), bool)


def _restrict(scope: Scope, subset: Scope) -> np.ndarray:
    worlds = np.arange(1 << len(scope))
    return sum(((worlds >> scope.index(a) & 1) << k for k, a in enumerate(subset)), 0 * worlds)


def _summing(scope: Scope, subset: Scope) -> casadi.DM:
    """The matrix that takes masses over `scope` to masses over `subset`."""
    rows = _restrict(scope, subset).tolist()
    pattern = casadi.Sparsity(1 << len(subset), len(rows), list(range(len(rows) + 1)), rows)
    return casadi.DM.ones(pattern)


def _sparse(matrix: np.ndarray) -> casadi.DM:
    return casadi.sparsify(casadi.DM(matrix))


PEERS: dict[str, Callable[[Network, Formula, Formula | None], tuple[float, float]]] = {
    "Ipopt on tables": ipopt_tables,
    "Ipopt on the joint": ipopt_joint,
    "SCIP": scip,
}
