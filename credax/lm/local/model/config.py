"""The shape of a model, from its config.json as transformers reads it. What is unknown is refused.

transformers knows each family's defaults and older spellings. What it keeps in the code of its
models, and not in their settings, is in `FAMILIES`. A new family of this shape is one more entry.
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from credax.errors import CredaxError
from credax.lm.tokenizer import without_pytorch_notice
from credax.plumbing.validation import first_fault

Rotation = Float[Array, "2 rows tokens pairs"]
"""The cosine and the sine of each pair's angle at each position."""

_ROPE_TYPES = ("default", "linear", "llama3", "yarn", "longrope")

Activation = Literal["silu", "gelu_pytorch_tanh"]
ACTIVATIONS: dict[Activation, Callable[[jax.Array], jax.Array]] = {
    "silu": jax.nn.silu,
    "gelu_pytorch_tanh": partial(jax.nn.gelu, approximate=True),
}

_INSTEAD = "serve it (with vLLM, say) and give the agent a `url` in the panel file"
_FULL, _SLIDING = "full_attention", "sliding_attention"
_WRITERS, _RATERS = ("ForCausalLM", "ForConditionalGeneration"), "ForSequenceClassification"
# Settings that must be absent or have this value.
_ONLY = {"rope_interleaved": False, "is_causal": True, "use_bidirectional_attention": False}


@dataclass(frozen=True)
class Family:
    """How one `model_type` differs from Llama.

    Attributes:
        norms: Whether the input of attention and of the MLP is normalised, or their output.
        qk_norm: Whether queries and keys are normalised, in each head or over all the heads.
        norm_offset: Added to the stored weight of every norm.
        qkv_bias: Queries, keys and values have a bias, whatever `attention_bias` says.
        scales_embedding: Embeddings are multiplied by the square root of their width.
        joins_matrices: Queries, keys and values are stored as one matrix, and so are gate and up.
    """

    norms: Literal["input", "output", "both"] = "input"
    qk_norm: Literal["each head", "all heads"] | None = None
    norm_offset: float = 0.0
    qkv_bias: bool = False
    scales_embedding: bool = False
    joins_matrices: bool = False


_GEMMA = Family(norms="both", norm_offset=1.0, scales_embedding=True)
FAMILIES = {
    **dict.fromkeys(("llama", "mistral", "ministral", "smollm3", "granite"), Family()),
    "qwen2": Family(qkv_bias=True),
    "qwen3": Family(qk_norm="each head"),
    "qwen3_moe": Family(qk_norm="each head"),
    "olmo2": Family(norms="output", qk_norm="all heads"),
    "phi3": Family(joins_matrices=True),
    "gemma2": _GEMMA,
    "gemma3_text": replace(_GEMMA, qk_norm="each head"),
}
# Models that keep a decoder's settings under `text_config`, each with that decoder's family.
_WRAPPERS = {"gemma3": "gemma3_text", "idefics3": "llama"}


