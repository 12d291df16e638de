"""The shape of a decoder, read from a checkpoint's config.json. What is unknown is refused."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from credax.errors import CredaxError

FAMILIES = ("llama", "qwen2", "qwen3", "mistral", "ministral")
_ROPE_TYPES = ("default", "linear", "llama3", "yarn")


@dataclass(frozen=True)
class Config:
    """`windows` has one entry a layer: how many positions it sees, or None for all of them."""

    vocab: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_dim: int
    context: int
    windows: tuple[int | None, ...]
    rope_frequencies: tuple[float, ...]
    rope_gain: float
    norm_eps: float
    tied: bool
    qkv_bias: bool
    out_bias: bool
    mlp_bias: bool
    qk_norm: bool

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Config":
        _check_supported(data)
        try:
            return _read(data)
        except KeyError as error:
            raise CredaxError(f"config.json lacks the setting {error}") from None
        except (TypeError, ZeroDivisionError) as error:
            raise CredaxError(f"config.json has a malformed setting: {error}") from None

    @property
    def layers(self) -> int:
        return len(self.windows)

    @property
    def parameters(self) -> int:
        """The size of the matrices; biases and norms add next to nothing."""
        attention = 2 * self.head_dim * (self.heads + self.kv_heads)
        embeddings = self.vocab * (1 if self.tied else 2)
        return self.width * (self.layers * (attention + 3 * self.mlp_width) + embeddings)


def _check_supported(data: Mapping[str, Any]) -> None:
    instead = "serve it (with vLLM, say) and give the agent a `url` in the panel file"
    if data.get("model_type") not in FAMILIES:
        raise CredaxError(
            f"model type {data.get('model_type')!r} is not supported. Choose a checkpoint of type "
            f"{', '.join(FAMILIES)}, or {instead}"
        )
    for architecture in data.get("architectures") or ():
        if not architecture.endswith("ForCausalLM"):
            raise CredaxError(f"{architecture} is not a causal language model; choose one that is")
    if data.get("quantization_config") or data.get("quantization"):
        raise CredaxError(f"the weights are quantized. Choose the original ones, or {instead}")
    plain = {
        "hidden_act": "silu",
        "rope_interleaved": False,
        "partial_rotary_factor": 1,
        "is_causal": True,
    }
    for key, value in plain.items():
        if data.get(key) not in (value, None):
            raise CredaxError(f"{key} = {data[key]!r} is not supported; {instead}")


def _read(data: Mapping[str, Any]) -> Config:
    family = data["model_type"]
    heads = data["num_attention_heads"]
    head_dim = data.get("head_dim") or (128 if family == "qwen3" else data["hidden_size"] // heads)
    attention_bias = family in ("llama", "qwen3") and bool(data.get("attention_bias"))
    frequencies, gain, context = _rope(data, head_dim)
    return Config(
        vocab=data["vocab_size"],
        width=data["hidden_size"],
        mlp_width=data["intermediate_size"],
        heads=heads,
        kv_heads=data.get("num_key_value_heads") or heads,
        head_dim=head_dim,
        context=context,
        windows=_windows(data),
        rope_frequencies=tuple(frequencies.tolist()),
        rope_gain=gain,
        norm_eps=data.get("rms_norm_eps", 1e-6),
        tied=bool(data.get("tie_word_embeddings")),
        qkv_bias=attention_bias or family == "qwen2",
        out_bias=attention_bias,
        mlp_bias=family == "llama" and bool(data.get("mlp_bias")),
        qk_norm=family == "qwen3",
    )


def _windows(data: Mapping[str, Any]) -> tuple[int | None, ...]:
    family, layers = data["model_type"], data["num_hidden_layers"]
    qwen = family.startswith("qwen")
    if family == "llama" or (qwen and not data.get("use_sliding_window")):
        return (None,) * layers
    window = data.get("sliding_window", 4096)
    if kinds := data.get("layer_types"):
        by_kind = {"full_attention": None, "sliding_attention": window}
        if len(kinds) != layers or not set(kinds) <= by_kind.keys():
            raise CredaxError(f"layer_types must name {' or '.join(by_kind)} for each layer")
        return tuple(by_kind[kind] for kind in kinds)
    first = data.get("max_window_layers", 28) if qwen else 0
    return tuple(window if layer >= first else None for layer in range(layers))


def _rope(data: Mapping[str, Any], head_dim: int) -> tuple[np.ndarray, float, int]:
    """Rotary frequencies, the gain on their sines and cosines, and the context they allow."""
    rope = data.get("rope_scaling") or data.get("rope_parameters") or {}
    kind = rope.get("rope_type") or rope.get("type") or "default"
    if kind not in _ROPE_TYPES:
        raise CredaxError(f"rope type {kind!r} is not supported, only {', '.join(_ROPE_TYPES)}")
    if rope.get("partial_rotary_factor", 1) != 1 or any(
        isinstance(value, dict) or key.startswith(("mscale", "llama_4"))
        for key, value in rope.items()
    ):
        raise CredaxError(f"the rope settings {dict(rope)} are not supported")
    base = float(rope.get("rope_theta") or data.get("rope_theta") or 10_000)
    context = data["max_position_embeddings"]
    pairs = np.arange(head_dim // 2)
    plain = base ** (-2 * pairs / head_dim)
    if kind == "default":
        return plain, 1.0, context

    factor, gain = rope["factor"], 1.0
    trained = rope.get("original_max_position_embeddings") or context
    # `kept` is each frequency's share of its plain value; the rest is slowed down by `factor`.
    if kind == "linear":
        kept = np.zeros_like(plain)
    elif kind == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((trained * plain / (2 * math.pi) - low) / (high - low), 0, 1)
    else:
        first, last = (
            head_dim * math.log(trained / (2 * math.pi * turns)) / (2 * math.log(base))
            for turns in (rope.get("beta_fast") or 32, rope.get("beta_slow") or 1)
        )
        if rope.get("truncate", True):
            first, last = math.floor(first), math.ceil(last)
        first, last = max(first, 0), min(last, head_dim - 1)
        kept = 1 - np.clip((pairs - first) / max(last - first, 1e-3), 0, 1)
        gain = rope.get("attention_factor") or 1 + 0.1 * math.log(max(factor, 1))
        context = max(context, int(trained * factor))
    return plain * (kept + (1 - kept) / factor), gain, context
