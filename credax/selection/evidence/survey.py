"""What many questions tell about a panel without any label.

A survey finds the agents that are copies of each other, and weighs the rest by their agreement.
It learns their habits where questions share their classes. It also records how each given score
is distributed, so that its scale does not matter.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from credax.claims.graph import Reading
from credax.selection.case import Ballot
from credax.selection.evidence import habits
from credax.selection.evidence.agreement import NO_ANSWER, NOBODY, Agreement, Table, compare
from credax.selection.evidence.habits import Habits
from credax.selection.evidence.judges import Scale
from credax.selection.evidence.weighing import Layers, bundled_layers, weigh

MIN_QUESTIONS = 10
"""Fewer questions tell too little to be surveyed."""

# Copies differ on at most this share of the questions that both answered.
_COPIES_DIFFER = 0.01
# They answer this share of each other's questions. A cautious agent agrees wherever it answers, and
# in a crowd some two who seldom met have always agreed by luck.
_SAME_QUESTIONS = 0.9
# To agree where everybody does shows little. Copies meet on so many questions on which somebody
# dissents, or else on very many.
_CONTESTED, _VERY_MANY = 3, 100


@dataclass(frozen=True)
class Standing:
    """An agent's log-weight and its spread; whom it agrees with most, and on what share.

    `novelty` is as in `Agreement`. The default is about that of a model among four others.
    """

    weight: float = 0.0
    spread: float = 0.0
    closest: str | None = None
    likeness: float | None = None
    novelty: float = 0.4


@dataclass(frozen=True)
class Panel:
    """The fields of `Weighed.panel`, its `none_spread`, and how many agents a question has."""

    none: float = 0.0
    distinct: float = 0.0
    allies: float = 0.0
    spread: float = 0.0
    size: float | None = None


@dataclass(frozen=True)
class Survey:
    """What so many `questions` told.

    Each group of `copies` counts as one agent, under its first name. The samples of a `steady`
    agent are copies of one another.
    """

    questions: int = 0
    skills: dict[str, float] = field(default_factory=dict, hash=False)
    scales: dict[str, Scale] = field(default_factory=dict, hash=False)
    standings: dict[str, Standing] = field(default_factory=dict, hash=False)
    panel: Panel = Panel()
    copies: tuple[tuple[str, ...], ...] = ()
    steady: tuple[str, ...] = ()
    habits: tuple[Habits, ...] = ()

    @classmethod
    def of(cls, ballots: Iterable[Ballot], layers: Layers | None = None) -> "Survey | None":
        """The survey of some questions, in any order; None if they are too few."""
        ballots = [ballot for ballot in ballots if ballot.votes]
        if len(ballots) < MIN_QUESTIONS:
            return None
        scores: dict[str, list[float]] = defaultdict(list)
        for ballot in ballots:
            for key, values in ballot.scores.items():
                scores[key] += values

        ballots = _by_class(ballots)
        poll = Poll.of(ballots)
        found = poll.agreement
        weighed = weigh(layers or bundled_layers(), found.features)
        rows = _rounded(np.c_[weighed.standing, weighed.spread, found.likeness, found.novelty])
        standings = [
            Standing(weight, spread, novelty=novelty)
            if other == NOBODY
            else Standing(weight, spread, poll.names[other], likeness, novelty)
            for (weight, spread, likeness, novelty), other in zip(rows, found.closest, strict=True)
        ]
        size = np.median((poll.table.agents != NOBODY).sum(axis=1))
        return cls(
            questions=len(ballots),
            skills=dict(zip(poll.names, _rounded(found.skill), strict=True)),
            scales={key: Scale.of(values) for key, values in sorted(scores.items()) if values},
            standings=dict(zip(poll.names, standings, strict=True)),
            panel=Panel(*_rounded([*weighed.panel, weighed.none_spread, size])),
            copies=poll.copies,
            steady=poll.steady,
            habits=_habits(ballots, poll),
        )

    @cached_property
    def originals(self) -> dict[str, str]:
        """For each copy, the name that it counts under."""
        return {name: group[0] for group in self.copies for name in group[1:]}

    def members(self, original: str) -> list[tuple[str, float]]:
        """The names that count under this one, and the share of each in their joint reliability.

        The shares' squares sum to 1, so that a group is as doubtful as a single agent.
        """
        group = next((group for group in self.copies if group[0] == original), (original,))
        return [(name, len(group) ** -0.5) for name in group]

    def traits(self, agent: str) -> dict[str, float]:
        """How an agent compares with its panel. One that was not surveyed counts as average."""
        return self._traits.get(agent) or self._traits[None]

    @cached_property
    def habits_on(self) -> dict[frozenset[str], Habits]:
        """The habits by the set of their classes."""
        return {frozenset(each.classes): each for each in self.habits}

    def counted(self, readings: Sequence[Reading]) -> list[bool]:
        """Which replies to a question count. One that only repeats its original does not."""
        if not (self.copies or self.steady):
            return [True] * len(readings)
        speakers: dict[tuple, str] = {}
        counts = [False] * len(readings)
        for at in sorted(range(len(readings)), key=lambda i: (readings[i].agent, readings[i].text)):
            agent = readings[at].agent
            said = self.originals.get(agent, agent), readings[at].round, readings[at].answer
            is_sample = speakers.get(said) == agent and agent not in self.steady
            counts[at] = is_sample or said not in speakers
            speakers.setdefault(said, agent)
        return counts

    @cached_property
    def _traits(self) -> dict[str | None, dict[str, float]]:
        skills = list(self.skills.values()) or [0.0]
        mean, best = fmean(skills), max(skills)
        known = [(own.weight, own.spread) for own in self.standings.values()] or [(0.0, 0.0)]
        average = Standing(*np.mean(known, axis=0).tolist())

        def of(agent: str, skill: float) -> dict[str, float]:
            standing = self.standings.get(agent, average)
            return {
                "skill": skill - mean,
                "behind_best": best - skill,
                "standing": standing.weight,
                "spread": standing.spread,
            }

        skills_of: list[tuple[str | None, float]] = [*self.skills.items(), (None, mean)]
        return {agent: of(agent or "", skill) for agent, skill in skills_of}


class Poll(NamedTuple):
    """Ballots as a table without the copies. `names` and `answers` tell what its numbers mean."""

    table: Table
    names: list[str]
    answers: list[str]
    copies: tuple[tuple[str, ...], ...]
    steady: tuple[str, ...]
    agreement: Agreement

    @classmethod
    def of(cls, ballots: Sequence[Ballot]) -> "Poll":
        """An agent with several samples votes for the answer that it gave most often."""
        names = sorted({agent for ballot in ballots for agent in ballot.votes})
        given = {answer for ballot in ballots for own in ballot.votes.values() for answer in own}
        answers = sorted(answer for answer in given if answer is not None)
        agent_at, answer_at = ({x: at for at, x in enumerate(each)} for each in (names, answers))
        seats = np.full((2, len(ballots), max(len(ballot.votes) for ballot in ballots)), NOBODY)
        for row, ballot in enumerate(ballots):
            for seat, agent in enumerate(sorted(ballot.votes)):
                answer = _commonest(ballot.votes[agent])
                seats[:, row, seat] = agent_at[agent], answer_at.get(answer or "", NO_ANSWER)
        options = np.array([ballot.options for ballot in ballots])
        has_classes = (options > 1) & [not ballot.by_letter for ballot in ballots]
        table = Table(seats[0], seats[1], options, has_classes)

        differs = table.answers != table.answers.max(axis=1, keepdims=True)
        contested = (differs & (table.answers != NO_ANSWER)).any(axis=1)
        group = _groups_of_copies(table, contested)
        members = defaultdict(list)
        for name, number in zip(names, group, strict=True):
            members[number].append(name)
        table = _merged(table, group)
        steady, own_agreement = _samples(ballots, contested)
        return cls(
            table=table,
            names=[own[0] for own in members.values()],
            answers=answers,
            copies=tuple(tuple(own) for own in members.values() if len(own) > 1),
            steady=steady,
            agreement=compare(table, own_agreement),
        )


def _by_class(ballots: Sequence[Ballot]) -> list[Ballot]:
    """The ballots, with votes for an option's text where many questions have the same options."""
    sharing = Counter(frozenset(ballot.classes.values()) for ballot in ballots if ballot.by_letter)
    if not sharing:
        return list(ballots)
    return [
        ballot.by_text() if sharing[frozenset(ballot.classes.values())] >= MIN_QUESTIONS else ballot
        for ballot in ballots
    ]


