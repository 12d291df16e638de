"""What simpler rules would have picked from the same candidates."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax._limits import MAX_CHARACTERS
from credax._statistics import MISSING, best_scored, held_out_accuracy, vote
from credax.claims import Candidate
from credax.inputs import Question
from credax.lm import TokenScores
from credax.runs import chain
from credax.selection import Decision

TOKEN_SCORES = ("log_likelihood", "entropy", "gini", "self_certainty")
BEST_OF_N, SCORE_VOTE = "best_of_n:", "score_vote:"  # each is followed by a given score's name
FOLDS = 5
_CHUNK = 512  # one question with many candidates pads only its own chunk
_LEAST_WEIGHT = 1e-12  # so that replies which all score 0 still vote

Scores = Mapping[str, Sequence[TokenScores | None]]
"""By scorer, the scores of each of a question's candidates."""
Credits = Float[np.ndarray, " questions"]
Column = Float[np.ndarray, " candidates"]


class Ballot(NamedTuple):
    """Each agent's last replies to a question, with their answers numbered from 0.

    `right` has the numbers of the right answers. Higher scores win, and NaN is a gap.
    """

    agents: tuple[str, ...]
    answers: tuple[int, ...]
    right: tuple[int, ...]
    token_scores: Mapping[str, Column]
    given_scores: Mapping[str, Column]


class Baselines(NamedTuple):
    """Credits per question, by method and by agent, and the majority's share of the votes.

    `best_agent` is the one that is most often right on these same questions.
    """

    methods: dict[str, Credits]
    agents: dict[str, Credits]
    best_agent: str | None
    vote_share: Credits


def read_answers(question: Question, decision: Decision) -> list[str | None]:
    """Each candidate's answer, grouped as the decision grouped them.

    They are read again if the decision does not list them all: it stopped early, failed, or is of
    an older credax. A reply past the size limit then has no answer.
    """
    listed = {at: entry.answer for entry in decision.answers for at in entry.candidates}
    if listed and not decision.heard:
        return [listed.get(at) for at in range(len(question.candidates))]
    candidates = tuple(
        candidate if len(candidate.text) <= MAX_CHARACTERS else replace(candidate, text="")
        for candidate in question.candidates
    )
    return [answer for _, answer in chain.votes(replace(question, candidates=candidates))]


def ballot(
    candidates: Sequence[Candidate],
    answers: Sequence[str | None],
    right: Collection[str],
    scores: Scores,
    per: Any,
) -> Ballot:
    """The ballot of `candidates`, which give `answers`, of which those in `right` are right."""
    last_round = {c.agent: c.round for c in sorted(candidates, key=lambda c: c.round)}
    kept = [index for index, c in enumerate(candidates) if c.round == last_round[c.agent]]
    distinct = dict.fromkeys(answers[index] for index in kept if answers[index] is not None)
    codes = {answer: code for code, answer in enumerate(distinct)}
    return Ballot(
        agents=tuple(candidates[index].agent for index in kept),
        answers=tuple(codes.get(answers[index], MISSING) for index in kept),
        right=tuple(code for answer, code in codes.items() if answer in right),
        token_scores=_mean_scores([row for row in scores.values() if row], kept, per),
        given_scores=_given_scores([candidates[index] for index in kept]),
    )


def baselines(ballots: Sequence[Ballot]) -> Baselines:
    """Every baseline's credit on each of `ballots`."""
    agents = _agent_credits(ballots)
    best_agent = max(sorted(agents), key=lambda agent: agents[agent].sum(), default=None)
    majority, share = _votes(ballots)
    methods = {"majority": majority}
    methods["weighted_vote"] = _votes(ballots, weights=_agent_weights(ballots, agents))[0]
    if best_agent is not None:
        methods["best_agent"] = agents[best_agent]
    right = np.array([sum(answer in b.right for answer in b.answers) for b in ballots])
    methods["random_pick"] = right / [max(len(b.answers), 1) for b in ballots]

    for name, scores in _by_name([b.token_scores for b in ballots], ballots).items():
        methods[f"{name}_argmax"] = _best_of_n(ballots, scores)
        methods[f"{name}_tie_break"] = _votes(ballots, tie_break=scores)[0]
    for name, scores in _by_name([b.given_scores for b in ballots], ballots).items():
        methods[BEST_OF_N + name] = _best_of_n(ballots, scores)
        methods[SCORE_VOTE + name] = _votes(ballots, weights=_score_weights(scores))[0]
    methods["any_agent_right"] = (right > 0).astype(float)
    return Baselines(methods, agents, best_agent, share)


