"""The pools that hold only each agent's final answers, and the panels drawn from them."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from credax.selection.case import Ballot
from credax.selection.evidence.agreement import NO_ANSWER

# For each task, its share of the training panels and its fold. A fold is left out as a whole.
TASKS = {
    "wide_gsm8k": (11, 0),
    "llmbar": (5, 0),
    "wide_math": (12, 1),
    "aime": (2, 1),
    "wide_crux": (12, 2),
    "gpqa": (6, 2),
    "wide_mmlupro": (14, 3),
    "numersense": (2, 3),
}
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)
MOST_REPLIES, QUESTIONS = 12, 300

_SIZES = [1, 2, 2, 2, 10, 10, 12, 12] + [3, 3, 4, 4, 5, 5, 6, 7, 8] * 4
_SORTS = {"random": 0.5, "family": 0.18, "clique": 0.07, "copies": 0.16, "samples": 0.09}


class Panel(NamedTuple):
    """`answers[question, reply]` by number, each reply's agent, and each question's gold.

    Where a question has `options`, an answer's number is the position of its option.
    """

    answers: np.ndarray
    agents: np.ndarray
    gold: np.ndarray
    options: np.ndarray

    def on(self, questions: np.ndarray | slice) -> "Panel":
        answers, gold = self.answers[questions], self.gold[questions]
        return Panel(answers, self.agents, gold, self.options[questions])

    def of(self, answers: np.ndarray) -> "Panel":
        """The same questions, with one agent for each column of `answers`."""
        return self._replace(answers=answers, agents=np.arange(answers.shape[1]))

    @property
    def right(self) -> np.ndarray:
        return self.answers == self.gold[:, None]

    def ballots(self) -> list[Ballot]:
        ballots, names = [], [f"{agent:02}" for agent in self.agents]
        for answers, options in zip(self.answers.tolist(), self.options.tolist(), strict=True):
            votes: dict[str, list[str | None]] = {}
            for name, answer in zip(names, answers, strict=True):
                votes.setdefault(name, []).append(None if answer == NO_ANSWER else str(answer))
            ballots.append(Ballot(votes, options, {}, {}))
        return ballots


def read_lines(path: Path) -> list[dict]:
    return list(map(json.loads, gzip.decompress(path.read_bytes()).splitlines()))


def read_pool(path: Path) -> Panel:
    """All of a pool's agents. Each is numbered by its family, as `draw` expects."""
    answers, golds, options = [], [], []
    for row in read_lines(path):
        number = {choice: at for at, choice in enumerate(row["choices"] or [row["gold"]])}
        keys = [candidate["key"] for candidate in row["candidates"]]
        answers.append(
            [NO_ANSWER if key is None else number.setdefault(key, len(number)) for key in keys]
        )
        golds.append(number[row["gold"]])
        options.append(len(row["choices"] or ()))
    families = np.unique([each["family"] for each in row["candidates"]], return_inverse=True)[1]
    return Panel(np.array(answers), families, np.array(golds), np.array(options))


def draw(pool: Panel, rng: np.random.Generator) -> Panel:
    """A panel of any sort to train on, disguised so that the network cannot tell its task."""
    ease = pool.right.mean(axis=1)
    tilt = np.exp(rng.normal(0.3, 1) * (ease - ease.mean()) / ease.std() * (rng.random() < 0.5))
    tilted = pool.on(rng.choice(len(ease), 4 * QUESTIONS, p=tilt / tilt.sum()))
    sort = rng.choice(list(_SORTS), p=list(_SORTS.values()))
    panel = _disguised(of_sort(tilted, sort, rng), rng)

    # Some people run only the questions on which their models disagree.
    unanimous = (panel.answers == panel.answers[:, :1]).all(axis=1)
    postponed = unanimous & (rng.random(len(unanimous)) < rng.choice([0] * 12 + [0.8, 1]))
    return panel.on(rng.permutation(np.argsort(postponed, stable=True)[:QUESTIONS]))