def _commonest(samples: Sequence[str | None]) -> str | None:
    if len(samples) == 1:
        return samples[0]
    counts = Counter(sorted(answer for answer in samples if answer is not None))
    return max(counts, key=counts.__getitem__, default=None)


def _are_copies(met: np.ndarray, alike: np.ndarray, contested: np.ndarray) -> np.ndarray:
    tested = (met >= MIN_QUESTIONS) & ((contested >= _CONTESTED) | (met >= _VERY_MANY))
    return tested & (met - alike <= _COPIES_DIFFER * met)


def _groups_of_copies(table: Table, contested: np.ndarray) -> np.ndarray:
    """A number for each agent, in order of first appearance, which copies share."""
    met = table.meetings().tocoo()
    group, answered = np.arange(met.shape[0]), met.diagonal()
    often = met.data >= _SAME_QUESTIONS * np.maximum(answered[met.row], answered[met.col])
    first, second, counts = (part[often & (met.row < met.col)] for part in (*met.coords, met.data))
    if len(counts):
        alike, in_contest = table.meetings(alike=True), table.meetings(contested[:, None])
        copy = _are_copies(counts, alike[first, second], in_contest[first, second])
        # Each is a copy of its group's first, so that no chain of likenesses joins unlike agents.
        for original, other in sorted(zip(first[copy], second[copy], strict=True)):
            if group[original] == original and group[other] == other:
                group[other] = original
    return np.unique(group, return_inverse=True)[1]


