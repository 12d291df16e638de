"""The shape of a model, read from a checkpoint's config.json. What is unknown is refused."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax

from credax.errors import CredaxError
from credax.lm.local.model.families import FAMILIES, WRAPPERS, Family
from credax.lm.local.model.rotation import Rope

ConfigJson = Mapping[str, Any]

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "silu": jax.nn.silu,
    "gelu_pytorch_tanh": partial(jax.nn.gelu, approximate=True),
}

_INSTEAD = "serve it (with vLLM, say) and give the agent a `url` in the panel file"
_FULL, _SLIDING = "full_attention", "sliding_attention"
_WRITERS, _RATERS = ("ForCausalLM", "ForConditionalGeneration"), "ForSequenceClassification"
_TRAINED = "original_max_position_embeddings"
# Settings that must be absent or have this value.
_ONLY = {"rope_interleaved": False, "is_causal": True, "use_bidirectional_attention": False}


@dataclass(frozen=True)
class ExpertsConfig:
    """`count` MLPs of `width`, of which each token takes `chosen`."""

    count: int
    chosen: int
    width: int
    shares_sum_to_one: bool


@dataclass(frozen=True)
class BlockConfig:
    """What differs between layers. None means: sees all positions, no rotation, a single MLP."""

    window: int | None
    rope: Rope | None
    experts: ExpertsConfig | None


@dataclass(frozen=True)
class VisionConfig:
    """An encoder of square tiles, `tile` pixels wide. `merged`² patches become one token."""

    layers: int
    width: int
    mlp_width: int
    heads: int
    tile: int
    patch: int
    merged: int
    norm_eps: float
    activation: str


@dataclass(frozen=True)
class Config:
    """A decoder. A `reward` model has a score head where others have one of logits."""

    family: str
    vocab: int
    width: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_dim: int
    context: int
    blocks: tuple[BlockConfig, ...]
    norm_eps: float
    activation: str
    tied: bool
    attention_bias: bool
    mlp_bias: bool
    embedding_scale: float
    query_scale: float
    residual_scale: float
    logit_scale: float
    attention_cap: float | None
    logit_cap: float | None
    pad_token: int | None
    reward: bool = False
    vision: VisionConfig | None = None

    @classmethod
    def from_json(cls, data: ConfigJson) -> "Config":
        try:
            return _read(data)
        except KeyError as error:
            raise CredaxError(f"config.json lacks the setting {error}") from None
        except (TypeError, ValueError, IndexError, AttributeError, ZeroDivisionError) as error:
            if isinstance(error, CredaxError):
                raise
            raise CredaxError(f"config.json has a malformed setting: {error}") from None

    @property
    def traits(self) -> Family:
        return FAMILIES[self.family]

    @property
    def layers(self) -> int:
        return len(self.blocks)

    @property
    def parameters(self) -> int:
        """The size of the matrices; biases and norms add next to nothing."""
        attention = 2 * self.head_dim * (self.heads + self.kv_heads)
        mlp_widths = [
            block.experts.count * block.experts.width if block.experts else self.mlp_width
            for block in self.blocks
        ]
        embeddings = self.vocab * (1 if self.tied or self.reward else 2)
        size = self.width * (self.layers * attention + 3 * sum(mlp_widths) + embeddings)
        if vision := self.vision:
            size += vision.layers * vision.width * (4 * vision.width + 2 * vision.mlp_width)
            size += vision.width * vision.merged**2 * self.width
        return size

    @property
    def short_context(self) -> int:
        """The longest sequence that takes these rotations. Longer ones take those of `long`."""
        limits = [block.rope.context for block in self.blocks if block.rope and block.rope.beyond]
        return min(limits, default=self.context)

    @property
    def long(self) -> "Config":
        """The same model as it reads a sequence that is longer than `short_context`."""
        blocks = [
            replace(block, rope=block.rope.beyond) if block.rope and block.rope.beyond else block
            for block in self.blocks
        ]
        return replace(self, blocks=tuple(blocks))


def _read(data: ConfigJson) -> Config:
    kind = data.get("model_type")
    if kind not in (*FAMILIES, *WRAPPERS):
        raise CredaxError(
            f"model type {kind!r} is not supported. Choose a checkpoint of type "
            f"{', '.join(sorted([*FAMILIES, *WRAPPERS]))}, or {_INSTEAD}"
        )
    if data.get("quantization_config") or data.get("quantization"):
        raise CredaxError(f"the weights are quantized. Choose the original ones, or {_INSTEAD}")
    if kind not in WRAPPERS:
        return replace(_decoder(kind, data), reward=_is_reward_model(data))

    text = dict(data["text_config"])
    if text.get("model_type", WRAPPERS[kind]) != WRAPPERS[kind]:
        raise CredaxError(f"{kind} around a {text['model_type']} is not supported; {_INSTEAD}")
    if "tie_word_embeddings" in data:
        text["tie_word_embeddings"] = data["tie_word_embeddings"]
    vision = _vision(data) if kind == "idefics3" else None
    return replace(_decoder(WRAPPERS[kind], text), reward=_is_reward_model(data), vision=vision)


def _is_reward_model(data: ConfigJson) -> bool:
    architectures = data.get("architectures") or ()
    for architecture in architectures:
        if not architecture.endswith((*_WRITERS, _RATERS)):
            raise CredaxError(
                f"{architecture} is not a causal language model or a reward model "
                f"(...{_RATERS}); choose one that is"
            )
    if not any(architecture.endswith(_RATERS) for architecture in architectures):
        return False
    labels = len(data.get("id2label") or ()) or data.get("num_labels", 2)
    if labels != 1:
        raise CredaxError(
            f"this classifier of {labels} labels is not a causal language model, "
            "and a reward model has one output"
        )
    return True


def _decoder(kind: str, data: ConfigJson) -> Config:
    family = FAMILIES[kind]
    settings = family.settings(data)
    for key, value in _ONLY.items():
        if settings.get(key) not in (value, None):
            raise CredaxError(f"{key} = {settings[key]!r} is not supported; {_INSTEAD}")

    width, heads = settings["hidden_size"], settings["num_attention_heads"]
    head_dim = settings.get("head_dim") or width // heads
    blocks = tuple(
        _block(family, settings, head_dim, layer) for layer in range(settings["num_hidden_layers"])
    )
    ropes = [block.rope.beyond or block.rope for block in blocks if block.rope]
    plain_query_scale = (settings["query_pre_attn_scalar"] or head_dim) ** -0.5
    activation = "hidden_activation" if "hidden_activation" in family.reads else "hidden_act"
    return Config(
        family=kind,
        vocab=settings["vocab_size"],
        width=width,
        mlp_width=settings["intermediate_size"],
        heads=heads,
        kv_heads=settings.get("num_key_value_heads") or heads,
        head_dim=head_dim,
        context=max([settings["max_position_embeddings"], *(rope.context for rope in ropes)]),
        blocks=blocks,
        norm_eps=settings["rms_norm_eps"],
        activation=_activation(activation, settings[activation] or family.reads[activation]),
        tied=bool(settings["tie_word_embeddings"]),
        attention_bias=bool(settings["attention_bias"]),
        mlp_bias=bool(settings["mlp_bias"]),
        embedding_scale=width**0.5 if family.scales_embedding else settings["embedding_multiplier"],
        query_scale=settings["attention_multiplier"] or plain_query_scale,
        residual_scale=settings["residual_multiplier"],
        logit_scale=1 / settings["logits_scaling"],
        attention_cap=settings["attn_logit_softcapping"],
        logit_cap=settings["final_logit_softcapping"],
        pad_token=settings.get("pad_token_id"),
    )


def _activation(key: str, name: str) -> str:
    if name not in ACTIVATIONS:
        raise CredaxError(f"{key} = {name!r} is not supported; {_INSTEAD}")
    return name


def _block(family: Family, settings: ConfigJson, head_dim: int, layer: int) -> BlockConfig:
    kind = _attention_kind(settings, layer)
    windowed = kind == _SLIDING and settings["use_sliding_window"]
    return BlockConfig(
        window=settings["sliding_window"] if windowed else None,
        rope=_rope(family, settings, head_dim, kind) if _rotates(settings, layer) else None,
        experts=_experts(settings, layer),
    )


def _rotates(settings: ConfigJson, layer: int) -> bool:
    # Despite its name, the list has a 1 for each layer that rotates.
    if flags := settings["no_rope_layers"]:
        return bool(flags[layer])
    return not _ends_a_period(layer, settings["no_rope_layer_interval"])


def _attention_kind(settings: ConfigJson, layer: int) -> str:
    if kinds := settings["layer_types"]:
        if len(kinds) <= layer or kinds[layer] not in (_FULL, _SLIDING):
            raise CredaxError(f"layer_types must name {_FULL} or {_SLIDING} for each layer")
        return kinds[layer]
    if settings["no_rope_layer_interval"]:
        return _FULL if _rotates(settings, layer) else _SLIDING
    early = layer < settings["max_window_layers"]
    return _FULL if early or _ends_a_period(layer, settings["sliding_window_pattern"]) else _SLIDING


def _ends_a_period(layer: int, period: int | None) -> bool:
    return period is not None and (layer + 1) % period == 0


def _rope(family: Family, settings: ConfigJson, head_dim: int, kind: str) -> Rope:
    """Reads transformers 5's `rope_parameters`, and the separate settings of older files."""
    given = settings.get("rope_scaling") or settings.get("rope_parameters") or {}
    theta = settings["rope_theta"]
    if settings["rope_local_base_freq"] and kind == _SLIDING:
        given, theta = given.get(_SLIDING, {}), settings["rope_local_base_freq"]
    rope = {
        "rope_theta": theta,
        "partial_rotary_factor": settings.get("partial_rotary_factor") or 1,
        **(given.get(kind) or given),
    }
    rope["rope_type"] = rope.get("rope_type") or rope.get("type") or "default"
    # A trained length outside the rope's settings comes first, unless the layers have two ropes.
    if settings.get(_TRAINED) and not (settings["rope_local_base_freq"] or kind in given):
        rope[_TRAINED] = settings[_TRAINED]
    # Phi has had two other names for LongRoPE.
    if family is FAMILIES["phi3"] and rope["rope_type"] in ("su", "yarn"):
        rope["rope_type"] = "longrope"
    if rope["partial_rotary_factor"] != 1 and "partial_rotary_factor" not in family.reads:
        raise CredaxError(f"partial_rotary_factor is not supported in this family; {_INSTEAD}")
    return Rope.from_json(rope, head_dim, settings["max_position_embeddings"])


def _experts(settings: ConfigJson, layer: int) -> ExpertsConfig | None:
    if not settings["num_experts"] or layer in (settings.get("mlp_only_layers") or ()):
        return None
    if not _ends_a_period(layer, settings["decoder_sparse_step"]):
        return None
    return ExpertsConfig(
        count=settings.get("num_local_experts") or settings["num_experts"],
        chosen=settings["num_experts_per_tok"],
        width=settings["moe_intermediate_size"],
        shares_sum_to_one=bool(settings["norm_topk_prob"]),
    )


def _vision(data: ConfigJson) -> VisionConfig:
    """With transformers' defaults, which the files leave out."""
    vision = data["vision_config"]
    return VisionConfig(
        layers=vision.get("num_hidden_layers", 12),
        width=vision.get("hidden_size", 1152),
        mlp_width=vision.get("intermediate_size", 3072),
        heads=vision.get("num_attention_heads", 16),
        tile=vision.get("image_size", 224),
        patch=vision.get("patch_size", 32),
        merged=data.get("scale_factor", 2),
        norm_eps=vision.get("layer_norm_eps", 1e-6),
        activation=_activation("hidden_act", vision.get("hidden_act", "gelu_pytorch_tanh")),
    )