def of_sort(pool: Panel, sort: str, rng: np.random.Generator) -> Panel:
    """Agents at random, or a sort of panel whose agreement misleads."""
    accuracy, order = pool.right.mean(axis=0), rng.permutation(len(pool.agents))
    if sort == "copies":
        chosen = order[: rng.choice([1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6])]
        copied = chosen[accuracy[chosen].argmin() if rng.random() < 0.5 else 0]
        shares = rng.uniform(0.5, 0.99, rng.choice([1, 2, 2, 3]))
        return with_copies(pool, chosen, copied, shares, rng)
    large = [name for name in np.unique(pool.agents) if (pool.agents == name).sum() >= 3]
    if sort == "random" or not large:
        return pool.of(pool.answers[:, order[: rng.choice(_SIZES)]])

    is_kin = pool.agents[order] == rng.choice(large)
    kin, rest = order[is_kin], order[~is_kin]
    rest = rest[np.sort(np.unique(pool.agents[rest], return_index=True)[1])]
    if sort == "samples":
        # Kin of like strength stand in for one model's samples, on tasks that have none.
        alike = kin[abs(accuracy[kin] - accuracy[kin[0]]) < 0.1][: rng.integers(2, 11)]
        others = rest[: rng.choice([0, 0, 0, 1, 2])]
        agents = np.array([0] * len(alike) + list(range(1, len(others) + 1)))
        return pool._replace(answers=pool.answers[:, [*alike, *others]], agents=agents)
    if sort == "clique":
        stronger = rest[accuracy[rest] > accuracy[kin[:3]].max() + 0.05]
        return pool.of(pool.answers[:, [*kin[:3], *stronger[: rng.integers(1, 3)]]])
    return pool.of(pool.answers[:, [*kin[: rng.integers(2, 7)], *rest[: rng.integers(4)]]])


def with_copies(
    pool: Panel, chosen: np.ndarray, copied: int, shares: np.ndarray, rng: np.random.Generator
) -> Panel:
    """The `chosen` agents, and others who repeat `copied` on these `shares` of the questions.

    Elsewhere a copy answers as an agent outside the panel does, mostly one of like strength.
    """
    accuracy = pool.right.mean(axis=0)
    outside = [at for at in np.argsort(abs(accuracy - accuracy[copied])) if at not in chosen]
    copies = [
        np.where(
            rng.random(len(pool.gold)) < share,
            pool.answers[:, copied],
            pool.answers[:, rng.choice(outside[: rng.choice([4, 4, len(outside)])])],
        )
        for share in shares
    ]
    return pool.of(np.column_stack([pool.answers[:, chosen], *copies]))


def _disguised(panel: Panel, rng: np.random.Generator) -> Panel:
    """Fewer or hidden options, a favourite option, mere guessing, and missing answers."""
    answers, agents, gold, options = panel
    (questions, replies), lot, fewer = answers.shape, rng.random(), rng.choice([2, 2, 2, 3, 4, 5])
    if lot < 0.35 and not 0 < options.max() <= fewer:
        gold, shape = rng.integers(fewer, size=questions), (questions, answers.max() + 1)
        wrong = (gold[:, None] + rng.integers(1, fewer, shape)) % fewer
        stays_wrong = rng.random(shape) < rng.choice([0.4, 0.7, 1])
        becomes = np.where(stays_wrong, wrong, rng.integers(fewer, size=shape))
        renumbered = np.where(panel.right, gold[:, None], np.take_along_axis(becomes, answers, 1))
        answers = np.where(answers == NO_ANSWER, NO_ANSWER, renumbered)
        options = np.full(questions, fewer)
    elif lot > 0.95:
        options = 0 * options
    if options.min() and rng.random() < 0.15:
        answers[rng.random(questions) < rng.uniform(0.1, 1), rng.integers(replies)] = 0
    if options.min() and replies <= 4 and rng.random() < 0.06:
        guesses = rng.integers(options[:, None], size=answers.shape)
        answers = np.where(rng.random(answers.shape) < rng.uniform(0.6, 1), guesses, answers)
    if rng.random() < 0.15:
        answers[rng.random(answers.shape) < 0.3 * rng.random(replies) ** 3] = NO_ANSWER
    return Panel(answers, agents, gold, options)
