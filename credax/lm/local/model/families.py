"""How each family of decoders differs from Llama. A new family of this shape is one more entry."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

PLAIN: Mapping[str, Any] = {
    "attention_bias": False,
    "mlp_bias": False,
    # Sliding windows
    "sliding_window": None,
    "use_sliding_window": True,
    "layer_types": None,
    "max_window_layers": 0,
    "sliding_window_pattern": None,
    # Rotation
    "no_rope_layers": None,
    "no_rope_layer_interval": None,
    "rope_local_base_freq": None,
    # Scales and caps
    "query_pre_attn_scalar": None,
    "attention_multiplier": None,
    "embedding_multiplier": 1.0,
    "residual_multiplier": 1.0,
    "logits_scaling": 1.0,
    "attn_logit_softcapping": None,
    "final_logit_softcapping": None,
    # Experts
    "num_experts": 0,
}
"""The settings that only some families read, each at the value that has no effect."""

_DEFAULTS: Mapping[str, Any] = {
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_theta": 10_000.0,
    "tie_word_embeddings": False,
}


@dataclass(frozen=True)
class Family:
    """One `model_type` of transformers.

    Attributes:
        reads: Settings of config.json with transformers' defaults for this family. Those of
            `PLAIN` that it does not list are ignored, as transformers ignores them.
        norms: Whether the input of attention and of the MLP is normalised, or their output.
        qk_norm: Whether queries and keys are normalised, in each head or over all the heads.
        norm_offset: Added to the stored weight of every norm.
        qkv_bias: Queries, keys and values have a bias, whatever `attention_bias` says.
        scales_embedding: Embeddings are multiplied by the square root of their width.
        joins_matrices: Queries, keys and values are stored as one matrix, and so are gate and up.
    """

    reads: Mapping[str, Any] = field(default_factory=dict)
    norms: Literal["input", "output", "both"] = "input"
    qk_norm: Literal["each head", "all heads"] | None = None
    norm_offset: float = 0.0
    qkv_bias: bool = False
    scales_embedding: bool = False
    joins_matrices: bool = False

    def settings(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """`data`, with the defaults filled in and without what the family ignores."""
        ignored = {name: value for name, value in PLAIN.items() if name not in self.reads}
        return {**_DEFAULTS, **self.reads, **data, **ignored}


_BIASES = {"attention_bias": False, "mlp_bias": False}
_WINDOWS = {"sliding_window": 4096, "layer_types": None}
_QWEN_WINDOWS = {**_WINDOWS, "use_sliding_window": False, "max_window_layers": 28}
# Gemma's files leave out whatever equals its default, even the sizes.
_GEMMA = {
    **_WINDOWS,
    "hidden_size": 2304,
    "intermediate_size": 9216,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "hidden_activation": "gelu_pytorch_tanh",
    "query_pre_attn_scalar": 256,
    "attention_bias": False,
    "tie_word_embeddings": True,
}

FAMILIES = {
    "llama": Family(_BIASES),
    "mistral": Family(_WINDOWS),
    "ministral": Family(_WINDOWS),
    "qwen2": Family(_QWEN_WINDOWS, qkv_bias=True),
    "qwen3": Family(
        {**_QWEN_WINDOWS, "attention_bias": False, "head_dim": 128}, qk_norm="each head"
    ),
    "qwen3_moe": Family(
        {
            "attention_bias": False,
            "sliding_window": 4096,
            "use_sliding_window": False,
            "num_experts": 128,
            "num_experts_per_tok": 8,
            "moe_intermediate_size": 768,
            "norm_topk_prob": False,
            "decoder_sparse_step": 1,
        },
        qk_norm="each head",
    ),
    "smollm3": Family(
        {
            **_BIASES,
            "sliding_window": None,
            "use_sliding_window": False,
            "layer_types": None,
            "no_rope_layers": None,
            "no_rope_layer_interval": 4,
            "rope_theta": 2e6,
            "tie_word_embeddings": True,
        }
    ),
    "granite": Family(
        {
            **_BIASES,
            "attention_multiplier": 1.0,
            "embedding_multiplier": 1.0,
            "residual_multiplier": 1.0,
            "logits_scaling": 1.0,
        }
    ),
    "olmo2": Family(
        {"attention_bias": False, "rms_norm_eps": 1e-5}, norms="output", qk_norm="all heads"
    ),
    "phi3": Family(
        {
            "sliding_window": None,
            "partial_rotary_factor": 1.0,
            "original_max_position_embeddings": 4096,
            "rms_norm_eps": 1e-5,
        },
        joins_matrices=True,
    ),
    "gemma2": Family(
        {
            **_GEMMA,
            "vocab_size": 256_000,
            "max_position_embeddings": 8192,
            "sliding_window_pattern": 2,
            "attn_logit_softcapping": 50.0,
            "final_logit_softcapping": 30.0,
        },
        norms="both",
        norm_offset=1.0,
        scales_embedding=True,
    ),
    "gemma3_text": Family(
        {
            **_GEMMA,
            "vocab_size": 262_208,
            "max_position_embeddings": 131_072,
            "sliding_window_pattern": 6,
            "rope_theta": 1e6,
            "rope_local_base_freq": 10_000.0,
            "final_logit_softcapping": None,
        },
        norms="both",
        qk_norm="each head",
        norm_offset=1.0,
        scales_embedding=True,
    ),
}

WRAPPERS = {"gemma3": "gemma3_text", "idefics3": "llama"}
"""Models that keep a decoder's settings under `text_config`, each with that decoder's family."""
