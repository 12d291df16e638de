"""From a calibration to the intervals of candidates, claims and slots, for many questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from credax.claims.graph import ClaimGraph
from credax.selection.calibration.parameters import STRENGTHS, Calibration, Sigmoid
from credax.selection.evidence import Judged
from credax.selection.network.noisy_or import CANDIDATE, CLAIM, CONSTANT, Wiring

EPSILON = 1e-4


@dataclass(frozen=True, eq=False)
class Scored:
    """All that one question's intervals depend on, besides the calibration."""

    graph: ClaimGraph
    candidates: Judged
    claims: Judged
    wiring: Wiring


class _Items(NamedTuple):
    scores: Float[Array, "items judges"]
    judge: Int[Array, "items judges"]
    judged: Bool[Array, "items judges"]
    features: Float[Array, "items features"]
    authors: Float[Array, "items agents"]


class Inputs(NamedTuple):
    """Many questions' numbers, padded so that batches of like size share compiled code."""

    candidates: _Items
    claims: _Items
    slot: Int[Array, " terms"]
    item: Int[Array, " terms"]
    share: Float[Array, " terms"]


class Intervals(NamedTuple):
    """Lower ends in row 0 and upper ends in row 1, with the questions one after another."""

    candidates: Float[Array | np.ndarray, "2 candidates"]
    claims: Float[Array | np.ndarray, "2 claims"]
    slots: Float[Array | np.ndarray, "2 slots"]


