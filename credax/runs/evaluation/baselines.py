"""What simpler rules would have picked from the same candidates."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.plumbing.statistics import MISSING, best_scored, held_out_accuracy, vote
from credax.runs.evaluation.polls import Column, Poll

BEST_OF_N, SCORE_VOTE = "best_of_n:", "score_vote:"  # each is followed by a given score's name
_FOLDS = 5  # an agent's weight comes from the folds that its question is not in
_CHUNK = 512  # one question with many candidates pads only its own chunk
_LEAST_WEIGHT = 1e-12  # so that replies which all score 0 still vote

Credits = Float[np.ndarray, " questions"]


class Baselines(NamedTuple):
    """Credits per question, by method and by agent, and the majority's share of the votes.

    `best_agent` is the one that is most often right on these same questions.
    """

    methods: dict[str, Credits]
    agents: dict[str, Credits]
    best_agent: str | None
    vote_share: Credits


def baselines(polls: Sequence[Poll]) -> Baselines:
    """Every baseline's credit on each of `polls`."""
    agents = _agent_credits(polls)
    best_agent = max(sorted(agents), key=lambda agent: agents[agent].sum(), default=None)
    majority, share = _votes(polls)
    methods = {"majority": majority}
    verbatim = np.array([poll.verbatim for poll in polls])
    if verbatim.sum() > majority.sum():
        methods["verbatim_vote"] = verbatim
    methods["weighted_vote"] = _votes(polls, weights=_agent_weights(polls, agents))[0]
    if best_agent is not None:
        methods["best_agent"] = agents[best_agent]
    right = np.array([sum(poll.grades) for poll in polls])
    methods["random_pick"] = right / [max(len(poll.answers), 1) for poll in polls]

    for name, scores in _by_name([poll.token_scores for poll in polls], polls).items():
        methods[f"{name}_argmax"] = _best_of_n(polls, scores)
        methods[f"{name}_tie_break"] = _votes(polls, tie_break=scores)[0]
    for name, scores in _by_name([poll.given_scores for poll in polls], polls).items():
        methods[BEST_OF_N + name] = _best_of_n(polls, scores)
        methods[SCORE_VOTE + name] = _votes(polls, weights=_score_weights(scores))[0]
    methods["any_agent_right"] = np.array([any(p.grades) or bool(p.right) for p in polls], float)
    return Baselines(methods, agents, best_agent, share)


def _as_table(rows: Sequence[Sequence[Any] | np.ndarray], fill: float) -> np.ndarray:
    """Rows of different lengths as one array, at least one wide, of the type of `fill`."""
    table = np.full((len(rows), max([1, *map(len, rows)])), fill)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def _chunks(polls: Sequence[Poll]) -> list[tuple[slice, np.ndarray, np.ndarray]]:
    """Stretches of the polls, each with its answers and right answers as arrays."""
    chunks = []
    for start in range(0, len(polls), _CHUNK):
        rows = slice(start, start + _CHUNK)
        answers = _as_table([poll.answers for poll in polls[rows]], MISSING)
        right = _as_table([poll.right for poll in polls[rows]], MISSING)
        chunks.append((rows, answers, right))
    return chunks


def _votes(
    polls: Sequence[Poll],
    weights: Sequence[Column] | None = None,
    tie_break: Sequence[Column] | None = None,
) -> tuple[Credits, Credits]:
    """Each question's credit, and the winner's share of the weight."""
    credit, share = np.zeros((2, len(polls)))
    for rows, answers, right in _chunks(polls):
        credit[rows], share[rows] = vote(
            answers,
            right,
            weights=1.0 if weights is None else _as_table(weights[rows], 0.0),
            tie_break=None if tie_break is None else _as_table(tie_break[rows], math.nan),
        )
    return credit, share


def _best_of_n(polls: Sequence[Poll], scores: Sequence[Column]) -> Credits:
    credit = np.zeros(len(polls))
    for rows, answers, right in _chunks(polls):
        credit[rows] = best_scored(answers, right, _as_table(scores[rows], math.nan))
    return credit


def _agent_credits(polls: Sequence[Poll]) -> dict[str, Credits]:
    """The share of an agent's samples that is right; 0 where it gave none."""
    credits: dict[str, Credits] = {}
    for row, each in enumerate(polls):
        for agent, is_right in zip(each.agents, each.grades, strict=True):
            if agent not in credits:
                credits[agent] = np.zeros(len(polls))
            if is_right:
                credits[agent][row] += 1 / each.agents.count(agent)
    return credits


def _agent_weights(polls: Sequence[Poll], agents: Mapping[str, Credits]) -> list[Column]:
    """Each vote weighs its agent's accuracy on the other folds."""
    credits = np.reshape(list(agents.values()), (len(agents), len(polls))).T
    accuracies = held_out_accuracy(credits, np.arange(len(polls)) % _FOLDS)
    column = {agent: index for index, agent in enumerate(agents)}
    return [
        row[[column[agent] for agent in each.agents]]
        for each, row in zip(polls, accuracies, strict=True)
    ]


def _score_weights(scores: Sequence[Column]) -> list[Column]:
    """Probabilities weigh as they are, and scores on any other scale by their rank in the run.

    A reply without a score weighs as much as the median one.
    """
    from scipy.stats import rankdata

    weights = np.concatenate(scores)
    known = ~np.isnan(weights)
    if weights[known].min() < 0 or weights[known].max() > 1:
        weights[known] = (rankdata(weights[known]) - 0.5) / known.sum()
    weights[~known] = np.median(weights[known])
    ends = np.cumsum([len(column) for column in scores])
    return np.split(np.maximum(weights, _LEAST_WEIGHT), ends[:-1])


def _by_name(
    scores: Sequence[Mapping[str, Column]], polls: Sequence[Poll]
) -> dict[str, list[Column]]:
    """For each score that some question has, every question's column of it."""
    gaps = [np.full(len(each.answers), math.nan) for each in polls]
    names = dict.fromkeys(name for columns in scores for name in columns)
    return {
        name: [columns.get(name, gap) for columns, gap in zip(scores, gaps, strict=True)]
        for name in names
    }
