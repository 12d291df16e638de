"""Where questions share their classes: how common each is, and which ones each agent confuses.

The estimate is Dawid and Skene's (1979). Each agent's confusions are pulled towards those of an
agent that is as accurate and has no habit, so that only what its answers show counts as one.

Their model takes votes to be independent, and so takes a group of near copies for the truth. Here
each vote counts by its agent's novelty, so that such a group has about the say of one agent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array
from scipy.special import gammaln, softmax

from credax.selection.evidence.judges import Row

MIN_QUESTIONS = 20
"""Fewer questions with the same classes show no habits."""

MAX_CELLS = 250_000
"""Habits are not learnt past this many agents times the square of the classes."""

# Each true class starts with so many answers without habit. Fewer lets chance pass for a habit.
_PLAIN_ANSWERS = 8
# Habits count in full once they explain the votes better by so many nats a vote.
_CLEAR_GAIN = 0.02
_SWEEPS = 30

Confusions = Float[np.ndarray, "agents true said"]


@dataclass(frozen=True)
class Habits:
    """The `shares` of some `classes`. By agent, `confusions[true][said]` is a chance.

    `strength` runs from 0, where the votes look like those of agents without habits, to 1.
    """

    classes: tuple[str, ...]
    shares: Row
    confusions: dict[str, tuple[Row, ...]] = field(hash=False)
    strength: float = 1.0

    def __post_init__(self) -> None:
        rows = [self.shares, *(row for rows in self.confusions.values() for row in rows)]
        sizes = {*map(len, rows), *map(len, self.confusions.values())}
        if sizes != {len(self.classes)} or len(self.classes) < 2 or np.min(rows) <= 0:
            raise ValueError("habits need a chance above 0 for each class and pair of classes")

    @classmethod
    def of(
        cls,
        classes: tuple[str, ...],
        names: Sequence[str],
        novelty: Float[np.ndarray, " names"],
        votes: Int[np.ndarray, "3 votes"],
    ) -> "Habits":
        """Each of the `votes` has the number of its question, of its agent and of its class."""
        question = np.unique(votes[0], return_inverse=True)[1]
        voters, agent = np.unique(votes[1], return_inverse=True)
        agents, size = len(voters), len(classes)
        say = np.repeat(novelty[voters] / novelty[voters].mean(), size)[:, None]
        ones, questions = np.ones(len(question)), question.max() + 1
        said = csr_array((ones, (question, agent * size + votes[2])), (questions, agents * size))
        belief = said @ (say * np.tile(np.eye(size), (agents, 1))) / (said @ say)
        for _ in range(_SWEEPS):
            shares = (belief.sum(axis=0) + 1) / (questions + size)
            counts = (said.T @ belief).reshape(agents, size, size).swapaxes(1, 2)
            accuracy = (np.einsum("ayy->a", counts) + 1) / (counts.sum(axis=(1, 2)) + 1.5)
            plain = _without_habit(accuracy, size)
            rows = counts.sum(axis=2, keepdims=True) + _PLAIN_ANSWERS
            confusions = (counts + _PLAIN_ANSWERS * plain) / rows
            evidence = np.log(confusions).swapaxes(1, 2).reshape(-1, size)
            belief = softmax(said @ (say * evidence) + np.log(shares), axis=1)

        # The log of the Bayes factor for habits: a Dirichlet prior about `plain`, against `plain`.
        cells = gammaln(counts + _PLAIN_ANSWERS * plain) - gammaln(_PLAIN_ANSWERS * plain)
        gain = (cells - counts * np.log(plain)).sum() - (
            gammaln(rows) - gammaln(_PLAIN_ANSWERS)
        ).sum()
        # Classes that are not equally common are a habit of the questions.
        gain += questions * (shares @ np.log(shares * size)) - size
        strength = round(float(np.clip(gain / len(question) / _CLEAR_GAIN, 0, 1)), 4)

        def kept(chances: np.ndarray) -> tuple[float, ...]:
            return tuple(chances.round(4).clip(1e-4).tolist())

        own = zip(voters, confusions, strict=True)
        by_name = {names[at]: tuple(map(kept, chances)) for at, chances in own}
        return cls(classes, kept(shares), by_name, strength)

    @cached_property
    def evidence(self) -> dict[str, Float[np.ndarray, "agents_plus_1 said true"]]:
        """What a vote says of each class, in log-odds: by its agent's accuracy, and by its habits.

        The last agent stands for any that is not known, and says nothing.
        """
        size = len(self.classes)
        confusions = np.array(list(self.confusions.values())).reshape(-1, size, size)
        accuracy = np.einsum("ayy,y->a", confusions, self.shares).clip(0.01, 0.99)
        plain = np.log(_without_habit(accuracy, size))
        parts = {"accuracy": plain, "confusion": np.log(confusions) - plain}
        return {
            name: np.pad(
                (part - part.mean(1, keepdims=True)).swapaxes(1, 2), [(0, 1), (0, 0), (0, 0)]
            )
            for name, part in parts.items()
        }


def _without_habit(accuracy: Float[np.ndarray, " agents"], classes: int) -> Confusions:
    right = accuracy[:, None, None]
    return np.where(np.eye(classes, dtype=bool), right, (1 - right) / (classes - 1))
