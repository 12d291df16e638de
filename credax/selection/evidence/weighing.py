"""A small network that turns a panel's agreement into weights and doubt.

`python -m benchmarks.bundled` trains its layers as a Flax module. A run applies them in NumPy,
which spares it the compiler.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from credax.plumbing.data import MODELS
from credax.selection.evidence.agreement import Features

BUNDLED = MODELS / "prior" / "network.json"

Layers = Mapping[str, Callable[[Any], Any]]
"""Linear layers by name."""


class Weighed(NamedTuple):
    """The network's view of a panel.

    Attributes:
        standing: Each agent's log-weight.
        spread: The standard deviation that each log-weight gets beyond the usual.
        panel: What is added to the log-odds of "none of these", to their slope in the log of the
            distinct answers, and to a log-weight's slope in the log of its allies.
        none_spread: As `spread`, for "none of these".
    """

    standing: Any
    spread: Any
    panel: Any
    none_spread: Any


def weigh(layers: Layers, features: Features, xp: ModuleType = np) -> Weighed:
    """Pool each agent's pairs, then the agents, and rank each agent beside that summary."""
    pair, partner, has_partner, agent, has_agent, panel = features

    def hidden(name: str, *parts: Any) -> Any:
        return xp.maximum(layers[name](beside(*parts)), 0)

    def beside(first: Any, *rest: Any) -> Any:
        rest = tuple(xp.broadcast_to(part, (*first.shape[:-1], part.shape[-1])) for part in rest)
        return xp.concatenate([first, *rest], axis=-1)

    def mean(values: Any, has: Any) -> Any:
        return (values * has[..., None]).sum(-2) / xp.maximum(has.sum(-1), 1)[..., None]

    def most(values: Any, has: Any) -> Any:
        return (values * has[..., None]).max(-2)

    edges = hidden("pairs", pair, agent[:, None], agent[partner], panel)
    nodes = hidden("agents", agent, mean(edges, has_partner), most(edges, has_partner))
    summary = hidden("panel", panel, mean(nodes, has_agent), most(nodes, has_agent))
    rank = layers["rank"](hidden("ranking", nodes, summary))

    # The hidden layers only rank. Given a say in the common level, they learn to recognise tasks.
    typical_pair = mean(pair, has_partner)
    level = layers["level"](beside(agent, typical_pair, panel))
    standing = xp.clip(level + rank - mean(rank, has_agent), -6, 2.5)
    of_panel = beside(panel, mean(typical_pair, has_agent))

    trailing = xp.where(has_agent[:, None] > 0, standing, -6).max() - standing
    likeness = agent[:, -1:]
    spread = layers["spread"](beside(trailing, likeness, panel))
    none_spread = layers["none_spread"](beside(panel, most(likeness, has_agent)))
    return Weighed(
        standing=standing[:, 0],
        spread=xp.exp(xp.minimum(spread[:, 0], 1)),
        panel=layers["outcomes"](of_panel),
        none_spread=xp.exp(xp.minimum(none_spread[0], 1)),
    )


def as_layers(numbers: Mapping[str, Mapping[str, Any]]) -> Layers:
    """Layers in NumPy, from each one's `kernel` and `bias`."""

    def linear(kernel: Any, bias: Any) -> Callable[[Any], Any]:
        kernel, bias = np.array(kernel, np.float32), np.array(bias, np.float32)
        return lambda inputs: inputs @ kernel + bias

    return {name: linear(**layer) for name, layer in numbers.items()}


@cache
def bundled_layers() -> Layers:
    return as_layers(json.loads(BUNDLED.read_bytes()))
