import json

import pytest
import transformers
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

from credax.lm import ScoreRequest, tokenizer
from credax.lm.checkpoint import Checkpoint
from credax.lm.local import LocalAgent
from tests.lm.checkpoints import TEMPLATE, byte_tokenizer, chat, write_checkpoint

OPENS_A_THOUGHT = TEMPLATE + "<think>\n{{ '' }}"


def with_template(folder, template, **variables):
    byte_tokenizer().save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(template)
    return tokenizer.Tokenizer(Checkpoint.find(str(folder)), variables)


def test_a_template_that_asks_the_clock_gets_a_fixed_date(tmp_path):
    dated = with_template(tmp_path, "{% set form = '%Y-%m-%d' %}{{ strftime_now(form) }}")
    assert dated.decode(dated.prompt(chat("?"))) == "2024-07-26"


def test_a_thought_that_the_template_opens_is_closed_unless_the_model_may_think(tmp_path):
    thinker = with_template(tmp_path, OPENS_A_THOUGHT)
    assert thinker.decode(thinker.prompt(chat("?"))).endswith("\n<think>\n\n</think>\n\n")
    assert thinker.decode(thinker.prompt(chat("?"), may_think=True)).endswith("\n<think>\n")


@pytest.mark.parametrize(
    ("text", "before"), [("4", "<think>\n\n</think>\n\n"), ("Hm.</think>4", "<think>\n")]
)
def test_an_answer_is_scored_as_an_answer_and_a_thought_as_a_thought(agent, tmp_path, text, before):
    write_checkpoint(tmp_path)
    (tmp_path / "chat_template.jinja").write_text(OPENS_A_THOUGHT)
    [[found]] = LocalAgent("r1", str(tmp_path)).score([ScoreRequest(chat("?"), [text])])
    [[spelt_out]] = agent.score([ScoreRequest(chat("?"), [before + text])])
    assert found.logprobs == pytest.approx(spelt_out.logprobs[-len(found) :], abs=1e-4)


def test_mistrals_large_tokenizers_split_words_as_in_training(tmp_path):
    words = ["NaOH", "Na", "OH", *map(str, range(100_000))]
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "0"))
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(r"\p{L}+"), "isolated"), pre_tokenizers.ByteLevel(False)]
    )
    saved = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=TEMPLATE)
    saved.save_pretrained(tmp_path)
    config = {"model_type": "mistral", "transformers_version": "4.46.0"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert tokenizer.Tokenizer(Checkpoint.find(str(tmp_path))).text("NaOH")[0] == [1, 2]
