"""Many questions' evidence as arrays, in which a calibration's numbers are known by position."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.claims.graph import ClaimGraph
from credax.selection.calibration.parameters import (
    STRENGTHS,
    UNSEEN_AGENT_DOUBT,
    Calibration,
    Doubt,
    Sigmoid,
)
from credax.selection.case import Case
from credax.selection.evidence.judges import SCORE, Column, Judged, kind_of
from credax.selection.evidence.judges import judge as hear_judges
from credax.selection.evidence.survey import Scale, Survey
from credax.selection.evidence.traits import none_ceiling, traits
from credax.selection.network.noisy_or import (
    CANDIDATE,
    CLAIM,
    CONSTANT,
    NONE,
    Wiring,
    wire,
    with_stand_ins,
)
from credax.solver.device.padding import round_up

ZERO, ONE, FIRST_NUMBER = 0, 1, 2
"""Places in the vector of numbers: two constants, and then the leaves of the calibration."""

# Columns are padded to a multiple of this, so that panels of like size share compiled code.
_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that one question's intervals depend on, besides the calibration.

    A `survey` replaces the calibration's, so that one fit can take questions of many panels.
    """

    graph: ClaimGraph
    options: int
    candidates: Judged
    claims: Judged
    wiring: Wiring
    survey: Survey | None = None


def gather_evidence(case: Case, calibration: Calibration) -> Evidence:
    """Wire a question's graph and collect what its judges say. No number of it is read."""
    graph, doubting = with_stand_ins(case.graph), calibration.doubt is not None
    candidates, claims = hear_judges(graph, case.scores, case.candidates, calibration.per, doubting)
    return Evidence(graph, case.options, candidates, claims, wire(graph, with_none=doubting))


class Items(NamedTuple):
    """Candidates, claims or the answers "none of these". Each `_at` holds places of numbers.

    `shares` is one over the count of a question's judges of that kind, and 0 for no view.
    `variance` is the doubt about the sum of an item's weighted features and scores. `repeats`
    counts the other answers by a candidate's agent, and no centre lies above its `ceiling`.
    """

    features: Float[np.ndarray, "items features"]
    weights_at: Int[np.ndarray, " features"]
    scores: Float[np.ndarray, "items judges"]
    shares: Float[np.ndarray, "items judges"]
    slopes_at: Int[np.ndarray, "items judges"]
    authors: Float[np.ndarray, "items agents"]
    reliability_at: Int[np.ndarray, " agents"]
    trust_at: Int[np.ndarray, ""]
    variance: Float[np.ndarray, " items"]
    repeats: Float[np.ndarray, " items"]
    repeat_at: Int[np.ndarray, ""]
    ceiling: Float[np.ndarray, " items"]


_SHARED = ("weights_at", "reliability_at", "trust_at", "repeat_at")
ITEM_AXES = Items._make(None if name in _SHARED else 0 for name in Items._fields)
"""The axis along which each field runs over the items, for `jax.vmap`."""


class Inputs(NamedTuple):
    """The questions one after another, padded so that batches of like size share compiled code.

    `none` is left out for a calibration without doubt. The last three fields are the terms of
    `Wiring`.
    """

    candidates: Items
    claims: Items
    none: Items | None
    strengths_at: Int[np.ndarray, " strengths"]
    slot: Int[np.ndarray, " terms"]
    item: Int[np.ndarray, " terms"]
    share: Float[np.ndarray, " terms"]


def padded_size(size: int) -> int:
    """The next power of four, and at least 1,024: padding costs far less than compiling."""
    return round_up(size, least=1024, factor=4)


