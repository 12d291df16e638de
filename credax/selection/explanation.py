"""Why a question was decided as it was: its intervals, and the claims that its pick rests on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import jax
import numpy as np

from credax.claims.graph import ClaimGraph
from credax.plumbing.display import Displayed
from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import Decision
from credax.selection.encoding import Evidence
from credax.selection.intervals import as_vector, intervals, intervals_by_question, under_ceiling
from credax.selection.network.method import AnswerBounds, Prepared, prepare, prepare_pairwise
from credax.selection.network.text import condition, noisy_or_text, pairwise_text
from credax.selection.options import Options

Interval = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Explanation(Displayed):
    """The graph that was solved. `decision.pruned` has the edges that are missing from `lcn`.

    `influence` is, per claim, the slope of the pick's midpoint in that claim's own interval.
    `none` bounds the chance that no answer is right, under noisy-or semantics.
    """

    decision: Decision
    graph: ClaimGraph
    candidates: tuple[Interval, ...] = ()
    claims: tuple[Interval, ...] = ()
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


def explain(
    cases: Sequence[Case], decisions: Sequence[Decision], calibration: Calibration, options: Options
) -> list[Explanation]:
    """Explain the decisions that `decide` made from the same arguments, in one batch."""
    explanations = list(map(Explanation, decisions, [case.graph for case in cases]))
    # What failed to be solved then is not solved now.
    answered = (at for at, case in enumerate(cases) if case.graph.answers)
    if not (places := [at for at in answered if decisions[at].status != "error"]):
        return explanations

    calibration, pairwise = options.applied_to(calibration), options.semantics == "pairwise"
    if pairwise:
        questions = [prepare_pairwise(cases[at], calibration) for at in places]
    else:
        questions = prepare([cases[at] for at in places], calibration, options)
        solved = _solve_again(questions, [decisions[at] for at in places], calibration)
    evidences = [question.evidence for question in questions]
    found = intervals_by_question(evidences, calibration)
    for at, evidence, ends in zip(places, evidences, found, strict=True):
        candidates, claims, slots = map(np.asarray, ends)
        influence, none, kept = ((), None, ()) if pairwise else next(solved)
        graph = evidence.graph
        source = pairwise_text(graph, candidates, claims) if pairwise else (evidence, slots, kept)
        explanations[at] = Explanation(
            decision=decisions[at],
            graph=graph,
            candidates=tuple(zip(*candidates.tolist(), strict=True)),
            claims=tuple(zip(*claims.tolist(), strict=True)),
            influence=influence,
            none=none,
            _source=source,
        )
    return explanations


def _solve_again(
    questions: Sequence[Prepared], decisions: Sequence[Decision], calibration: Calibration
) -> Iterator[tuple[tuple[float, ...], Interval, list[float]]]:
    """Each question's `influence` and `none`, and what share of each lower bound the ceiling keeps.

    It solves without the ceiling. Questions share no slot, so one backward pass serves them all.
    """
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
    nones = bounds.first_outcome[1:] - 1
    for graph, slot, none in zip(graphs, bounds.first_slot, nones, strict=False):
        influence = tuple(slopes[slot : slot + len(graph.claims)].tolist())
        none_bounds = float(lower[none]), float(upper[none])
        yield influence, none_bounds, kept[none - len(graph.answers) : none]
