"""What simpler rules would have picked from the same replies.

A rule's *credit* on a question is the chance that a fair draw among its tied picks is right.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.plumbing.statistics import held_out_accuracy
from credax.runs.evaluation.polls import Poll, Reply

BEST_OF_N, SCORE_VOTE = "best_of_n:", "score_vote:"  # each is followed by a given score's name
_FOLDS = 5  # an agent's weight comes from the folds that its question is not in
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

    def credits(picks: Sequence[Sequence[str]]) -> Credits:
        hits = (len(poll.right.intersection(own)) for poll, own in zip(polls, picks, strict=True))
        return np.array([hit / max(len(own), 1) for hit, own in zip(hits, picks, strict=True)])

    votes = [_tally(poll, lambda _: 1) for poll in polls]
    majority = list(map(_leaders, votes))
    methods = {"majority": credits(majority)}
    verbatim = np.array([poll.verbatim for poll in polls])
    if verbatim.sum() > methods["majority"].sum():
        methods["verbatim_vote"] = verbatim

    agents = _agent_credits(polls)
    methods["weighted_vote"] = credits(_by_accuracy(polls, agents))
    best_agent = max(sorted(agents), key=lambda agent: agents[agent].sum(), default=None)
    if best_agent is not None:
        methods["best_agent"] = agents[best_agent]
    right = np.array([sum(reply.is_right for reply in poll.replies) for poll in polls])
    methods["random_pick"] = right / [max(len(poll.replies), 1) for poll in polls]

    replies = [reply for poll in polls for reply in poll.replies]
    for name in dict.fromkeys(name for reply in replies for name in reply.token_scores):
        best = [_best(poll, name, "token_scores") for poll in polls]
        methods[f"{name}_argmax"] = credits(list(map(_leaders, best)))
        tied = [{a: scores[a] for a in own} for scores, own in zip(best, majority, strict=True)]
        methods[f"{name}_tie_break"] = credits(list(map(_leaders, tied)))
    for name in dict.fromkeys(name for reply in replies for name in reply.scores):
        methods[BEST_OF_N + name] = credits([_leaders(_best(p, name, "scores")) for p in polls])
        weight = _score_weight(replies, name)
        methods[SCORE_VOTE + name] = credits([_leaders(_tally(poll, weight)) for poll in polls])

    any_right = [any(r.is_right or r.answer in poll.right for r in poll.replies) for poll in polls]
    methods["any_agent_right"] = np.array(any_right, float)
    share = [max(own.values(), default=0) / max(sum(own.values()), 1) for own in votes]
    return Baselines(methods, agents, best_agent, np.array(share))


def _tally(poll: Poll, weight: Callable[[Reply], float]) -> dict[str, float]:
    """The weight of the replies that give each answer."""
    totals: dict[str, float] = defaultdict(float)
    for reply in poll.replies:
        if reply.answer is not None:
            totals[reply.answer] += weight(reply)
    return totals


def _best(poll: Poll, name: str, field: str) -> dict[str, float]:
    """Each answer's highest score of this `name`. A reply that lacks it ranks last."""
    scored = [(getattr(reply, field).get(name, -math.inf), reply.answer) for reply in poll.replies]
    return {answer: score for score, answer in sorted(scored, key=lambda pair: pair[0]) if answer}


def _leaders(values: Mapping[str, float]) -> list[str]:
    """The answers of the highest value. Sums that differ only by their order are tied."""
    highest = max(values.values(), default=0)
    return [answer for answer, value in values.items() if math.isclose(value, highest)]


def _agent_credits(polls: Sequence[Poll]) -> dict[str, Credits]:
    """The share of an agent's samples that is right; 0 where it gave none."""
    credits: dict[str, Credits] = defaultdict(lambda: np.zeros(len(polls)))
    for row, poll in enumerate(polls):
        samples = Counter(reply.agent for reply in poll.replies)
        for reply in poll.replies:
            credits[reply.agent][row] += reply.is_right / samples[reply.agent]
    return dict(credits)


def _by_accuracy(polls: Sequence[Poll], agents: Mapping[str, Credits]) -> list[list[str]]:
    """The picks if each vote weighs its agent's accuracy on the other folds."""
    credits = np.reshape(list(agents.values()), (len(agents), len(polls))).T
    accuracies = held_out_accuracy(credits, np.arange(len(polls)) % _FOLDS)
    column = {agent: index for index, agent in enumerate(agents)}

    def picks(poll: Poll, accuracy: np.ndarray) -> list[str]:
        return _leaders(_tally(poll, lambda reply: accuracy[column[reply.agent]]))

    return list(map(picks, polls, accuracies))


def _score_weight(replies: Sequence[Reply], name: str) -> Callable[[Reply], float]:
    """Probabilities weigh as they are, and scores on any other scale by their rank in the run.

    A reply without a score weighs as much as the median one.
    """
    from scipy.stats import rankdata

    scores = [reply.scores[name] for reply in replies if name in reply.scores]
    are_probabilities = min(scores) >= 0 and max(scores) <= 1
    weights = scores if are_probabilities else (rankdata(scores) - 0.5) / len(scores)
    weight_of: dict[float | None, float] = dict(zip(scores, weights, strict=True))
    weight_of[None] = float(np.median(weights))
    return lambda reply: max(weight_of[reply.scores.get(name)], _LEAST_WEIGHT)
