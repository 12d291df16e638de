"""A query on a network, compiled to a circuit over table rows, with boxes and constraints.

Nothing here reads a sentence's interval, so one problem serves all intervals.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.solver.compiler.circuit import Builder, Circuit
from credax.solver.compiler.cycles import Factorisation, ancestors, factorisations
from credax.solver.compiler.elimination import Factor, Scope, marginals
from credax.solver.compiler.formulas import Event, Events, single_row
from credax.solver.compiler.treewidth import MAX_WIDTH, TooWide, check_size, elimination_order


class Intervals(NamedTuple):
    """Lower and upper ends for each table row, and for each constraint."""

    row_lower: Any
    row_upper: Any
    lower: Any
    upper: Any


@dataclass(frozen=True, eq=False)
class Problem:
    """The circuit's outputs come in pairs (fails, holds): the query, then each constraint. With
    constraints, the mass of each row follows. A constraint bounds `holds / (fails + holds)`.

    `boxes` is the sentence that bounds each row, `negated` says whether it speaks of the row's
    complement, and `constraints` is the sentence behind each constraint. -1 stands for a free row
    and for an independence. `first_row` has only the atoms that the circuit needs; `all_boxes`
    maps (atom, row given its parents) to (sentence, negated) for every atom.
    """

    circuit: Circuit
    boxes: Int[np.ndarray, " rows"]
    negated: Bool[np.ndarray, " rows"]
    constraints: Int[np.ndarray, " constraints"]
    tables: dict[int, Scope]
    first_row: dict[int, int]
    all_boxes: dict[tuple[int, int], tuple[int, bool]]

    def intervals(self, lower: Float[Any, " sentences"], upper: Any, xp: Any = np) -> Intervals:
        free, independence = self.boxes < 0, self.constraints < 0
        low, high = lower[self.boxes], upper[self.boxes]
        return Intervals(
            xp.where(free, 0, xp.where(self.negated, 1 - high, low)),
            xp.where(free, 1, xp.where(self.negated, 1 - low, high)),
            xp.where(independence, 0.5, lower[self.constraints]),
            xp.where(independence, 0.5, upper[self.constraints]),
        )

    def sentence_slopes(
        self, slopes: Intervals, sentences: int
    ) -> Float[np.ndarray, "2 sentences"]:
        """The transpose of `intervals`: derivatives by each sentence's lower and upper end."""
        result = np.zeros((2, sentences + 1))
        by_row = np.stack([slopes.row_lower, slopes.row_upper])
        result[:, self.boxes] = np.where(self.negated, -by_row[::-1], by_row)
        result[:, self.constraints] = slopes.lower, slopes.upper
        return result[:, :-1]


def compile_problems(network: Network, query: Formula, given: Formula | None) -> list[Problem]:
    """A problem for each of the network's `factorisations`; a bound is the best over them.

    Raises `TooWide` before any table is built if the network is past the size limit.
    """
    index = {name: atom for atom, name in enumerate(network.atoms)}
    seen = atom_numbers(index, query, given)
    parents = [tuple(index[name] for name in network.parents[atom]) for atom in network.atoms]
    widest = max(range(len(parents)), key=lambda atom: len(parents[atom]))
    if len(parents[widest]) > MAX_WIDTH:
        check_size({widest: set(parents[widest])}, culprit=network.atoms[widest])
    plain, *others = factorisations(parents, seen)
    problems = [_Compiler(network, index, parents, plain).compile(query, given)]
    for form in others:
        with suppress(TooWide):
            problems.append(_Compiler(network, index, parents, form).compile(query, given))
    return problems


def atom_numbers(index: dict[str, int], query: Formula, given: Formula | None) -> set[int]:
    names = query.atoms + (given.atoms if given else ())
    if unknown := [name for name in names if name not in index]:
        known = ", ".join(list(index)[:20]) + (", ..." if len(index) > 20 else "")
        raise CredaxError(f"the network has no atom {unknown[0]!r}; its atoms are {known}")
    return {index[name] for name in names}


