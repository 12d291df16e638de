"""Loads a checkpoint's decoder onto the devices, and keeps those that fit there.

It gets cuDNN's fused attention only after that has been tried on the device.
"""

import re
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, to read bfloat16)
import numpy as np
from jaxtyping import Array
from safetensors import SafetensorError, safe_open

from credax.errors import CredaxError, notify
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.devices import WEIGHT_SHARE, Devices, device_memory, lay_out, pack
from credax.lm.local.model.attention import AttentionKernel, Sight, Tree
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder

_HEAD, _EMBEDDING = "lm_head.weight", "model.embed_tokens.weight"
# A model with a vision encoder has its decoder one step further in, as in "model.text_model.norm".
_NESTED = re.compile(r"^language_model\.|(?<=^model\.)(language_model|text_model)\.")
_UNUSED = re.compile(
    r"""
      rotary_emb                            # a table of frequencies, in older exports
    | ^lm_head\.weight$                     # a tied head stored twice, or a reward model's old one
    | vision_tower | multi_modal_projector  # Gemma 3's vision encoder
    """,
    re.VERBOSE,
)

# In the order of their last use, each with the bytes it takes on one device.
_resident: dict[tuple[Checkpoint, str, Devices], tuple[Decoder, int]] = {}

# Half precision rounds an output of size 1 by 0.01; a wrong mask moves it by about 1.
_TOLERANCE = 0.1


def resident_decoder(
    checkpoint: Checkpoint, config: Config, dtype: str, shard: bool | None
) -> tuple[Decoder, Devices]:
    """The decoder from memory, or loaded in the place of others."""
    size = config.parameters * jnp.dtype(dtype).itemsize
    devices = Devices.holding(size, shard)
    key, share = (checkpoint, dtype, devices), size // devices.shards
    if key not in _resident:
        if share > device_memory():
            raise CredaxError(
                f"{checkpoint.model} needs {share / 1e9:.1f} GB a device in {dtype}, and there are "
                f"{device_memory() / 1e9:.1f} GB. Choose a smaller model or dtype, shard it over "
                "more devices, or serve it elsewhere and give the agent a `url`. On a GPU, "
                "XLA_CLIENT_MEM_FRACTION=0.95 lets JAX take more of the card"
            )
        # Agents take turns, so the one that ran last is the one that is needed last.
        while _resident and spare_memory() - share < (1 - WEIGHT_SHARE) * device_memory():
            _resident.popitem()
        _resident[key] = load_decoder(checkpoint, config, dtype, devices), share
    _resident[key] = _resident.pop(key)
    return _resident[key][0], devices


def spare_memory() -> int:
    """Bytes of one device that no resident weights take."""
    return device_memory() - sum(share for _, share in _resident.values())


def load_decoder(checkpoint: Checkpoint, config: Config, dtype: str, devices: Devices) -> Decoder:
    """One tensor at a time goes through the host, and each device gets only its own part."""
    stored: dict[str, Any] = {}
    for path in checkpoint.weight_files():
        try:
            file = safe_open(path, framework="numpy")
        except (SafetensorError, OSError) as error:
            raise CredaxError(f"{path} is damaged ({error}); download it again") from None
        stored |= {_NESTED.sub("", name): file.get_slice(name) for name in file.offset_keys()}
    unread = {name for name in stored if not _UNUSED.search(name)}
    joined = _joined_matrices(config) if config.family.joins_matrices else {}

    def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in stored:
            raise CredaxError(f"{checkpoint.model}: the weights lack the tensor {name}")
        unread.discard(name)
        where = f"{checkpoint.model}: {name}"
        if (found := tuple(stored[name].get_shape())) != shape:
            raise CredaxError(f"{where} has shape {found}, but config.json implies {shape}")
        if (kind := stored[name].get_dtype()) not in ("BF16", "F16", "F32", "F64"):
            raise CredaxError(f"{where} is quantized to {kind}; choose the original weights")
        return stored[name][:]

    def fetch(name: str, shape: tuple[int, ...], axis: int | None) -> Array:
        matrix = name.split(".")[-2]
        whole, start, rows = joined.get(matrix, (matrix, 0, shape[0]))
        tensor = read(name.replace(matrix, whole), (rows, *shape[1:]))[start : start + shape[0]]
        sharding = devices.weight_sharding(shape, axis)
        return jax.device_put(np.asarray(tensor, jnp.dtype(dtype)), sharding)

    # As in transformers, a stored head that differs from the embedding overrules the config.
    if config.tied and _HEAD in stored:
        shape = config.vocab, config.width
        is_a_copy = np.array_equal(read(_HEAD, shape), read(_EMBEDDING, shape))
        config = config.model_copy(update={"tied": is_a_copy})
    decoder = Decoder(config, fetch, attention_kernel(config, dtype, devices))
    if unread:
        raise CredaxError(
            f"{checkpoint.model}: config.json does not account for the tensor {min(unread)}, "
            "so this variant of the model is not supported"
        )
    return decoder


def _joined_matrices(config: Config) -> dict[str, tuple[str, int, int]]:
    """For each part: the matrix that holds it, its first row there, and all the rows of that."""
    queries, keys = config.heads * config.head_dim, config.kv_heads * config.head_dim
    attention, mlp = queries + 2 * keys, 2 * config.mlp_width
    return {
        "q_proj": ("qkv_proj", 0, attention),
        "k_proj": ("qkv_proj", queries, attention),
        "v_proj": ("qkv_proj", queries + keys, attention),
        "gate_proj": ("gate_up_proj", 0, mlp),
        "up_proj": ("gate_up_proj", config.mlp_width, mlp),
    }


def attention_kernel(config: Config, dtype: str, devices: Devices) -> AttentionKernel:
    """cuDNN for half precision on one GPU. It has no cap on the logits, which Gemma 2 needs."""
    one_gpu = devices.mesh.size == 1 and devices.platform == "gpu"
    if not one_gpu or dtype == "float32" or config.attention_cap is not None:
        return None
    heads = config.kv_heads, config.heads // config.kv_heads, config.head_dim
    return "cudnn" if agrees("cudnn", heads, dtype, devices) else None


@cache
def agrees(
    kernel: AttentionKernel, heads: tuple[int, int, int], dtype: str, devices: Devices
) -> bool:
    """Whether `kernel` runs on a small prefix tree, and gives what credax's own attention gives.

    `heads` is the number of key heads, the number of query heads to each, and their width.
    """
    [rows] = pack([[0] * 20 + [branch] * 12 for branch in (1, 2, 3)], devices)
    tree = lay_out(rows, devices).tree
    kv_heads, _, head_dim = heads
    rng, slots = np.random.default_rng(0), tree.positions.shape
    q = jnp.asarray(rng.normal(size=(*slots, *heads)) * head_dim**-0.5, dtype)
    k, v = (jnp.asarray(rng.normal(size=(*slots, kv_heads, head_dim)), dtype) for _ in range(2))
    attend = jax.jit(Tree.attend, static_argnums=4)
    own, _ = attend(tree, *devices.split((q, k, v)), Sight())
    try:
        fused, _ = attend(tree, *devices.split((q, k, v)), Sight(kernel=kernel))
        if float(jnp.abs(fused - own).max()) < _TOLERANCE:
            return True
        cause = "its results differ"
    except Exception as error:  # JAX refuses a card, a cuDNN or a width with several classes.
        cause = str(error).strip().partition("\n")[0]
    notify(f"fused attention is not used ({cause}), so long prompts are read more slowly")
    return False