def offsets(sizes: Sequence[int]) -> Int[np.ndarray, " n_plus_1"]:
    """Where each of several blocks begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(int)


def encode(questions: Sequence[Evidence], calibration: Calibration) -> Inputs:
    """Lay questions out for `intervals`. All of the calibration is read but its numbers."""
    encoder = _Encoder(calibration)
    candidates, none = [question.candidates for question in questions], []
    if calibration.doubt:
        for index, question in enumerate(questions):
            judged, survey = question.candidates, question.survey or calibration.survey
            own, of_none = traits(question.graph, judged.features, question.options, survey)
            candidates[index] = Judged(judged.columns, tuple(own))
            none.append(Judged({}, (of_none,)))

    authors = [_authors(question.graph, encoder.agents) for question in questions]
    candidate_items = encoder.items("candidate", candidates, [pair[0] for pair in authors])
    repeats = _padded(np.concatenate([_repeats(question.graph) for question in questions]))
    claims = [question.claims for question in questions]
    claim_items = encoder.items("claim", claims, [pair[1] for pair in authors])
    no_authors = [np.zeros((len(none), len(encoder.agents)))]
    none_items = encoder.items("none", none, no_authors) if none else None
    if none_items:
        none_items.ceiling[: len(none)] = [none_ceiling(q.graph, q.options) for q in questions]

    # Terms point into one row of constants, candidates, claims and "none", in that order.
    first_candidate = len(STRENGTHS)
    first_claim = first_candidate + len(candidate_items.features)
    first_none = first_claim + len(claim_items.features)
    first = np.empty((len(questions), 4), int)
    first[:, CONSTANT] = 0
    first[:, CANDIDATE] = first_candidate + offsets([len(q.graph.readings) for q in questions])[:-1]
    first[:, CLAIM] = first_claim + offsets([len(q.graph.claims) for q in questions])[:-1]
    first[:, NONE] = first_none + np.arange(len(questions))
    wirings = [question.wiring for question in questions]
    first_slot = offsets([wiring.graph.slots for wiring in wirings])
    return Inputs(
        candidates=candidate_items._replace(repeats=repeats),
        claims=claim_items,
        none=none_items,
        strengths_at=np.array([encoder.at[f"strengths.{name}"] for name in STRENGTHS], np.int32),
        slot=_padded(np.concatenate([w.slot + first_slot[i] for i, w in enumerate(wirings)])),
        item=_padded(np.concatenate([w.item + first[i, w.kind] for i, w in enumerate(wirings)])),
        share=_padded(np.concatenate([wiring.share for wiring in wirings])),
    )


class _Encoder:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self.at = {name: FIRST_NUMBER + index for index, name in enumerate(calibration.names())}
        self.agents = {name: index for index, name in enumerate(sorted(calibration.reliability))}

    def items(self, level: str, questions: Sequence[Judged], authors: list[np.ndarray]) -> Items:
        """The items of one `level`, which names a sigmoid of the calibration."""
        sigmoid: Sigmoid = getattr(self._calibration, level)
        names = sorted(sigmoid.weights)
        features = [
            [1.0, *[own.get(name, 0.0) for name in names]]
            for question in questions
            for own in question.features
        ]
        weights = [f"{level}.bias", *(f"{level}.weights.{name}" for name in names)]
        scores, shares, slopes_at = self._views(level, sigmoid, questions)
        # An author's reliability counts in full for a candidate, and by a weight for a claim.
        trust = ONE if level == "candidate" else self.at.get(f"{level}.weights.reliability", ZERO)
        padded = _padded(np.array(features).reshape(len(features), len(weights)))
        items = Items(
            features=padded,
            weights_at=self._places(weights),
            scores=_padded(scores),
            shares=_padded(shares),
            slopes_at=_padded(slopes_at),
            authors=_padded(np.concatenate(authors)),
            reliability_at=self._places([f"reliability.{agent}" for agent in self.agents]),
            trust_at=np.array(trust, np.int32),
            variance=np.zeros(len(padded), np.float32),
            repeats=np.zeros(len(padded), np.float32),
            repeat_at=np.array(self.at.get("repeat", ZERO), np.int32),
            ceiling=np.full(len(padded), np.inf, np.float32),
        )
        doubt = self._calibration.doubt
        if doubt is None or level == "claim":
            return items
        variance = self._variance(items, doubt)
        if level == "candidate":
            variance += (1 - items.authors.sum(axis=1)) * UNSEEN_AGENT_DOUBT**2
        return items._replace(variance=variance.astype(np.float32))

    def _views(
        self, level: str, sigmoid: Sigmoid, questions: Sequence[Judged]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The standardised scores, their shares, and the places of their slopes."""
        first = offsets([len(question.features) for question in questions])
        shape = first[-1], max(len(question.columns) for question in questions)
        scores, shares, slopes_at = np.full(shape, np.nan), np.zeros(shape), np.zeros(shape, int)
        for index, question in enumerate(questions):
            rows = slice(first[index], first[index + 1])
            of_a_kind = Counter(map(kind_of, question.columns))
            for column, (judge, raw) in enumerate(question.columns.items()):
                known_as = judge if judge in sigmoid.slopes else kind_of(judge)
                scores[rows, column] = _standardised(judge, raw, sigmoid, self._calibration.survey)
                shares[rows, column] = 1 / of_a_kind[kind_of(judge)]
                slopes_at[rows, column] = self.at[f"{level}.slopes.{known_as}"]
        seen = np.isfinite(scores)
        return np.where(seen, scores, 0.0), shares * seen, slopes_at

    def _variance(self, items: Items, doubt: Doubt) -> Float[np.ndarray, " items"]:
        """An item's sum is linear in the numbers, x · θ, and so has the variance x Σ x."""
        rows = np.arange(len(items.features))[:, None]
        x = np.zeros((len(rows), FIRST_NUMBER + len(self.at)))
        x[:, items.weights_at] = items.features
        x[:, items.reliability_at] = items.authors
        np.add.at(x, (rows, items.slopes_at), items.shares * items.scores)
        # A user may have taken a number out of the calibration, and its doubt goes with it.
        x[:, ZERO] = 0
        doubted = x[:, [self.at.get(name, ZERO) for name in doubt.names]]
        covariance = np.array(doubt.covariance).reshape(len(doubt.names), len(doubt.names))
        return np.maximum((doubted @ covariance * doubted).sum(axis=1), 0)

    def _places(self, names: Sequence[str]) -> Int[np.ndarray, " padded"]:
        places = np.full(_columns(len(names)), ZERO, np.int32)
        places[: len(names)] = [self.at[name] for name in names]
        return places


