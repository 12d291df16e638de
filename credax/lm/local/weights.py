"""Loads weights onto the devices, and keeps those that fit there."""

from contextlib import ExitStack
from typing import Any

import jax
import jax.numpy as jnp
import ml_dtypes  # noqa: F401  (teaches NumPy, and so safetensors, to read bfloat16)
import numpy as np
from jaxtyping import Array
from safetensors import SafetensorError, safe_open

from credax.errors import CredaxError
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.devices import WEIGHT_SHARE, Devices, device_memory
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder

# In the order of their last use, each with the bytes it takes on one device.
_resident: dict[tuple[Checkpoint, str, Devices], tuple[Decoder, int]] = {}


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
                "more devices, or serve it elsewhere and give the agent a `url`"
            )
        # Agents take turns, so the one that ran last is the one that is needed last.
        while _resident and _resident_bytes() + share > WEIGHT_SHARE * device_memory():
            _resident.popitem()
        _resident[key] = load_decoder(checkpoint, config, dtype, devices), share
    _resident[key] = _resident.pop(key)
    return _resident[key][0], devices


def spare_memory() -> int:
    """Bytes of one device that no resident weights take."""
    return device_memory() - _resident_bytes()


def _resident_bytes() -> int:
    return sum(share for _, share in _resident.values())


def load_decoder(checkpoint: Checkpoint, config: Config, dtype: str, devices: Devices) -> Decoder:
    """One tensor at a time goes through the host, and each device gets only its own part."""
    with ExitStack() as stack:
        unread: dict[str, Any] = {}
        for path in checkpoint.weight_files():
            try:
                file = stack.enter_context(safe_open(path, framework="numpy"))
            except (SafetensorError, OSError) as error:
                raise CredaxError(f"{path} is damaged ({error}); download it again") from None
            unread |= dict.fromkeys(file.keys(), file)

        def fetch(name: str, shape: tuple[int, ...], axis: int | None) -> Array:
            if name not in unread:
                raise CredaxError(f"{checkpoint.model}: the weights lack the tensor {name}")
            file = unread.pop(name)
            stored = file.get_slice(name)
            if tuple(stored.get_shape()) != shape:
                raise CredaxError(
                    f"{checkpoint.model}: {name} has shape {tuple(stored.get_shape())}, "
                    f"but config.json implies {shape}"
                )
            if stored.get_dtype() not in ("BF16", "F16", "F32", "F64"):
                raise CredaxError(
                    f"{checkpoint.model}: {name} is quantized to {stored.get_dtype()}; "
                    "choose the original weights"
                )
            tensor = np.asarray(file.get_tensor(name), jnp.dtype(dtype))
            return jax.device_put(tensor, devices.weight_sharding(shape, axis))

        decoder = Decoder(config, fetch)
    # Older exports store the rotary table, and some store a tied head twice.
    unknown = [name for name in unread if name != "lm_head.weight" and "rotary_emb" not in name]
    if unknown:
        raise CredaxError(
            f"{checkpoint.model}: config.json does not account for the tensor {unknown[0]}, "
            "so this variant of the model is not supported"
        )
    return decoder
