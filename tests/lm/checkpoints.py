"""Small random checkpoints, written by transformers as it writes real ones."""

import copy
import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
SHAPE = {
    "vocab_size": 600,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "bos_token_id": None,
    "pad_token_id": None,
    "eos_token_id": 1,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500_000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}
YARN_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 4.0,
    "original_max_position_embeddings": 1024,
}
MIXED = ["sliding_attention", "full_attention"]
SMOLLM3 = {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 9}
GRANITE = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.3,
    "logits_scaling": 2.0,
}
PHI4_MINI = {
    "tie_word_embeddings": True,
    "original_max_position_embeddings": 100,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.75,
        "short_factor": [1.0, 1.2, 1.5],
        "long_factor": [2.0, 5.0, 9.0],
    },
}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 24, "sliding_window": 9}
GEMMA3 = GEMMA | {
    "layer_types": MIXED,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e5},
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
    },
}
QWEN3_MOE = {
    "num_experts": 12,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "norm_topk_prob": True,
    "mlp_only_layers": [0],
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 4,
}
IMAGE_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
IMAGE_TEMPLATE = TEMPLATE.replace(
    "{{ m.content }}",
    "{% for p in m.content %}{{ '<image>' if p.type == 'image' else p.text }}{% endfor %}",
)
FAMILIES = {
    "smollm2": ("Llama", {"tie_word_embeddings": True}),
    "llama3": ("Llama", {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True}),
    "qwen2": ("Qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    "qwen2.5": ("Qwen2", {"rope_parameters": YARN_ROPE, "sliding_window": 9}),
    "qwen3": ("Qwen3", {"head_dim": 16}),
    "mistral": ("Mistral", {"sliding_window": 9}),
    "ministral": ("Ministral", {"head_dim": 8, "sliding_window": 9, "layer_types": MIXED}),
    "smollm3": ("SmolLM3", SMOLLM3),
    "granite": ("Granite", GRANITE),
    "olmo2": ("Olmo2", {}),
    "phi3": ("Phi3", {"sliding_window": 9}),
    "phi4-mini": ("Phi3", PHI4_MINI),
    "gemma2": ("Gemma2", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}),
    "gemma3": ("Gemma3Text", GEMMA3),
    "qwen3-moe": ("Qwen3Moe", QWEN3_MOE),
}


def family_config(family, **settings):
    name, own = FAMILIES[family]
    return getattr(transformers, f"{name}Config")(**copy.deepcopy(SHAPE | own | settings))


def write_checkpoint(folder, family="smollm2", seed=0, dtype=torch.float32, **settings):
    """Saves a sharded checkpoint with a tokenizer, and returns the same model in PyTorch."""
    config = family_config(family, **settings)
    return write_model(folder, transformers.AutoModelForCausalLM, config, seed, dtype)


def write_reward_model(folder, family, **settings):
    config = family_config(family, num_labels=1, **settings)
    return write_model(folder, transformers.AutoModelForSequenceClassification, config)


def write_smolvlm(folder):
    """Returns the model in PyTorch, and transformers' processor for it."""
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(IMAGE_TOKENS, special_tokens=True)
    config = transformers.Idefics3Config(
        text_config=family_config("smollm2", tie_word_embeddings=False).to_dict(),
        vision_config=VISION,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
    )
    model = write_model(folder, transformers.AutoModelForImageTextToText, config)
    tokenizer.save_pretrained(folder)
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": IMAGE_TEMPLATE}))
    images = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": 32}, max_image_size={"longest_edge": 16}
    )
    images.save_pretrained(folder)
    return model, transformers.Idefics3Processor(images, tokenizer, 4, IMAGE_TEMPLATE)


def write_model(folder, auto_class, config, seed=0, dtype=torch.float32):
    torch.manual_seed(seed)
    # PyTorch's fused attention would leave out Gemma 2's cap.
    model = auto_class.from_config(config, attn_implementation="eager")
    model.eval().requires_grad_(False)
    # As initialised, norms are 1 and biases 0, and a decoder that ignored them would pass.
    for key, tensor in model.named_parameters():
        is_gain = "norm" in key and "bias" not in key and "gemma" not in config.model_type
        tensor.normal_(1.0 if is_gain else 0.0, 0.25)
        tensor.data = tensor.data.to(dtype)
    model.save_pretrained(folder, max_shard_size="60KB")
    byte_tokenizer().save_pretrained(folder)
    return model.float()


def byte_tokenizer():
    """A token for each byte, and for each pair of some common letters."""
    letters = "Ġetaoinshrdlucmwfg"
    merges = [(a, b) for a in letters for b in letters[1:]]
    tokens = ["<|start|>", "<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokens += [a + b for a, b in merges]
    backend = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<|end|>",
        extra_special_tokens=["<|start|>"],
        chat_template=TEMPLATE,
    )


def write_panel(folder, agents=("a", "b"), max_tokens=8):
    """A panel file of random local agents, which share their compiled programs."""
    lines = ["[sampling]", f"max_tokens = {max_tokens}"]
    for seed, name in enumerate(agents):
        write_checkpoint(folder / name, seed=seed)
        lines += [f"[agents.{name}]", f'model = "{name}"']
    (folder / "panel.toml").write_text("\n".join(lines))
    return folder / "panel.toml"


def chat(question):
    return [{"role": "user", "content": question}]
