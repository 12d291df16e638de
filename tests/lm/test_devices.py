"""Four simulated devices against one. They need a process of their own, which runs this file."""

import os
import subprocess
import sys

import jax
import numpy as np

from credax.lm import Sampling
from credax.lm.checkpoint import Checkpoint
from credax.lm.local import devices
from credax.lm.local.decoding import generate_tokens
from credax.lm.local.devices import Devices
from credax.lm.local.model.config import Config
from credax.lm.local.scoring import score_tokens
from credax.lm.local.weights import load_decoder


def test_replicas_and_shards_agree_with_one_device(twins):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    # The time goes into compiling, and the partitioning under test happens before LLVM.
    environment["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
    command = [sys.executable, __file__, twins("qwen2.5")[0].model]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.stdout.split() == ["4x1", "2x2", "1x4"], done.stderr


def compare(folder):
    checkpoint = Checkpoint.find(folder)
    config = Config.from_json(checkpoint.settings)
    rng = np.random.default_rng(0)
    prompts = [rng.integers(0, 600, rng.integers(5, 30)).tolist() for _ in range(7)]
    pairs = [(prompt, rng.integers(0, 600, 9).tolist()) for prompt in prompts * 2]

    def work(on):
        decoder = load_decoder(checkpoint, config, "float32", on)
        matrix = decoder.blocks[0].mlp.down.weight[...]
        assert len(matrix.devices()) == on.replicas * on.shards
        assert matrix.addressable_data(0).size * on.shards == matrix.size
        scores = dict(score_tokens(decoder, on, pairs))
        sampling = Sampling(max_tokens=6)
        replies = generate_tokens(decoder, on, prompts, range(7), sampling, {1}, 1 << 30)
        return [scores[i] for i in range(len(pairs))], dict(replies)

    scores, replies = work(Devices.local(devices=jax.local_devices()[:1]))
    devices.device_memory = lambda: 100
    for weight_bytes in (60, 120, 240):
        on = Devices.holding(weight_bytes)
        spread_scores, spread_replies = work(on)
        np.testing.assert_allclose(spread_scores, scores, atol=1e-4, rtol=0)
        assert spread_replies == replies
        print(f"{on.replicas}x{on.shards}")


if __name__ == "__main__":
    compare(sys.argv[1])
