"""Propagation on networks of table rows: 2U (Fagiuoli and Zaffalon 1998), iterated on loops.

Messages are intervals of log-odds (from a parent) or of log likelihood ratios (from a child).
An atom with k parents costs about k² 2^k, since every extreme of its parents' messages is tried.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from credax.errors import CredaxError
from credax.lcn import Formula, graph
from credax.solver.compiler.structure import (
    FREE,
    PADDING,
    SURE,
    Numbered,
    addressed,
    literal,
    project,
    source_ends,
)
from credax.solver.device.launch import float64_hardware, hardware_for
from credax.solver.device.padding import padded, ragged, round_up
from credax.solver.propagation.fixed_point import MAX_ITERATIONS, settle
from credax.solver.result import Bounds, Finding, Status, are_intervals

MAX_PARENTS = 10
# Sentences on one row may miss each other by this much, from rounding in float32.
_ROUNDING = 1e-6
# Stands for infinite log-odds, which would make NaN of gradients.
_CERTAIN = 1e20
# Loops of deterministic rows can drive a message up without end.
_STRONGEST = 1e5
_FEW_PARENTS = 3


class NotRows(CredaxError):
    """A network that propagation cannot take, and the `reason`."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"propagation cannot take this network: {reason}. It needs a network without directed "
            "cycles in which each sentence is a table row, that is, bounds one atom given a value "
            "of each of its parents. Use the exact method instead."
        )
        self.reason = reason


