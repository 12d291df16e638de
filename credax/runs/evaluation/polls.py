"""What the baselines need of a question: who gave which answer, and with what scores."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import multimode
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.claims import Candidate
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import TokenScores
from credax.plumbing.limits import MAX_CHARACTERS
from credax.plumbing.statistics import MISSING
from credax.selection import Decision

TOKEN_SCORES = ("log_likelihood", "entropy", "gini", "self_certainty")

Scores = Mapping[str, Sequence[TokenScores | None]]
"""By scorer, the scores of each of a question's candidates."""
Column = Float[np.ndarray, " candidates"]


class Poll(NamedTuple):
    """Each agent's last replies to a question, with their answers numbered from 0.

    `right` has the numbers of the right answers, and `grades` says whether each reply gives the
    gold. `verbatim` is the credit of a vote on the replies' texts, which no reader can spoil.
    Higher scores win, and NaN is a gap.
    """

    agents: tuple[str, ...]
    answers: tuple[int, ...]
    right: tuple[int, ...]
    grades: tuple[bool, ...]
    verbatim: float
    token_scores: Mapping[str, Column]
    given_scores: Mapping[str, Column]


def read_answers(question: Question, decision: Decision) -> list[str | None]:
    """Each candidate's answer, grouped as the decision grouped them.

    They are read again if the decision does not list them all: it stopped early, failed, or is of
    an older credax. A reply past the size limit then has no answer.
    """
    listed = {at: entry.answer for entry in decision.answers for at in entry.candidates}
    if listed and not decision.heard:
        return [listed.get(at) for at in range(len(question.candidates))]
    return [found.answer for found in _within_limits(question).found]


def grade_replies(question: Question) -> list[bool]:
    """Whether each candidate gives the gold. In a question past the limits, none does."""
    readable, count = _within_limits(question), len(question.candidates)
    try:
        return [readable.reply_is_right(at) for at in range(count)]
    except CredaxError:
        return [False] * count


def _within_limits(question: Question) -> Question:
    candidates = tuple(
        candidate if len(candidate.text) <= MAX_CHARACTERS else replace(candidate, text="")
        for candidate in question.candidates
    )
    # The same question keeps the answers that it has read already.
    return (
        question if candidates == question.candidates else replace(question, candidates=candidates)
    )


def last_round(candidates: Sequence[Candidate]) -> list[int]:
    """The positions of each agent's last replies."""
    last = {c.agent: c.round for c in sorted(candidates, key=lambda c: c.round)}
    return [at for at, c in enumerate(candidates) if c.round == last[c.agent]]


def poll(
    question: Question,
    answers: Sequence[str | None],
    grades: Sequence[bool],
    right: Collection[str],
    scores: Scores,
    per: Any,
) -> Poll:
    """The poll of a question's replies, which give `answers`. Those in `right` are right."""
    candidates = question.candidates
    kept = last_round(candidates)
    distinct = dict.fromkeys(answers[index] for index in kept if answers[index] is not None)
    codes = {answer: code for code, answer in enumerate(distinct)}
    return Poll(
        agents=tuple(candidates[index].agent for index in kept),
        answers=tuple(codes.get(answers[index], MISSING) for index in kept),
        right=tuple(code for answer, code in codes.items() if answer in right),
        grades=tuple(grades[index] for index in kept),
        verbatim=_verbatim_vote([candidates[index].text for index in kept], question.gold or ""),
        token_scores=_mean_scores([row for row in scores.values() if row], kept, per),
        given_scores=_given_scores([candidates[index] for index in kept]),
    )


def _verbatim_vote(texts: Sequence[str], gold: str) -> float:
    votes = [vote for text in texts if (vote := text.strip().casefold())]
    winners = multimode(votes)
    return winners.count(gold.casefold()) / max(len(winners), 1)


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
