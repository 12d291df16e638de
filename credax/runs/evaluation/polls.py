"""What an evaluation keeps of a question: who gave which answer, with what scores and grade."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, multimode
from typing import Any, NamedTuple

from credax.claims import Candidate
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import TokenScores
from credax.plumbing.limits import MAX_CHARACTERS
from credax.selection import Decision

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


def poll(question: Question, decision: Decision, graded: bool, scores: Scores, per: str) -> Poll:
    """The poll of one question. Log-likelihoods are averaged `per` token or byte."""
    candidates, answers = question.candidates, read_answers(question, decision)
    last_round = {c.agent: c.round for c in sorted(candidates, key=lambda c: c.round)}
    last = [at for at, c in enumerate(candidates) if c.round == last_round[c.agent]]
    grades = _grades(question) if graded else [False] * len(candidates)
    heard = decision.heard or range(len(candidates))
    means = _token_scores(
        [dict(zip(heard, row, strict=False)) for row in scores.values()], last, per
    )
    replies = [
        Reply(candidates[at].agent, answers[at], grades[at], _scores(candidates[at]), means[at])
        for at in last
    ]
    if not graded:
        return Poll(decision, question.group, replies, graded, right=set(), verbatim=0)

    possible = {decision.answer, *(entry.answer for entry in decision.answers), *answers}
    right = {answer for answer in possible if answer is not None and question.is_right(answer)}
    commonest = multimode(text for at in last if (text := candidates[at].text.strip().casefold()))
    verbatim = commonest.count(str(question.gold).casefold()) / max(len(commonest), 1)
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


def _grades(question: Question) -> list[bool]:
    """Whether each candidate gives the gold. In a question past the limits, none does."""
    try:
        return list(map(_within_limits(question).reply_is_right, range(len(question.candidates))))
    except CredaxError:
        return [False] * len(question.candidates)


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
