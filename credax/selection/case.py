"""What selection is given for one question: its case, and its ballot in a survey."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from credax.claims.graph import Candidate, ClaimGraph
from credax.lm import TokenScores
from credax.selection.evidence.judges import given_scores, rated_steps

_VERDICTS = {"yes", "no"}, {"true", "false"}


class Ballot(NamedTuple):
    """By agent, the answers of the first round; and by judge, the scores given to any reply.

    `options` counts the possible answers, and is 0 for an open question. Where they are a fixed
    set, `classes` gives the name of the class that each of them stands for.
    """

    votes: Mapping[str, Sequence[str | None]]
    options: int
    classes: Mapping[str, str]
    scores: Mapping[str, Sequence[float]]

    @classmethod
    def of(
        cls,
        candidates: Sequence[Candidate],
        answers: Sequence[str | None],
        options: int,
        classes: Mapping[str, str],
    ) -> "Ballot":
        """Later rounds cast no vote, as agents who have read each other agree without skill."""
        first_round = min((candidate.round for candidate in candidates), default=0)
        votes: dict[str, list[str | None]] = defaultdict(list)
        for candidate, answer in zip(candidates, answers, strict=True):
            if candidate.round == first_round:
                votes[candidate.agent].append(answer)
        scores: dict[str, list[float]] = defaultdict(list)
        for key, column in given_scores(candidates).items():
            scores[key] += column[np.isfinite(column)].tolist()
        for candidate in candidates:
            for key, values in rated_steps(candidate).items():
                scores[key] += values
        given = {answer for answer in answers if answer is not None}
        return cls(votes, options or 2 * are_verdicts(given), classes, scores)

    @property
    def by_letter(self) -> bool:
        """Whether the votes are the letters of options."""
        return any(answer != name for answer, name in islice(self.classes.items(), 1))

    def by_text(self) -> "Ballot":
        """The ballot with each vote for the name of its class."""
        votes = {
            agent: [self.classes.get(x or "", x) for x in own] for agent, own in self.votes.items()
        }
        return self._replace(votes=votes, classes=class_names((), tuple(self.classes.values())))


@lru_cache(maxsize=64)
def class_names(choices: tuple[str, ...], classes: tuple[str, ...]) -> Mapping[str, str]:
    """The class of each possible answer. An option's is its text, wherever it is listed."""
    if choices and len(set(choices)) == len(choices):
        return {chr(ord("A") + position): text for position, text in enumerate(choices)}
    return {name: name for name in classes}


def are_verdicts(answers: Collection[str]) -> bool:
    """Whether these answers show that the question has two options, though it lists none."""
    words = {answer.casefold() for answer in answers}
    return bool(words) and any(words <= pair for pair in _VERDICTS)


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
