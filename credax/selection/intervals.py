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
from credax.selection.calibration import STRENGTHS, Calibration, Sigmoid
from credax.selection.judges import Judged
from credax.selection.wiring import CANDIDATE, CLAIM, CONSTANT, Wiring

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
    """The next power of two, and at least 64."""
    return max(64, 1 << (size - 1).bit_length())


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


def _vector(values: Mapping[str, ArrayLike]) -> Float[Array, " names"]:
    return jnp.array([values[name] for name in sorted(values)], float)


def _spread(
    level: Sigmoid, items: _Items, shift: Float[Array, " items"]
) -> Float[Array, "2 items"]:
    """The least and the greatest of the judges' probabilities."""
    views = _vector(level.slopes)[items.judge] * items.scores
    least = jnp.where(items.judged, views, jnp.inf).min(axis=1)
    most = jnp.where(items.judged, views, -jnp.inf).max(axis=1)
    ends = jnp.where(items.judged.any(axis=1), jnp.stack([least, most]), 0.0)
    logits = ends + level.bias + (items.features * _vector(level.weights)).sum(axis=1) + shift
    return jnp.clip(jax.nn.sigmoid(logits), EPSILON, 1 - EPSILON)


def intervals(calibration: Calibration, inputs: Inputs) -> Intervals:
    """Every interval of the encoded questions; differentiable in `calibration`."""
    return _intervals(calibration.numbers(), inputs)


@jax.jit
def _intervals(calibration: Calibration, inputs: Inputs) -> Intervals:
    reliability = _vector(calibration.reliability)

    def of_authors(items: _Items) -> Float[Array, " items"]:
        return (items.authors * reliability).sum(axis=1)

    candidates = _spread(calibration.candidate, inputs.candidates, of_authors(inputs.candidates))
    trust = calibration.claim.weights.get("reliability", 0.0) * of_authors(inputs.claims)
    claims = _spread(calibration.claim, inputs.claims, trust)
    strengths = jnp.array([[calibration.strengths[name] for name in STRENGTHS]] * 2)
    chances = jnp.concatenate([jnp.clip(strengths, EPSILON, 1 - EPSILON), candidates, claims], 1)
    log_idle = jnp.log1p(-chances)[:, inputs.item] * inputs.share
    slots = -jnp.expm1(jnp.zeros_like(log_idle).at[:, inputs.slot].add(log_idle))
    return Intervals(candidates, claims, jnp.minimum(slots, 1 - EPSILON))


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
