"""The Flax decoder against transformers with PyTorch."""

import copy
import json

import numpy as np
import pytest
import torch
import transformers

from credax.errors import CredaxError
from credax.lm import Request, Sampling, ScoreRequest, load_panel
from credax.lm.local import LocalAgent
from credax.lm.local.decoding import draw, generate_tokens, seed_key
from credax.lm.local.model.config import Config
from tests.lm.checkpoints import (
    FAMILIES,
    SHAPE,
    VISION,
    chat,
    family_config,
    write_checkpoint,
    write_model,
)

QUESTION = chat("Three bags hold 4 apples each, and 2 more lie loose. How many?")
TEXTS = ["3 × 4 = 12 in the bags, so 14.", "3 × 4 = 12, and 12 - 3 = 9.", "B"]


def assert_scores_match(agent, reference, tolerance=1e-3, texts=TEXTS):
    tokenizer = transformers.AutoTokenizer.from_pretrained(agent.model)
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    [scored] = agent.score([ScoreRequest(QUESTION, texts)])
    for text, scores in zip(texts, scored, strict=True):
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


def greedy(reference, prompt, count):
    """With no cache, so that LongRoPE turns all of a sequence anew when it grows long."""
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(reference(torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens[len(prompt) :]


# The other families differ from these only in what scoring and decoding share.
@pytest.mark.parametrize("family", ["llama3", "phi4-mini", "gemma2", "qwen3-moe"])
def test_decoding_matches_pytorch(twins, family):
    agent, reference = twins(family)
    sequences = np.random.default_rng(0).integers(0, 600, (4, 96))
    sequences[1, :20] = sequences[0, :20]
    prompts = [sequences[i, :length].tolist() for i, length in enumerate([96, 30, 1, 8])]
    with agent._loaded() as loaded:
        found = generate_tokens(*loaded, prompts, [0] * 4, Sampling(0, max_tokens=20), (), 1 << 30)
        assert dict(found) == {i: greedy(reference, prompt, 20) for i, prompt in enumerate(prompts)}


def test_sampling_sees_the_cap_on_logits(twins):
    agent, reference = twins("gemma2")
    logits = reference(torch.tensor([[5]])).logits[0, -1].numpy()
    keys = np.array([seed_key(seed) for seed in range(32)])
    sampling = Sampling(temperature=1, top_p=1, max_tokens=1)
    expected = draw(np.tile(logits, (32, 1)), keys, 0, sampling).tolist()
    with agent._loaded() as loaded:
        found = dict(generate_tokens(*loaded, [[5]] * 32, range(32), sampling, (), 1 << 30))
    assert [found[i][0] for i in range(32)] == expected


def test_longrope_turns_long_and_short_texts_of_one_batch_each_its_own_way(twins):
    agent, reference = twins("phi4-mini")
    assert_scores_match(agent, reference, texts=["7" * 30, "7" * 90, "7" * 31])


@pytest.mark.parametrize("family", ["llama3", "qwen2", "qwen2.5", "ministral", "phi4-mini"])
def test_older_config_spelling_gives_the_same_model(twins, family):
    agent, _ = twins(family)
    config = copy.deepcopy(agent._checkpoint.settings)
    rope = config.pop("rope_parameters")
    config["rope_theta"], rope["type"] = rope.pop("rope_theta"), rope.pop("rope_type")
    config["rope_scaling"] = None if rope["type"] == "default" else rope
    if family == "ministral":
        config |= {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
    elif family == "phi4-mini":
        config["partial_rotary_factor"], rope["type"] = rope.pop("partial_rotary_factor"), "su"
        rope.pop("original_max_position_embeddings", None)
    elif family != "llama3":
        del config["layer_types"]
        config["sliding_window"] = 9
    assert Config.from_json(config) == agent._config


@pytest.mark.parametrize("kind", ["gemma2", "gemma3_text", "smollm3", "qwen3_moe", "phi3"])
def test_a_setting_that_is_left_out_takes_the_default_of_transformers(kind):
    spelt_out = transformers.AutoConfig.for_model(kind).to_dict()
    sizes = {name: spelt_out[name] for name in SHAPE if "gemma" not in kind or "token" in name}
    assert Config.from_json({"model_type": kind, **sizes}) == Config.from_json(spelt_out)


def test_gemma3_as_published_scores_text_without_its_vision_encoder(tmp_path):
    config = transformers.Gemma3Config(
        text_config=family_config("gemma3").to_dict(), vision_config=VISION, mm_tokens_per_image=4
    )
    reference = write_model(tmp_path, transformers.AutoModelForImageTextToText, config)
    settings = json.loads((tmp_path / "config.json").read_text())
    text = settings["text_config"]
    del text["layer_types"], text["rope_parameters"]
    text |= {"sliding_window_pattern": 2, "rope_theta": 1e5, "rope_local_base_freq": 100.0}
    text["rope_scaling"] = {"rope_type": "linear", "factor": 8.0}
    (tmp_path / "config.json").write_text(json.dumps(settings))
    assert_scores_match(LocalAgent("gemma", str(tmp_path)), reference)


def test_a_stored_head_of_its_own_overrules_a_tied_config(tmp_path):
    reference = write_checkpoint(tmp_path, dtype=torch.bfloat16, tie_word_embeddings=False)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    assert_scores_match(LocalAgent("untied", str(tmp_path)), reference)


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


@pytest.mark.parametrize("family", ["smollm2", "qwen3", "mistral"])
@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "yarn", "factor": 4.0},
        {"rope_type": "longrope", "short_factor": [1.5] * 4, "long_factor": [4.0] * 4},
    ],
    ids=["yarn", "longrope"],
)
def test_a_trained_length_outside_the_ropes_settings_counts_in_every_family(family, rope):
    settings = {"head_dim": 8, "original_max_position_embeddings": 256}
    written = family_config(family, **settings).to_dict() | {"rope_scaling": rope}
    del written["rope_parameters"]
    reference = transformers.AutoConfig.for_model(**copy.deepcopy(written))
    initial = transformers.modeling_rope_utils.ROPE_INIT_FUNCTIONS[rope["rope_type"]]
    frequencies, gain = initial(reference, "cpu")
    found = Config.from_json(written).ropes[0]
    assert found.gain == pytest.approx(gain)
    np.testing.assert_allclose(found.frequencies, frequencies, rtol=1e-5)
