"""Bounds as a JAX function of intervals: `compile` for networks, and `table_bounds` for tables."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.solver.api import QueryBatch
from credax.solver.compiler.elimination import TooWide
from credax.solver.compiler.from_tables import TableCircuit
from credax.solver.compiler.structure import source_ends
from credax.solver.device.launch import tracing
from credax.solver.inner.batch import Batch, Ending
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.inquiry import Inquiry
from credax.solver.inner.plan import VERTEX, Algorithm, Plan, Stage
from credax.solver.inner.solve import Effort
from credax.solver.inner.stack import Stack
from credax.solver.job import Job, Method, Settings
from credax.solver.many_valued.region import Region, can_sum_to_one
from credax.solver.many_valued.search import Climb, Objective, best_climbs, slopes_at
from credax.solver.optimum import CONVERGED, FAINT, FAINTEST
from credax.solver.propagation.networks import Propagation
from credax.solver.result import Bounds, Status, are_intervals

# From the state of an earlier result and from both ends, to a vector of bounds.
_Solver = Callable[[Any, Array, Array], Bounds]

# Claim graphs hardly ever have a second local optimum, so one round of lanes is enough.
EFFORT = Effort(least=4, most=16)
_FOREIGN_START = "`start` must be an earlier result of the same compiled query"


def compile(
    network: Network,
    query: str | Formula | Sequence[str | Formula],
    given: str | Formula | None = None,
    *,
    method: Method = "exact",
    algorithm: Algorithm = "auto",
    starts: int | None = None,
) -> "CompiledQuery":
    """A function from the sentences' intervals to bounds, for `jit`, `vmap`, `grad` and `jvp`.

    First derivatives come from the envelope theorem. Higher ones are not defined.

    Args:
        network: Gives the sentences. Their intervals are the function's arguments.
        query: A formula or its text. With a list of them, each bound is a vector.
        given: The evidence for every query.
        method: "exact", "propagate" or "auto", as for `bounds`.
        algorithm: "auto", "slp" or "lagrangian", as for `bounds`.
        starts: The local searches for each bound. The default depends on the kind of network.

    Raises:
        CredaxError: If an argument is at fault, or the network is past the size limit.

    Example:
        f = credax.compile(network, "rain", given="wet")
        slopes = jax.grad(lambda upper: f(network.lower, upper).upper)(network.upper)
    """
    several = isinstance(query, list | tuple)
    formulas: list[Any] = list(query) if isinstance(query, list | tuple) else [query]
    if not formulas:
        raise CredaxError("the list of queries is empty")
    batch = QueryBatch(Settings(method, algorithm, starts), intervals_fixed=False)
    jobs = [batch.prepare(network, formula, given) for formula in formulas]
    return CompiledQuery(jobs, starts, several)


class CompiledQuery:
    """What `compile` returns. Call it with the sentences' intervals."""

    def __init__(self, jobs: list[Job], starts: int | None, several: bool) -> None:
        self._jobs, self._shape = jobs, (-1,) if several else ()
        self._solvers = _solvers(jobs, starts)
        self._jitted = jax.jit(self._solve)

    def __call__(
        self,
        lower: Float[ArrayLike, " sentences"],
        upper: Float[ArrayLike, " sentences"],
        start: Bounds | None = None,
    ) -> Bounds:
        """The bounds for these intervals, in the precision of the arguments.

        Args:
            lower: One value for each sentence, like `network.lower`.
            upper: Likewise.
            start: An earlier result of this function, to continue from.
        """
        low, high = jnp.asarray(lower), jnp.asarray(upper)
        sentences = len(self._jobs[0].asked.network.sentences)
        if not low.shape == high.shape == (sentences,):
            raise CredaxError(
                f"lower and upper need one value for each of the {sentences} "
                f"sentences; got shapes {low.shape} and {high.shape}. Batch with jax.vmap."
            )
        earlier = [None] * len(self._solvers) if start is None else getattr(start, "state", None)
        if earlier is None or len(earlier) != len(self._solvers):
            raise CredaxError(_FOREIGN_START)
        return self._jitted(earlier, low, high)

    def _solve(self, earlier: Sequence, lower: Array, upper: Array) -> Bounds:
        # An encoding in bits has further sentences, whose intervals are fixed.
        network = self._jobs[0].solved.network
        dtype = jnp.result_type(lower, upper, jnp.float32)
        fixed = np.array([network.lower, network.upper])[:, len(lower) :]
        ends = jnp.hstack([jnp.stack([lower, upper]), fixed], dtype=dtype)
        solved = zip(self._solvers.values(), earlier, strict=True)
        parts = [solver(state, *ends) for solver, state in solved]
        fields = zip(*((part.lower, part.upper, part.code) for part in parts), strict=True)
        lower, upper, codes = map(jnp.hstack, fields)

        findings = (finding for group in self._solvers for finding in group)
        place = {finding: number for number, finding in enumerate(findings)}
        own = np.array([place[job.findings[0]] for job in self._jobs])
        sides = np.array([place[each] for job in self._jobs for each in job.findings[1:]], int)
        is_approximate = np.array([job.approximate for job in self._jobs])
        is_converged = codes[own] == Status.CONVERGED.value
        code = jnp.where(is_approximate & is_converged, Status.APPROXIMATE.value, codes[own])
        has_no_member = (codes[sides] == Status.NO_FEASIBLE_POINT.value).any()
        code = jnp.where(has_no_member, Status.NO_FEASIBLE_POINT.value, code).reshape(self._shape)
        low = jnp.where(has_no_member, jnp.nan, lower[own]).reshape(self._shape)
        high = jnp.where(has_no_member, jnp.nan, upper[own]).reshape(self._shape)
        return Bounds(low, high, code, state=tuple(part.state for part in parts))


