"""The claim graph of one question: what each candidate says, and how the statements relate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal, NamedTuple

from credax.answers import Source
from credax.plumbing.display import Displayed

Relation = Literal["support", "contradict", "refine"]


class NotGiven(Enum):
    """Stands for an answer that the user did not give, and that credax reads from the text."""

    NOT_GIVEN = "not given"


NOT_GIVEN = NotGiven.NOT_GIVEN


@dataclass(frozen=True)
class Candidate:
    """One agent's reply, as it wrote it. Rounds count from 0.

    An `answer` replaces the reading of the text, and None means that the reply gives none.
    `scores` rate the whole reply by scorer, and `step_scores` each of its `steps`. Higher is
    better, on any scale, and None is a gap. A reply is `cut_off` if it met the token limit.
    """

    agent: str
    text: str
    round: int = 0
    answer: str | NotGiven | None = NOT_GIVEN
    scores: Mapping[str, float] = field(default_factory=dict, hash=False)
    steps: tuple[str, ...] = ()
    step_scores: Mapping[str, tuple[float | None, ...]] = field(default_factory=dict, hash=False)
    cut_off: bool = False


class StatedClaim(NamedTuple):
    """One claim as one reply makes it, at characters `start` to `end`.

    A calculation has `operators`. A quantity derived in words has only a `result`, and the other
    numbers of its sentence as `operands`. Plain prose has no result.
    """

    start: int
    end: int
    words: frozenset[str] = frozenset()
    operands: tuple[float, ...] = ()
    operators: str = ""
    result: float | None = None
    arithmetic: bool | None = None
    negated: bool = False


class Mention(NamedTuple):
    """Where a reading makes `graph.claims[claim]`: characters `start` to `end` of its text."""

    claim: int
    start: int
    end: int


class Edge(NamedTuple):
    """A relation between two claims, always from the earlier to the later one."""

    source: int
    target: int
    relation: Relation


@dataclass(frozen=True)
class Claim:
    """One statement, merged across the candidates that make it.

    `arithmetic` is True if it checks, False if it fails and None if there is nothing to check.
    `agreement` tells for every agent how far its reasoning agrees with the claim, from 0 to 1.
    """

    text: str
    arithmetic: bool | None
    agreement: Mapping[str, float]
    features: Mapping[str, float]


@dataclass(frozen=True)
class Reading:
    """What was read from one candidate.

    `text` is the reply without padding or JSON wrapping: scorers read it and mentions index it.
    `mentions` are in text order and name each claim once. `agreement` tells for every other
    agent how far its reasoning agrees with this one, from 0 to 1.
    """

    agent: str
    round: int
    text: str
    answer: str | None
    source: Source
    mentions: tuple[Mention, ...]
    agreement: Mapping[str, float]
    features: Mapping[str, float]


@dataclass(frozen=True)
class ClaimGraph(Displayed):
    """One reading per candidate, and the distinct answers in order of first appearance.

    The claims and edges are the same in whatever order the candidates come.

    `fallbacks` counts the candidates read by rule because a model's extraction was unusable.
    """

    readings: tuple[Reading, ...]
    claims: tuple[Claim, ...]
    edges: tuple[Edge, ...]
    answers: tuple[str, ...]
    fallbacks: int = 0

    def arrows(self) -> list[Edge]:
        """The edges along which one claim acts on another.

        Two claims that contradict each other do so alike. One only counts against the other if it
        stands better: by its arithmetic, or else because more different replies make it.
        """
        texts: list[set[str]] = [set() for _ in self.claims]
        for reading in self.readings:
            for mention in reading.mentions:
                texts[mention.claim].add(reading.text)
        standing = [
            (claim.arithmetic is not False, len(makers))
            for claim, makers in zip(self.claims, texts, strict=True)
        ]
        return [
            edge
            for edge in self.edges
            if edge.relation != "contradict" or standing[edge.source] > standing[edge.target]
        ]
