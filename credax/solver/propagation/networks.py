"""Propagation on `.lcn` networks whose sentences are table rows."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from credax.lcn import Formula, Network
from credax.lcn.graph import has_loop
from credax.solver.compiler.from_tables import Tables, compile_tables, table_width
from credax.solver.device.hardware import float64_hardware, hardware_for, tracing
from credax.solver.inner.tables import pack_tables, table_bounds
from credax.solver.propagation.fixed_point import MAX_ITERATIONS
from credax.solver.propagation.rows import StatedRows, read_rows
from credax.solver.propagation.two_u import lay_out, padded_slots, posterior
from credax.solver.result import Bounds, Status, are_intervals

# Up to this treewidth, a polytree that a formula ties into a loop is solved by elimination.
_NARROW = 11
# Sentences on one row may miss each other by this much, from rounding in float32.
_ROUNDING = 1e-6

_Solver = Callable[[Any], tuple[Any, Any, Any]]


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
    tied = has_loop(parents) and not has_loop(parents[: rows.atoms])
    if tied and table_width(rows.tables) <= _NARROW:
        solve = _by_elimination(rows.tables)
    else:
        solve = _by_messages(rows.tables, max_iterations or MAX_ITERATIONS + len(parents))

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


def _by_messages(tables: Tables, cap: int) -> _Solver:
    layout = lay_out(tables)

    def solve(ends: Any) -> tuple[Any, Any, Any]:
        (lower, upper), code = posterior(layout, ends, cap)
        return lower, upper, code

    return solve


def _by_elimination(tables: Tables) -> _Solver:
    """For a polytree whose only loops come from a formula in the query or the evidence.

    An interval per atom cannot describe several atoms jointly, but such a network is narrow, so
    eliminating its atoms is cheap and keeps the result exact.
    """
    batch = pack_tables([compile_tables(tables)], [0])

    def solve(ends: Any) -> tuple[Any, Any, Any]:
        found = table_bounds(batch, ends[:, 0], ends[:, 1])
        code = found.code[0]
        solved = code == Status.CONVERGED.value
        return found.lower[0], found.upper[0], code + solved * Status.APPROXIMATE.value

    return solve
