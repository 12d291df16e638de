"""Whether a model may use cuDNN's fused attention. It is tried on the device before it is used."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np

from credax.errors import notify
from credax.lm.local.devices import Devices
from credax.lm.local.model.attention import AttentionKernel, Sight, Tree
from credax.lm.local.model.config import Config
from credax.lm.local.packing import lay_out, pack

# Half precision rounds an output of size 1 by 0.01; a wrong mask moves it by about 1.
_TOLERANCE = 0.1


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
