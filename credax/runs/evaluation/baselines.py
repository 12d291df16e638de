"""What simpler rules would have picked from the same candidates."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax._statistics import MISSING, best_scored, held_out_accuracy, vote
from credax.claims import extract_answer
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import TokenScores

SCORES = ("log_likelihood", "entropy", "gini", "self_certainty")
FOLDS = 5
_CHUNK = 512  # one question with many candidates pads only its own chunk

Scores = Mapping[str, Sequence[TokenScores | None]]
"""By scorer, the scores of each of a question's candidates."""


class Ballot(NamedTuple):
    """Each agent's last replies to a question. Higher `scores` win, in the order of `SCORES`."""

    agents: tuple[str, ...]
    answers: tuple[int, ...]
    gold: int
    scores: Float[np.ndarray, "candidates scores"] | None


class Baselines(NamedTuple):
    """Credits per question, by method and by agent, and the majority's share of the votes."""

    methods: dict[str, Float[np.ndarray, " questions"]]
    agents: dict[str, Float[np.ndarray, " questions"]]
    vote_share: Float[np.ndarray, " questions"]


def read_answers(question: Question) -> list[str | None]:
    """Each candidate's answer; None where there is none, or the reply is past the size limit."""
    answers: list[str | None] = [None] * len(question.candidates)
    for index, candidate in enumerate(question.candidates):
        with suppress(CredaxError):
            answers[index] = extract_answer(candidate.text, question.choices)
    return answers


def ballot(question: Question, answers: Sequence[str | None], scores: Scores, per: Any) -> Ballot:
    candidates = question.candidates
    last = {c.agent: c.round for c in sorted(candidates, key=lambda c: c.round)}
    kept = [index for index, c in enumerate(candidates) if c.round == last[c.agent]]
    given = dict.fromkeys(answers[index] for index in kept if answers[index] is not None)
    codes = {answer: code for code, answer in enumerate(given)}
    return Ballot(
        agents=tuple(candidates[index].agent for index in kept),
        answers=tuple(codes.get(answers[index], MISSING) for index in kept),
        gold=codes.get(question.gold, MISSING),
        scores=_mean_scores([row for row in scores.values() if row], kept, per),
    )


def baselines(ballots: Sequence[Ballot]) -> Baselines:
    agents = _agent_credits(ballots)
    column = {agent: index for index, agent in enumerate(agents)}
    credits = np.reshape(list(agents.values()), (len(agents), len(ballots))).T
    weights = held_out_accuracy(credits, np.arange(len(ballots)) % FOLDS)
    scored = [
        index
        for index in range(len(SCORES))
        if any(b.scores is not None and not np.isnan(b.scores[:, index]).all() for b in ballots)
    ]
    chunks = [
        _chunk(ballots[at : at + _CHUNK], weights[at : at + _CHUNK], column, scored)
        for at in range(0, len(ballots), _CHUNK)
    ]
    methods = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    share = methods.pop("vote_share")
    return Baselines(methods, agents, share)


def padded(rows: Sequence[Sequence[Any] | np.ndarray], fill: float) -> np.ndarray:
    """Rows of different lengths as one array, at least one wide, of the type of `fill`."""
    table = np.full((len(rows), max([1, *map(len, rows)])), fill)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def _chunk(
    ballots: Sequence[Ballot], weights: np.ndarray, column: dict[str, int], scored: list[int]
) -> dict[str, np.ndarray]:
    answers = padded([b.answers for b in ballots], MISSING)
    gold = np.array([b.gold for b in ballots])
    cast = [row[[column[a] for a in b.agents]] for b, row in zip(ballots, weights, strict=True)]
    right = ((answers == gold[:, None]) & (answers != MISSING)).sum(axis=1)
    majority = vote(answers, gold)
    credits = {
        "majority": majority.credit,
        "weighted_vote": vote(answers, gold, padded(cast, 0.0)).credit,
        "random_pick": right / [max(len(b.answers), 1) for b in ballots],
    }
    for index in scored:
        rows = [
            np.full(len(b.answers), math.nan) if b.scores is None else b.scores[:, index]
            for b in ballots
        ]
        scores = padded(rows, math.nan)
        credits[f"{SCORES[index]}_argmax"] = best_scored(answers, gold, scores)
        credits[f"{SCORES[index]}_tie_break"] = vote(answers, gold, tie_break=scores).credit
    return credits | {"any_agent_right": (right > 0).astype(float), "vote_share": majority.share}


def _agent_credits(ballots: Sequence[Ballot]) -> dict[str, np.ndarray]:
    """The share of an agent's samples that is right; 0 where it gave none."""
    credits: dict[str, np.ndarray] = {}
    for row, (agents, answers, gold, _) in enumerate(ballots):
        for agent, answer in zip(agents, answers, strict=True):
            if agent not in credits:
                credits[agent] = np.zeros(len(ballots))
            if answer == gold != MISSING:
                credits[agent][row] += 1 / agents.count(agent)
    return credits


def _mean_scores(
    rows: Sequence[Sequence[TokenScores | None]], kept: list[int], per: Any
) -> np.ndarray | None:
    """Means over the scorers that read every candidate that any scorer read.

    Scorers differ in level, so a mean over other scorers for each candidate would rank scorers.
    """
    table = np.array([[_signed(row[index], per) for index in kept] for row in rows]).reshape(
        len(rows), len(kept), len(SCORES)
    )
    known = ~np.isnan(table)
    if not known.any():
        return None
    complete = (known == known.any(axis=0)).all(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.where(complete, table, 0).sum(axis=0) / complete.sum(axis=0)


def _signed(scores: TokenScores | None, per: Any) -> list[float]:
    if scores is None:
        return [math.nan] * len(SCORES)
    entropy, gini, certainty = (
        math.nan if value is None else value
        for value in (scores.entropy, scores.gini, scores.self_certainty)
    )
    return [scores.mean(per=per), -entropy, -gini, certainty]
