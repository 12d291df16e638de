"""Who agrees with whom, and when: the features by which a panel is weighed without labels.

If agents i and j are right with the chances u_i and u_j, and seldom wrong in the same way, they
agree at a rate of about u_i · u_j. The logit of u is an agent's *skill*. Copies and families agree
more than that, and give themselves away by agreeing against everybody else.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

NOBODY = NO_ANSWER = -1

# Each agent is described by its pairs with so many others, those whom it met most often.
_PARTNERS = 64
# Pairs of replies are counted so many at a time, which bounds the memory.
_PAIRS_AT_ONCE = 2**18
# Every pair of agents starts as if it had agreed at this rate on so many questions.
_TYPICAL_RATE, _TYPICAL_QUESTIONS = 0.5, 5
# Agreement cannot tell apart agents who are better or worse than this.
_LEAST_CHANCE, _MOST_CHANCE = 0.05, 0.98
_SKILL_SWEEPS, _FAVOURITES = 40, 10
# Two agents repeat each other by this power of their agreement. A lower one takes more of the
# agreement that comes from being right for repetition.
_REPETITION = 2

Seats = Int[np.ndarray, "questions seats"]


class Table(NamedTuple):
    """One answer for each agent that was asked, by number. Equal answers have equal numbers.

    Where a question `has_classes`, its answers mean what they mean on the others. A mere letter
    does not, so one that is nearly always right is no reason to doubt those who give it.
    """

    agents: Seats
    answers: Seats
    options: Int[np.ndarray, " questions"]
    has_classes: Bool[np.ndarray, " questions"]

    def meetings(self, where: np.ndarray | bool = True, alike: bool = False) -> csr_array:
        """For each two agents, on how many questions both answered, or answered `alike`."""
        question, seat = np.nonzero((self.answers != NO_ANSWER) & where)
        event = question * (self.answers.max() + 1) + alike * self.answers[question, seat]
        row, agent = np.unique(event, return_inverse=True)[1], self.agents[question, seat]
        shape = len(row) + 1, self.agents.max() + 1
        present = csr_array((np.ones(len(row)), (row, agent)), shape)
        return csr_array(present.T @ present)


class Features(NamedTuple):
    """What the network reads. `pair[i, k]` describes agent i and `partner[i, k]`, both ways."""

    pair: Float[np.ndarray, "agents partners 20"]
    partner: Int[np.ndarray, "agents partners"]
    has_partner: Float[np.ndarray, "agents partners"]
    agent: Float[np.ndarray, "agents 8"]
    has_agent: Float[np.ndarray, " agents"]
    panel: Float[np.ndarray, "11"]


class Agreement(NamedTuple):
    """A panel's features, and for each agent its skill and whom it agrees with most, how often.

    An agent's `novelty` is 1 over the number of those who say what it says, itself included.
    """

    features: Features
    skill: Float[np.ndarray, " agents"]
    novelty: Float[np.ndarray, " agents"]
    closest: Int[np.ndarray, " agents"]
    likeness: Float[np.ndarray, " agents"]


def compare(table: Table, own_agreement: float = _TYPICAL_RATE) -> Agreement:
    """Compare the agents. One that met nobody is judged by how its `own` samples agree."""
    agents = table.agents.max() + 1
    met = table.meetings().tocoo()
    keys = np.sort((met.row.astype(int) * agents + met.col)[met.row != met.col])
    first, second = np.divmod(keys, agents)
    favourites = _favourites(table)
    of_pairs, of_agents = _count(table, keys, (favourites[first] * favourites[second]).sum(axis=1))

    agreement = _rate(of_pairs["beyond_chance"], of_pairs["met"], _TYPICAL_RATE, _TYPICAL_QUESTIONS)
    chance = _chances(first, second, agreement, of_pairs["met"], agents, own_agreement)
    skill = _logit(chance)
    overlap = of_pairs["met"] / of_agents["answered"][first]
    novelty = 1 / (1 + np.bincount(first, overlap * agreement.clip(0) ** _REPETITION, agents))
    one_way = _pair_features(of_pairs, agreement, chance[first] * chance[second])
    both_ways = np.hstack([one_way, one_way[keys.searchsorted(second * agents + first)]])

    # Row i lists the pairs of agent i. The place after the last pair stands for none.
    order = np.lexsort((-of_pairs["met"], first))
    column = np.arange(len(keys)) - first.searchsorted(first)
    listed = column < _PARTNERS
    pairs = np.full((agents, column[listed].max(initial=0) + 1), len(keys))
    pairs[first[listed], column[listed]] = order[listed]
    partner = np.append(second, NOBODY)[pairs]
    closest = pairs[np.arange(agents), np.append(agreement, -1)[pairs].argmax(axis=1)]

    features = Features(
        pair=np.pad(both_ways, ((0, 1), (0, 0)))[pairs],
        partner=partner,
        has_partner=(partner != NOBODY).astype(np.float32),
        agent=_agent_features(
            of_agents, skill, novelty, favourites, np.append(agreement, 0.5)[closest]
        ),
        has_agent=np.ones(agents, np.float32),
        panel=_panel_features(table, of_agents, skill, favourites),
    )
    likeness = np.append(of_pairs["same"] / of_pairs["met"], 0)[closest]
    return Agreement(features, skill, novelty, np.append(second, NOBODY)[closest], likeness)


Counts = dict[str, np.ndarray]


def _count(table: Table, keys: np.ndarray, by_luck: np.ndarray) -> tuple[Counts, Counts]:
    """Sums over the questions, for each ordered pair that met and for each agent.

    Given classes, a pair would agree `by_luck` so often even if neither read the question.
    """
    agents = table.agents.max() + 1
    of_pairs: Counts = defaultdict(lambda: np.zeros(len(keys)))
    of_agents: Counts = defaultdict(lambda: np.zeros(agents))
    seats = table.agents.shape[1]
    step = max(1, _PAIRS_AT_ONCE // seats**2)
    for start in range(0, len(table.agents), step):
        who, answers, options, has_classes = (part[start : start + step] for part in table)
        said = answers != NO_ANSWER
        met = said[:, :, None] & said[:, None, :] & ~np.eye(seats, dtype=bool)
        agree = met & (answers[:, :, None] == answers[:, None, :])
        allies, panel = agree.sum(axis=2), said.sum(axis=1)
        agreeing = allies.sum(axis=1) / 2

        # A question's *ease* is the share of the other agents' pairs that agree on it.
        q, i, j = np.nonzero(met)
        pair = keys.searchsorted(who[q, i] * agents + who[q, j])
        same, others = agree[q, i, j] * 1.0, panel[q] - 2
        guess = np.maximum(_guessing(options)[q], by_luck[pair] * has_classes[q])
        ease = _share_of_pairs(agreeing[q] - allies[q, i] - allies[q, j] + same, others)
        for_i, for_j = ((allies[q, seat] - same) / np.maximum(others, 1) for seat in (i, j))
        events = {
            "met": np.ones(len(q)),
            "same": same,
            "beyond_chance": (same - guess) / (1 - guess),
            "easy": ease,
            "same_easy": same * ease,
            "alone": for_i == 0,
            "same_alone": same * (for_i == 0),
            "alone_easy": ease * (for_i == 0),
            "same_alone_easy": same * ease * (for_i == 0),
            "won": (1 - same) * for_i,
            "won_easy": (1 - same) * for_i * ease,
            "confirmed": for_j,
            "missed": (1 - same) * for_j,
        }
        for name, values in events.items():
            of_pairs[name] += np.bincount(pair, values, len(keys))

        q, i = np.nonzero(who != NOBODY)
        answered, backed = said[q, i], allies[q, i] > 0
        largest, present = allies.max(axis=1)[q] + 1, np.maximum(panel[q], 1)
        ease = _share_of_pairs(agreeing[q] - allies[q, i], panel[q] - 1)
        events = {
            "asked": np.ones(len(q)),
            "answered": answered,
            "easy": answered * ease**2,
            "alone_easy": answered * ease**2 * ~backed,
            "hard": answered * (1 - ease) ** 2,
            "backed_hard": answered * (1 - ease) ** 2 * backed,
            # Outside the largest group, how many pairs there are, and how many of them agree.
            "stray_pairs": (answered * (largest > 1) * _pairs(panel[q] - largest)) / present,
            "stray_alike": (answered * (agreeing[q] - _pairs(largest))) / present,
            "distinct": answered / (1 + allies[q, i]),
            "unanimous": answered * (allies[q, i] == panel[q] - 1) / present,
        }
        for name, values in events.items():
            of_agents[name] += np.bincount(who[q, i], values, agents)
    return of_pairs, of_agents


def _chances(
    first: np.ndarray, second: np.ndarray, rates: np.ndarray, met: np.ndarray, n: int, own: float
) -> Float[np.ndarray, " agents"]:
    """The u whose products are nearest to the rates, by least squares on the logs.

    A pair that met more often has more say. Two agents alone cannot be told apart.
    """
    log_rates = np.log(np.maximum(rates, _LEAST_CHANCE**2))
    say = met / np.bincount(first, met, n)[first]
    logs = np.full(n, np.log(max(own, _LEAST_CHANCE**2)) / 2)
    for _ in range(_SKILL_SWEEPS):
        logs += np.bincount(first, say * (log_rates - logs[first] - logs[second]), n) / 2
    return np.exp(logs).clip(_LEAST_CHANCE, _MOST_CHANCE)


def _pair_features(n: Counts, agreement: np.ndarray, expected: np.ndarray) -> np.ndarray:
    near = 0.01 + 0.98 * _rate(n["same"], n["met"], 0.5, 1)
    far = 1 - near
    features = [
        _logit(agreement) / 2,
        3 * (agreement - expected),
        # How much more they agree on easy questions, and on hard ones.
        _logit(_rate(n["same_easy"], n["easy"], near)) - _logit(near),
        _logit(_rate(n["same"] - n["same_easy"], n["met"] - n["easy"], near)) - _logit(near),
        # The second follows the first against a consensus, and wherever nobody else does.
        _logit(_rate(n["same_alone_easy"], n["alone_easy"], 0.3)) / 2,
        _logit(_rate(n["same_alone"], n["alone"], 0.3)) / 2,
        # Where they differ, the others side with the first.
        _logit(_rate(n["won"], n["met"] - n["same"], 0.35)),
        _logit(_rate(n["won_easy"], n["easy"] - n["same_easy"], 0.35)),
        np.log(far * len(far) / (far.sum() + 1e-3)),
        # The first misses the answers of the second that others confirm.
        _logit(_rate(n["missed"], n["confirmed"], far)) - _logit(far),
    ]
    return np.stack(features, axis=1, dtype=np.float32)


def _agent_features(
    n: Counts, skill: np.ndarray, novelty: np.ndarray, favourites: np.ndarray, closest: np.ndarray
) -> np.ndarray:
    misses = _logit(_rate(n["alone_easy"], n["easy"], 0.2))
    matches = _logit(_rate(n["backed_hard"], n["hard"], 0.5))
    features = [
        skill - skill.mean(),
        skill.max() - skill,
        2 * (1 - n["answered"] / np.maximum(n["asked"], 1)),
        misses - misses.mean(),
        matches - matches.mean(),
        3 * np.abs(favourites - favourites.mean(axis=0)).sum(axis=1),
        2 * np.log(novelty / novelty.mean()),
        _logit(closest) / 2,
    ]
    return np.stack(features, axis=1, dtype=np.float32)


def _favourites(table: Table) -> Float[np.ndarray, "agents options"]:
    """The share of each agent's choices that goes to each of the commonest options."""
    chose = (table.answers != NO_ANSWER) & (table.options[:, None] > 1)
    agents, who, answers = table.agents.max() + 1, table.agents[chose], table.answers[chose]
    options, counts = np.unique(answers, return_counts=True)
    commonest = options[np.argsort(-counts, stable=True)[:_FAVOURITES]]
    uses = np.ones((agents, len(commonest)))
    np.add.at(uses, who, answers[:, None] == commonest)
    return uses / (np.bincount(who, minlength=agents)[:, None] + len(commonest) + 1)


