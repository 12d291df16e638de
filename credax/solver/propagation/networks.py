"""Propagation on `.lcn` networks whose sentences are table rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from credax.errors import CredaxError
from credax.lcn import Formula, Network, Sentence
from credax.lcn.graph import ancestors, has_loop
from credax.solver.compiler.from_tables import ALWAYS, NEVER, Tables, compile_tables
from credax.solver.compiler.structure.rows import Numbered, TableRow, literal
from credax.solver.compiler.treewidth import TooWide
from credax.solver.device.hardware import float64_hardware, hardware_for, tracing
from credax.solver.inner.tables import pack_tables, table_bounds
from credax.solver.propagation.fixed_point import MAX_ITERATIONS
from credax.solver.propagation.two_u import lay_out, padded_slots, posterior
from credax.solver.result import Bounds, Status, are_intervals

MAX_PARENTS = 10


@dataclass(frozen=True, eq=False)
class StatedRows:
    """The tables that one query needs. Sentence `sentence[i]` bounds the slot `slot[i]`.

    Where `negated[i]` it speaks of the atom's negation. A slot with no sentence is [0, 1].
    The tables' first `atoms` atoms are the network's, and the rest stand for formulas.
    """

    tables: Tables
    atoms: int
    sentence: Int[np.ndarray, " stated"]
    slot: Int[np.ndarray, " stated"]
    negated: np.ndarray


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
    for sentence in network.sentences:
        if literal(sentence.formula) is None:
            raise NotRows(f"sentence {sentence.label} bounds a formula, not one atom")
    stated = [_row(numbered, number) for number in range(len(network.sentences))]
    _check_agreement(network.sentences, stated)
    _check_acyclic(numbered)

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
    used = [
        (number, first[index[names[row.atom]]] + row.position, row.negated)
        for number, row in enumerate(stated)
        if row.atom in needed
    ]
    sentences, slots, negations = np.array(used, np.int32).reshape(-1, 3).T
    tables = Tables(tuple(parents), tuple(rows), first[-1], queries, evidence)
    return StatedRows(tables, len(index), sentences, slots, negations.astype(bool))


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


def _row(numbered: Numbered, number: int) -> TableRow:
    sentence = numbered.network.sentences[number]
    (name,) = sentence.formula.atoms
    parents = numbered.network.parents[name]
    if len(parents) > MAX_PARENTS:
        raise NotRows(f"{name} has {len(parents)} parents, and the limit is {MAX_PARENTS}")
    if sentence.given and name in sentence.given.atoms:
        raise NotRows(f"sentence {sentence.label} conditions {name} on itself")
    if row := numbered.row(number):
        return row
    raise NotRows(
        f"sentence {sentence.label} does not fix one value for each parent of {name} "
        f"({', '.join(parents)})"
    )


def _check_agreement(sentences: Sequence[Sentence], stated: list[TableRow]) -> None:
    """Sentences that leave a row no value rule out its parents' values, which no message says."""
    seen: dict[tuple[int, int], tuple[tuple[float, str], tuple[float, str]]] = {}
    for sentence, (atom, row, negated) in zip(sentences, stated, strict=True):
        ends = (sentence.lower, sentence.upper)
        low, high = (1 - ends[1], 1 - ends[0]) if negated else ends
        floor, ceiling = seen.get((atom, row), ((0.0, ""), (1.0, "")))
        floor, ceiling = max(floor, (low, sentence.label)), min(ceiling, (high, sentence.label))
        if floor[0] > ceiling[0] + 1e-12:
            raise NotRows(f"sentences {floor[1]} and {ceiling[1]} contradict each other")
        seen[atom, row] = floor, ceiling


def _check_acyclic(numbered: Numbered) -> None:
    try:
        TopologicalSorter(numbered.network.parents).prepare()
    except CycleError as error:
        raise NotRows(f"it has the directed cycle {' -> '.join(error.args[1])}") from None


# Up to this treewidth, a polytree that a formula ties into a loop is solved by elimination.
_NARROW = 11
# Sentences on one row may miss each other by this much, from rounding in float32.
_ROUNDING = 1e-6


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
    solve = (is_tied and _by_elimination(rows.tables)) or partial(
        posterior, lay_out(rows.tables), cap
    )

    def bounds(lower: ArrayLike, upper: ArrayLike) -> Bounds:
        xp: Any = jnp if tracing(lower, upper) else np
        low, high = xp.asarray(lower) * 1.0, xp.asarray(upper) * 1.0
        ends = _row_ends(rows, low, high, xp)
        valid = are_intervals(low, high).all()
        valid &= (ends[:, 0] <= ends[:, 1] + _ROUNDING).all()
        ends = xp.where(ends[:, :1] > ends[:, 1:], ends[:, ::-1], ends)
        *found, code = solve(xp.where(valid, ends, 0.5))
        least, most = (xp.where(valid, end, xp.nan) for end in found)
        return Bounds(least, most, xp.where(valid, code, Status.ERROR.value))

    return bounds


def _row_ends(rows: StatedRows, lower: Any, upper: Any, xp: Any) -> Float[Array, "slots 2"]:
    """Each row's interval: the part of [0, 1] that all its sentences allow."""
    lower, upper = lower[rows.sentence], upper[rows.sentence]
    floors = xp.where(rows.negated, 1 - upper, lower)
    ceilings = xp.where(rows.negated, 1 - lower, upper)
    size = padded_slots(rows.tables)
    low: Any
    high: Any
    if xp is np:
        low, high = np.zeros(size, floors.dtype), np.ones(size, floors.dtype)
        with np.errstate(invalid="ignore"):
            np.maximum.at(low, rows.slot, floors)
            np.minimum.at(high, rows.slot, ceilings)
    else:
        # Starting outside [0, 1] keeps a sentence at 0 or 1 from sharing its gradient in a tie.
        stated = np.isin(np.arange(size), rows.slot)
        low = jnp.asarray(0.0 - stated, floors.dtype).at[rows.slot].max(floors)
        high = jnp.asarray(1.0 + stated, floors.dtype).at[rows.slot].min(ceilings)
    return xp.stack([low, high], -1)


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
