"""The Flax decoder against transformers with PyTorch."""

import json

import numpy as np
import pytest
import torch
import transformers

from credax.errors import CredaxError
from credax.lm import Request, Sampling, ScoreRequest, load_panel
from credax.lm.local import LocalAgent
from credax.lm.local.decoding import Lanes
from tests.lm.checkpoints import FAMILIES, chat, write_checkpoint

QUESTION = chat("Three bags hold 4 apples each, and 2 more lie loose. How many?")
TEXTS = ["3 × 4 = 12 in the bags, so 14.", "3 × 4 = 12, and 12 - 3 = 9.", "B"]


def assert_scores_match(agent, reference, tolerance=1e-3):
    tokenizer = transformers.AutoTokenizer.from_pretrained(agent.model)
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    [scored] = agent.score([ScoreRequest(QUESTION, TEXTS)])
    for text, scores in zip(TEXTS, scored, strict=True):
        tokens = tokenizer.encode(text, add_special_tokens=False)
        with torch.no_grad():
            logits = reference(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        log_p = logits.double().log_softmax(-1).numpy()
        p = np.exp(log_p)
        expected = [
            *log_p[range(len(tokens)), tokens],
            -(p * log_p).sum(-1).mean(),
            1 - (p**2).sum(-1).mean(),
            -np.log(p.shape[1]) - log_p.mean(),
        ]
        found = [*scores.logprobs, scores.entropy, scores.gini, scores.self_certainty]
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_scores_match_pytorch(twins, family):
    assert_scores_match(*twins(family))


@pytest.mark.parametrize("family", FAMILIES)
def test_cached_logits_match_uncached(twins, family):
    agent, reference = twins(family)
    sequences = np.random.default_rng(0).integers(0, 600, (2, 110))
    sequences[1, :20] = sequences[0, :20]
    expected = reference(torch.tensor(sequences)).logits.numpy()
    lengths = np.array([96, 30])
    with agent._loaded() as (decoder, devices):
        lanes = Lanes(decoder, devices, [sequences[i, :n].tolist() for i, n in enumerate(lengths)])
    for at in lengths + np.arange(12)[:, None]:
        np.testing.assert_allclose(lanes.logits()[:2], expected[[0, 1], at - 1], atol=1e-3)
        lanes.append(np.resize(sequences[[0, 1], at], len(lanes)))


@pytest.mark.parametrize("family", ["llama3", "qwen2", "qwen2.5", "ministral"])
def test_older_config_spelling_gives_the_same_model(tmp_path, family):
    reference = write_checkpoint(tmp_path, family, dtype=torch.bfloat16)
    config = json.loads((tmp_path / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"], rope["type"] = rope.pop("rope_theta"), rope.pop("rope_type")
    config["rope_scaling"] = None if rope["type"] == "default" else rope
    if family == "ministral":
        config |= {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
    elif family != "llama3":
        del config["layer_types"]
        config["sliding_window"] = 9
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_scores_match(LocalAgent("old", str(tmp_path)), reference)


def test_bfloat16_stays_close(twins):
    agent, reference = twins("smollm2")
    half = LocalAgent("half", agent.model, dtype="bfloat16")
    assert_scores_match(half, reference, tolerance=0.15)
    [reply] = half.generate([Request(QUESTION)], Sampling(max_tokens=3))
    assert reply.completion_tokens == 3
    assert half.identity != agent.identity


@pytest.fixture(scope="module")
def smollm2():
    agent = load_panel("tiny", dtype="float32").agents["smollm2-135m"]
    try:
        agent._checkpoint.weight_files()
    except CredaxError as error:
        pytest.skip(str(error))
    load = transformers.AutoModelForCausalLM.from_pretrained
    return agent, load(agent._checkpoint.folder, dtype=torch.float32)


def test_smollm2_scores_match_pytorch(smollm2):
    assert_scores_match(*smollm2)


def test_smollm2_greedy_decoding_matches_pytorch(smollm2):
    agent, reference = smollm2
    tokenizer = transformers.AutoTokenizer.from_pretrained(agent._checkpoint.folder)
    chats = [QUESTION, chat("What is the capital of France?")]
    replies = agent.generate([Request(c) for c in chats], Sampling(temperature=0, max_tokens=16))
    for messages, reply in zip(chats, replies, strict=True):
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = reference.generate(**prompt, do_sample=False, max_new_tokens=16)[0]
        written = tokens[reply.prompt_tokens :]
        assert reply.text == tokenizer.decode(written, skip_special_tokens=True)
        assert reply.completion_tokens == len(written)
    assert [reply.finish for reply in replies] == ["length", "stop"]
