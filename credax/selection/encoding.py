"""Many questions' evidence as arrays, in which a calibration's numbers are known by position."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from credax.claims.graph import ClaimGraph
from credax.selection.calibration.parameters import STRENGTHS, UNSEEN_DOUBT, Calibration
from credax.selection.calibration.parts import Sigmoid
from credax.selection.case import Case
from credax.selection.evidence.judges import AGENT, SCORE, Column, Scale, agreement, kind_of, scored
from credax.selection.evidence.survey import Survey
from credax.selection.evidence.terms import Terms, add_habits
from credax.selection.evidence.traits import Heard, Replies, traits
from credax.selection.network.noisy_or import (
    CANDIDATE,
    CLAIM,
    CONSTANT,
    NONE,
    Wiring,
    wire,
    with_stand_ins,
)
from credax.solver.device.padding import padded, ranges

CLASS = NONE + 1
"""The kind of item that comes after those of `Wiring`."""

ZERO, FIRST_NUMBER = 0, 1
"""Places in the vector of numbers: a zero, and then the leaves of the calibration."""

_SMALL_SIZES, _TERMS_AN_ITEM = (2**12, 2**14, 2**16), 4


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that one question's intervals depend on, besides the calibration.

    `scores` has, by judge, those of the candidates and those of the claims. A `survey` replaces
    the calibration's, so that one fit can take questions of many panels.
    """

    case: Case
    scores: tuple[Mapping[str, Column], Mapping[str, Column]]
    wiring: Wiring
    survey: Survey | None = None

    @property
    def graph(self) -> ClaimGraph:
        return self.case.graph


def gather_evidence(case: Case, calibration: Calibration) -> Evidence:
    """Wire a question's graph and collect what its judges say. No number of it is read."""
    graph = with_stand_ins(case.graph)
    scores = scored(graph, case.scores, case.candidates, calibration.per)
    return Evidence(replace(case, graph=graph), scores, wire(graph))


class Items(NamedTuple):
    """Whatever has an interval, kind after kind.

    `unknown` is the part of the `variance` that comes from numbers which the calibration lacks.
    `repeats` counts the other answers by a candidate's agent, and no centre lies above its
    `ceiling`. A candidate backs its `outcome`, and a class tilts it, each with its `share`.
    """

    kind: Int[np.ndarray, " items"]
    question: Int[np.ndarray, " items"]
    variance: Float[np.ndarray, " items"]
    unknown: Float[np.ndarray, " items"]
    repeats: Float[np.ndarray, " items"]
    ceiling: Float[np.ndarray, " items"]
    outcome: Int[np.ndarray, " items"]
    share: Float[np.ndarray, " items"]


class Products(NamedTuple):
    """Each `item` gets `value` times the number at `place`."""

    item: Int[np.ndarray, " terms"]
    place: Int[np.ndarray, " terms"]
    value: Float[np.ndarray, " terms"]


class Outcomes(NamedTuple):
    """Each question's answers and then its "none of these"."""

    question: Int[np.ndarray, " outcomes"]
    slot: Int[np.ndarray, " outcomes"]
    is_answer: Bool[np.ndarray, " outcomes"]
    is_none: Bool[np.ndarray, " outcomes"]
    options: Int[np.ndarray, " outcomes"]


class Inputs(NamedTuple):
    """The questions one after another, padded so that batches of like size share compiled code.

    `terms` sum to the items' centres. `views` are the judges' terms among them, whose scores are
    weighted by `view_shares`. `slot`, `item` and `share` are the terms of `Wiring`, and `tail` is
    the calibration's.
    """

    items: Items
    terms: Products
    views: Products
    view_shares: Float[np.ndarray, " views"]
    outcomes: Outcomes
    slot: Int[np.ndarray, " terms"]
    item: Int[np.ndarray, " terms"]
    share: Float[np.ndarray, " terms"]
    repeat_at: int
    tail: float


