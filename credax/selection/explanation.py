"""Why a question was decided as it was: its intervals, and the claims that its pick rests on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np

from credax.claims.graph import ClaimGraph
from credax.plumbing.display import Displayed
from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import Decision
from credax.selection.encoding import Evidence
from credax.selection.intervals import as_vector, intervals, intervals_by_question, under_ceiling
from credax.selection.network.answer_bounds import AnswerBounds
from credax.selection.network.method import Prepared, prepare
from credax.selection.network.noisy_or import Wiring
from credax.selection.network.pairwise import prepare_pairwise
from credax.selection.network.text import condition, noisy_or_text, pairwise_text
from credax.selection.options import Options

Interval = tuple[float, float]


class Link(NamedTuple):
    """An edge with its strength. Nodes count claims first, then answers."""

    source: int
    target: int
    relation: str
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class Explanation(Displayed):
    """The graph that was solved. `decision.pruned` has the edges that are missing from `links`.

    `influence` is, per claim, the slope of the pick's midpoint in that claim's own interval.
    `none` bounds the chance that no answer is right, under noisy-or semantics.
    """

    decision: Decision
    graph: ClaimGraph
    candidates: tuple[Interval, ...] = ()
    claims: tuple[Interval, ...] = ()
    links: tuple[Link, ...] = ()
    influence: tuple[float, ...] = ()
    _source: tuple[Evidence, np.ndarray, Sequence[float]] | str = field(default="", repr=False)
    none: Interval | None = None

    @property
    def lcn(self) -> str:
        """The network as `.lcn` text, with answer i as the atom `Ai`; empty with no answer.

        "None of these" is the atom `None`.
        """
        return self._source if isinstance(self._source, str) else noisy_or_text(*self._source)

    @property
    def evidence(self) -> str | None:
        """The formula to solve `lcn` under."""
        return None if isinstance(self._source, str) else condition(*self._source[::2])


class _Solved(NamedTuple):
    """What solving again tells. `kept` is the share of each lower bound that the ceiling leaves."""

    influence: tuple[float, ...] = ()
    none: Interval | None = None
    kept: Sequence[float] = ()


def explain(
    cases: Sequence[Case], decisions: Sequence[Decision], calibration: Calibration, options: Options
) -> list[Explanation]:
    """Explain the decisions that `decide` made from the same arguments, in one batch."""
    calibration = options.applied_to(calibration)
    pairs = list(zip(cases, decisions, strict=True))
    answered = [(case, decision) for case, decision in pairs if case.graph.answers]
    explained = iter(_explain(answered, calibration, options) if answered else ())
    return [
        next(explained) if case.graph.answers else Explanation(decision, case.graph)
        for case, decision in pairs
    ]


def _explain(
    pairs: Sequence[tuple[Case, Decision]], calibration: Calibration, options: Options
) -> list[Explanation]:
    cases, decisions = zip(*pairs, strict=True)
    pairwise = options.semantics == "pairwise"
    solved = [_Solved()] * len(cases)
    if pairwise:
        questions = [prepare_pairwise(case, calibration) for case in cases]
    else:
        questions = prepare(cases, calibration, options)
        solved = _solve_again(questions, decisions, calibration)

    explanations = []
    found = intervals_by_question([question.evidence for question in questions], calibration)
    for index, (question, ends) in enumerate(zip(questions, found, strict=True)):
        evidence, graph = question.evidence, question.evidence.graph
        candidates, claims, slots = map(np.asarray, ends)
        source = (
            pairwise_text(graph, candidates, claims)
            if pairwise
            else (evidence, slots, solved[index].kept)
        )
        explanations.append(
            Explanation(
                decision=decisions[index],
                graph=graph,
                candidates=tuple(zip(*candidates.tolist(), strict=True)),
                claims=tuple(zip(*claims.tolist(), strict=True)),
                links=_links(evidence.wiring, slots),
                influence=solved[index].influence,
                none=solved[index].none,
                _source=source,
            )
        )
    return explanations


def _links(wiring: Wiring, slots: np.ndarray) -> tuple[Link, ...]:
    """The slots of the edges come after those of the nodes."""
    network = wiring.graph
    lowers, uppers = slots[:, network.nodes :].tolist()
    sources, targets = network.source.tolist(), network.target.tolist()
    return tuple(map(Link, sources, targets, wiring.relations, lowers, uppers))


def _solve_again(
    questions: Sequence[Prepared], decisions: Sequence[Decision], calibration: Calibration
) -> list[_Solved]:
    """Solve without the ceiling. Questions share no slot, so one backward pass serves them all."""
    bounds = AnswerBounds(questions, replace(calibration, tail=0.0))
    graphs = [question.evidence.graph for question in questions]
    slots = intervals(as_vector(calibration), bounds.inputs).slots
    ends, pull_back = jax.vjp(bounds.outcome_ends, *slots)
    lower, upper = np.array(ends)

    half = np.zeros(len(lower), lower.dtype)
    half[bounds.answers_at] = [
        (answer == decision.answer) / 2
        for graph, decision in zip(graphs, decisions, strict=True)
        for answer in graph.answers
    ]
    slopes = np.sum(pull_back((half, half)), axis=0)
    lowered = under_ceiling(lower, bounds.inputs._replace(tail=calibration.tail))
    kept = np.where(lowered < lower, lowered / np.maximum(lower, 0.1), 1).tolist()
    return [
        _Solved(
            influence=tuple(slopes[slot : slot + len(graph.claims)].tolist()),
            none=(float(lower[none]), float(upper[none])),
            kept=kept[none - len(graph.answers) : none],
        )
        for graph, slot, none in zip(
            graphs, bounds.first_slot, bounds.first_outcome[1:] - 1, strict=False
        )
    ]
