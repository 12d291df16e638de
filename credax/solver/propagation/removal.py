"""What propagation would give on a noisy-OR graph with one edge fewer, for many edges at once."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.device.hardware import hardware_for
from credax.solver.device.padding import round_up
from credax.solver.propagation.fixed_point import MAX_ITERATIONS, iterate
from credax.solver.propagation.messages import (
    Ends,
    Sheet,
    answer_odds,
    lay_out,
    sheet_size,
    sweep,
)

# Nearly all claim graphs fit one of these two sheets, so they need only two programs.
_SMALL_SHEET, _USUAL_SHEET = 64, 256
# Edges times lanes in flight at once, which bounds memory whatever the graph's size.
_CELLS = 2**22


def bounds_without(
    graph: NoisyOr,
    slots: Float[np.ndarray, "2 slots"],
    edges: Int[np.ndarray, " candidates"],
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Float[np.ndarray, "outcomes 2"], Float[np.ndarray, "candidates outcomes 2"]]:
    """The intervals of the answers: as they are, and without each of `edges`."""
    size = sheet_size([graph], _SMALL_SHEET)
    sheet, read = lay_out([graph], [0], size if size == _SMALL_SHEET else max(size, _USUAL_SHEET))
    # Every lane keeps a result for each place of an answer, so a large sheet gives most of them up.
    answers = min(len(sheet.answer), round_up(graph.answers + 1, least=16))
    sheet = sheet._replace(answer=sheet.answer[:answers], owner=sheet.owner.clip(max=answers - 1))
    ends = np.where(read[:, None] < 0, 0, slots.T[read]).astype(np.float32)
    places = len(sheet.source)
    hardware = hardware_for(len(edges))
    lanes = min(hardware.tuning.removals, places, max(1, _CELLS // places))
    # The first lane removes nothing, so the two results differ by no rounding of their own.
    removed = np.full(places, places, np.int32)
    removed[1 : len(edges) + 1] = edges
    sweeps = min(int(sheet.depth), max_iterations)
    with jax.default_device(hardware.devices[0]):
        found = _without(sheet, ends, removed.reshape(-1, lanes), len(edges) + 1, sweeps)
    outcomes = np.asarray(found, float).reshape(places, -1, 2)[: len(edges) + 1, : graph.answers]
    return outcomes[0], outcomes[1:]


@jax.jit
def _without(
    sheet: Sheet, ends: Ends, removed: Int[Array, "chunks lanes"], count: Array, cap: Array
) -> Float[Array, "chunks lanes outcomes 2"]:
    leak, strength = jnp.split(ends, [len(sheet.owner)])
    start = iterate(partial(sweep, sheet, leak, strength), leak, cap)[1]

    def cut(edge: Array) -> Ends:
        return jnp.where(jnp.arange(len(strength))[:, None] == edge, 0, strength)

    def chunk(index: Array, found: Array) -> Array:
        strengths = jax.vmap(cut)(removed[index])
        sweeps = partial(jax.vmap(partial(sweep, sheet, leak)), strengths)
        starts = jnp.broadcast_to(start, (len(strengths), *start.shape))
        # One edge's effect mostly dies out long before the end of the longest path.
        holds = iterate(sweeps, starts, cap, jnp.not_equal)[1]
        return found.at[index].set(
            jax.vmap(partial(answer_odds, sheet, leak))(strengths, holds).bounds
        )

    found = jnp.zeros((*removed.shape, len(sheet.answer), 2), ends.dtype)
    return lax.fori_loop(0, -(-count // removed.shape[1]), chunk, found)