def _merged(table: Table, group: np.ndarray) -> Table:
    """Each group keeps one seat on a question, and one with an answer if it can."""
    agents = np.append(group, NOBODY)[table.agents]
    order = np.lexsort((table.answers == NO_ANSWER, agents))
    agents, answers = (np.take_along_axis(part, order, 1) for part in (agents, table.answers))
    again = np.diff(agents, prepend=NOBODY) == 0
    agents[again], answers[again] = NOBODY, NO_ANSWER
    return table._replace(agents=agents, answers=answers)


def _samples(ballots: Sequence[Ballot], contested: np.ndarray) -> tuple[tuple[str, ...], float]:
    """The steady agents, and how often two samples of any other agree, beyond guessing."""
    seen: dict[str, list[tuple[float, float, bool]]] = defaultdict(list)
    for ballot, dissent in zip(ballots, contested, strict=True):
        guess = 1 / ballot.options if ballot.options > 1 else 0.0
        for agent, own in ballot.votes.items():
            if len(own) > 1:
                same = sum(n * (n - 1) for n in Counter(own).values()) / len(own) / (len(own) - 1)
                seen[agent].append((same == 1, (same - guess) / (1 - guess), dissent))
    steady, rates = [], [0.5]
    for agent, rows in sorted(seen.items()):
        alike, beyond_guessing, dissents = np.array(rows).T
        if _are_copies(np.array(len(rows)), alike.sum(), dissents.sum()):
            steady.append(agent)
        else:
            rates += beyond_guessing.tolist()
    return tuple(steady), float(np.mean(rates))


def _habits(ballots: Sequence[Ballot], poll: Poll) -> tuple[Habits, ...]:
    """The habits on each set of classes that enough questions share."""
    sharing = defaultdict(list)
    for row, ballot in enumerate(ballots):
        if 1 < len(ballot.classes) <= habits.MAX_CELLS**0.5:
            sharing[tuple(sorted(ballot.classes.values()))].append(row)
    found = []
    for classes, rows in sorted(sharing.items()):
        number = {name: at for at, name in enumerate(classes)}
        votes = [
            (row, agent, number[name])
            for row in rows
            for agent, answer in zip(poll.table.agents[row], poll.table.answers[row], strict=True)
            if answer != NO_ANSWER and (name := ballots[row].classes.get(poll.answers[answer]))
        ]
        questions, agents = (len({vote[part] for vote in votes}) for part in range(2))
        if questions >= habits.MIN_QUESTIONS and 1 < agents <= habits.MAX_CELLS / len(classes) ** 2:
            found.append(Habits.of(classes, poll.names, poll.agreement.novelty, np.array(votes).T))
    return tuple(found)


def _rounded(values: object) -> list:
    return np.array(values, float).round(4).tolist()
