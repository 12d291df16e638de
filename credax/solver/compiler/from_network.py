"""The general compiler: a query on any Boolean network as a circuit, by variable elimination."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import numpy as np

from credax.lcn.graph import ancestors
from credax.solver.compiler.cycles import Factorisation, Field
from credax.solver.compiler.elimination import Factor, Order, marginals
from credax.solver.compiler.problem import ONE, ZERO, Builder, Problem
from credax.solver.compiler.structure import FREE, HALF, Part, Scope, observations
from credax.solver.compiler.variables import FormulaEvent, Gates

# With this many observed atoms their chances are scaled, lest the product underflow.
MANY_OBSERVATIONS = 8


def compile_general(part: Part, form: Factorisation, fields: tuple[Field, ...] = ()) -> Problem:
    """The problem over the tables of `form`. Raises `TooWide` before any table is built.

    With constraints, the mass of each row follows the circuit's paired outputs.
    """
    numbered, tables = part.numbered, form.tables
    parents, sentences = numbered.parents, numbered.network.sentences
    in_fields = {atom for field in fields for atom in field.atoms}
    boxed = {atom for atom in tables if tables[atom] == parents[atom]} - in_fields
    # An atom that must still be made independent of others gets rows given its parents, besides
    # its table. The constraints that tie the two together speak of these atoms.
    ties = {x: (*parents[x], *others, x) for x, others in form.independent.items()}
    stated = sorted(numbered.constraints(tables.keys() - boxed - ties.keys() - in_fields))

    logic = Gates(numbered.network, [tables.get(atom, ()) for atom in numbered.index.values()])
    events = [logic.event(sentences[number].formula, sentences[number].given) for number in stated]
    goal = logic.event(part.query)
    conjuncts = part.given.conjuncts() if part.given else []
    evidence = [_indicator(logic.event(formula), holds) for formula, holds in conjuncts]
    asked = [goal.scope, *(factor.scope for factor in evidence)]
    targets = [*(event.scope for event in events), *ties.values()]
    atoms, order = _needed(logic, targets + asked, also=in_fields)

    # The rows are those of the tables, then those of the ties, and then the observations' scales.
    own = [atom for atom in atoms if atom in tables]
    scopes = [tables[atom] for atom in own] + [parents[atom] for atom in ties]
    starts = [0, *accumulate(1 << len(scope) for scope in scopes)]
    first_row = dict(zip(own, starts, strict=False))
    first_boxed = {atom: first_row[atom] for atom in own if atom in boxed}
    first_boxed |= zip(ties, starts[len(own) :], strict=False)
    observed, _ = observations(numbered, part.given)
    is_scaled = len(observed) >= MANY_OBSERVATIONS and not fields
    scaled = [atom for atom in observed if is_scaled and atom in boxed]
    sources = [FREE] * starts[-1] + [HALF] * len(scaled)
    for atom, first in first_boxed.items():
        sources[first : first + (1 << len(parents[atom]))] = numbered.sources(atom)

    builder, scales = Builder(len(sources)), []
    gates = {x: np.where(logic.gates[x].T, ONE, ZERO).ravel().tolist() for x in atoms[len(own) :]}
    factors = {gate: Factor(logic.family(gate), nodes) for gate, nodes in gates.items()}
    for atom, start, stop in zip(own, starts, starts[1:], strict=False):
        nodes = [builder.row(row)[value] for value in (0, 1) for row in range(start, stop)]
        factors[atom] = Factor(logic.family(atom), nodes)
    for row, atom in enumerate(scaled, starts[-1]):
        value, scale = observed[atom], builder.row(row)[True]
        evidence.append(Factor((atom,), [ZERO, scale] if value else [scale, ZERO], False))
        scales += [(row, x if value or x < 0 else x ^ 1) for x in numbered.sources(atom)]

    weighed = scopes if targets and not fields else []
    wanted = list(dict.fromkeys(targets + weighed + ([] if evidence else [goal.scope])))
    masses = dict(zip(wanted, marginals(builder, factors.values(), wanted, order), strict=True))
    if evidence:
        atoms, order = _needed(logic, asked) if targets else (atoms, order)
        with_evidence = [*(factors[atom] for atom in atoms), *evidence]
        outputs = _pair(builder, goal, marginals(builder, with_evidence, [goal.scope], order)[0])
    else:
        outputs = _pair(builder, goal, masses[goal.scope])
    for event in events:
        outputs += _pair(builder, event, masses[event.scope])
    for atom, scope in ties.items():
        outputs += _independence(builder, masses[scope], first_boxed[atom], 1 << len(parents[atom]))
    row_masses = [node for scope in weighed for node in masses[scope]]

    constraints = [2 * number for number in stated]
    constraints += [HALF] * (len(outputs) // 2 - 1 - len(constraints))
    return Problem(
        circuit=builder.finish(outputs + row_masses, len(outputs)),
        rows=sources + [FREE for field in fields for _ in field.terms],
        constraints=constraints + [source for field in fields for source in field.sources],
        tables=tables,
        first_row=first_row,
        fields=fields,
        scales=scales,
    )


def _needed(logic: Gates, scopes: list[Scope], also: Iterable[int] = ()) -> tuple[list[int], Order]:
    """The ancestors of `scopes` and `also`, gates included, and an order to eliminate them in."""
    atoms = sorted(ancestors(chain(*scopes, also), logic.parents))
    return atoms, Order.of([*map(logic.family, atoms), *scopes]).checked()


def _indicator(event: FormulaEvent, holds: bool) -> Factor:
    worlds = event.holds if holds else event.fails
    nodes = [ONE if world in worlds else ZERO for world in range(1 << len(event.scope))]
    return Factor(event.scope, nodes, conditional=False)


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
