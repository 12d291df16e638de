"""What many questions tell about a panel without any label.

Good agents agree with one another more than poor ones do. If agents i and j are right with the
chances u_i and u_j, and seldom wrong in the same way, they agree at a rate of about u_i · u_j.
Least squares on the logs of the rates gives each agent's u, and its logit is the agent's *skill*.
A survey also records how each given score is distributed, so that its scale does not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from credax.claims.graph import Candidate
from credax.selection.evidence.judges import Column, given_scores, rated_steps

MIN_QUESTIONS = 10
"""Fewer questions tell too little to be surveyed."""

# Every pair of agents starts as if it had agreed at this rate on so many questions.
_TYPICAL_RATE, _TYPICAL_QUESTIONS = 0.5, 5
# Agreement cannot tell apart agents who are better or worse than this.
_LEAST_CHANCE, _MOST_CHANCE = 0.05, 0.98
_KNOTS = 33
# Ranks spread evenly from -√3 to √3 have a standard deviation of 1.
_RANK_RANGE = 12**0.5

Pair = tuple[str, str]


class Ballot(NamedTuple):
    """One question's part in a survey: who answered what on their own, and the given scores."""

    votes: tuple[tuple[str, str | None], ...]
    options: int
    scores: Mapping[str, Sequence[float]]

    @classmethod
    def of(
        cls, candidates: Sequence[Candidate], answers: Sequence[str | None], options: int
    ) -> "Ballot":
        """Later rounds cast no vote, as agents who have read each other agree without skill."""
        first_round = min((candidate.round for candidate in candidates), default=0)
        votes = tuple(
            (candidate.agent, answer)
            for candidate, answer in zip(candidates, answers, strict=True)
            if candidate.round == first_round
        )
        scores: dict[str, list[float]] = defaultdict(list)
        for key, column in given_scores(candidates).items():
            scores[key] += column[np.isfinite(column)].tolist()
        for candidate in candidates:
            for key, values in rated_steps(candidate).items():
                scores[key] += values
        return cls(votes, options, scores)


class Scale(NamedTuple):
    """Some of a judge's scores in rising order, and the standardised rank of each."""

    scores: tuple[float, ...]
    ranks: tuple[float, ...]

    @classmethod
    def of(cls, scores: Sequence[float] | Column) -> "Scale":
        ordered = np.sort(scores)
        knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _KNOTS), method="nearest"))
        # Equal scores, such as verdicts, share the middle of their ranks.
        middle = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
        ranks = (middle / len(ordered) - 0.5) * _RANK_RANGE
        return cls(tuple(knots.tolist()), tuple(ranks.round(4).tolist()))

    def standardise(self, scores: Column) -> Column:
        ranks = np.interp(scores, self.scores, self.ranks)
        return np.where(np.isnan(scores), np.nan, ranks)


@dataclass(frozen=True)
class Survey:
    """The `skills` of agents and the `scales` of given scores, learnt from so many `questions`."""

    questions: int = 0
    skills: Mapping[str, float] = field(default_factory=dict, hash=False)
    scales: Mapping[str, Scale] = field(default_factory=dict, hash=False)

    @classmethod
    def of(cls, ballots: Iterable[Ballot]) -> "Survey | None":
        """The survey of some questions, in any order; None if they are too few."""
        questions = 0
        rates: dict[Pair, list[float]] = defaultdict(list)
        scores: dict[str, list[float]] = defaultdict(list)
        for ballot in ballots:
            questions += bool(ballot.votes)
            for pair, rate in _agreement(ballot).items():
                rates[pair].append(rate)
            for key, values in ballot.scores.items():
                scores[key] += values
        if questions < MIN_QUESTIONS:
            return None
        scales = {key: Scale.of(values) for key, values in sorted(scores.items()) if values}
        return cls(questions, _skills(rates), scales)


def _agreement(ballot: Ballot) -> dict[Pair, float]:
    """How often each two agents' replies agree, beyond what guessing would give.

    An agent that answers alone is compared with its own other samples.
    """
    answers: dict[str, Counter[str | None]] = defaultdict(Counter)
    for agent, answer in ballot.votes:
        answers[agent][answer] += 1

    rates = {}
    for first, second in combinations(sorted(answers), 2):
        own, other = answers[first], answers[second]
        same = sum(count * other[answer] for answer, count in own.items() if answer is not None)
        rates[first, second] = same / (own.total() * other.total())
    if len(answers) == 1 and len(ballot.votes) > 1:
        ((agent, own),) = answers.items()
        same = sum(count * (count - 1) for answer, count in own.items() if answer is not None)
        rates[agent, agent] = same / (own.total() * (own.total() - 1))

    guessing = 1 / ballot.options if ballot.options > 1 else 0.0
    return {pair: (rate - guessing) / (1 - guessing) for pair, rate in rates.items()}


def _skills(rates: Mapping[Pair, Sequence[float]]) -> dict[str, float]:
    """Two agents alone cannot be told apart, and least squares gives them the same skill."""
    agents = sorted({agent for pair in rates for agent in pair})
    if not agents:
        return {}
    design, log_rates = np.zeros((len(rates), len(agents))), np.zeros(len(rates))
    for row, (pair, seen) in enumerate(sorted(rates.items())):
        count = len(seen) + _TYPICAL_QUESTIONS
        rate = (sum(seen) + _TYPICAL_RATE * _TYPICAL_QUESTIONS) / count
        # A pair that met on more questions has more say.
        say = len(seen) ** 0.5
        for agent in pair:
            design[row, agents.index(agent)] += say
        log_rates[row] = say * np.log(max(rate, _LEAST_CHANCE**2))
    chances = np.exp(np.linalg.lstsq(design, log_rates)[0])
    skills = logit(chances.clip(_LEAST_CHANCE, _MOST_CHANCE))
    return dict(zip(agents, skills.round(4).tolist(), strict=True))