class _Compiler:
    def __init__(
        self, network: Network, index: dict[str, int], parents: list[Scope], form: Factorisation
    ) -> None:
        self.parents, self.tables, self.independent = parents, form.tables, form.independent
        self.events = Events(index, form.tables)
        self.boxes: dict[tuple[int, int], tuple[int, bool]] = {}
        self.constraints: dict[int, Event] = {}
        for number, sentence in enumerate(network.sentences):
            name = sentence.formula.atoms[0]
            atom, row = index[name], None
            if self.tables[atom] == parents[atom] or atom in self.independent:
                row = single_row(sentence.formula, sentence.given, network.parents[name])
            # A second sentence on a row stays a constraint: if the two clash, the row's mass is 0.
            if row is not None and (atom, row // 2) not in self.boxes:
                self.boxes[atom, row // 2] = number, row % 2 == 1
            else:
                self.constraints[number] = self.events.conditional(sentence.formula, sentence.given)

    def compile(self, query: Formula, given: Formula | None) -> Problem:
        goal = self.events.conditional(query)
        evidence = self.events.observed(given) if given else []
        families = {x: (*given, x) for x, given in self.tables.items()}
        families |= {atom: factor.scope for atom, factor in self.events.helpers.items()}
        above = {atom: scope[:-1] for atom, scope in families.items()}

        def plan(scopes: list[Scope]) -> tuple[list[int], dict[int, set[int]]]:
            atoms = sorted(ancestors((atom for scope in scopes for atom in scope), above))
            order = elimination_order([*(families[atom] for atom in atoms), *scopes])
            check_size(order)
            return atoms, order

        ties = {x: (*self.parents[x], *others, x) for x, others in self.independent.items()}
        targets = [*(event.scope for event in self.constraints.values()), *ties.values()]
        constrained = bool(targets)
        asked = [goal.scope, *(factor.scope for factor in evidence)]
        atoms, order = plan(targets + asked)
        own = [atom for atom in atoms if atom in self.tables]

        # An atom's conditional given its parents is its table, or else gets rows of its own.
        scopes = [self.tables[atom] for atom in own] + [self.parents[atom] for atom in ties]
        starts = np.cumsum([0, *(1 << len(scope) for scope in scopes)]).tolist()
        first_row = dict(zip(own, starts, strict=False))
        first_conditional = {x: first_row[x] for x in own if self.tables[x] == self.parents[x]}
        first_conditional |= dict(zip(ties, starts[len(own) :], strict=False))
        builder = Builder(starts[-1])
        factors = {atom: self.events.helpers[atom] for atom in atoms if atom not in first_row}
        for atom, start, stop in zip(own, starts, starts[1:], strict=False):
            factors[atom] = Factor(families[atom], builder.table(start, stop))

        wanted = targets + scopes if constrained else []
        wanted = list(dict.fromkeys(wanted if evidence else [*wanted, goal.scope]))
        masses = dict(zip(wanted, marginals(builder, factors.values(), wanted, order), strict=True))
        if evidence:
            atoms, order = plan(asked) if constrained else (atoms, order)
            observed = [*(factors[atom] for atom in atoms), *evidence]
            outputs = _pair(builder, goal, marginals(builder, observed, [goal.scope], order)[0])
        else:
            outputs = _pair(builder, goal, masses[goal.scope])
        for event in self.constraints.values():
            outputs += _pair(builder, event, masses[event.scope])
        for atom, scope in ties.items():
            rows = 1 << len(self.parents[atom])
            outputs += _independence(builder, masses[scope], first_conditional[atom], rows)
        row_masses = [node for scope in scopes for node in masses[scope]] if constrained else []

        boxes, negated = np.full(builder.rows, -1), np.zeros(builder.rows, bool)
        for (atom, row), box in self.boxes.items():
            if atom in first_conditional:
                boxes[first_conditional[atom] + row], negated[first_conditional[atom] + row] = box
        constraints = np.full(len(outputs) // 2 - 1, -1)
        constraints[: len(self.constraints)] = list(self.constraints)
        circuit = builder.finish(outputs + row_masses, len(outputs))
        return Problem(circuit, boxes, negated, constraints, self.tables, first_row, self.boxes)


def _pair(builder: Builder, event: Event, masses: Sequence[int]) -> list[int]:
    return [builder.total([masses[world] for world in side]) for side in event[1:]]


def _independence(builder: Builder, masses: Sequence[int], first: int, rows: int) -> list[int]:
    """P(x | parents, z) = θ(parents) for each z, written θ·P(¬x, ...) = (1 − θ)·P(x, ...)."""
    outputs, half = [], len(masses) // 2
    for world in range(half):
        false, true = builder.row(first + world % rows)
        outputs.append(builder.dot([(masses[world], true)]))
        outputs.append(builder.dot([(masses[half + world], false)]))
    return outputs
