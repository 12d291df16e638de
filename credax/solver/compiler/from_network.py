"""The general compiler: a query on any Boolean network as a circuit, by variable elimination."""

from collections.abc import Sequence
from itertools import accumulate

from credax.lcn import Formula
from credax.lcn.graph import ancestors
from credax.solver.compiler.circuit import ONE, ZERO, Builder
from credax.solver.compiler.elimination import Factor, marginals
from credax.solver.compiler.formulas import Events, FormulaEvent
from credax.solver.compiler.problem import Problem
from credax.solver.compiler.structure.cycles import Factorisation
from credax.solver.compiler.structure.fields import Field
from credax.solver.compiler.structure.parts import Part, observations
from credax.solver.compiler.structure.rows import FREE, HALF, Numbered, Scope
from credax.solver.compiler.treewidth import Order, check_size, elimination_order

# With this many observed atoms their chances are scaled, lest the product underflow.
MANY_OBSERVATIONS = 8


def compile_general(part: Part, form: Factorisation, fields: tuple[Field, ...] = ()) -> Problem:
    """The problem over the tables of `form`. Raises `TooWide` before any table is built."""
    return _Compiler(part.numbered, form, fields).compile(part.query, part.given)


class _Compiler:
    """With constraints, the mass of each row follows the paired outputs."""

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
        scaled = self._scaled(given)
        builder = Builder(starts[-1] + len(scaled))
        factors = {atom: self.events.helpers[atom] for atom in atoms if atom not in first_row}
        for atom, start, stop in zip(own, starts, starts[1:], strict=False):
            nodes = [builder.row(row)[value] for value in (0, 1) for row in range(start, stop)]
            factors[atom] = Factor((*self.tables[atom], atom), nodes)

        weighed = scopes if targets and not self.fields else []
        wanted = list(dict.fromkeys(targets + weighed + ([] if evidence else [goal.scope])))
        masses = dict(zip(wanted, marginals(builder, factors.values(), wanted, order), strict=True))
        if evidence:
            atoms, order = self._needed(asked) if targets else (atoms, order)
            for row, (atom, value) in enumerate(scaled.items(), starts[-1]):
                scale = builder.row(row)[True]
                evidence.append(Factor((atom,), [ZERO, scale] if value else [scale, ZERO], False))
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

        sources = [FREE] * starts[-1] + [HALF] * len(scaled)
        for atom, first in first_conditional.items():
            for position, source in self.numbered.boxes[atom].items():
                sources[first + position] = source
        constraints = [2 * number for number in self.constraints]
        constraints += [HALF] * (len(outputs) // 2 - 1 - len(constraints))
        return Problem(
            circuit=builder.finish(outputs + row_masses, len(outputs)),
            rows=sources + [FREE for field in self.fields for _ in field.terms],
            constraints=constraints + [source for field in self.fields for source in field.sources],
            tables=self.tables,
            first_row=first_row,
            fields=self.fields,
            scales=list(enumerate(map(self._chances, scaled.items()), starts[-1])),
        )

    def _scaled(self, given: Formula | None) -> dict[int, bool]:
        """The observed atoms whose chances are to be scaled, and their values."""
        observed, _ = observations(self.numbered, given)
        if len(observed) < MANY_OBSERVATIONS or self.fields:
            return {}
        return {atom: value for atom, value in observed.items() if atom in self.boxed}

    def _chances(self, observation: tuple[int, bool]) -> list[int]:
        """For each row of an observed atom, the source of the chance of its observed value."""
        atom, value = observation
        return [each if value or each == FREE else each ^ 1 for each in self.numbered.sources(atom)]

    def _needed(self, scopes: list[Scope], also: set[int] | None = None) -> tuple[list[int], Order]:
        """The ancestors of `scopes` and `also`, helpers included, and an elimination order."""
        above = self.tables | {x: factor.scope[:-1] for x, factor in self.events.helpers.items()}
        atoms = sorted(ancestors([*(x for scope in scopes for x in scope), *(also or ())], above))
        order = elimination_order([*((*above[atom], atom) for atom in atoms), *scopes])
        check_size(order)
        return atoms, order


def _pair(builder: Builder, event: FormulaEvent, masses: Sequence[int]) -> list[int]:
    sides = ([masses[world] for world in side] for side in (event.fails, event.holds))
    return [builder.dot([(node, ONE) for node in side if node != ZERO]) for side in sides]


def _independence(builder: Builder, masses: Sequence[int], first: int, rows: int) -> list[int]:
    """P(x | parents, z) = θ(parents) for each z, written θ·P(¬x, ...) = (1 − θ)·P(x, ...)."""
    outputs, half = [], len(masses) // 2
    for world in range(half):
        false, true = builder.row(first + world % rows)
        outputs.append(builder.dot([(masses[world], true)]))
        outputs.append(builder.dot([(masses[half + world], false)]))
    return outputs
