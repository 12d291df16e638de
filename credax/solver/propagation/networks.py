"""Propagation on `.lcn` networks whose sentences are table rows."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Int

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.lcn.graph import ancestors, has_loop
from credax.solver.compiler.from_tables import ALWAYS, NEVER, Tables, compile_tables
from credax.solver.compiler.structure.rows import FREE, Numbered, literal, source_ends
from credax.solver.compiler.treewidth import TooWide
from credax.solver.device.hardware import float64_hardware, hardware_for, tracing
from credax.solver.inner.tables import pack_tables, table_bounds
from credax.solver.propagation.fixed_point import MAX_ITERATIONS
from credax.solver.propagation.two_u import lay_out, padded_slots, posterior
from credax.solver.result import Bounds, Status, are_intervals

MAX_PARENTS = 10
# Up to this treewidth, a polytree that a formula ties into a loop is solved by elimination.
_NARROW = 11
# Sentences on one row may miss each other by this much, from rounding in float32.
_ROUNDING = 1e-6


class StatedRows(NamedTuple):
    """The tables that one query needs, and the sources of the sentences that bound each slot.

    The tables' first `atoms` atoms are the network's, and the rest stand for formulas.
    """

    tables: Tables
    atoms: int
    sources: Int[np.ndarray, "slots most_sentences"]


class NotRows(CredaxError):
    """A network that propagation cannot take, and the `reason`."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"propagation cannot take this network: {reason}. It needs a network without directed "
            "cycles in which each sentence is a table row, that is, bounds one atom given a value "
            "of each of its parents. Use the exact method instead."
        )
        self.reason = reason


def read_rows(network: Network, query: Formula, given: Formula | None) -> StatedRows:
    """Raises `NotRows`, with the reason, unless the network is acyclic and made of rows."""
    for formula in filter(None, (query, given)):
        network.check_atoms(formula)
    numbered = Numbered(network)
    stated = _sources_by_row(numbered)
    try:
        TopologicalSorter(network.parents).prepare()
    except CycleError as error:
        raise NotRows(f"it has the directed cycle {' -> '.join(error.args[1])}") from None

    # No atom bears on the answer but the asked ones and their ancestors.
    needed, names = ancestors(numbered.atoms_of(query, given), numbered.parents), network.atoms
    ordered = [names[atom] for (atom,) in numbered.blocks if atom in needed]
    index = {name: atom for atom, name in enumerate(ordered)}
    parents = [tuple(index[parent] for parent in network.parents[name]) for name in index]
    first = np.cumsum([0, *(1 << len(each) for each in parents)]).tolist()
    rows = [tuple(range(first[atom], first[atom + 1])) for atom in index.values()]

    def atom_for(formula: Formula) -> int:
        if not formula.operands:
            return index[formula.symbol]
        if len(formula.atoms) > MAX_PARENTS:
            raise NotRows(f"the formula {formula} has more than {MAX_PARENTS} atoms")
        parents.append(tuple(index[name] for name in formula.atoms))
        rows.append(tuple(ALWAYS if holds else NEVER for holds in formula.truth(formula.atoms)))
        return len(rows) - 1

    evidence = tuple((atom_for(part), value) for part, value in given.conjuncts()) if given else ()
    queries = (atom_for(query),)
    tables = Tables(tuple(parents), tuple(rows), first[-1], queries, evidence)
    sources = np.full((padded_slots(tables), max(map(len, stated.values()))), FREE)
    for (atom, position), own in stated.items():
        if atom in needed:
            sources[first[index[names[atom]]] + position] = np.resize(own, sources.shape[1])
    return StatedRows(tables, len(index), sources)


def refuse_unless_propagated(
    network: Network, query: Formula, given: Formula | None, method: str, refusal: TooWide
) -> None:
    """For a query past the size limit: return if it is to be propagated, and else say what can."""
    try:
        read_rows(network, query, given)
    except NotRows as error:
        advice = (
            f'The method "propagate" cannot take it either, since {error.reason}. '
            "Remove sentences that link distant atoms."
        )
        raise TooWide(refusal.cause, refusal.width, advice) from None
    if method != "auto":
        raise refusal


