"""What is shown of one question: its answers, the claims that matter, and the marked-up replies."""

from typing import NamedTuple

from markupsafe import Markup

from credax.claims.graph import Candidate, ClaimGraph, Reading
from credax.claims.markup import unbroken_spans
from credax.errors import CredaxError
from credax.plumbing.printing import counted
from credax.selection import Decision
from credax.selection.explanation import Explanation
from credax.views.prose import Mark, Prose, prose

_MOVERS = 5
_STEP_LENGTH = 4_000  # characters that are shown of a reply's weakest step
_LEAST_SLOPE = 5e-4  # a smaller one would be shown as 0.000


class RankedAnswer(NamedTuple):
    text: str
    lower: float | None
    upper: float | None
    agents: list[str]


class Mover(NamedTuple):
    """A claim, and the slope of the pick's midpoint in that claim's interval."""

    number: int
    slope: float
    agents: list[str]


class WeakestStep(NamedTuple):
    """The step of a reply that `scorer` rates lowest. `number` counts from 1."""

    scorer: str
    number: int
    score: float
    text: str


def parts(subject: ClaimGraph | Explanation) -> tuple[ClaimGraph, Explanation | None]:
    if isinstance(subject, Explanation):
        return subject.graph, subject
    if isinstance(subject, ClaimGraph):
        return subject, None
    raise CredaxError(
        f"expected a claim graph or the result of run.explain(id), not a {type(subject).__name__}"
    )


def authors(graph: ClaimGraph) -> list[list[str]]:
    """The agents behind each node: claims first, then answers."""
    node_of = {answer: node for node, answer in enumerate(graph.answers, len(graph.claims))}
    found: list[dict[str, None]] = [{} for _ in range(len(graph.claims) + len(node_of))]
    for reading in graph.readings:
        for mention in reading.mentions:
            found[mention.claim][reading.agent] = None
        if reading.answer is not None:
            found[node_of[reading.answer]][reading.agent] = None
    return [list(agents) for agents in found]


def ranked_answers(decision: Decision, graph: ClaimGraph | None = None) -> list[RankedAnswer]:
    """The pick, then the other answers by falling midpoint."""
    agents = {}
    if graph is not None:
        agents = dict(zip(graph.answers, authors(graph)[len(graph.claims) :], strict=True))
    answers = [
        RankedAnswer(entry.answer, entry.lower, entry.upper, agents.get(entry.answer, []))
        for entry in decision.answers
    ]
    return sorted(
        answers, key=lambda a: (a.text != decision.answer, -(a.lower or 0) - (a.upper or 0))
    )


def movers(explanation: Explanation) -> list[Mover]:
    """The claims that move the pick's bounds most, either way."""
    agents = authors(explanation.graph)
    found = [
        Mover(claim, slope, agents[claim])
        for claim, slope in enumerate(explanation.influence)
        if abs(slope) >= _LEAST_SLOPE
    ]
    return sorted(found, key=lambda mover: -abs(mover.slope))[:_MOVERS]


def marked_reply(reading: Reading, graph: ClaimGraph, length: int, maths: bool) -> Prose:
    """A reply with its claims marked. Past `length` characters, its middle is left out."""
    size, half = len(reading.text), length // 2
    if size <= length:
        return _marked(reading, graph, 0, size, maths)
    head = _marked(reading, graph, 0, half, maths)
    tail = _marked(reading, graph, size - half, size, maths)
    cut = Markup(' <em class="dim">[… {} left out …]</em> ')
    cut = cut.format(counted(size - 2 * half, "character"))
    source = (head.source or head.rendered) + cut + (tail.source or tail.rendered)
    return Prose(
        head.rendered + cut + tail.rendered, source if head.source or tail.source else None
    )


def weakest_steps(candidate: Candidate) -> list[WeakestStep]:
    """One for each scorer of the reply's steps."""
    found = []
    for scorer, scores in candidate.step_scores.items():
        scored = [(score, index) for index, score in enumerate(scores) if score is not None]
        if scored:
            score, index = min(scored)
            found.append(WeakestStep(scorer, index + 1, score, _step(candidate, index)))
    return found


def _step(candidate: Candidate, index: int) -> str:
    """A step's text, with the rest of any formula in which it starts or ends."""
    start = end = 0
    for step in candidate.steps[: index + 1]:
        start = candidate.text.find(step, end)
        end = start + len(step)
    if start >= 0:
        for first, last in unbroken_spans(candidate.text):
            if first < end and start < last:
                start, end = min(start, first), max(end, last)
        step = candidate.text[start:end]
    return step if len(step) <= _STEP_LENGTH else f"{step[:_STEP_LENGTH]}…"


def _marked(reading: Reading, graph: ClaimGraph, first: int, stop: int, maths: bool) -> Prose:
    marks, position = [], first
    for claim, start, end in reading.mentions:
        start, end = max(start, position), min(end, stop)
        if start < end:
            failed = graph.claims[claim].arithmetic is False
            marks.append(Mark(start - first, end - first, claim, failed))
            position = end
    return prose(reading.text[first:stop], marks, maths)
