"""Made-up tasks, which give the prior far more kinds of task than the eight recorded ones.

Each agent gives the answer that appeals to it most. The right answer appeals by the agent's skill
and the question's ease. Any answer also appeals by chance: to all the agents, to one family, and
to one agent. Where the answers are classes, an agent may favour some.
"""

import numpy as np

from benchmarks.trust.keys import QUESTIONS, Panel

_AGENTS, _FAMILIES = 16, 5
_OPTIONS = (0, 0, 0, 0, 0, 2, 2, 2, 3, 3, 4, 4, 5, 7, 10)
# An open question has so many answers that somebody might give.
_OPEN_ANSWERS = (4, 8, 16, 64)


def simulated_pool(rng: np.random.Generator) -> Panel:
    """A new task with its agents, each of which is numbered by its family."""
    options, questions = rng.choice(_OPTIONS), 2 * QUESTIONS
    size = options or rng.choice(_OPEN_ANSWERS)
    family = rng.integers(_FAMILIES, size=_AGENTS)
    are_classes = options and rng.random() < 0.5
    shares = rng.dirichlet(np.full(size, 3 if are_classes else 1000))
    gold = rng.choice(size, questions, p=shares)

    # From 0, where agents share neither hard questions nor wrong answers, to what models share.
    sharing = rng.choice([0, rng.uniform(0, 1), rng.uniform(0.7, 1.4)], p=[0.35, 0.25, 0.4])
    to_all = sharing * rng.uniform(0.4, 1.1) * rng.normal(size=(questions, 1, size))
    to_kin = rng.normal(size=(questions, _FAMILIES, size))[:, family]
    to_kin *= sharing * rng.uniform(0.1, 1, _FAMILIES)[family, None]
    to_one = rng.normal(size=(questions, _AGENTS, size))
    appeal = to_all + to_kin + rng.uniform(0.7, 1.3, (_AGENTS, 1)) * to_one
    if are_classes:
        appeal += rng.exponential(0.5, (_AGENTS, 1)) * rng.normal(size=(_AGENTS, size))

    level = rng.uniform(0.8, 3) + 0.5 * np.log(size / 2)
    skill = level * np.exp(rng.uniform(0.1, 0.6) * rng.normal(size=_AGENTS) - 0.1)
    ease = sharing * rng.uniform(0.3, 1.8) * rng.normal(size=(questions, 1))
    appeal[np.arange(questions), :, gold] += np.maximum(skill + ease, -1.0 * (not options))
    # People would not all agree with a gold either.
    disputed = rng.random(questions) < sharing * rng.uniform(0, 0.2) * are_classes
    gold = np.where(disputed, rng.choice(size, questions, p=shares), gold)
    return Panel(appeal.argmax(axis=2), family, gold, np.full(questions, options))


def independent_panel(rng: np.random.Generator) -> Panel:
    """Agents whose errors have nothing in common, so that their agreement means all it can."""
    size, agents = rng.choice([2, 3, 4, 4, 5, 10, 10, 30, 100]), rng.integers(3, 9)
    accuracy = rng.uniform(rng.uniform(1 / size + 0.1, 0.7), rng.uniform(0.7, 0.97), agents)
    gold = rng.integers(size, size=QUESTIONS)
    wrong = (gold[:, None] + rng.integers(1, size, (QUESTIONS, agents))) % size
    answers = np.where(rng.random(wrong.shape) < accuracy, gold[:, None], wrong)
    is_open = size > 10 or (size > 3 and rng.random() < 0.5)
    return Panel(answers, np.arange(agents), gold, np.full(QUESTIONS, 0 if is_open else size))
