"""Train the survey's network, and the prior's numbers for bare answers, with optax.

Bare answers make networks without loops, whose bounds have the closed form below. The centres are
fitted by log-loss. The spreads are fitted on centres that have not seen the panel's task, so that
the doubt covers a change of task.
"""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from benchmarks.trust.keys import EVEN, MOST_REPLIES, QUESTIONS, TASKS, Panel, draw, read_pool
from benchmarks.trust.simulated import independent_panel, simulated_pool
from credax.selection.calibration.parameters import UNSEEN_DOUBT
from credax.selection.evidence.agreement import NO_ANSWER, Features
from credax.selection.evidence.survey import MIN_QUESTIONS, Poll
from credax.selection.evidence.traits import GUESS_ODDS, TYPICAL_SIZE
from credax.selection.evidence.weighing import weigh
from credax.selection.intervals import DEVIATIONS, ceiling_gap, lowered

RECORDED, SIMULATED, INDEPENDENT = 5200, 1500, 700
CENTRE_STEPS, SPREAD_STEPS = 1500, 150
PANELS_A_SIMULATION = 3
LEAK, AGENT_SLOPE = 0.3, 0.06

# How far one panel lies from the prior, as standard deviations, besides the network's spreads.
DOUBT = {
    "candidate.bias": 0.2,
    "candidate.weights.unknown_panel": 0.5,
    "none.bias": 0.5,
    "none.weights.distinct_answers": 0.25,
    "none.weights.unknown_panel": 0.9,
}

_UNITS, _PAIR, _AGENT, _PANEL = 16, 20, 8, 11
_HIDDEN = {
    "pairs": _PAIR + 2 * _AGENT + _PANEL,
    "agents": _AGENT + 2 * _UNITS,
    "panel": _PANEL + 2 * _UNITS,
    "ranking": 2 * _UNITS,
}
_HEADS = {
    "rank": (_UNITS, 1),
    "level": (_AGENT + _PAIR + _PANEL, 1),
    "outcomes": (_PANEL + _PAIR, 3),
}
_SPREADS = {"spread": (2 + _PANEL, 1), "none_spread": (_PANEL + 1, 1)}
_START = {
    **dict.fromkeys(
        [f"candidate.weights.{name}" for name in ("same_answer", "allies")]
        + [
            f"{level}.weights.{name}"
            for level in ("candidate", "none")
            for name in ("guessing", "panel_size", "unknown_panel")
        ],
        0.0,
    ),
    "candidate.bias": 0.0,
    "none.bias": 0.0,
    "none.weights.distinct_answers": 1.2,
    "repeat": 0.4,
}
# The fold of the simulated tasks, which is never left out.
_MADE_UP = -1
_SURVEYED = (0, 0, 12, 20, 40, 60, 100, 200) + (QUESTIONS,) * 7
# The chance that a bare reply's one claim holds.
_STAND_IN = 0.996
_BANDS = np.array([0.05, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95])
# The interval score's α: about the share of bands that may miss. Less widens the bounds.
_MISSES = 0.33
# Less fits the recorded tasks better, and makes the weights erratic on a task unlike them.
_WEIGHT_DECAY = 0.3


