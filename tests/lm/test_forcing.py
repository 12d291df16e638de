"""Likelihoods from a stand-in that answers as llama.cpp b9222 does, with a token for each byte."""

import re

import pytest

from credax.lm import Failure, ScoreRequest
from tests.lm.standin import HANG_UP, Response, StandIn, ask, question, remote

UNCOVERED = Failure("the server's log-probabilities do not cover the text")


def logprob(token, position):
    return -token / 100 - position


def tokenize(body, lead=b""):
    encoded = lead + body["content"].encode()
    return Response({"tokens": [{"id": b, "piece": chr(b) if b < 128 else [b]} for b in encoded]})


def complete(body, context=99, listed=range(256)):
    forced = [int(number) for number in re.findall(r"<\[(\d+)\]>", body.get("grammar", ""))]
    if any(token >= 128 for token in forced):
        return HANG_UP
    start = len(body["prompt"]) - 1 if "grammar" in body else 0
    content = [
        {
            "id": token,
            "logprob": logprob(token, at),
            "top_logprobs": [{"id": t, "logprob": logprob(t, at)} for t in listed],
        }
        for at, token in enumerate(forced or [46], start)
        if at < context
    ]
    return Response({"choices": [{"logprobs": {"content": content}}]})


@pytest.fixture
def llama():
    routes = {
        "/apply-template": lambda body: Response({"prompt": f"<user>{question(body)}<assistant>"}),
        "/tokenize": tokenize,
    }
    with StandIn(scores=complete, routes=routes) as running:
        yield running


def scored(server, text):
    return remote(server).score([ScoreRequest(ask("?").messages, [text])])[0][0]


@pytest.mark.parametrize("text", ["It is 4.", "8 ÷ 2 ✅", "√4", "中"])
def test_each_token_gets_its_own_log_probability(llama, text):
    scores = scored(llama, text)
    expected = [logprob(token, at) for at, token in enumerate(text.encode())]
    assert scores.logprobs == pytest.approx(expected)
    touched = [[at, at + 1] for at, character in enumerate(text) for _ in character.encode()]
    assert scores.offsets.tolist() == touched
    assert llama.calls[-1].body["prompt"][0] == "<user>?<assistant>"


def test_it_passes_the_first_check(llama):
    assert remote(llama).scoring_obstacle() is None


def test_an_unlikely_part_of_a_character_is_looked_up_in_a_longer_list(llama):
    llama.scores = lambda body: complete(body, listed=range(min(body["logprobs"], 256)))
    assert scored(llama, "中").logprobs[0] == pytest.approx(logprob(0xE4, 0))


def test_part_of_a_character_that_is_not_listed_gets_the_most_that_it_can_have(llama):
    llama.scores = lambda body: complete(body, listed=range(100))
    assert scored(llama, "é").logprobs == pytest.approx([logprob(99, 0), logprob(99, 1)])


def test_a_space_that_the_vocabulary_puts_first_shifts_nothing(llama):
    llama.routes["/tokenize"] = lambda body: tokenize(body, b" ")
    assert scored(llama, "ab").offsets.tolist() == [[0, 1], [0, 1], [1, 2]]


def test_tokens_of_another_text_or_too_few_give_no_score(llama):
    llama.scores = lambda body: complete(body, context=3)
    assert scored(llama, "It is 4.") == UNCOVERED
    llama.routes["/tokenize"] = lambda body: tokenize(body, b"x")
    assert scored(llama, "4") == UNCOVERED