def offsets(sizes: Sequence[int] | np.ndarray) -> Int[np.ndarray, " n_plus_1"]:
    """Where each of several blocks begins, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(int)


def places(calibration: Calibration, names: Iterable[str]) -> Int[np.ndarray, " names"]:
    """Where these numbers lie in the vector. One that the calibration lacks counts as 0."""
    at = {name: place for place, name in enumerate(calibration.names(), FIRST_NUMBER)}
    return np.array([at.get(name, ZERO) for name in names], int)


class Layout:
    """The items of some questions and their named `terms`. `first[kind][question]` is an item."""

    def __init__(self, questions: Sequence[Evidence], calibration: Calibration) -> None:
        common = calibration.survey or Survey()
        heard = [Heard.of(question.case, question.survey or common) for question in questions]
        self.replies = replies = Replies([question.case for question in questions], heard)
        claims = [claim for question in questions for claim in question.graph.claims]
        self.counts = np.ones((NONE + 1, len(questions)), int)
        self.counts[CONSTANT] = len(STRENGTHS)
        self.counts[CANDIDATE] = [len(question.graph.readings) for question in questions]
        self.counts[CLAIM] = [len(question.graph.claims) for question in questions]
        self.first = offsets(self.counts.ravel())[:-1].reshape(self.counts.shape)
        start = self.first[:, 0]

        self.terms = terms = Terms()
        constant = np.arange(len(STRENGTHS))
        names = [f"strengths.{name}" for name in STRENGTHS]
        terms.add(names, constant, self.first[CONSTANT, :, None] + constant, 1.0)
        of_candidates, of_none, self.none_ceiling = traits(replies)
        terms.add_columns("candidate", start[CANDIDATE], of_candidates)
        terms.add_columns("none", start[NONE], of_none)
        # That an answer comes without reasoning says nothing where they all do.
        pairs = zip(replies.readings, of_candidates["bare"].tolist(), strict=True)
        features = [{} if bare else reading.features for reading, bare in pairs]
        terms.add_features("candidate", start[CANDIDATE], features, but=of_candidates)
        authors = [
            (f"reliability.{name}", item, share)
            for item, agent in enumerate(replies.names, start[CANDIDATE])
            for name, share in common.members(agent)
        ]
        terms.add_each(*zip(*authors, strict=True))
        terms.add(["claim.bias"], 0, start[CLAIM] + np.arange(len(claims)), 1.0)
        terms.add_features("claim", start[CLAIM], [claim.features for claim in claims], but=())
        # A reply that is just its answer claims nothing that could fail apart from that answer.
        restated = {
            first + mention.claim
            for first, question in zip(self.first[CLAIM].tolist(), questions, strict=True)
            for reading in question.graph.readings
            if reading.source == "bare" or reading.text == reading.answer
            for mention in reading.mentions
        }
        terms.add(["claim.weights.restates"], 0, sorted(restated), 1.0)
        self.classes = add_habits(terms, self.counts.sum(), replies, calibration.habits)


def encode(questions: Sequence[Evidence], calibration: Calibration) -> Inputs:
    """Lay questions out for `intervals`. All of the calibration is read but its numbers."""
    layout = Layout(questions, calibration)
    replies, first = layout.replies, layout.first
    item, name, value = layout.terms.columns()
    place = places(calibration, layout.terms.names)[name]
    views, view_shares = _views(questions, layout, calibration)
    known = (part[place != ZERO] for part in (item, place, value))
    terms = Products(*map(np.concatenate, zip(known, views, strict=True)))

    items = _items(layout)
    # A number that the calibration lacks counts as 0, but may still be in doubt.
    listed = {*calibration.names(), *calibration.doubt.names}
    unseen = np.array([0.0 if each in listed else _unseen(each) for each in layout.terms.names])
    items.unknown[:] = np.bincount(item, (value * unseen[name]) ** 2, len(items.kind))

    wirings = [question.wiring for question in questions]
    question = np.repeat(np.arange(len(questions)), [len(wiring.slot) for wiring in wirings])
    slot, kind, wired, share = (
        np.concatenate([getattr(wiring, part) for wiring in wirings])
        for part in ("slot", "kind", "item", "share")
    )
    wired = wired + first[kind, question]
    first_slot = offsets([wiring.graph.slots for wiring in wirings])
    is_copy = (kind == CANDIDATE) & (items.share[wired] == 0)
    outcomes = _outcomes(replies, first_slot[:-1] + layout.counts[CLAIM])
    # One size sets the length of every array, so that few programs have to be compiled.
    longest = max(len(terms.item), _TERMS_AN_ITEM * max(len(items.kind), len(slot)))
    size = next((size for size in _SMALL_SIZES if size >= longest), 2 ** longest.bit_length())
    long, short = partial(_padded, size), partial(_padded, size // _TERMS_AN_ITEM)
    inputs = Inputs(
        items=Items(*map(short, items)),
        terms=Products(*map(long, terms)),
        views=Products(*map(long, views)),
        view_shares=long(view_shares),
        outcomes=Outcomes(*map(short, outcomes)),
        slot=short(slot + first_slot[question]),
        item=short(wired),
        share=short(share * ~is_copy),
        repeat_at=places(calibration, ["repeat"]).item(),
        tail=calibration.tail,
    )
    return with_doubt(inputs, calibration)


def with_doubt(inputs: Inputs, calibration: Calibration) -> Inputs:
    """The inputs for a calibration that differs from theirs in its doubt and its numbers alone."""
    items, terms, doubt = inputs.items, inputs.terms, calibration.doubt
    # An item's centre is linear in the numbers, x · θ, and so has the variance x Σ x.
    shape = len(items.kind), FIRST_NUMBER + len(calibration.names())
    x = csr_array((terms.value.astype(float), (terms.item, terms.place)), shape)
    at = places(calibration, doubt.names)
    of_doubted = (x[:, at] * (x[:, at] @ doubt.matrix)).sum(axis=1)
    unseen = np.array([0.0] * FIRST_NUMBER + [_unseen(name) for name in calibration.names()])
    unseen[at] = 0
    variance = items.unknown + np.maximum(of_doubted, 0) + x**2 @ unseen**2
    return inputs._replace(items=items._replace(variance=variance.astype(np.float32)))


def _unseen(name: str) -> float:
    return next((doubt for start, doubt in UNSEEN_DOUBT.items() if name.startswith(start)), 0.0)


def _items(layout: Layout) -> Items:
    replies, counts, classes = layout.replies, layout.counts, layout.classes
    kind, question = (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))
    kind = np.append(kind, np.full(len(classes.question), CLASS))
    items = Items(
        kind=kind,
        question=np.append(question, classes.question),
        variance=np.zeros(len(kind)),
        unknown=np.zeros(len(kind)),
        repeats=np.zeros(len(kind)),
        ceiling=np.full(len(kind), np.inf),
        outcome=np.zeros(len(kind), int),
        share=np.zeros(len(kind)),
    )
    answers_of_agent = replies.among(replies.voice, replies.votes)
    items.repeats[kind == CANDIDATE] = np.maximum(answers_of_agent - 1, 0)
    items.ceiling[kind == NONE] = layout.none_ceiling
    items.outcome[kind == CANDIDATE] = np.maximum(replies.answer, 0)
    items.share[kind == CANDIDATE] = replies.votes
    items.outcome[kind == CLASS] = classes.outcome
    items.share[kind == CLASS] = 1 / np.bincount(classes.outcome)[classes.outcome]
    return items


def _outcomes(replies: Replies, first_slot: Int[np.ndarray, " questions"]) -> Outcomes:
    question, position = ranges(replies.outcomes)
    is_none = position == replies.outcomes[question] - 1
    options = np.array([heard.ceiling_options for heard in replies.heard])[question]
    return Outcomes(question, first_slot[question] + position, ~is_none, is_none, options)


def _views(
    questions: Sequence[Evidence], layout: Layout, calibration: Calibration
) -> tuple[Products, Float[np.ndarray, " views"]]:
    """The judges' terms, with standardised scores, and the share of each."""
    levels = {"candidate": calibration.candidate, "claim": calibration.claim}

    @cache
    def slope_at(level: str, judge: str) -> int:
        known_as = judge if judge in levels[level].slopes else kind_of(judge)
        return int(places(calibration, [f"{level}.slopes.{known_as}"])[0])

    rows, firsts = [], layout.first[[CANDIDATE, CLAIM]].T.tolist()
    for question, heard, starts in zip(questions, layout.replies.heard, firsts, strict=True):
        agents, agreed = agreement(question.graph, heard.counted)
        for level, first, views, columns in zip(
            levels, starts, agreed, question.scores, strict=True
        ):
            (_, mean, scale), at = levels[level].standard(AGENT), slope_at(level, AGENT)
            rows += [(first + i, at, (score - (mean or 0)) / scale, agents) for i, score in views]
            for judge, raw in columns.items():
                scores = _standardised(judge, raw, levels[level], heard.survey).tolist()
                at, peers = (
                    slope_at(level, judge),
                    sum(kind_of(j) == kind_of(judge) for j in columns),
                )
                rows += [(i, at, score, peers) for i, score in enumerate(scores, first)]
    table = np.array(rows, float).reshape(-1, 4)
    item, place, score, judges_of_kind = table[np.isfinite(table[:, 2])].T
    return Products(item.astype(int), place.astype(int), score / judges_of_kind), 1 / judges_of_kind


def _standardised(judge: str, raw: Column, sigmoid: Sigmoid, survey: Survey) -> Column:
    """Where the calibration does not know a judge's scale, the question supplies one."""
    seen = raw[np.isfinite(raw)]
    if not len(seen):
        return raw
    if kind_of(judge) == SCORE:
        return (survey.scales.get(judge) or Scale.of(seen)).standardise(raw)
    _, mean, scale = sigmoid.standard(judge)
    return (raw - (seen.mean() if mean is None else mean)) / scale


def _padded(size: int, array: np.ndarray) -> np.ndarray:
    """A vector in 32 bits, with zeros after it: they cost far less than compiling."""
    dtype = {"f": np.float32, "b": bool}.get(array.dtype.kind, np.int32)
    return padded(array.astype(dtype), size)