@dataclass(frozen=True)
class Rope:
    """Rotary embeddings: a frequency for each pair of a head's leading channels. Others stay.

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
        if kind not in _ROPE_TYPES:
            raise CredaxError(f"rope type {kind!r} is not supported, only {', '.join(_ROPE_TYPES)}")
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


class VisionConfig(BaseModel, frozen=True):
    """An encoder of square tiles, `tile` pixels wide. `merged`² patches become one token."""

    layers: int = Field(alias="num_hidden_layers")
    width: int = Field(alias="hidden_size")
    mlp_width: int = Field(alias="intermediate_size")
    heads: int = Field(alias="num_attention_heads")
    tile: int = Field(alias="image_size")
    patch: int = Field(alias="patch_size")
    merged: int
    norm_eps: float = Field(alias="layer_norm_eps")
    activation: Activation = Field(alias="hidden_act")


class Config(BaseModel, frozen=True):
    """A decoder. An alias is transformers' name, and a default is a value that has no effect.

    Attributes:
        reward: It has a score head where others have one of logits.
        windows: How many positions each layer sees, or None for all.
        ropes: Each layer's rotation, if it has one.
        routed: Whether each layer has `experts`, and not a single MLP.
    """

    family: Family
    reward: bool
    windows: tuple[int | None, ...]
    ropes: tuple[Rope | None, ...]
    routed: tuple[bool, ...]
    context: int
    head_dim: int
    query_scale: float
    layers: int = Field(alias="num_hidden_layers")
    vocab: int = Field(alias="vocab_size")
    width: int = Field(alias="hidden_size")
    mlp_width: int = Field(alias="intermediate_size")
    heads: int = Field(alias="num_attention_heads")
    kv_heads: int = Field(alias="num_key_value_heads")
    norm_eps: float = Field(alias="rms_norm_eps")
    activation: Activation = Field(validation_alias=AliasChoices("hidden_act", "hidden_activation"))
    tied: bool = Field(alias="tie_word_embeddings")
    pad_token: int | None = Field(alias="pad_token_id")
    vision: VisionConfig | None = None
    attention_bias: bool = False
    mlp_bias: bool = False
    embedding_scale: float = Field(1.0, alias="embedding_multiplier")
    residual_scale: float = Field(1.0, alias="residual_multiplier")
    logit_divisor: float = Field(1.0, alias="logits_scaling", gt=0)
    attention_cap: float | None = Field(None, alias="attn_logit_softcapping")
    logit_cap: float | None = Field(None, alias="final_logit_softcapping")
    experts: int = Field(0, alias="num_experts")
    chosen_experts: int = Field(0, alias="num_experts_per_tok")
    expert_width: int = Field(0, alias="moe_intermediate_size")
    shares_sum_to_one: bool = Field(False, alias="norm_topk_prob")

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Config":
        try:
            return cls.model_validate(_settings(data))
        except CredaxError:
            raise
        except ValidationError as error:
            raise CredaxError(f"in config.json, {first_fault(error)}; {_INSTEAD}") from None
        except Exception as error:  # The checks of transformers share no base class.
            cause = " ".join(str(error).split())
            raise CredaxError(f"config.json has a missing or malformed setting: {cause}") from None

    @property
    def parameters(self) -> int:
        """The size of the matrices; biases and norms add next to nothing."""
        attention = 2 * self.head_dim * (self.heads + self.kv_heads)
        all_experts = self.experts * self.expert_width
        mlps = 3 * sum(all_experts if routed else self.mlp_width for routed in self.routed)
        embeddings = self.vocab * (1 if self.tied or self.reward else 2)
        size = self.width * (self.layers * attention + mlps + embeddings)
        if vision := self.vision:
            size += vision.layers * vision.width * (4 * vision.width + 2 * vision.mlp_width)
            size += vision.width * vision.merged**2 * self.width
        return size

    @property
    def short_context(self) -> int:
        """The longest sequence that takes the `ropes`. A longer one takes those `beyond` them."""
        limits = [rope.context for rope in self.ropes if rope and rope.beyond]
        return min(limits, default=self.context)


def _settings(data: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Config`, among others."""
    whole = _parsed(data)
    text = whole.get_text_config()
    if text.is_heterogeneous:
        raise CredaxError(f"per_layer_config is not supported; {_INSTEAD}")
    for key, value in _ONLY.items():
        if getattr(text, key, None) not in (value, None):
            raise CredaxError(f"{key} = {getattr(text, key)!r} is not supported; {_INSTEAD}")

    # A model ignores a setting that its family does not declare, and Gemma 3 ignores this one.
    own = {field.name: getattr(text, field.name) for field in fields(text)}
    if text.model_type == "gemma3_text":
        del own["attn_logit_softcapping"]
    family = FAMILIES[text.model_type]
    if family.scales_embedding:
        own["embedding_multiplier"] = text.hidden_size**0.5
    if whole.model_type == "idefics3":
        own["vision"] = whole.vision_config.to_dict() | {"merged": whole.scale_factor}
    head_dim = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    plain_query_scale = own.get("query_pre_attn_scalar", head_dim) ** -0.5
    return own | {
        **_by_layer(text, own, head_dim),
        "family": family,
        "reward": _is_reward_model(whole),
        "head_dim": head_dim,
        "query_scale": own.get("attention_multiplier", plain_query_scale),
        "tie_word_embeddings": data.get("tie_word_embeddings", text.tie_word_embeddings),
    }


