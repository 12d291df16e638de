"""Interval messages on conditional tables: 2U (Fagiuoli and Zaffalon 1998), iterated on loops.

Messages are intervals of log-odds (from a parent) or of log likelihood ratios (from a child).
An atom with k parents costs about k² 2^k, since every extreme of its parents' messages is tried.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from credax.solver.compiler.structure.rows import PADDING, project
from credax.solver.device.padding import padded, ragged, round_up
from credax.solver.propagation.fixed_point import settle
from credax.solver.result import Status

# Stands for infinite log-odds, which would make NaN of gradients.
_CERTAIN = 1e20
# Loops of deterministic rows can drive a message up without end.
_STRONGEST = 1e5
_FEW_PARENTS = 3


class Layout(NamedTuple):
    """Groups of tables with as many parents, each table as its atom and then those parents.

    Padding is the last atom, which is false. `observed` marks atoms seen to be false, and true.
    """

    families: list[Int[np.ndarray, "tables 1+parents"]]
    observed: Float[np.ndarray, "atoms 2"]
    query: int


def lay_out(
    parents: list[list[int]], rows: list[list[list[int]]], evidence: list[tuple], query: int
) -> tuple[Layout, list[Int[np.ndarray, "tables rows sentences"]]]:
    """Pad the tables and their `rows` of sources, so that networks of like size share code."""
    atoms = round_up(len(parents) + 1, least=16, factor=4)
    repeats = max(len(sources) for table in rows for sources in table)
    few = [atom for atom, given in enumerate(parents) if len(given) <= _FEW_PARENTS]
    many = [atom for atom, given in enumerate(parents) if len(given) > _FEW_PARENTS]
    groups = [(few, atoms, _FEW_PARENTS), (many, round_up(len(many)), max(map(len, parents)))]
    families, sources = [], []
    for members, size, arity in groups[: 1 + bool(many)]:
        families.append(ragged([[x, *parents[x]] for x in members], 1 + arity, atoms - 1))
        families[-1] = padded(families[-1], size, atoms - 1)
        sources.append(np.full((size, 1 << arity, repeats), PADDING))
        for table, atom in zip(sources[-1], members, strict=False):
            table[:] = np.resize([(own * repeats)[:repeats] for own in rows[atom]], table.shape)
    observed = np.zeros((atoms, 2), np.float32)
    for atom, value in evidence:
        observed[atom, int(value)] = 1
    return Layout(families, observed, query), sources


@jax.jit
def posterior(
    layout: Layout, cap: ArrayLike, ends: list[Float[Array, "tables rows 2"]]
) -> tuple[Float[Array, "2"], Array]:
    """The query's two bounds and a status code, from the ends of the rows of each group."""
    tables, dtype = list(map(_log_rows, ends)), ends[0].dtype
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
