"""A query on a network, compiled to the problems whose searches answer it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Literal

from credax.errors import CredaxError
from credax.lcn import Formula
from credax.lcn.graph import ancestors
from credax.solver.compiler import by_table
from credax.solver.compiler.circuit import Builder
from credax.solver.compiler.elimination import Factor, marginals
from credax.solver.compiler.formulas import Events, FormulaEvent
from credax.solver.compiler.problem import Problem
from credax.solver.compiler.structure.cycles import Factorisation, factorisations
from credax.solver.compiler.structure.fields import (
    MAX_CONSTRAINTS,
    MAX_VARIABLES,
    Field,
    find_fields,
)
from credax.solver.compiler.structure.parts import Part
from credax.solver.compiler.structure.rows import FREE, HALF, Numbered, Scope
from credax.solver.compiler.treewidth import (
    MAX_WIDTH,
    Order,
    TooWide,
    check_size,
    elimination_order,
)

Algorithm = Literal["auto", "slp", "lagrangian"]

# With more constraints than this on undirected components, the augmented Lagrangian stalls.
_MANAGEABLE = 64


class QueryPlan:
    """The problems for one query. A bound is the best over those that are searched.

    `first` always is, and so are the `rivals`, which cover members that it leaves out. The
    `fallback` is searched if `first` fails. Nothing here reads a sentence's interval.

    Raises `TooWide` before any table is built if the network is past the size limit.
    """

    def __init__(self, part: Part, algorithm: Algorithm) -> None:
        numbered, query, given = part.numbered, part.query, part.given
        self._numbered, self._query, self._given = numbered, query, given
        self._algorithm = algorithm
        _check_parents(numbered)
        self._plain, *self._wider = factorisations(numbered, numbered.atoms_of(query, given))
        self.rivals: list[Problem] = []
        self._general_first = False
        self.first = self._small() or self._larger()
        for form in self._wider if algorithm != "slp" else ():
            with suppress(TooWide):
                self.rivals.append(self._compile(form))

    @cached_property
    def fallback(self) -> Problem | None:
        if not (self._general_first or (self._algorithm == "slp" and self.first.constraints)):
            with suppress(TooWide):
                return self._compile(self._plain)
        return None

    def _small(self) -> Problem | None:
        if self._plain.independent or self._algorithm == "lagrangian":
            return None
        return by_table.compile_small(self._numbered, self._plain.tables, self._query, self._given)

    def _larger(self) -> Problem:
        """Undirected components go by their potentials, alone where they are many constraints."""
        by_potentials = self._by_potentials() if self._algorithm == "auto" else None
        if by_potentials and self._constraints_on(by_potentials.fields) > _MANAGEABLE:
            return by_potentials
        if by_potentials and self._plain.independent:
            self.rivals.append(by_potentials)
        general, self._general_first = self._compile(self._plain), True
        if self._algorithm == "slp" and general.constraints:
            raise CredaxError(
                f'the algorithm "slp" takes up to {by_table.MAX_ROWS} rows in narrow tables, '
                f"{by_table.MAX_CONSTRAINTS} sentences on several rows, and no cycle with an "
                'independence to impose. This query needs "auto" or "lagrangian"'
            )
        return general

    def _by_potentials(self) -> Problem | None:
        fields = find_fields(self._numbered, self._plain)
        if not fields:
            return None
        problem = self._compile(Factorisation(self._plain.tables, {}), fields)
        inside = {atom for field in fields for atom in field.atoms}
        free_rows = sum(1 << len(problem.tables[x]) for x in problem.first_row if x not in inside)
        variables = free_rows + sum(len(field.terms) for field in fields)
        nonlinear = len(problem.constraints) - sum(len(field.sources) for field in fields)
        return problem if variables <= MAX_VARIABLES and nonlinear <= MAX_CONSTRAINTS else None

    def _constraints_on(self, fields: Sequence[Field]) -> int:
        """How many constraints the general problem would need to describe `fields`."""
        parents, independent = self._numbered.parents, self._plain.independent
        independences = sum(1 << len(parents[x] + others) for x, others in independent.items())
        return independences + sum(len(field.sources) for field in fields)

    def _compile(self, form: Factorisation, fields: tuple[Field, ...] = ()) -> Problem:
        return _Compiler(self._numbered, form, fields).compile(self._query, self._given)


def _check_parents(numbered: Numbered) -> None:
    widest = max(numbered.parents, key=len)
    if len(widest) > MAX_WIDTH:
        atom = numbered.parents.index(widest)
        check_size({atom: set(widest)}, culprit=numbered.network.atoms[atom])


class _Compiler:
    """The general compiler. With constraints, the mass of each row follows the paired outputs."""

    def __init__(self, numbered: Numbered, form: Factorisation, fields: tuple[Field, ...]) -> None:
        self.numbered, self.fields = numbered, fields
        self.parents, self.tables = numbered.parents, form.tables
        self.events = Events(numbered.index, form.tables)
        self.in_fields = {atom for field in fields for atom in field.atoms}
        # An atom that must still be made independent of others gets rows given its parents, besides
        # its table. The constraints that tie the two together speak of these atoms.
        self.ties = {x: (*self.parents[x], *others, x) for x, others in form.independent.items()}
        self.boxed = {x for x in form.tables if form.tables[x] == self.parents[x]} - self.in_fields

        unboxed = form.tables.keys() - self.boxed - self.ties.keys() - self.in_fields
        on_rows = [source // 2 for atom in unboxed for source in numbered.boxes[atom].values()]
        sentences = numbered.network.sentences
        self.constraints = {
            number: self.events.conditional(sentences[number].formula, sentences[number].given)
            for number in sorted(numbered.others + on_rows)
        }

    def compile(self, query: Formula, given: Formula | None) -> Problem:
        goal = self.events.conditional(query)
        evidence = self.events.observed(given) if given else []
        asked = [goal.scope, *(factor.scope for factor in evidence)]
        targets = [*(event.scope for event in self.constraints.values()), *self.ties.values()]
        atoms, order = self._needed(targets + asked, also=self.in_fields)

        own = [atom for atom in atoms if atom in self.tables]
        scopes = [self.tables[atom] for atom in own] + [self.parents[atom] for atom in self.ties]
        starts = [0, *accumulate(1 << len(scope) for scope in scopes)]
        first_row = dict(zip(own, starts, strict=False))
        first_conditional = {atom: first_row[atom] for atom in own if atom in self.boxed}
        first_conditional |= dict(zip(self.ties, starts[len(own) :], strict=False))
        builder = Builder(starts[-1])
        factors = {atom: self.events.helpers[atom] for atom in atoms if atom not in first_row}
        for atom, start, stop in zip(own, starts, starts[1:], strict=False):
            factors[atom] = Factor((*self.tables[atom], atom), builder.table(start, stop))

        weighed = scopes if targets and not self.fields else []
        wanted = list(dict.fromkeys(targets + weighed + ([] if evidence else [goal.scope])))
        masses = dict(zip(wanted, marginals(builder, factors.values(), wanted, order), strict=True))
        if evidence:
            atoms, order = self._needed(asked) if targets else (atoms, order)
            observed = [*(factors[atom] for atom in atoms), *evidence]
            outputs = _pair(builder, goal, marginals(builder, observed, [goal.scope], order)[0])
        else:
            outputs = _pair(builder, goal, masses[goal.scope])
        for event in self.constraints.values():
            outputs += _pair(builder, event, masses[event.scope])
        for atom, scope in self.ties.items():
            rows = 1 << len(self.parents[atom])
            outputs += _independence(builder, masses[scope], first_conditional[atom], rows)
        row_masses = [node for scope in weighed for node in masses[scope]]

        sources = [FREE] * builder.rows
        for atom, first in first_conditional.items():
            for position, source in self.numbered.boxes[atom].items():
                sources[first + position] = source
        constraints = [2 * number for number in self.constraints]
        constraints += [HALF] * (len(outputs) // 2 - 1 - len(constraints))
        return Problem(
            circuit=builder.finish(outputs + row_masses, len(outputs)),
            rows=sources,
            constraints=constraints + [source for field in self.fields for source in field.sources],
            tables=self.tables,
            first_row=first_row,
            fields=self.fields,
        )

    def _needed(self, scopes: list[Scope], also: set[int] | None = None) -> tuple[list[int], Order]:
        """The ancestors of `scopes` and `also`, helpers included, and an elimination order."""
        above = self.tables | {x: factor.scope[:-1] for x, factor in self.events.helpers.items()}
        atoms = sorted(ancestors([*(x for scope in scopes for x in scope), *(also or ())], above))
        order = elimination_order([*((*above[atom], atom) for atom in atoms), *scopes])
        check_size(order)
        return atoms, order


def _pair(builder: Builder, event: FormulaEvent, masses: Sequence[int]) -> list[int]:
    return [builder.total([masses[world] for world in side]) for side in (event.fails, event.holds)]


def _independence(builder: Builder, masses: Sequence[int], first: int, rows: int) -> list[int]:
    """P(x | parents, z) = θ(parents) for each z, written θ·P(¬x, ...) = (1 − θ)·P(x, ...)."""
    outputs, half = [], len(masses) // 2
    for world in range(half):
        false, true = builder.row(first + world % rows)
        outputs.append(builder.dot([(masses[world], true)]))
        outputs.append(builder.dot([(masses[half + world], false)]))
    return outputs