def _parsed(data: Mapping[str, Any]) -> Any:
    """transformers' own object for these settings."""
    with without_pytorch_notice():
        from transformers import AutoConfig

    kind, known = data.get("model_type"), sorted([*FAMILIES, *_WRAPPERS])
    if kind not in known:
        raise CredaxError(
            f"model type {kind!r} is not supported. Choose a checkpoint of type "
            f"{', '.join(known)}, or {_INSTEAD}"
        )
    if data.get("quantization_config") or data.get("quantization"):
        raise CredaxError(f"the weights are quantized. Choose the original ones, or {_INSTEAD}")
    # A part may name any type, and the settings of some types fetch those of others from the hub.
    family = _WRAPPERS.get(kind)
    if family and (inner := data["text_config"].get("model_type", family)) != family:
        raise CredaxError(f"{kind} around a {inner} is not supported; {_INSTEAD}")
    if kind == "gemma3":
        data = {**data, "vision_config": None}
    if kind == "mistral" and "layer_types" in data:  # as `AutoConfig.from_pretrained` has it
        data = {**data, "model_type": "ministral"}
    return AutoConfig.for_model(**copy.deepcopy(data))


def _is_reward_model(whole: Any) -> bool:
    architectures = whole.architectures or ()
    for architecture in architectures:
        if not architecture.endswith((*_WRITERS, _RATERS)):
            raise CredaxError(
                f"{architecture} is not a causal language model or a reward model "
                f"(...{_RATERS}); choose one that is"
            )
    rates = any(architecture.endswith(_RATERS) for architecture in architectures)
    if rates and whole.num_labels != 1:
        raise CredaxError(
            f"this classifier of {whole.num_labels} labels is not a causal language model, "
            "and a reward model has one output"
        )
    return rates


def _by_layer(text: Any, own: Mapping[str, Any], head_dim: int) -> dict[str, Any]:
    """Each layer's window, rotation and kind of MLP, and the context that the rotations reach."""
    layers = range(text.num_hidden_layers)
    kinds = own.get("layer_types") or [_SLIDING for _ in layers]
    if not {_FULL, _SLIDING}.issuperset(kinds):
        raise CredaxError(f"layer_types must name {_FULL} or {_SLIDING} for each layer")
    window = own.get("sliding_window") if own.get("use_sliding_window", True) else None

    text.standardize_rope_params()  # as a model does, to take in a trained length from outside
    rope_of = {}
    for kind in kinds:
        rope = text.rope_parameters.get(kind, text.rope_parameters)
        if rope.get("partial_rotary_factor", 1) != 1 and text.model_type != "phi3":
            raise CredaxError(f"partial_rotary_factor is not supported in this family; {_INSTEAD}")
        rope_of[kind] = Rope.from_json(rope, head_dim, text.max_position_embeddings)
    # Despite its name, the list has a 1 for each layer that rotates.
    rotates = own.get("no_rope_layers") or [1 for _ in layers]

    step = own.get("decoder_sparse_step")
    routed = set(layers[step - 1 :: step]) - set(text.mlp_only_layers) if step else set()
    return {
        "windows": [window if kind == _SLIDING else None for kind in kinds],
        "ropes": [rope_of[kinds[layer]] if rotates[layer] else None for layer in layers],
        "routed": [layer in routed and text.num_experts > 0 for layer in layers],
        "context": max((rope.beyond or rope).context for rope in rope_of.values()),
    }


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
