"""What selection is given for one question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from credax.claims.graph import ClaimGraph
from credax.lm import TokenScores


@dataclass(frozen=True)
class Case:
    """A question's claim graph, and by scorer the token scores of each reading. It has no gold."""

    id: str
    question: str
    graph: ClaimGraph
    scores: Mapping[str, Sequence[TokenScores | None]] = field(default_factory=dict)