def _standardised(judge: str, raw: Column, sigmoid: Sigmoid, survey: Survey | None) -> Column:
    """Where the calibration does not know a judge's scale, the question supplies one."""
    seen = raw[np.isfinite(raw)]
    if not len(seen):
        return raw
    if kind_of(judge) == SCORE:
        known = survey.scales.get(judge) if survey else None
        return (known or Scale.of(seen)).standardise(raw)
    _, mean, scale = sigmoid.standard(judge)
    return (raw - (seen.mean() if mean is None else mean)) / scale


def _authors(graph: ClaimGraph, agents: Mapping[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each known agent's share in each candidate and claim. Unseen agents count as neutral."""
    candidates = np.zeros((len(graph.readings), len(agents)))
    made = np.zeros((len(graph.claims), len(graph.readings)))
    for index, reading in enumerate(graph.readings):
        made[[mention.claim for mention in reading.mentions], index] = 1
        if reading.agent in agents:
            candidates[index, agents[reading.agent]] = 1
    return candidates, made @ candidates / np.maximum(made.sum(axis=1, keepdims=True), 1)


def _repeats(graph: ClaimGraph) -> Float[np.ndarray, " candidates"]:
    answers = Counter(reading.agent for reading in graph.readings if reading.answer is not None)
    return np.array([max(answers[reading.agent] - 1, 0) for reading in graph.readings], float)


def _columns(count: int) -> int:
    return max(1, -(-count // _COLUMNS)) * _COLUMNS


def _padded(array: np.ndarray) -> np.ndarray:
    """A vector or matrix with zeros after it, in 32 bits."""
    shape = padded_size(len(array)), *map(_columns, array.shape[1:])
    padded = np.zeros(shape, np.float32 if array.dtype.kind == "f" else np.int32)
    padded[tuple(map(slice, array.shape))] = array
    return padded
