"""What selection is given for one question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from credax.claims.graph import Candidate, ClaimGraph
from credax.lm import TokenScores
from credax.selection.evidence.ballot import Ballot, class_names


@dataclass(frozen=True)
class Case:
    """A question's claim graph and the scores of its replies. It has no gold.

    Attributes:
        scores: By scorer, the token scores of each reading.
        candidates: The reply behind each reading, with any scores that were given to it.
        options: How many answers are possible; 0 for an open question.
        heard: Where the replies stand among all of the question's, if some were not heard.
        classes: The names of all possible answers, if they are a fixed set.
        choices: The texts of the options, if the answers are their letters.
    """

    id: str
    question: str
    graph: ClaimGraph
    scores: Mapping[str, Sequence[TokenScores | None]] = field(default_factory=dict)
    candidates: tuple[Candidate, ...] = ()
    options: int = 0
    heard: tuple[int, ...] | None = None
    classes: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()

    def ballot(self) -> Ballot:
        """The question's part in a survey."""
        answers = [reading.answer for reading in self.graph.readings]
        classes = class_names(self.choices, self.classes)
        return Ballot.of(self.candidates, answers, self.options, classes)
