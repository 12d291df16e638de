"""Who gave which answer to each question, and what simpler rules would have picked from them.

A rule's *credit* on a question is the chance that a fair draw among its tied picks is right.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean, multimode
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.claims import Candidate
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import TokenScores
from credax.plumbing.limits import MAX_CHARACTERS
from credax.plumbing.statistics import held_out_accuracy
from credax.selection import Decision

BEST_OF_N, SCORE_VOTE = "best_of_n:", "score_vote:"  # each is followed by a given score's name
_FOLDS = 5  # an agent's weight comes from the folds that its question is not in
_LEAST_WEIGHT = 1e-12  # so that replies which all score 0 still vote

Credits = Float[np.ndarray, " questions"]
Scores = Mapping[str, Sequence[TokenScores | None]]
"""By scorer, the scores of each reply that was heard."""


class Reply(NamedTuple):
    """One reply, with the `scores` that came with it and the scorers' means. Higher is better."""

    agent: str
    answer: str | None
    is_right: bool
    scores: Mapping[str, float]
    token_scores: Mapping[str, float]


class Poll(NamedTuple):
    """A decision and each agent's last replies. It holds no text, so large runs fit in memory.

    Attributes:
        graded: Whether the question has a gold that counts. If not, nothing is right.
        right: The right ones of all the answers that credax or a baseline could pick.
        verbatim: The credit of a vote on the replies' texts, which no misreading can spoil.
    """

    decision: Decision
    group: str | None
    replies: list[Reply]
    graded: bool
    right: set[str]
    verbatim: float

    def tally(self, weight: Callable[[Reply], float] = lambda _: 1) -> dict[str, float]:
        """The weight of the replies that give each answer."""
        totals: dict[str, float] = defaultdict(float)
        for reply in self.replies:
            if reply.answer is not None:
                totals[reply.answer] += weight(reply)
        return totals

    def highest(self, field: str, name: str) -> dict[str, float]:
        """Each answer's highest score of this `name`. A reply that lacks it ranks last."""
        best: dict[str, float] = defaultdict(lambda: -math.inf)
        for reply in self.replies:
            if reply.answer:
                score = getattr(reply, field).get(name, -math.inf)
                best[reply.answer] = max(best[reply.answer], score)
        return best

    def credit(self, values: Mapping[str, float]) -> float:
        """That of a rule which picks the answer of the highest value."""
        picks = _leaders(values)
        return len(self.right.intersection(picks)) / max(len(picks), 1)


def poll(question: Question, decision: Decision, graded: bool, scores: Scores, per: str) -> Poll:
    """The poll of one question. Log-likelihoods are averaged `per` token or byte."""
    candidates, answers = question.candidates, read_answers(question, decision)
    last_round = {c.agent: c.round for c in sorted(candidates, key=lambda c: c.round)}
    last = [at for at, c in enumerate(candidates) if c.round == last_round[c.agent]]
    heard = decision.heard or range(len(candidates))
    by_position = [dict(zip(heard, row, strict=False)) for row in scores.values()]
    means = _token_scores(by_position, last, per)
    giving_gold, right, verbatim = set(), set(), 0.0
    if graded:
        with suppress(CredaxError):  # in a question past the limits, no reply gives the gold
            giving_gold = set(filter(_within_limits(question).reply_is_right, last))
        possible = {decision.answer, *(entry.answer for entry in decision.answers), *answers}
        right = {answer for answer in possible if answer is not None and question.is_right(answer)}
        texts = [candidates[at].text.strip().casefold() for at in last]
        commonest = multimode(text for text in texts if text)
        verbatim = commonest.count(str(question.gold).casefold()) / max(len(commonest), 1)
    replies = [
        Reply(
            agent=candidates[at].agent,
            answer=answers[at],
            is_right=at in giving_gold,
            scores=_scores(candidates[at]),
            token_scores=means[at],
        )
        for at in last
    ]
    return Poll(decision, question.group, replies, graded, right, verbatim)


def group_rows(polls: Sequence[Poll]) -> dict[str, list[int]]:
    """The positions of each group's polls, by name; nothing if no question has a group."""
    rows = defaultdict(list)
    if any(poll.group for poll in polls):
        for row, poll in enumerate(polls):
            rows[poll.group or "(no group)"].append(row)
    return dict(sorted(rows.items()))


def read_answers(question: Question, decision: Decision) -> list[str | None]:
    """Each candidate's answer, grouped as the decision grouped them.

    They are read again if the decision does not list them all: it stopped early, failed, or is of
    an older credax. A reply past the size limit then has no answer.
    """
    listed = {at: entry.answer for entry in decision.answers for at in entry.candidates}
    if listed and not decision.heard:
        return [listed.get(at) for at in range(len(question.candidates))]
    return [found.answer for found in _within_limits(question).found]


