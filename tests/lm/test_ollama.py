"""Ollama's own API, on a stand-in that answers as version 0.24 does."""

import math

import pytest

from credax.errors import CredaxError, CredaxWarning
from credax.lm import Reply, Request, Sampling
from tests.lm.standin import Response, StandIn, ask, completion, question, remote


def chat(body):
    if len(question(body)) > 100 and body.get("truncate") is False:
        return Response({"error": "the input length exceeds the context length"}, 400)
    reply = {"message": {"content": "Yes"}, "done": True, "done_reason": "stop"}
    if body.get("think", True):
        reply |= {"message": {"content": "", "thinking": "Hm"}, "done_reason": "length"}
    if body.get("logprobs"):
        listed = [{"token": t, "logprob": math.log(p)} for t, p in (("Yes", 0.6), ("No", 0.2))]
        reply["logprobs"] = [listed[0] | {"top_logprobs": listed}]
    return Response(reply | {"prompt_eval_count": 15, "eval_count": 2})


@pytest.fixture
def ollama():
    routes = {"/api/version": lambda _: Response({"version": "0.24.0"}), "/api/chat": chat}
    with StandIn(routes=routes) as running:
        yield running


def test_it_samples_as_asked_and_does_not_think(ollama):
    replies = remote(ollama).generate([ask("?", seed=5)], Sampling(0.5, 0.8, 40, 99))
    assert replies == [Reply("Yes", 15, 2)]
    sent = ollama.calls[-1].body
    assert (sent["stream"], sent["shift"]) == (False, False)
    assert sent["options"] == {
        **{"temperature": 0.5, "top_p": 0.8, "top_k": 40, "num_predict": 99, "seed": 5},
        **{"min_p": 0, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0},
    }


def test_a_prompt_that_outgrows_the_context_gets_no_verdict(ollama):
    chats = [Request(ask(text).messages) for text in ("Long. " * 50, "Short")]
    long, short = remote(ollama).verdicts(chats)
    assert "longer context" in long.reason and long.transient
    assert (short.value, short.prompt_tokens) == (pytest.approx(0.75), 15)
    assert [call.path for call in ollama.calls].count("/api/version") == 1


@pytest.mark.parametrize(
    ("extra", "sent"),
    [
        ({"chat_template_kwargs": {"enable_thinking": True}}, {"think": True}),
        ({"reasoning_effort": "low"}, {"think": "low"}),
        ({"reasoning_effort": "none"}, {"think": False}),
        ({"think": True, "keep_alive": 0}, {"think": True, "keep_alive": 0}),
        ({"response_format": {"type": "json_object"}}, {"format": "json"}),
        ({"response_format": {"json_schema": {"schema": {"a": 1}}}}, {"format": {"a": 1}}),
    ],
)
def test_extra_fields_take_ollamas_form(ollama, extra, sent):
    remote(ollama, extra=extra).generate([ask("?")], Sampling())
    assert ollama.calls[-1].body.items() >= sent.items()


def test_images_and_options_reach_it(ollama):
    agent = remote(ollama, images=True, extra={"options": {"num_ctx": 8192}, "stop": "\n"})
    agent.generate([ask("Which?", images=["data:image/png;base64,AAAA"])], Sampling())
    sent = ollama.calls[-1].body
    assert sent["messages"] == [{"role": "user", "content": "Which?", "images": ["AAAA"]}]
    assert (sent["options"]["num_ctx"], sent["options"]["stop"]) == (8192, ["\n"])


def test_an_ollama_that_is_too_old_for_its_own_api_is_named(ollama):
    ollama.routes["/api/version"] = lambda _: Response({"version": "0.9.6"})
    ollama.answer = lambda _: Response(completion("4").body | {"system_fingerprint": "fp_ollama"})
    with pytest.warns(CredaxWarning, match="cuts long prompts"):
        assert remote(ollama).generate([ask("?")], Sampling())[0].text == "4"


def test_an_extra_field_of_the_wrong_form_is_named(ollama):
    with pytest.raises(CredaxError, match="a table in `extra` in place of 'json'"):
        remote(ollama, extra={"response_format": "json"}).generate([ask("?")], Sampling())
