"""Which searches a query gets, and on which problems. This is their only routing.

Nothing here reads a sentence's interval, so one plan serves `bounds` and `compile` alike.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal, NamedTuple

from credax.errors import CredaxError
from credax.solver.compiler import by_table
from credax.solver.compiler.cycles import MAX_VARIABLES, Factorisation, factorisations, find_fields
from credax.solver.compiler.elimination import MAX_WIDTH, Order, TooWide
from credax.solver.compiler.from_network import MANY_OBSERVATIONS, compile_general
from credax.solver.compiler.problem import Outline, Problem
from credax.solver.compiler.structure import Numbered, Part
from credax.solver.inner.searches.lagrangian import AugmentedLagrangian
from credax.solver.inner.searches.sequential_lp import SequentialLP
from credax.solver.inner.searches.vertex import VertexClimb
from credax.solver.inner.solve import Effort, Search

Algorithm = Literal["auto", "slp", "lagrangian"]

# When a stage is searched: at once, if the first left doubt, and after both in any case.
FIRST, FALLBACK, FIRST_RIVAL = range(3)

VERTEX, SLP, _LAGRANGIAN = VertexClimb(), SequentialLP(), AugmentedLagrangian()

# With more constraints than this on undirected components, the augmented Lagrangian stalls.
_MANAGEABLE = 64
# A step of the search over potentials takes a pass for each constraint that is not linear.
_MAX_NONLINEAR = 200
# The probability of a formula on more atoms can be beyond floating point, and its proofs are slow.
MAX_SENTENCE_ATOMS = 1000


class Stage(NamedTuple):
    """One search of one problem."""

    problem: Problem
    search: Search
    effort: Effort


def stage_for(problem: Problem, conditional: bool) -> Stage:
    """Evidence makes local optima far more common, and so does size. Both earn more starts."""
    is_small = isinstance(problem.circuit, Outline)
    if problem.fields:
        # SciPy is slow to load, which no other query should wait for and no time limit count.
        from credax.solver.inner.searches.potentials import Potentials

        return Stage(problem, Potentials(), Effort(least=2, most=6))
    if problem.constraints and is_small:
        return Stage(problem, SLP, Effort(5, 24) if conditional else Effort(3, 12))
    if problem.constraints:
        return Stage(problem, _LAGRANGIAN, Effort(least=4, most=40))
    is_easy = is_small and not conditional
    return Stage(problem, VERTEX, Effort(12, 64) if is_easy else Effort(48, 192))


@dataclass(frozen=True, eq=False)
class Plan:
    """The stages for one query. A bound is the best over those that are searched.

    The `rivals` cover members that `first` leaves out. If `any_member` will do, the query's value
    is of no interest, and the first witness ends the search.
    """

    first: Stage
    rivals: Sequence[Stage] = ()
    compile_fallback: Callable[[], Problem] | None = None
    any_member: bool = False
    algorithm: Algorithm = "auto"

    @cached_property
    def fallback(self) -> Stage | None:
        """Compiled when it is first needed, which few queries come to."""
        with suppress(TooWide):
            return self.compile_fallback and stage_for(self.compile_fallback(), conditional=True)
        return None

    def stage(self, number: int, traced: bool) -> Stage | None:
        """Inside a trace, potentials call back to the host: they stand alone, or are left out."""
        if number == FIRST:
            return self.first
        if number == FALLBACK:
            return None if traced and self.first.problem.fields else self.fallback
        rivals = [each for each in self.rivals if not (traced and each.problem.fields)]
        return rivals[number - FIRST_RIVAL] if number - FIRST_RIVAL < len(rivals) else None


def plan_for(part: Part, algorithm: Algorithm, any_member: bool = False) -> Plan:
    """Raises `TooWide` before any table is built if the network is past the size limit."""
    numbered, conditional = part.numbered, part.given is not None
    _check_limits(numbered)
    plain, *wider = factorisations(numbered, numbered.atoms_of(part.query, part.given))
    general = partial(compile_general, part, plain)

    rivals, fallback = [], None
    if first := _small(part, plain, algorithm):
        fallback = general if first.constraints and algorithm == "auto" else None
    else:
        # Undirected components go by their potentials: alone, where they are many constraints.
        by_potentials = _by_potentials(part, plain) if algorithm == "auto" else None
        if by_potentials and _constraints_for(by_potentials, part, plain) > _MANAGEABLE:
            first, fallback = by_potentials, general
        else:
            first = general()
            rivals = [by_potentials] if by_potentials and plain.independent else []
        if algorithm == "slp" and first.constraints:
            raise CredaxError(
                f'the algorithm "slp" takes up to {by_table.MAX_ROWS} rows in narrow tables, '
                f"{by_table.MAX_CONSTRAINTS} sentences on several rows, and no cycle with an "
                'independence to impose. This query needs "auto" or "lagrangian"'
            )
    for form in wider if algorithm != "slp" else ():
        with suppress(TooWide):
            rivals.append(compile_general(part, form))
    stages = [stage_for(rival, conditional) for rival in rivals]
    return Plan(stage_for(first, conditional), stages, fallback, any_member, algorithm)


def _check_limits(numbered: Numbered) -> None:
    for number, atoms in numbered.others.items():
        if len(atoms) > MAX_SENTENCE_ATOMS:
            size = f"{len(atoms):,} atoms, and the limit is {MAX_SENTENCE_ATOMS:,}"
            raise CredaxError(f"sentence {numbered.network.sentences[number].label} has {size}")
    for atom, given in numbered.parents.items():
        if len(given) > MAX_WIDTH:
            Order({atom: set(given)}).checked(culprit=numbered.network.atoms[atom])


def _small(part: Part, plain: Factorisation, algorithm: Algorithm) -> Problem | None:
    """The problem as a tape, if it fits one. A tape does not scale its observations."""
    if plain.independent or algorithm == "lagrangian":
        return None
    problem = by_table.compile_small(part.numbered, plain.tables, part.query, part.given)
    is_long = part.given is not None and len(part.given.atoms) >= MANY_OBSERVATIONS
    return None if problem and is_long and not problem.constraints else problem


def _by_potentials(part: Part, plain: Factorisation) -> Problem | None:
    """The problem over the undirected components' potentials, if a dense search can take it."""
    fields = find_fields(part.numbered, plain)
    if not fields:
        return None
    problem = compile_general(part, Factorisation(plain.tables, {}), fields)
    derived_rows = sum(1 << len(problem.tables[x]) for field in fields for x in field.atoms)
    nonlinear = len(problem.constraints) - sum(len(field.sources) for field in fields)
    is_small = len(problem.rows) - derived_rows <= MAX_VARIABLES and nonlinear <= _MAX_NONLINEAR
    return problem if is_small else None


def _constraints_for(by_potentials: Problem, part: Part, plain: Factorisation) -> int:
    """How many constraints the general problem would need to describe the same components."""
    parents = part.numbered.parents
    independences = sum(1 << len(parents[x] + others) for x, others in plain.independent.items())
    return independences + sum(len(field.sources) for field in by_potentials.fields)