def padded_size(size: int) -> int:
    """The next power of four, and at least 1,024: padding costs far less than compiling."""
    return max(1024, 4 ** (((size - 1).bit_length() + 1) // 2))


def offsets(sizes: Sequence[int]) -> Int[np.ndarray, " n_plus_1"]:
    """Where each of several blocks begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(int)


def encode(questions: Sequence[Scored], calibration: Calibration) -> Inputs:
    """Lay questions out for `intervals`. Only the calibration's names and standards are read."""
    agents = {name: index for index, name in enumerate(sorted(calibration.reliability))}
    authors = [_authors(question.graph, agents) for question in questions]
    candidates = _items(
        [q.candidates for q in questions], [pair[0] for pair in authors], calibration.candidate
    )
    claims = _items([q.claims for q in questions], [pair[1] for pair in authors], calibration.claim)

    wirings = [question.wiring for question in questions]
    first = np.empty((len(questions), 3), int)
    first[:, CONSTANT] = 0
    first[:, CANDIDATE] = len(STRENGTHS) + offsets([len(q.graph.readings) for q in questions])[:-1]
    first[:, CLAIM] = len(STRENGTHS) + len(candidates.scores)
    first[:, CLAIM] += offsets([len(q.graph.claims) for q in questions])[:-1]
    first_slot = offsets([wiring.graph.slots for wiring in wirings])
    return Inputs(
        candidates,
        claims,
        slot=_stack([w.slot + first_slot[i] for i, w in enumerate(wirings)], np.int32),
        item=_stack([w.item + first[i, w.kind] for i, w in enumerate(wirings)], np.int32),
        share=_stack([w.share for w in wirings], np.float32),
    )


def _stack(blocks: Sequence[np.ndarray], dtype: type) -> Array:
    rows = np.concatenate(blocks)
    stacked: np.ndarray = np.zeros((padded_size(len(rows)), *rows.shape[1:]), dtype)
    stacked[: len(rows)] = rows
    return jax.device_put(stacked)


def _authors(graph: ClaimGraph, agents: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each known agent's share in each candidate and claim. Unseen agents count as neutral."""
    candidates = np.zeros((len(graph.readings), len(agents)))
    made = np.zeros((len(graph.claims), len(graph.readings)))
    for index, reading in enumerate(graph.readings):
        made[[mention.claim for mention in reading.mentions], index] = 1
        if reading.agent in agents:
            candidates[index, agents[reading.agent]] = 1
    return candidates, made @ candidates / np.maximum(made.sum(axis=1, keepdims=True), 1)


def _items(questions: Sequence[Judged], authors: Sequence[np.ndarray], level: Sigmoid) -> _Items:
    standards = {standard.judge: standard for standard in level.standards}
    position = {name: index for index, name in enumerate(sorted(level.slopes))}
    names = sorted(level.weights)
    columns = max(len(question.judges) for question in questions)
    scores, judges = [], []
    for question in questions:
        standardised = np.full((len(question.scores), columns), np.nan)
        judge = np.zeros(standardised.shape, int)
        for column, key in enumerate(question.judges):
            name, mean, scale = standards.get(key) or standards[key.partition(":")[0]]
            raw = question.scores[:, column]
            if mean is None:
                mean = np.nansum(raw) / max(np.isfinite(raw).sum(), 1)
            standardised[:, column], judge[:, column] = (raw - mean) / scale, position[name]
        scores.append(standardised)
        judges.append(judge)
    features = [[each.get(name, 0.0) for name in names] for q in questions for each in q.features]
    return _Items(
        scores=_stack([np.nan_to_num(block) for block in scores], np.float32),
        judge=_stack(judges, np.int32),
        judged=_stack([np.isfinite(block) for block in scores], bool),
        features=_stack([np.array(features).reshape(len(features), len(names))], np.float32),
        authors=_stack(authors, np.float32),
    )


class _Level(NamedTuple):
    """A sigmoid as vectors in the order of its sorted names, with its authors' reliabilities."""

    bias: Float[Array, ""]
    slopes: Float[Array, " judges"]
    weights: Float[Array, " features"]
    reliability: Float[Array, " agents"]


def intervals(calibration: Calibration, inputs: Inputs) -> Intervals:
    """Every interval of the encoded questions; differentiable in `calibration`."""
    found: Intervals = _intervals(*_vectors(calibration.numbers()), inputs)
    return found


@jax.jit
def _vectors(calibration: Calibration) -> tuple[_Level, _Level, Float[Array, " strengths"]]:
    """Compiled apart, since scores of scalar leaves would slow every batch shape's compilation."""

    def vector(values: Mapping[str, ArrayLike], names: Sequence[str] = ()) -> Array:
        return jnp.array([values[name] for name in names or sorted(values)], float)

    def level(sigmoid: Sigmoid, trust: ArrayLike) -> _Level:
        reliability = vector(calibration.reliability) * trust
        bias = jnp.array(sigmoid.bias, float)
        return _Level(bias, vector(sigmoid.slopes), vector(sigmoid.weights), reliability)

    claim = level(calibration.claim, calibration.claim.weights.get("reliability", 0.0))
    return level(calibration.candidate, 1.0), claim, vector(calibration.strengths, STRENGTHS)


def _spread(level: _Level, items: _Items) -> Float[Array, "2 items"]:
    """The least and the greatest of the judges' probabilities."""
    views = level.slopes[items.judge] * items.scores
    least = jnp.where(items.judged, views, jnp.inf).min(axis=1)
    most = jnp.where(items.judged, views, -jnp.inf).max(axis=1)
    ends = jnp.where(items.judged.any(axis=1), jnp.stack([least, most]), 0.0)
    # Sums rather than matrix products, which an accelerator would round to fewer bits.
    shift = (items.features * level.weights).sum(1) + (items.authors * level.reliability).sum(1)
    return jnp.clip(jax.nn.sigmoid(ends + level.bias + shift), EPSILON, 1 - EPSILON)


@jax.jit
def _intervals(
    candidate: _Level, claim: _Level, strengths: Float[Array, " strengths"], inputs: Inputs
) -> Intervals:
    candidates, claims = _spread(candidate, inputs.candidates), _spread(claim, inputs.claims)
    constants = jnp.clip(jnp.stack([strengths, strengths]), EPSILON, 1 - EPSILON)
    log_idle = jnp.log1p(-jnp.concatenate([constants, candidates, claims], axis=1))
    terms = log_idle[:, inputs.item] * inputs.share
    slots = -jnp.expm1(jnp.zeros_like(terms).at[:, inputs.slot].add(terms))
    slots = jnp.minimum(slots, 1 - EPSILON)
    # Rounding can leave the ends of a near-point interval an ulp out of order.
    return Intervals(candidates, claims, jnp.where(slots[0] > slots[1], slots[1], slots))


def intervals_by_question(questions: Sequence[Scored], calibration: Calibration) -> list[Intervals]:
    """Each question's own intervals, on the host."""
    if not questions:
        return []
    flat = jax.device_get(intervals(calibration, encode(questions, calibration)))
    sizes = [(len(q.graph.readings), len(q.graph.claims), q.wiring.graph.slots) for q in questions]
    parts = [
        np.split(ends, np.cumsum(counts), axis=1)[:-1]
        for ends, counts in zip(flat, zip(*sizes, strict=True), strict=True)
    ]
    return [Intervals(*each) for each in zip(*parts, strict=True)]