class Propagation(Finding):
    """Bounds from messages, with no witness: exact on polytrees, and approximate on loops.

    A formula becomes one more atom. The network `is_tied` if only such atoms close a loop, and is
    then narrow enough to be solved exactly. Raises `NotRows` unless it is acyclic and made of rows.
    """

    def __init__(self, whole: Numbered, query: Formula, given: Formula | None) -> None:
        self._network, stated = whole.network, _sources_by_row(whole)
        # No atom bears on the answer but the asked ones and their ancestors.
        needed = sorted(graph.ancestors(whole.atoms_of(query, given), whole.parents))
        place = {atom: number for number, atom in enumerate(needed)}
        parents = [[place[parent] for parent in whole.parents[atom]] for atom in needed]
        rows = [
            [stated.get((atom, row), [FREE]) for row in range(1 << len(whole.parents[atom]))]
            for atom in needed
        ]

        def atom_for(formula: Formula) -> int:
            atoms = [place[atom] for atom in whole.atoms_of(formula)]
            if not formula.operands:
                return atoms[0]
            if len(atoms) > MAX_PARENTS:
                raise NotRows(f"the formula {formula} has more than {MAX_PARENTS} atoms")
            parents.append(atoms)
            rows.append([[SURE if holds else PADDING] for holds in formula.truth(formula.atoms)])
            return len(rows) - 1

        evidence = [(atom_for(part), value) for part, value in given.conjuncts()] if given else []
        self._layout, self._sources = _lay_out(parents, rows, evidence, query=atom_for(query))
        self.is_tied = graph.has_loop(parents) and not graph.has_loop(parents[: len(needed)])
        # A message has time to cross the whole network.
        self._cap = MAX_ITERATIONS + len(parents)

    def run(self) -> None:
        """Find the bounds for the network's own intervals, in float64 where a device has it."""
        hardware = float64_hardware(hardware_for(1)) or hardware_for(1)
        with jax.enable_x64(hardware.has_float64), jax.default_device(hardware.devices[0]):
            found = self.for_intervals(None, self._network.lower, self._network.upper)
        self.bounds = float(found.lower), float(found.upper)
        self.converged = int(found.code) == Status.APPROXIMATE

    def for_intervals(self, _: None, lower: Any, upper: Any) -> Bounds:
        """The bounds as a function of the sentences' intervals, for `jit`, `vmap` and `grad`."""
        xp = lower.__array_namespace__()
        valid = are_intervals(lower, upper).all()
        tables = []
        for sources in self._sources:
            # A row's interval is the part that all of its sentences allow.
            floors, ceilings = source_ends(lower, upper)[:, sources]
            ends = xp.stack([floors.max(-1), ceilings.min(-1)], -1)
            valid &= (ends[..., 0] <= ends[..., 1] + _ROUNDING).all()
            is_crossed = ends[..., :1] > ends[..., 1:]
            tables.append(xp.where(is_crossed, ends[..., ::-1], ends))
        tables = [xp.where(valid, ends, 0.5) for ends in tables]
        bounds, code = _posterior(self._layout, self._cap, tables)
        least, most = xp.where(valid, bounds, np.nan)
        return Bounds(least, most, xp.where(valid, code, Status.ERROR.value))

    def has_support(self) -> bool:
        """Messages give no bounds only where they rule the evidence out."""
        return False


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
        if not (row := addressed(sentence.formula, sentence.given, parents)):
            fault = f"does not fix one value for each parent of {name} ({', '.join(parents)})"
            raise NotRows(f"sentence {sentence.label} {fault}")
        stated[numbered.index[name], row[0]].append(2 * number + row[1])

    # Sentences that leave a row no value rule out its parents' values, which no message can say.
    lower, upper = source_ends(network.lower, network.upper).tolist()
    for own in stated.values():
        floor, ceiling = max(own, key=lower.__getitem__), min(own, key=upper.__getitem__)
        if lower[floor] > upper[ceiling] + 1e-12:
            first, second = (network.sentences[source // 2].label for source in (floor, ceiling))
            raise NotRows(f"sentences {first} and {second} contradict each other")
    if cycle := graph.cycle(network.parents):
        raise NotRows(f"it has the directed cycle {' -> '.join([*cycle, cycle[0]])}")
    return stated


class _Layout(NamedTuple):
    """Groups of tables with as many parents, each table as its atom and then those parents.

    Padding is the last atom, which is false. `observed` marks atoms seen to be false, and true.
    """

    families: list[Int[np.ndarray, "tables 1+parents"]]
    observed: Float[np.ndarray, "atoms 2"]
    query: int


def _lay_out(
    parents: list[list[int]], rows: list[list[list[int]]], evidence: list[tuple], query: int
) -> tuple[_Layout, list[Int[np.ndarray, "tables rows sentences"]]]:
    """Pad the tables and their `rows` of sources, so that networks of like size share code."""
    atoms = round_up(len(parents) + 1, least=16, factor=4)
    repeats = max(len(sources) for table in rows for sources in table)
    few = [atom for atom, given in enumerate(parents) if len(given) <= _FEW_PARENTS]
    many = [atom for atom, given in enumerate(parents) if len(given) > _FEW_PARENTS]
    groups = [(few, atoms, _FEW_PARENTS), (many, round_up(len(many)), max(map(len, parents)))]
    families, sources = [], []
    for members, size, arity in groups[: 1 + bool(many)]:
        real = ragged([[atom, *parents[atom]] for atom in members], 1 + arity, atoms - 1)
        families.append(padded(real, size, atoms - 1))
        sources.append(np.full((size, 1 << arity, repeats), PADDING))
        for table, atom in zip(sources[-1], members, strict=False):
            table[:] = np.resize([(own * repeats)[:repeats] for own in rows[atom]], table.shape)
    observed = np.zeros((atoms, 2), np.float32)
    for atom, value in evidence:
        observed[atom, int(value)] = 1
    return _Layout(families, observed, query), sources


@jax.jit
def _posterior(
    layout: _Layout, cap: ArrayLike, ends: list[Float[Array, "tables rows 2"]]
) -> tuple[Float[Array, "2"], Array]:
    """The query's two bounds and a status code, from the ends of the rows of each group."""
    tables = list(map(_log_rows, ends))
    dtype = ends[0].dtype
    # Message m goes to the atom `receiver[m]`: first from its own table, then from its children's.
    receiver = jnp.concatenate([group.ravel() for group in layout.families])
    observed = jnp.asarray(layout.observed, dtype)
    real = (receiver < len(observed) - 1)[:, None]

    def tallies(messages: Array) -> tuple[Array, Array]:
        """Finite messages add up; certain ones are counted, so that one can be left out again."""
        false, true = messages < -_CERTAIN / 2, messages > _CERTAIN / 2
        each = jnp.stack([false, true, jnp.where(false | true, 0, messages)], -1)
        start = jnp.pad(observed, ((0, 0), (0, 1)))[:, None].repeat(2, 1)
        return each, start.at[receiver].add(each)

    def sweep(messages: Array) -> Array:
        each, totals = tallies(messages)
        incoming = jnp.where(real, _log_odds(totals[receiver] - each), -_CERTAIN)
        by_group = zip(tables, jnp.split(incoming, [layout.families[0].size]), strict=False)
        sent = [jax.vmap(_send)(table, own.reshape(len(table), -1, 2)) for table, own in by_group]
        return jnp.where(real, jnp.concatenate([part.reshape(-1, 2) for part in sent]), 0)

    def moving(old: Array, new: Array) -> Bool[Array, "messages 2"]:
        tolerance = 1e-5 if dtype == jnp.float32 else 1e-9
        return jnp.abs(new - old) > tolerance * (1 + jnp.abs(new))

    old, messages = settle(sweep, jnp.zeros((len(receiver), 2), dtype), cap, moving)
    totals = tallies(messages)[1]
    impossible = (totals[..., :2] > 0).all(-1).any()
    is_moving = moving(old, messages).any()
    code = jnp.where(is_moving, Status.NOT_CONVERGED.value, Status.APPROXIMATE.value)
    code = jnp.where(impossible, Status.IMPOSSIBLE_EVIDENCE.value, code).astype(jnp.int32)
    return jnp.where(impossible, jnp.nan, jax.nn.sigmoid(_log_odds(totals[layout.query]))), code


def _log_rows(ends: Float[Array, "... 2"]) -> Float[Array, "... end value"]:
    """The log chance of false and of true at either end of each row.

    An end at 0 or 1 moves a hair inside its interval. What is still impossible is then so for
    every member, and the bounds range over the members that give the evidence a chance.
    """
    chances = jnp.stack([1 - ends, ends], -1)
    hair = float(jnp.finfo(ends.dtype).tiny) ** 0.7
    chances = chances + hair * chances.max(-2, keepdims=True)
    return jnp.where(chances > 0, jnp.log(jnp.where(chances > 0, chances, 1)), -_CERTAIN)


def _log_odds(tally: Float[Array, "... 3"]) -> Array:
    false, true, finite = jnp.unstack(tally, axis=-1)
    return jnp.where(true > 0, _CERTAIN, jnp.where(false > 0, -_CERTAIN, finite))


def _log_ratio(top: Array, bottom: Array) -> Array:
    difference = jnp.clip(top - bottom, -_STRONGEST, _STRONGEST)
    return _log_odds(jnp.stack([top < -_CERTAIN / 2, bottom < -_CERTAIN / 2, difference], -1))


def _log_add(a: Array, b: Array) -> Array:
    return jnp.maximum(jnp.logaddexp(a, b), -_CERTAIN)


def _send(
    table: Float[Array, "rows end value"], incoming: Float[Array, "atom_and_parents end"]
) -> Float[Array, "atom_and_parents end"]:
    """The messages from one table to its atom and to each of its parents."""
    arity = len(incoming) - 1
    chances = jnp.stack([log_sigmoid(-incoming), log_sigmoid(incoming)], -1)
    likelihood, parents = chances[0], chances[1:]

    def mixed(rows: Array, bit: int, parent: Array) -> Array:
        """Sum a parent out. Its bit of a row's index then tells which end of its message held."""
        rows = rows.reshape(-1, 1, 2, 1 << bit, 2, 2)
        terms = rows + parent[None, :, :, None, None, None]
        return _log_add(terms[:, :, 0], terms[:, :, 1]).reshape(table.shape)

    def all_but_last(rows: Array, others: Array) -> Array:
        for bit in range(arity - 1):
            rows = mixed(rows, bit, others[bit])
        return rows

    # Rotation k renumbers the parents so that parent k is the last.
    turns = (np.arange(arity)[:, None] + 1 + np.arange(arity)) % arity
    scope = tuple(range(arity))
    row_orders = np.array([project(tuple(turn), scope) for turn in turns.tolist()])
    rotated = jax.vmap(all_but_last)(table[row_orders], parents[turns])

    whole = mixed(rotated[-1], arity - 1, parents[-1])
    odds = _log_ratio(whole[..., 1], whole[..., 0])
    to_atom = jnp.stack([odds.min(), odds.max()])

    terms = rotated.reshape(arity, 2, -1, 2, 1, 2) + likelihood
    seen = _log_add(terms[..., 0], terms[..., 1])  # parent, its value, extreme, row end, own end
    least, most = seen.min(3), seen.max(3)
    lower = _log_ratio(least[:, 1], most[:, 0]).min((1, 2))
    upper = _log_ratio(most[:, 1], least[:, 0]).max((1, 2))
    return jnp.concatenate([to_atom[None], jnp.stack([lower, upper], -1)])