def baselines(polls: Sequence[Poll]) -> tuple[dict[str, Credits], dict[str, Credits], str | None]:
    """The credits of each baseline and of each agent, and the agent that is most often right."""

    def credits(values: Iterable[Mapping[str, float]]) -> Credits:
        return np.array(list(map(Poll.credit, polls, values)))

    # An agent's credit is the share of its samples that is right, and 0 where it gave none.
    agents: dict[str, Credits] = defaultdict(lambda: np.zeros(len(polls)))
    for row, poll in enumerate(polls):
        samples = Counter(reply.agent for reply in poll.replies)
        for reply in poll.replies:
            agents[reply.agent][row] += reply.is_right / samples[reply.agent]
    best_agent = max(sorted(agents), key=lambda agent: agents[agent].sum(), default=None)
    folds = np.arange(len(polls)) % _FOLDS
    accuracy = {agent: held_out_accuracy(credit, folds) for agent, credit in agents.items()}

    def by_accuracy(row: int) -> dict[str, float]:
        return polls[row].tally(lambda reply: accuracy[reply.agent][row])

    votes = [poll.tally() for poll in polls]
    methods = {"majority": credits(votes)}
    verbatim = np.array([poll.verbatim for poll in polls])
    if verbatim.sum() > methods["majority"].sum():
        methods["verbatim_vote"] = verbatim
    methods["weighted_vote"] = credits(map(by_accuracy, range(len(polls))))
    if best_agent is not None:
        methods["best_agent"] = agents[best_agent]
    right = np.array([sum(reply.is_right for reply in poll.replies) for poll in polls])
    methods["random_pick"] = right / [max(len(poll.replies), 1) for poll in polls]

    replies = [reply for poll in polls for reply in poll.replies]
    for name in dict.fromkeys(name for reply in replies for name in reply.token_scores):
        best = [poll.highest("token_scores", name) for poll in polls]
        tied = [
            {answer: scores[answer] for answer in _leaders(vote)}
            for scores, vote in zip(best, votes, strict=True)
        ]
        methods[f"{name}_argmax"] = credits(best)
        methods[f"{name}_tie_break"] = credits(tied)
    for name in dict.fromkeys(name for reply in replies for name in reply.scores):
        weight = _score_weight(replies, name)
        methods[BEST_OF_N + name] = credits(poll.highest("scores", name) for poll in polls)
        methods[SCORE_VOTE + name] = credits(poll.tally(weight) for poll in polls)

    any_right = [
        any(reply.is_right or reply.answer in poll.right for reply in poll.replies)
        for poll in polls
    ]
    methods["any_agent_right"] = np.array(any_right, float)
    return methods, agents, best_agent


def _leaders(values: Mapping[str, float]) -> list[str]:
    """The answers of the highest value. Sums that differ only by their order are tied."""
    highest = max(values.values(), default=0)
    return [answer for answer, value in values.items() if math.isclose(value, highest)]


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


def _within_limits(question: Question) -> Question:
    kept = [
        c if len(c.text) <= MAX_CHARACTERS else replace(c, text="") for c in question.candidates
    ]
    return replace(question, candidates=tuple(kept))


def _scores(candidate: Candidate) -> dict[str, float]:
    """A scorer that rated only a reply's steps gives the reply its weakest step's score."""
    weakest = {
        name: min((score for score in steps if score is not None), default=math.nan)
        for name, steps in candidate.step_scores.items()
    }
    both = [*weakest.items(), *candidate.scores.items()]
    return {name: score for name, score in both if not math.isnan(score)}


def _token_scores(
    scorers: Sequence[Mapping[int, TokenScores | None]], positions: Sequence[int], per: Any
) -> dict[int, dict[str, float]]:
    """By position, the means over the scorers that read every reply that any scorer read.

    Scorers differ in level, so a mean over other scorers for each reply would rank the scorers.
    """
    measures = {
        "log_likelihood": lambda scores: scores.mean(per=per),
        "entropy": lambda scores: scores.entropy and -scores.entropy,
        "gini": lambda scores: scores.gini and -scores.gini,
        "self_certainty": lambda scores: scores.self_certainty,
    }
    means: dict[int, dict[str, float]] = {at: {} for at in positions}
    for name, measure in measures.items() if scorers else ():
        rows = [{at: measure(own) for at in positions if (own := row.get(at))} for row in scorers]
        rows = [
            {at: x for at, x in row.items() if x is not None and not math.isnan(x)} for row in rows
        ]
        read = set().union(*rows)
        complete = [row for row in rows if row.keys() == read]
        for at in read if complete else ():
            means[at][name] = fmean(row[at] for row in complete)
    return means