def padded(rows: Sequence[Sequence[Any] | np.ndarray], fill: float) -> np.ndarray:
    """Rows of different lengths as one array, at least one wide, of the type of `fill`."""
    table = np.full((len(rows), max([1, *map(len, rows)])), fill)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def _chunks(ballots: Sequence[Ballot]) -> list[tuple[slice, np.ndarray, np.ndarray]]:
    """Stretches of the ballots, each with its answers and right answers as arrays."""
    chunks = []
    for start in range(0, len(ballots), _CHUNK):
        rows = slice(start, start + _CHUNK)
        answers = padded([b.answers for b in ballots[rows]], MISSING)
        right = padded([b.right for b in ballots[rows]], MISSING)
        chunks.append((rows, answers, right))
    return chunks


def _votes(
    ballots: Sequence[Ballot],
    weights: Sequence[Column] | None = None,
    tie_break: Sequence[Column] | None = None,
) -> tuple[Credits, Credits]:
    """Each question's credit, and the winner's share of the weight."""
    credit, share = np.zeros((2, len(ballots)))
    for rows, answers, right in _chunks(ballots):
        credit[rows], share[rows] = vote(
            answers,
            right,
            weights=1.0 if weights is None else padded(weights[rows], 0.0),
            tie_break=None if tie_break is None else padded(tie_break[rows], math.nan),
        )
    return credit, share


def _best_of_n(ballots: Sequence[Ballot], scores: Sequence[Column]) -> Credits:
    credit = np.zeros(len(ballots))
    for rows, answers, right in _chunks(ballots):
        credit[rows] = best_scored(answers, right, padded(scores[rows], math.nan))
    return credit


def _agent_credits(ballots: Sequence[Ballot]) -> dict[str, Credits]:
    """The share of an agent's samples that is right; 0 where it gave none."""
    credits: dict[str, Credits] = {}
    for row, each in enumerate(ballots):
        for agent, answer in zip(each.agents, each.answers, strict=True):
            if agent not in credits:
                credits[agent] = np.zeros(len(ballots))
            if answer in each.right:
                credits[agent][row] += 1 / each.agents.count(agent)
    return credits


def _agent_weights(ballots: Sequence[Ballot], agents: Mapping[str, Credits]) -> list[Column]:
    """Each vote weighs its agent's accuracy on the other folds."""
    credits = np.reshape(list(agents.values()), (len(agents), len(ballots))).T
    accuracies = held_out_accuracy(credits, np.arange(len(ballots)) % FOLDS)
    column = {agent: index for index, agent in enumerate(agents)}
    return [
        row[[column[agent] for agent in each.agents]]
        for each, row in zip(ballots, accuracies, strict=True)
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
    scores: Sequence[Mapping[str, Column]], ballots: Sequence[Ballot]
) -> dict[str, list[Column]]:
    """For each score that some question has, every question's column of it."""
    gaps = [np.full(len(each.answers), math.nan) for each in ballots]
    names = dict.fromkeys(name for columns in scores for name in columns)
    return {
        name: [columns.get(name, gap) for columns, gap in zip(scores, gaps, strict=True)]
        for name in names
    }


def _given_scores(candidates: Sequence[Candidate]) -> dict[str, Column]:
    """A scorer that rated only a reply's steps gives the reply its weakest step's score."""
    columns: dict[str, Column] = {}
    for index, candidate in enumerate(candidates):
        weakest = {
            name: min((score for score in steps if score is not None), default=None)
            for name, steps in candidate.step_scores.items()
        }
        for name, score in [*weakest.items(), *candidate.scores.items()]:
            if score is not None and not math.isnan(score):
                if name not in columns:
                    columns[name] = np.full(len(candidates), math.nan)
                columns[name][index] = score
    return columns


def _mean_scores(
    rows: Sequence[Sequence[TokenScores | None]], kept: list[int], per: Any
) -> dict[str, Column]:
    """Means over the scorers that read every candidate that any scorer read.

    Scorers differ in level, so a mean over other scorers for each candidate would rank scorers.
    """
    signed = [[_signed(row[index], per) for index in kept] for row in rows]
    table = np.array(signed).reshape(len(rows), len(kept), len(TOKEN_SCORES))
    known = ~np.isnan(table)
    complete = (known == known.any(axis=0)).all(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        means = np.where(complete, table, 0).sum(axis=0) / complete.sum(axis=0)
    columns = zip(TOKEN_SCORES, means.T, strict=True)
    return {name: column for name, column in columns if not np.isnan(column).all()}


def _signed(scores: TokenScores | None, per: Any) -> list[float]:
    """In the order of `TOKEN_SCORES`, with signs that make higher better."""
    if scores is None:
        return [math.nan] * len(TOKEN_SCORES)
    entropy, gini, certainty = (
        math.nan if value is None else value
        for value in (scores.entropy, scores.gini, scores.self_certainty)
    )
    return [scores.mean(per=per), -entropy, -gini, certainty]
