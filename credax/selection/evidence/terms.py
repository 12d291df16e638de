"""All the evidence on some questions, as terms: an item, the name of a number, and its multiplier.

An item's centre is the sum of its terms. The items are the edges' constants, the candidates, the
claims, each question's "none of these", and the classes of the questions that have habits.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from credax.selection.evidence.habits import Habits
from credax.selection.evidence.survey import Standing
from credax.selection.evidence.traits import Replies


class Terms:
    """Three columns that grow. A term's `name` is its position among the `names`."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}
        self._parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]

    def add(
        self, names: Sequence[str], which: ArrayLike, items: ArrayLike, values: ArrayLike
    ) -> None:
        """Add terms, given as arrays that broadcast. `which` has positions in `names`."""
        known = np.array([self.names.setdefault(name, len(self.names)) for name in names], int)
        name, item, value = (x.ravel() for x in np.broadcast_arrays(which, items, values))
        kept = np.flatnonzero(value)
        self._parts.append((item[kept].astype(int), known[name[kept].astype(int)], value[kept]))

    def add_each(self, names: Sequence[str], items: ArrayLike, values: ArrayLike) -> None:
        """Add terms that each come with their name."""
        distinct: dict[str, int] = {}
        which = [distinct.setdefault(name, len(distinct)) for name in names]
        self.add(list(distinct), which, items, values)

    def add_columns(self, level: str, first: int, columns: Mapping[str, np.ndarray]) -> None:
        """Add the bias and the features of the items from `first` on."""
        values = np.array(list(columns.values()), float)
        items = first + np.arange(values.shape[1])
        names = [f"{level}.weights.{name}" for name in columns]
        self.add(names, np.arange(len(names))[:, None], items, values)
        self.add([f"{level}.bias"], 0, items, 1.0)

    def add_features(
        self, level: str, first: int, features: Iterable[Mapping[str, float]], but: Collection[str]
    ) -> None:
        """As `add_columns`, with a mapping for each item."""
        terms = [
            (f"{level}.weights.{name}", item, value)
            for item, own in enumerate(features, first)
            for name, value in own.items()
            if name not in but
        ]
        if terms:
            self.add_each(*zip(*terms, strict=True))

    def columns(self) -> tuple[np.ndarray, ...]:
        """Each term's item, name and value."""
        return tuple(map(np.concatenate, zip(*self._parts, strict=True)))


class Classes(NamedTuple):
    """For each class of each question with habits: the question, and the class's outcome."""

    question: Int[np.ndarray, " classes"]
    outcome: Int[np.ndarray, " classes"]


def add_habits(terms: Terms, first: int, replies: Replies, fitted: Collection[str]) -> Classes:
    """Add an item for each class. A class that no reply gives belongs to "none of these".

    `fitted` are the names of the calibration's numbers for habits.
    """
    sharing = defaultdict(list)
    for question, heard in enumerate(replies.heard):
        # Where the votes show no habits, only labels can give the classes a say.
        if (
            fitted
            and (own := heard.habits)
            and (own.strength or f"class {own.classes[0]}" in fitted)
        ):
            sharing[id(heard.habits)].append(question)
    found = [Classes(np.zeros(0, int), np.zeros(0, int))]
    for questions in sharing.values():
        found.append(_add_classes(terms, first, replies, np.array(questions), fitted))
        first += len(found[-1].question)
    return Classes(*map(np.concatenate, zip(*found, strict=True)))


def _add_classes(
    terms: Terms, first: int, replies: Replies, questions: np.ndarray, fitted: Collection[str]
) -> Classes:
    """The same, for questions with the same classes."""
    habits: Habits = replies.heard[questions[0]].habits
    size, number = len(habits.classes), {name: at for at, name in enumerate(habits.classes)}
    agents = {name: at for at, name in enumerate(habits.confusions)}
    votes = [
        (at, agents.get(replies.names[at], len(agents)), number[name])
        for at in np.flatnonzero(np.isin(replies.question, questions) & (replies.answer >= 0))
        if (name := replies.heard[replies.question[at]].classes.get(replies.readings[at].answer))
    ]
    reply, agent, said = np.array(votes, int).reshape(-1, 3).T
    row, share = questions.searchsorted(replies.question[reply]), replies.share_of_vote[reply, None]
    items = first + np.arange(len(questions) * size).reshape(-1, size)

    standings = replies.heard[questions[0]].survey.standings
    say = np.array([standings.get(name, Standing()).novelty for name in [*agents, ""]])[agent, None]
    strength = habits.strength
    for name, evidence in habits.evidence.items():
        terms.add([f"habits.{name}"], 0, items[row], strength * say * share * evidence[agent, said])
    log_shares = np.log(habits.shares)
    terms.add(["habits.frequency"], 0, items, strength * (log_shares - log_shares.mean()))
    # Until labels tell of the classes, they are only as doubtful as the panel has habits.
    doubted = 1.0 if f"class {habits.classes[0]}" in fitted else strength
    terms.add([f"habits.class {name}" for name in habits.classes], np.arange(size), items, doubted)

    # What labels add for one agent's vote, by the class that it names and the true one.
    known = agent < len(agents)
    cells, cell = np.unique((agent * size + said)[known], return_inverse=True)
    speakers = list(agents)
    names = [
        f"habits.vote of {speakers[each // size]} for {habits.classes[each % size]}, if {true}"
        for each in cells
        for true in habits.classes
    ]
    which = cell[:, None] * size + np.arange(size)
    terms.add(names, which, items[row[known]], (np.sqrt(say) * share)[known])

    outcome = np.repeat(replies.outcomes.cumsum()[questions, None] - 1, size, axis=1)
    outcome[row, said] = replies.answer[reply]
    return Classes(questions.repeat(size), outcome.ravel())