class Prior(nnx.Module):
    """The layers that `weigh` applies, and the calibration's `numbers` that go with them."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        zeros = nnx.initializers.zeros
        hidden = {name: nnx.Linear(size, _UNITS, rngs=rngs) for name, size in _HIDDEN.items()}
        heads = {
            name: nnx.Linear(*shape, kernel_init=zeros, rngs=rngs)
            for name, shape in (_HEADS | _SPREADS).items()
        }
        self.layers = nnx.Dict(hidden | heads)
        self.numbers = nnx.Dict({name: nnx.Param(jnp.float32(x)) for name, x in _START.items()})

    def to_json(self) -> dict[str, Any]:
        def listed(values: nnx.Param) -> Any:
            return np.asarray(values[...], float).round(4).tolist()

        layers = {
            name: {"kernel": listed(layer.kernel), "bias": listed(layer.bias)}
            for name, layer in self.layers.items()
        }
        return {"layers": layers, "numbers": {k: listed(v) for k, v in self.numbers.items()}}


class Example(NamedTuple):
    """A panel, padded to `MOST_REPLIES`, with the features of its first `surveyed` questions."""

    features: Features
    surveyed: Any
    replies: Any
    agents: Any
    answers: Any
    gold: Any
    options: Any


def examples(pools: Path, seed: int = 0) -> tuple[Example, np.ndarray]:
    """Panels on the even-numbered questions, stacked, and the fold of each one's task."""
    rng = np.random.default_rng(seed)
    read = [read_pool(pools / "keys" / f"{task}.jsonl.gz").on(EVEN) for task in TASKS]
    shares, folds = np.array(list(TASKS.values())).T
    tasks = rng.choice(len(read), RECORDED, p=shares / shares.sum())
    made_up = (simulated_pool(rng) for _ in range(SIMULATED // PANELS_A_SIMULATION))
    sources = chain(
        (read[task] for task in tasks),
        (x for pool in made_up for x in [pool] * PANELS_A_SIMULATION),
    )
    drawn = [_example(draw(pool, rng), rng.choice(_SURVEYED)) for pool in sources]
    rng = np.random.default_rng(seed + 1)
    drawn += [_example(independent_panel(rng), rng.choice(_SURVEYED)) for _ in range(INDEPENDENT)]
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *drawn)
    return stacked, np.append(folds[tasks], np.full(SIMULATED + INDEPENDENT, _MADE_UP))


def _example(panel: Panel, surveyed: int) -> Example:
    poll = Poll.of(panel.on(slice(max(surveyed, MIN_QUESTIONS))).ballots())
    # Copies leave the panel, as they leave a run.
    seat = {int(name): at for at, name in enumerate(poll.names)}
    kept = [at for at, agent in enumerate(panel.agents) if agent in seat]

    def padded(array: Any, *axes: int, fill: int = 0) -> np.ndarray:
        room = [(0, (MOST_REPLIES - n) * (axis in axes)) for axis, n in enumerate(np.shape(array))]
        return np.pad(array, room, constant_values=fill)

    pair, partner, has_partner, agent, has_agent, of_panel = poll.agreement.features
    features = Features(
        pair=padded(pair, 0, 1).astype(np.float16),
        partner=padded(partner, 0, 1).astype(np.int8),
        has_partner=padded(has_partner, 0, 1),
        agent=padded(agent, 0),
        has_agent=padded(has_agent, 0),
        panel=of_panel,
    )
    return Example(
        features=features,
        surveyed=np.float32(surveyed),
        replies=np.float32(len(kept)),
        agents=padded([seat[panel.agents[at]] for at in kept], 0).astype(np.int8),
        answers=padded(panel.answers[:, kept], 1, fill=NO_ANSWER).astype(np.int8),
        gold=panel.gold.astype(np.int8),
        options=panel.options.astype(np.int8),
    )


def outcomes(prior: Prior, panel: Example) -> tuple[jax.Array, ...]:
    """By question and reply: the lower bound, centre and upper bound of its answer.

    The last array marks the first reply to give each answer.
    """
    number = {name: value[...] for name, value in prior.numbers.items()}
    weighed = weigh(prior.layers, panel.features, jnp)
    standing, spread, (none_offset, distinct_slope, allies_slope), none_spread = (
        part * (panel.surveyed > 0) for part in weighed
    )
    said = panel.answers != NO_ANSWER
    same = (panel.answers[:, :, None] == panel.answers[:, None, :]) & said[:, None, :]
    kin = (panel.agents[:, None] == panel.agents) & said[:, None, :]
    earlier = np.tri(MOST_REPLIES, k=-1, dtype=bool)
    first = said & ~(same & earlier).any(-1)
    allies = (same / jnp.maximum((same & kin).sum(-1), 1)[:, None, :]).sum(-1)
    answering = (said & ~(kin & earlier).any(-1)).sum(-1)
    log_distinct = jnp.log(jnp.maximum(first.sum(-1), 1))
    options = panel.options.astype(float)
    unknown = MIN_QUESTIONS / (MIN_QUESTIONS + panel.surveyed)

    def of_panel(level: str) -> jax.Array:
        traits = {
            "guessing": jnp.where(options > 1, jnp.maximum(options, 1) ** -0.5, 0),
            "panel_size": jnp.log(jnp.maximum(answering, 1) / TYPICAL_SIZE),
            "unknown_panel": unknown,
        }
        weighted = (number[f"{level}.weights.{name}"] * value for name, value in traits.items())
        return number[f"{level}.bias"] + sum(weighted)

    agreeing = (same.sum(-1) - 1) / jnp.maximum(panel.replies - 1, 1)
    others = 1 - 1 / jnp.maximum(answering, 1)[:, None]
    log_weight = (
        of_panel("candidate")[:, None]
        + standing[panel.agents]
        + number["candidate.weights.same_answer"] * agreeing
        + AGENT_SLOPE * (2 * agreeing - 1) * others
        + (number["candidate.weights.allies"] + allies_slope) * jnp.log(jnp.maximum(allies, 1))
        - jnp.log1p(jnp.maximum(kin.sum(-1) - 1, 0) * jnp.clip(number["repeat"], 0.01, 1))
    )
    left = jnp.maximum(options - first.sum(-1), 0.01)
    log_none = (
        of_panel("none")
        + none_offset
        + (number["none.weights.distinct_answers"] + distinct_slope) * log_distinct
        + jnp.where(options > 1, jnp.log(left / jnp.maximum(options - 1, 1)), 0)
    )
    log_none = jnp.where(options > 1, jnp.minimum(log_none, jnp.log(GUESS_ODDS * left)), log_none)

    reach = DEVIATIONS * jnp.sqrt(
        DOUBT["candidate.bias"] ** 2
        + (DOUBT["candidate.weights.unknown_panel"] * unknown) ** 2
        + UNSEEN_DOUBT["reliability."] ** 2
        + spread[panel.agents] ** 2
    )
    none_reach = DEVIATIONS * jnp.sqrt(
        DOUBT["none.bias"] ** 2
        + (DOUBT["none.weights.unknown_panel"] * unknown) ** 2
        + (DOUBT["none.weights.distinct_answers"] * log_distinct) ** 2
        + none_spread**2
    )

    def odds(side: int) -> tuple[jax.Array, jax.Array]:
        weight = jnp.exp(jnp.minimum(log_weight + side * reach, 2.2))
        log_idle = (same * jnp.log1p(_STAND_IN * jnp.expm1(-weight))[:, None, :]).sum(-1)
        of_answers = first * (jnp.exp(jnp.minimum(-log_idle, 25)) / (1 - LEAK) - 1)
        return of_answers, jnp.exp(log_none + side * none_reach)[:, None]

    (low, none_low), (middle, none), (high, none_high) = map(odds, (-1, 0, 1))
    rivals = 1 - np.eye(MOST_REPLIES, dtype=np.float32)
    lower = lowered(
        low / (low + high @ rivals + none_high), ceiling_gap(options, xp=jnp)[:, None], jnp
    )
    upper = high / (high + low @ rivals + none_low)
    return lower, middle / (middle.sum(-1, keepdims=True) + none), upper, first


def log_loss(prior: Prior, panels: Example) -> jax.Array:
    _, centre, _, _ = jax.vmap(lambda panel: outcomes(prior, panel))(panels)
    right = panels.answers == panels.gold[..., None]
    chance = jnp.where(right.any(-1), (centre * right).sum(-1), 1 - centre.sum(-1))
    return -jnp.log(jnp.maximum(chance, 0) + 1e-5).mean()


def interval_score(prior: Prior, panels: Example) -> jax.Array:
    """That of each panel's bands, on the arcsine scale, forgiving one standard error."""
    lower, _, upper, first = jax.vmap(lambda panel: outcomes(prior, panel))(panels)
    band = jnp.digitize((lower + upper) / 2, _BANDS)
    member = jax.nn.one_hot(band, len(_BANDS) + 1) * first[..., None]
    size = member.sum((1, 2)) + 1e-6
    low, high, right = (
        jnp.arcsin(jnp.sqrt(((member * x[..., None]).sum((1, 2)) / size).clip(1e-4, 1 - 1e-4)))
        for x in (lower, upper, panels.answers == panels.gold[..., None])
    )
    missed = jax.nn.relu(jnp.maximum(low - right, right - high) - 0.5 / jnp.sqrt(size))
    return (size * (high - low + 2 / _MISSES * missed)).sum() / size.sum()


def train(data: Example, folds: np.ndarray, seed: int = 0) -> dict[int | None, dict[str, Any]]:
    """The prior that has not seen each fold, and under None the one that has seen them all."""
    rng = np.random.default_rng(seed)
    graph, spreads, centre = nnx.split(Prior(nnx.Rngs(seed)), _is_spread, ...)
    recorded = sorted({fold for _, fold in TASKS.values()})
    among = {fold: np.flatnonzero(folds != fold) for fold in [*recorded, None]}

    def centre_batch(fold: int | None) -> Example:
        batch = _panels(data, rng.choice(among[fold], 48))
        rows = rng.integers(QUESTIONS, size=24)
        by_question = {name: getattr(batch, name)[:, rows] for name in Example._fields[-3:]}
        return batch._replace(**by_question)

    def spread_batch(fold: int | None) -> tuple[Any, Example]:
        unseen = rng.choice(folds[among[fold]])
        blind = centres[fold if unseen == _MADE_UP else unseen]
        return blind, _panels(data, rng.choice(np.flatnonzero(folds == unseen), 12))

    fit_centre = _trainer(lambda own, batch: log_loss(nnx.merge(graph, spreads, own), batch))
    centres = {fold: fit_centre(centre, centre_batch, fold, CENTRE_STEPS, 0.01) for fold in among}
    fit_spreads = _trainer(lambda own, b: interval_score(nnx.merge(graph, own, b[0]), b[1]))
    return {
        fold: nnx.merge(
            graph, fit_spreads(spreads, spread_batch, fold, SPREAD_STEPS, 0.05), centres[fold]
        ).to_json()
        for fold in among
    }


def priors(pools: Path) -> dict[int | None, dict[str, Any]]:
    """`train` on the pools of keys, which lie in the folder of pools."""
    return train(*examples(pools))


def _is_spread(path: tuple, _: Any) -> bool:
    return path[1] in _SPREADS


def _panels(data: Example, chosen: np.ndarray) -> Example:
    return jax.tree.map(lambda part: part[chosen], data)


def _trainer(loss: Callable[[Any, Any], jax.Array]) -> Callable[..., Any]:
    """AdamW on `loss(state, batch)`, compiled once for all the folds."""

    def kernels(state: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf.ndim == 2, state)

    optimiser = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.scale_by_adam(b2=0.99),
        optax.add_decayed_weights(_WEIGHT_DECAY, kernels),
    )

    @jax.jit
    def step(state: Any, moments: Any, batch: Any, rate: float) -> tuple[Any, Any]:
        updates, moments = optimiser.update(jax.grad(loss)(state, batch), moments, state)
        return optax.apply_updates(state, optax.tree.scale(-rate, updates)), moments

    def fit(state: Any, batch: Callable[[Any], Any], fold: Any, steps: int, rate: float) -> Any:
        moments = optimiser.init(state)
        for done in range(steps):
            slowed = rate * min(1, 2 * (1 - done / steps) + 0.01)
            state, moments = step(state, moments, batch(fold), slowed)
        return state

    return fit
