"""Loads weights onto the devices, and keeps those that fit there."""

from contextlib import ExitStack
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from credax.errors import CredaxError
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.devices import WEIGHT_SHARE, Devices, device_memory
from credax.lm.local.fused import attention_kernel
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.tensors import Tensors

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
                "more devices, or serve it elsewhere and give the agent a `url`. On a GPU, "
                "XLA_CLIENT_MEM_FRACTION=0.95 lets JAX take more of the card"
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
        tensors = Tensors(checkpoint, config, stack)
        # As in transformers, a stored head that differs from the embedding overrules the config.
        if config.tied and tensors.has_own_head((config.vocab, config.width)):
            config = replace(config, tied=False)

        def fetch(name: str, shape: tuple[int, ...], axis: int | None) -> Array:
            tensor = np.asarray(tensors.read(name, shape), jnp.dtype(dtype))
            return jax.device_put(tensor, devices.weight_sharding(shape, axis))

        decoder = Decoder(config, fetch, attention_kernel(config, dtype, devices))
        tensors.check_all_read()
    return decoder
