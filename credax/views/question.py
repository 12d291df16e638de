"""What is shown of one question: its answers, the claims that matter, and the marked-up replies."""

from collections import defaultdict
from collections.abc import Iterator

from markupsafe import Markup

from credax.claims.graph import Candidate, ClaimGraph, Reading
from credax.claims.markup import unbroken_spans
from credax.plumbing.printing import counted
from credax.selection import AnswerInterval, Decision
from credax.selection.explanation import Explanation
from credax.views.prose import Mark, Prose, prose

_MOVERS = 5
_STEP_LENGTH = 4_000  # characters that are shown of a reply's weakest step
_LEAST_SLOPE = 5e-4  # a smaller one would be shown as 0.000


def authors(graph: ClaimGraph) -> dict[int | str | None, list[str]]:
    """The agents behind each claim, by its number, and behind each answer, by its text."""
    found: dict[int | str | None, list[str]] = defaultdict(list)
    for reading in graph.readings:
        for made in (reading.answer, *(mention.claim for mention in reading.mentions)):
            if reading.agent not in found[made]:
                found[made].append(reading.agent)
    return found


def ranked_answers(decision: Decision) -> list[AnswerInterval]:
    """The pick, then the other answers by falling midpoint."""
    return sorted(
        decision.answers,
        key=lambda a: (a.answer != decision.answer, -(a.lower or 0) - (a.upper or 0)),
    )


def movers(explanation: Explanation) -> list[tuple[int, float]]:
    """The claims that move the pick's bounds most, either way, each with its influence."""
    found = [each for each in enumerate(explanation.influence) if abs(each[1]) >= _LEAST_SLOPE]
    return sorted(found, key=lambda each: -abs(each[1]))[:_MOVERS]


def marked_reply(reading: Reading, graph: ClaimGraph, length: int, maths: bool) -> Prose:
    """A reply with its claims marked. Past `length` characters, its middle is left out."""

    def part(first: int, stop: int) -> Prose:
        marks = [
            Mark(start - first, end - first, claim, graph.claims[claim].arithmetic is False)
            for claim, start, end in reading.mentions
        ]
        return prose(reading.text[first:stop], marks, maths)

    size, half = len(reading.text), length // 2
    if size <= length:
        return part(0, size)
    head, tail = part(0, half), part(size - half, size)
    cut = Markup(' <em class="dim">[… {} left out …]</em> ')
    cut = cut.format(counted(size - 2 * half, "character"))
    return Prose(head.rendered + cut + tail.rendered, head.source + cut + tail.source)


def weakest_steps(candidate: Candidate) -> Iterator[tuple[str, int, float, str]]:
    """Each scorer of the reply's steps, with the index, score and text of its lowest one."""
    for scorer, scores in candidate.step_scores.items():
        scored = [(score, index) for index, score in enumerate(scores) if score is not None]
        if scored:
            score, index = min(scored)
            yield scorer, index, score, _step(candidate, index)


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