def _solvers(jobs: list[Job], starts: int | None) -> dict[tuple, _Solver]:
    """A solver for each group of findings that share a program."""
    findings = dict.fromkeys(each for job in jobs for each in job.findings)
    propagations = [each for each in findings if isinstance(each, Propagation)]
    solvers: dict[tuple, _Solver] = {(each,): each.for_intervals for each in propagations}
    if inquiries := tuple(each for each in findings if isinstance(each, Inquiry)):
        offsets = np.zeros(len(inquiries), int)
        sentences = jobs[0].solved.network.sentences
        batch = Batch([each.plan for each in inquiries], offsets, starts)
        tables = TableBatch(batch, offsets + len(sentences), Status.NO_FEASIBLE_POINT)
        solvers[inquiries] = lambda earlier, *ends: _batch_bounds((tables, earlier), *ends)
    if climbs := tuple(each for each in findings if isinstance(each, Climb)):
        # All queries share one elimination, unless that is too large and theirs alone are not.
        groups: dict[tuple, Objective] = {(each,): each.objective for each in climbs}
        with suppress(TooWide):
            asked = {variable for each in climbs for variable in each.query}
            groups = {climbs: Objective(climbs[0].objective.observed, asked)}
        for group, objective in groups.items():
            solvers[group] = differentiable(partial(_climbed_bounds, objective, group, starts))
    return solvers


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class TableBatch:
    """Some plans, where each one's intervals stop, and the status of one that has no witness."""

    batch: Batch
    stops: np.ndarray
    failure: Status


def pack_tables(
    circuits: Sequence[TableCircuit], slot_offsets: Sequence[int], effort: Effort = EFFORT
) -> TableBatch:
    """Make a batch in which circuit i reads `lower[offset_i + slot]`."""
    plans = [Plan(Stage(each, VERTEX, effort)) for circuit in circuits for each in circuit.problems]
    queries = [len(circuit.problems) for circuit in circuits]
    starts = np.repeat(slot_offsets[: len(circuits)], queries).astype(int)
    stops = starts + np.repeat([circuit.slots for circuit in circuits], queries).astype(int)
    # The midpoint of the boxes gives the evidence mass if any point does.
    return TableBatch(Batch(plans, starts), stops, Status.IMPOSSIBLE_EVIDENCE)