def _panel_features(
    table: Table, n: Counts, skill: np.ndarray, favourites: np.ndarray
) -> np.ndarray:
    questions, alone = len(table.agents), len(skill) == 1
    luck = _guessing(table.options).mean()
    # About how often two wrong answers of models are the same.
    usually_alike = 0.2 + 0.8 * luck / (1 - luck)
    stray_alike = _rate(n["stray_alike"].sum(), n["stray_pairs"].sum(), usually_alike)
    features = [
        np.log(n["asked"].sum() / questions / 4),
        luck**0.5,
        3 / max(n["asked"].mean(), 9) ** 0.5,
        skill.mean() - 0.8,
        skill.max() - skill.mean(),
        0.0 if alone else _logit(n["unanimous"].sum() / questions) / 2,
        np.log(max(n["distinct"].sum() / questions, 1)),
        max(-0.5 - skill.mean(), 0),
        alone,
        # Errors that coincide less than usual are independent. More than usual shows nothing.
        min(_logit(stray_alike) - _logit(usually_alike), 0),
        # How much likelier than among equally common options it is to agree by luck.
        2 * max((favourites.mean(axis=0) ** 2).sum() - luck, 0) * table.has_classes.mean(),
    ]
    return np.array(features, np.float32)


def _guessing(options: np.ndarray) -> np.ndarray:
    return np.where(options > 1, 1 / np.maximum(options, 1), 0)


def _pairs(agents: np.ndarray) -> np.ndarray:
    return agents * (agents - 1) / 2


def _share_of_pairs(pairs: np.ndarray, agents: np.ndarray) -> np.ndarray:
    return np.where(agents > 1, pairs / np.maximum(_pairs(agents), 1), 1)


def _rate(
    events: np.ndarray, trials: np.ndarray, prior: np.ndarray | float, worth: int = 3
) -> np.ndarray:
    """A share that starts at `prior`, which is `worth` so many trials."""
    return (events + worth * prior) / (trials + worth)


def _logit(share: np.ndarray) -> np.ndarray:
    share = np.clip(share, 0.004, 0.996)
    return np.log(share / (1 - share))
