"""What is shown of one question: its answers, the claims that matter, and the marked-up replies."""

from collections.abc import Iterator
from typing import NamedTuple

from credax.claims.graph import ClaimGraph, Reading
from credax.errors import CredaxError
from credax.selection import Decision
from credax.selection.explanation import Explanation

_MOVERS, _LEAST_SLOPE = 5, 5e-4


class Answer(NamedTuple):
    text: str
    lower: float | None
    upper: float | None
    agents: list[str]


class Mover(NamedTuple):
    """A claim, and the slope of the pick's midpoint in that claim's interval."""

    number: int
    slope: float
    agents: list[str]


class Piece(NamedTuple):
    """A stretch of a reply, with the claim that it makes; or else a count of characters cut."""

    text: str
    claim: int | None = None
    cut: int = 0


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


def ranked_answers(decision: Decision, graph: ClaimGraph | None = None) -> list[Answer]:
    """The pick, then the other answers by falling midpoint."""
    agents = {}
    if graph is not None:
        agents = dict(zip(graph.answers, authors(graph)[len(graph.claims) :], strict=True))
    answers = [Answer(*answer, agents.get(answer.answer, [])) for answer in decision.answers]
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


def pieces(reading: Reading, length: int) -> Iterator[Piece]:
    """A reply split at its claims. Past `length` characters, its middle is left out."""
    size = len(reading.text)
    if size <= length:
        yield from _between(reading, 0, size)
    else:
        yield from _between(reading, 0, length // 2)
        yield Piece("", cut=size - 2 * (length // 2))
        yield from _between(reading, size - length // 2, size)


def _between(reading: Reading, at: int, stop: int) -> Iterator[Piece]:
    for claim, start, end in reading.mentions:
        start, end = max(start, at), min(end, stop)
        if start < end:
            yield Piece(reading.text[at:start])
            yield Piece(reading.text[start:end], claim)
            at = end
    yield Piece(reading.text[at:stop])