def table_bounds(
    batch: TableBatch, lower: Float[ArrayLike, " slots"], upper: Float[ArrayLike, " slots"]
) -> Bounds:
    """Bounds on every query of the batch, in order, differentiable in `lower` and `upper`.

    A network with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    slots = batch.stops.max()
    if np.shape(lower) != np.shape(upper) or np.ndim(lower) != 1 or np.size(lower) < slots:
        raise CredaxError(
            f"lower and upper must be vectors of one length, at least {slots}; "
            f"got shapes {np.shape(lower)} and {np.shape(upper)}"
        )
    return replace(_batch_bounds((batch, None), lower, upper), state=None)


@differentiable
def _batch_bounds(known: tuple, lower: Any, upper: Any) -> tuple[Bounds, Callable[[], Slopes]]:
    """`known` is a `TableBatch`, and the `state` of an earlier result to continue from or None."""
    tables, earlier = known
    xp: Any = jnp if tracing(lower, upper) else np
    dtype = jax.dtypes.canonicalize_dtype(jnp.result_type(lower, upper, jnp.float32))
    lower, upper = xp.asarray(lower, dtype), xp.asarray(upper, dtype)
    is_interval = are_intervals(lower, upper)
    faults_before = xp.pad(xp.cumsum(~is_interval), (1, 0))
    valid = faults_before[tables.stops] == faults_before[tables.batch.offsets]

    lower = xp.where(is_interval, lower, 0)
    upper = xp.where(is_interval, upper, 1)
    outcome = tables.batch.solve(lower, upper, earlier and partial(_continued, earlier))
    converged = outcome.best.outcome == CONVERGED
    found = _searched(outcome.values.astype(dtype), converged, valid, tables.failure)
    state = tuple(result.ending for result in outcome.results) if xp is jnp else None
    return replace(found, state=state), partial(outcome.slopes, valid, len(lower))


def _continued(earlier: tuple[Ending, ...], stack: Stack, number: int) -> Ending:
    shapes = [(len(stack.problems), 2, size) for size in (stack.size.rows, stack.size.constraints)]
    if number >= len(earlier) or [each.shape for each in earlier[number][:2]] != shapes:
        raise CredaxError(_FOREIGN_START)
    return earlier[number]


def _climbed_bounds(
    objective: Objective, climbs: Sequence[Climb], starts: int | None, _: Any, *stated: Array
) -> tuple[Bounds, Callable[[], Slopes]]:
    """The bounds for the `stated` lower and upper ends, as `differentiable` wants them."""
    (lower, upper), tables = stated, objective.observed.tables
    valid = are_intervals(lower, upper).all() & can_sum_to_one(tables, source_ends(lower, upper))
    ends = source_ends(jnp.where(valid, lower, 0), jnp.where(valid, upper, 1))
    region = Region(tables, objective.region.spans, ends)
    best = best_climbs(objective, region, climbs, starts)
    best = best.doubted(best.mass < (FAINT if lower.dtype == np.float32 else FAINTEST))
    converged = best.outcome.reshape(-1, 2) == CONVERGED
    gradients = jnp.where(valid & (best.mass > 0), best.row_slopes, 0)
    found = _searched(best.bounds, converged, valid, Status.NO_FEASIBLE_POINT)
    return found, lambda: slopes_at(region, gradients, len(lower))


def _searched(values: Any, converged: Any, valid: Any, failure: Status) -> Bounds:
    """From the `values` of searches, by query and bound, which are NaN without a witness.

    `valid` says whether the intervals were. A query with no witness at all is a `failure`.
    """
    xp = values.__array_namespace__()
    found = ~xp.isnan(values)
    code = xp.where(found.any(1), Status.NOT_CONVERGED.value, failure.value)
    code = xp.where((found & converged).all(1), Status.CONVERGED.value, code)
    code = xp.where(valid, code, Status.ERROR.value).astype(np.int32)
    lower, upper = xp.where(valid, values.T, np.nan)
    # Rounding can leave the ends of a point interval an ulp out of order.
    return Bounds(xp.where(lower > upper, upper, lower), upper, code)
