from dataclasses import replace

import numpy as np
import pytest
import torch

from credax.errors import CredaxError
from credax.lm import Request, Sampling
from credax.lm.local import LocalAgent, decoding
from credax.lm.local.decoding import CacheLanes, draw, seed_key
from credax.lm.local.devices import CPU, Devices
from tests.lm.checkpoints import chat, write_checkpoint

P = np.array([0.1, 0.4, 0.05, 0.3, 0.15])


@pytest.mark.parametrize(
    ("sampling", "weights"),
    [
        (Sampling(1, top_p=1), P),
        (Sampling(0.5, top_p=1), P**2),
        (Sampling(1, top_p=0.75), P * [0, 1, 0, 1, 1]),
        (Sampling(1, top_p=1, top_k=2), P * [0, 1, 0, 1, 0]),
        (Sampling(1, top_p=0.8, top_k=3), P * [0, 1, 0, 1, 0]),
        (Sampling(1, top_p=1, top_k=99), P),
        (Sampling(0), P == 0.4),
    ],
)
def test_tokens_are_drawn_from_the_filtered_distribution(sampling, weights):
    keys = np.array([seed_key(seed << 32) for seed in range(8000)])
    likely, logits = [0, 7, 255, 256, 299], np.full((8000, 300), -60, np.float32)
    logits[:, likely] = np.log(P)
    shares = np.bincount(draw(logits, keys, 3, sampling), minlength=300)[likely] / 8000
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.02)
    np.testing.assert_array_equal(shares == 0, weights == 0)


def test_a_reply_depends_on_its_seed_and_not_on_its_batch(agent):
    sampling = Sampling(temperature=1.5, max_tokens=12)
    requests = [Request(chat("7" * (seed // 2 * 9)), seed) for seed in range(4)]
    replies = agent.generate(requests, sampling)
    assert len({reply.text for reply in replies}) == 4
    assert agent.generate(requests[::-1], sampling) == replies[::-1]
    assert agent.generate(requests[1:2], sampling) == replies[1:2]


@pytest.mark.parametrize(
    ("memory", "shapes"), [(1 << 30, [(4, 32), (4, 64), (1, 64)]), (1 << 16, [(4, 32), (2, 64)])]
)
def test_replies_survive_changes_of_lane_and_cache(twins, monkeypatch, memory, shapes):
    """Five replies take turns in four lanes. In little memory, some are put back as all grow."""
    sizes = replace(CPU, lanes=(1, 4), fewest_slots=32, cache_share=0.5)
    monkeypatch.setattr(Devices, "sizes", sizes)
    monkeypatch.setattr(decoding, "working_bytes", lambda config: 0)
    monkeypatch.setattr(decoding, "_HEADROOM", 16)
    used, write = [], CacheLanes.start_writing
    monkeypatch.setattr(
        CacheLanes, "start_writing", lambda self, *a: used.append(self.shape) or write(self, *a)
    )
    agent, reference = twins("mistral")
    rng = np.random.default_rng(1)
    prompts = [rng.integers(2, 600, length).tolist() for length in (16, 5, 15, 9, 3)]
    full = [
        reference.generate(torch.tensor([p]), do_sample=False, max_new_tokens=40, eos_token_id=None)
        for p in prompts
    ]
    expected = [tokens[0, -40:].tolist() for tokens in full]
    stops = {expected[1][2], expected[3][20]}
    ends = [next((i for i, t in enumerate(tokens) if t in stops), 39) for tokens in expected]
    with agent._loaded() as loaded:
        sampling = Sampling(0, max_tokens=40)
        found = decoding.generate_tokens(*loaded, prompts, [0] * 5, sampling, stops, memory)
        assert dict(found) == {i: expected[i][: end + 1] for i, end in enumerate(ends)}
    assert list(dict.fromkeys(used)) == shapes


def test_stop_tokens_come_from_every_file_and_the_panel(tmp_path):
    write_checkpoint(tmp_path, eos_token_id=5)
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [6, 7]}')
    assert LocalAgent("a", str(tmp_path), stop=["<|start|>"])._stops == {0, 1, 5, 6, 7}
    with pytest.raises(CredaxError, match="'<eot>' is not in the vocabulary"):
        LocalAgent("a", str(tmp_path), stop=["<eot>"]).generate([Request(chat(""))], Sampling())


def test_a_reply_ends_with_the_context_and_says_so(tmp_path):
    write_checkpoint(tmp_path, max_position_embeddings=32)
    requests = [Request(chat("1" * 12)), Request(chat("1" * 32)), Request(chat("?"), 0, ["a.png"])]
    reported = {}
    replies = LocalAgent("a", str(tmp_path)).generate(requests, Sampling(), reported.__setitem__)
    cut, long, image = replies
    assert (cut.finish, cut.prompt_tokens + cut.completion_tokens) == ("length", 32)
    assert "context" in long.reason
    assert "reads text only" in image.reason
    assert reported == dict(enumerate(replies))
