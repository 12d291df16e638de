"""Verdicts and reward models, against transformers with PyTorch."""

import pytest
import torch
import transformers

from credax.errors import CredaxError
from credax.lm import Rating, Request, Sampling, load_panel
from credax.lm.local import LocalAgent, scoring
from credax.lm.local.agent import NO, YES
from credax.runs.stages.prompts import Prompts
from tests.lm.checkpoints import chat, write_reward_model

REPLIES = ["It is 14.", "It is 9, or thereabouts.", ""]


def test_a_verdict_is_the_probability_of_yes_against_no(agent, twins):
    _, reference = twins("smollm2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(agent.model)

    def probability(prompt, word):
        tokens = tokenizer.encode(word, add_special_tokens=False)
        logits = reference(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        return logits.double().softmax(-1)[range(len(tokens)), tokens].prod().item()

    chats = [chat(f"3 * 4 + 2? {reply}") for reply in REPLIES]
    reported = {}
    ratings = agent.verdicts([Request(c) for c in chats], reported.__setitem__)
    assert reported == dict(enumerate(ratings))
    for messages, rating in zip(chats, ratings, strict=True):
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        yes, no = (sum(probability(prompt, word) for word in words) for words in (YES, NO))
        assert rating.value == pytest.approx(yes / (yes + no), rel=1e-3)
        assert rating.prompt_tokens == len(prompt)


def test_verdicts_on_one_question_read_it_once_in_one_pass(agent, monkeypatch):
    passes, lay_out = [], scoring.lay_out

    def spy(rows, *rest):
        passes.append(sum(len(row.tokens) for row in rows))
        return lay_out(rows, *rest)

    monkeypatch.setattr(scoring, "lay_out", spy)
    asked = [Prompts.verdict.format(question="7" * 200, answer=reply) for reply in REPLIES]
    ratings = agent.verdicts([Request(chat(each)) for each in asked])
    [read] = passes
    assert read < sum(rating.prompt_tokens for rating in ratings) - 2 * 200


def test_a_verdict_that_cannot_be_given_fails_alone(agent):
    long, image, fine = agent.verdicts(
        [
            Request(chat("1" * 5000)),
            Request(chat("?"), images=["figure.png"]),
            Request(chat("?")),
        ]
    )
    assert "context" in long.reason and "reads text only" in image.reason
    assert 0 < fine.value < 1


def test_very_unlikely_words_still_give_their_ratio():
    assert Rating.of_verdict([-900, -900], [-900]).value == pytest.approx(2 / 3)
    assert (Rating.of_verdict([-3], []).value, Rating.of_verdict([], [-3]).value) == (1, 0)


# Token 200 is the line break that ends the template's last turn.
@pytest.mark.parametrize(("family", "pad"), [("smollm2", None), ("smollm2", 200), ("gemma2", 0)])
def test_rewards_match_pytorch(tmp_path, family, pad):
    reference = write_reward_model(tmp_path, family, pad_token_id=pad)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    question = chat("3 * 4 + 2?")
    chats = [[*question, {"role": "assistant", "content": reply}] for reply in REPLIES]
    ratings = LocalAgent("rm", str(tmp_path)).rewards([Request(whole) for whole in chats])
    for whole, rating in zip(chats, ratings, strict=True):
        tokens = tokenizer.apply_chat_template(whole, return_tensors="pt")["input_ids"]
        assert tokens[0, -1] == 200
        assert rating.value == pytest.approx(reference(tokens).logits.item(), abs=1e-3)


def test_a_checkpoint_in_the_wrong_role_is_refused_before_any_work(tmp_path, agent):
    write_reward_model(tmp_path / "rm", "smollm2")
    (tmp_path / "p.toml").write_text(
        f'[agents.writer]\nmodel = "rm"\n[agents.rater]\nmodel = "{agent.model}"\nscore = "reward"'
    )
    agents = load_panel(tmp_path / "p.toml").agents
    with pytest.raises(CredaxError, match=r'is a reward model.*score = "reward"'):
        agents["writer"].check_settings()
    with pytest.raises(CredaxError, match="has no score head"):
        agents["rater"].check_settings()
    with pytest.raises(CredaxError, match="is a reward model"):
        LocalAgent("rm", str(tmp_path / "rm")).generate([Request(chat("?"))], Sampling())