def _sources_by_row(numbered: Numbered) -> dict[tuple[int, int], list[int]]:
    """By atom and position, the sources of the sentences on each row."""
    network, stated = numbered.network, defaultdict(list)
    for number, sentence in enumerate(network.sentences):
        name = sentence.formula.atoms[0]
        parents = network.parents[name]
        if literal(sentence.formula) is None:
            raise NotRows(f"sentence {sentence.label} bounds a formula, not one atom")
        if len(parents) > MAX_PARENTS:
            raise NotRows(f"{name} has {len(parents)} parents, and the limit is {MAX_PARENTS}")
        if sentence.given and name in sentence.given.atoms:
            raise NotRows(f"sentence {sentence.label} conditions {name} on itself")
        if not (row := numbered.row(number)):
            fault = f"does not fix one value for each parent of {name} ({', '.join(parents)})"
            raise NotRows(f"sentence {sentence.label} {fault}")
        stated[row.atom, row.position].append(2 * number + row.negated)

    # Sentences that leave a row no value rule out its parents' values, which no message can say.
    lower, upper = source_ends(network.lower, network.upper).tolist()
    for own in stated.values():
        floor, ceiling = max(own, key=lower.__getitem__), min(own, key=upper.__getitem__)
        if lower[floor] > upper[ceiling] + 1e-12:
            first, second = (network.sentences[source // 2].label for source in (floor, ceiling))
            raise NotRows(f"sentences {first} and {second} contradict each other")
    return stated


def propagate(
    network: Network,
    query: Formula,
    given: Formula | None = None,
    max_iterations: int | None = None,
) -> Bounds:
    """Bounds on P(query | given): exact on polytrees, and approximate on loops.

    Raises `CredaxError`, with the reason, for a network that is not made of table rows.
    """
    bounds = compile_propagation(network, query, given, max_iterations)
    hardware = hardware_for(1)
    hardware = float64_hardware(hardware) or hardware
    with jax.enable_x64(hardware.has_float64), jax.default_device(hardware.devices[0]):
        found = bounds(network.lower, network.upper)
        return Bounds(float(found.lower), float(found.upper), int(found.code))


def compile_propagation(
    network: Network,
    query: Formula,
    given: Formula | None = None,
    max_iterations: int | None = None,
) -> Callable[[ArrayLike, ArrayLike], Bounds]:
    """`propagate` as a function of the sentences' bounds, for `jit`, `vmap` and `grad`.

    By default the cap leaves a message time to cross the whole network.
    """
    rows = read_rows(network, query, given)
    parents = rows.tables.parents
    is_tied = has_loop(parents) and not has_loop(parents[: rows.atoms])
    cap = max_iterations or MAX_ITERATIONS + len(parents)
    by_elimination = is_tied and _by_elimination(rows.tables)
    solve = by_elimination or partial(posterior, lay_out(rows.tables), cap)

    def bounds(lower: ArrayLike, upper: ArrayLike) -> Bounds:
        xp: Any = jnp if tracing(lower, upper) else np
        low, high = xp.asarray(lower) * 1.0, xp.asarray(upper) * 1.0
        # A row's interval is the part that all of its sentences allow.
        floors, ceilings = source_ends(low, high, xp)[:, rows.sources]
        ends = xp.stack([floors.max(1), ceilings.min(1)], -1)
        valid = are_intervals(low, high).all()
        valid &= (ends[:, 0] <= ends[:, 1] + _ROUNDING).all()
        ends = xp.where(ends[:, :1] > ends[:, 1:], ends[:, ::-1], ends)
        *found, code = solve(xp.where(valid, ends, 0.5))
        least, most = (xp.where(valid, end, xp.nan) for end in found)
        return Bounds(least, most, xp.where(valid, code, Status.ERROR.value))

    return bounds


def _by_elimination(tables: Tables) -> Callable[[Any], tuple] | None:
    """For a polytree whose only loops come from a formula in the query or the evidence.

    An interval per atom cannot describe several atoms jointly, but such a network is narrow, so
    eliminating its atoms is cheap and keeps the result exact.
    """
    try:
        batch = pack_tables([compile_tables(tables, _NARROW)], [0])
    except TooWide:
        return None

    def solve(ends: Any) -> tuple[Any, Any, Any]:
        found = table_bounds(batch, ends[:, 0], ends[:, 1])
        code = found.code[0]
        solved = code == Status.CONVERGED.value
        return found.lower[0], found.upper[0], code + solved * Status.APPROXIMATE.value

    return solve
