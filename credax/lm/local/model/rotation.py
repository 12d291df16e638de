"""Rotary position embeddings: their frequencies under each kind of scaling, and their use."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from credax.errors import CredaxError

Rotation = Float[Array, "2 rows tokens pairs"]
"""The cosine and the sine of each pair's angle at each position."""

_KINDS = ("default", "linear", "llama3", "yarn", "longrope")


@dataclass(frozen=True)
class Rope:
    """A frequency for each pair of a head's leading channels; the other channels do not turn.

    Attributes:
        gain: Multiplies the sines and cosines.
        context: The longest sequence that these frequencies serve.
        beyond: LongRoPE's second set, which a longer sequence takes at all of its positions.
    """

    frequencies: tuple[float, ...]
    gain: float
    context: int
    beyond: "Rope | None" = None

    @classmethod
    def from_json(cls, rope: Mapping[str, Any], head_dim: int, context: int) -> "Rope":
        """From the `rope_parameters` that transformers has filled in."""
        kind = rope["rope_type"]
        if kind not in _KINDS:
            raise CredaxError(f"rope type {kind!r} is not supported, only {', '.join(_KINDS)}")
        if any(
            isinstance(value, dict) or key.startswith(("mscale", "llama_4"))
            for key, value in rope.items()
        ):
            raise CredaxError(f"the rope settings {dict(rope)} are not supported")
        channels = int(head_dim * rope.get("partial_rotary_factor", 1))
        plain = float(rope["rope_theta"]) ** (-np.arange(0, channels, 2) / channels)
        trained = rope.get("original_max_position_embeddings") or context
        if kind == "default":
            return cls(tuple(plain.tolist()), 1.0, context)
        if kind == "longrope":
            return _longrope(rope, plain, trained, context)

        factor, gain = rope["factor"], 1.0
        # `kept` is each frequency's share of its plain value; the rest is slowed down by `factor`.
        if kind == "linear":
            kept = np.zeros_like(plain)
        elif kind == "llama3":
            low, high = rope["low_freq_factor"], rope["high_freq_factor"]
            turns = trained * plain / (2 * math.pi)
            kept = np.clip((turns - low) / (high - low), 0, 1)
        else:
            kept = _kept_by_yarn(rope, channels, trained)
            gain = rope.get("attention_factor") or 1 + 0.1 * math.log(max(factor, 1))
            context = max(context, int(trained * factor))
        frequencies = plain * (kept + (1 - kept) / factor)
        return cls(tuple(frequencies.tolist()), gain, context)

    @partial(jax.jit, static_argnums=0)
    def at(self, positions: Int[Array, "rows tokens"]) -> Rotation:
        angles = positions[..., None] * jnp.array(self.frequencies, jnp.float32)
        return self.gain * jnp.stack([jnp.cos(angles), jnp.sin(angles)])


def rotate(x: Float[Array, "rows tokens heads head_dim"], rotation: Rotation) -> Array:
    cos, sin = rotation[:, :, :, None]
    pairs = cos.shape[-1]
    first, second, still = jnp.split(x, [pairs, 2 * pairs], axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin, still], axis=-1)


def _kept_by_yarn(rope: Mapping[str, Any], channels: int, trained: int) -> np.ndarray:
    def pair_that_turns(times: float) -> float:
        return channels / 2 * math.log(trained / (2 * math.pi * times), rope["rope_theta"])

    first = pair_that_turns(rope.get("beta_fast") or 32)
    last = pair_that_turns(rope.get("beta_slow") or 1)
    if rope.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, channels - 1)
    return 1 - np.clip((np.arange(channels // 2) - first) / max(last - first, 1e-3), 0, 1)


def _longrope(rope: Mapping[str, Any], plain: np.ndarray, trained: int, context: int) -> Rope:
    factor = max(rope.get("factor") or context / trained, 1)
    gain = rope.get("attention_factor") or math.sqrt(1 + math.log(factor, trained))
    short = tuple((plain / rope["short_factor"]).tolist())
    long = tuple((plain / rope["long_factor"]).tolist())
    if context <= trained:
        return Rope(short, gain, context)
    return Rope(short, gain, trained, beyond=Rope(long, gain, context))
