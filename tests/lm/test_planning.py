"""Memory and scheduling at the reference panel's size, with stand-ins for the device's work."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

from credax.errors import CredaxWarning
from credax.lm import Sampling
from credax.lm.local import decoding, devices, weights
from credax.lm.local.decoding import STEPS_A_CALL, CacheLanes
from credax.lm.local.devices import ACCELERATOR, Devices, working_bytes
from credax.lm.local.model.config import Config
from credax.lm.local.weights import agrees, attention_kernel

STOP = 1
# JAX takes three quarters of a card unless it is told otherwise.
POOL_OF_80_GB = 60 * 10**9


def shaped(kind, vocab, width, mlp_width, layers, heads, kv_heads):
    return Config.from_json(
        {
            "model_type": kind,
            "vocab_size": vocab,
            "hidden_size": width,
            "intermediate_size": mlp_width,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "num_key_value_heads": kv_heads,
            "max_position_embeddings": 32_768,
        }
    )


REFERENCE = {
    "qwen": shaped("qwen2", 152_064, 3584, 18_944, 28, 28, 4),
    "ministral": shaped("mistral", 131_072, 4096, 12_288, 36, 32, 8),
    "llama": shaped("llama", 128_256, 4096, 14_336, 32, 32, 8),
}


def test_the_reference_panel_stays_on_an_80_gb_card(monkeypatch):
    loads = []
    monkeypatch.setattr(weights, "_resident", {})
    monkeypatch.setattr(weights, "load_decoder", lambda name, *_: loads.append(name))
    for module in (weights, devices):
        monkeypatch.setattr(module, "device_memory", lambda: POOL_OF_80_GB)
    for _ in ("round 1", "round 2", "round 3", "scoring"):
        for name, config in REFERENCE.items():
            weights.resident_decoder(name, config, "bfloat16", None)
    assert loads == list(REFERENCE)
    assert weights.spare_memory() == pytest.approx(POOL_OF_80_GB - 47.3e9, rel=0.01)


class PaperLanes(CacheLanes):
    """Writes as many tokens as a draft's seed says, and notes the shape and lanes of each call."""

    def __init__(self, calls, shape):
        self.calls, self.shape, self.drafts, self._caches = calls, shape, {}, []

    def admit(self, drafts, *_):
        free = [lane for lane in range(self.shape.lanes) if lane not in self.drafts]
        self.drafts.update(zip(free, drafts, strict=False))

    def start_writing(self, *_):
        self.calls.append((self.shape, len(self.drafts)))

    def collect(self):
        for draft in self.drafts.values():
            whole = [0] * (draft.seed - 1) + [STOP]
            draft.written = whole[: min(len(draft.written) + STEPS_A_CALL, draft.limit)]
            assert draft.length <= self.shape.slots


def debate(monkeypatch, memory, rounds=(150, 1100, 2100), batches=1):
    """The calls of Llama on batches of 64 questions, with replies as long as GSM8K's."""
    calls, rng = [], np.random.default_rng(0)
    monkeypatch.setattr(decoding, "CacheLanes", lambda _, __, shape: PaperLanes(calls, shape))
    decoder = SimpleNamespace(config=REFERENCE["llama"], dtype=jnp.dtype("bfloat16"))
    for length in rounds * batches:
        prompts = [[0] * int(n) for n in length * rng.lognormal(0, 0.2, 64)]
        replies = np.append(200 * rng.lognormal(0, 0.5, 63), 5000).astype(int)
        written = decoding.generate_tokens(
            decoder, Devices.local(), prompts, replies, Sampling(), {STOP}, memory
        )
        assert {i: len(tokens) for i, tokens in written} == dict(enumerate(replies.clip(max=1024)))
    return calls


@pytest.mark.parametrize("cpu", [False, True])
@pytest.mark.parametrize("spare_gb", [5, 12.7, 29, 80])
def test_a_debate_compiles_few_shapes_and_its_caches_fit(monkeypatch, cpu, spare_gb):
    monkeypatch.setattr(Devices, "cpu", cpu)
    shapes = {shape for shape, _ in debate(monkeypatch, int(spare_gb * 1e9), batches=3)}
    assert len(shapes) <= 16
    assert max(lanes * slots for lanes, slots in shapes) * 128 * 1024 < spare_gb * 1e9


def test_a_finished_reply_gives_its_lane_to_one_that_waits(monkeypatch):
    monkeypatch.setattr(Devices, "cpu", False)
    calls = debate(monkeypatch, 12 * 10**9, rounds=(2100,))
    (shape, _), taken = calls[0], [taken for _, taken in calls]
    assert shape.lanes < 32
    assert taken[:25] == [shape.lanes] * 25
    assert taken == sorted(taken, reverse=True)


def test_rows_are_shorter_where_memory_is_short():
    llama = REFERENCE["llama"]
    assert ACCELERATOR.row_tokens_within(llama, 12 * 10**9) == ACCELERATOR.row_tokens
    assert ACCELERATOR.row_tokens_within(llama, 10**9) * working_bytes(llama) <= 10**9 / 2


def test_fused_attention_is_used_only_where_it_has_been_seen_to_work(monkeypatch):
    assert agrees("xla", (2, 2, 8), "bfloat16", Devices.local())
    monkeypatch.setattr(Devices, "platform", "gpu")
    assert attention_kernel(REFERENCE["qwen"], "float32", Devices.local()) is None
    monkeypatch.setattr(Devices, "cpu", True)
    with pytest.warns(CredaxWarning, match="fused attention is not used"):
        assert attention_kernel(REFERENCE["qwen"], "bfloat16", Devices.local()) is None
