"""Small random checkpoints, written by transformers as it writes real ones."""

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
FAMILIES = {
    "smollm2": ("Llama", {"tie_word_embeddings": True}),
    "llama3": ("Llama", {"rope_parameters": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True}),
    "qwen2": ("Qwen2", {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1}),
    "qwen2.5": ("Qwen2", {"rope_parameters": YARN_ROPE, "sliding_window": 9}),
    "qwen3": ("Qwen3", {"head_dim": 16}),
    "mistral": ("Mistral", {"sliding_window": 9}),
    "ministral": ("Ministral", {"head_dim": 8, "sliding_window": 9, "layer_types": MIXED}),
}


def write_checkpoint(folder, family="smollm2", seed=0, dtype=torch.float32, **settings):
    """Saves a sharded checkpoint with a tokenizer, and returns the same model in PyTorch."""
    name, own = FAMILIES[family]
    config = getattr(transformers, f"{name}Config")(**SHAPE | own | settings)
    torch.manual_seed(seed)
    model = getattr(transformers, f"{name}ForCausalLM")(config).eval().requires_grad_(False)
    # As initialised, norms are 1 and biases 0, and a decoder that ignored them would pass.
    for key, tensor in model.named_parameters():
        tensor.normal_(1.0 if "norm" in key else 0.0, 0.25)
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
