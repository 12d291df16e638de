import asyncio
import base64
import contextvars
import json
import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from credax.errors import CredaxError, CredaxWarning
from credax.lm import Reply, Request, Sampling, ScoreRequest, gives_likelihoods
from credax.lm.agent import OVERSIGHT, Oversight
from credax.lm.remote import RemoteAgent
from credax.lm.remote.connection import Fault
from credax.lm.remote.likelihood import scores_by_spelling
from tests.lm import standin
from tests.lm.standin import (
    StandIn,
    ask,
    completion,
    first_token,
    numbered,
    question,
    remote,
    status,
)

FAULTS = {
    "timed out": standin.HANG,
    "timed out after": standin.TRICKLE,
    "429": status(429),
    "500": status(500),
    "empty": standin.EMPTY,
    "broke": standin.CUT_CONNECTION,
    "cut-off": standin.CUT_JSON,
    "malformed": standin.Response({"choices": []}),
}


def test_settings_reach_the_server_and_counts_come_back(server):
    agent = remote(server, omit=["top_p"], extra={"min_p": 0.1})
    replies = agent.generate([ask("2 + 2?", seed=2**62)], Sampling(0.5, 0.8, 40, 99))
    assert replies == [Reply("The answer is 4.", 7, 4, "stop")]
    body = server.calls[0].body
    assert 0 <= body.pop("seed") < 2**31
    assert body == {
        "model": "some-model",
        "messages": [{"role": "user", "content": "2 + 2?"}],
        "temperature": 0.5,
        "max_tokens": 99,
        "top_k": 40,
        "min_p": 0.1,
        "repetition_penalty": 1,
        "presence_penalty": 0,
        "frequency_penalty": 0,
        "chat_template_kwargs": {"enable_thinking": False},
    }


def test_no_limit_on_the_tokens_drawn_from_is_said_outright(server):
    remote(server).generate([ask("?")], Sampling(top_k=0))
    assert (server.calls[0].body["top_k"], server.calls[0].body["min_p"]) == (-1, 0)


def refusing(*fields, code=400):
    def answer(body):
        return status(code, "Unknown field") if body.keys() & set(fields) else question(body)

    return answer


@pytest.mark.parametrize("code", [400, 422])
def test_a_server_that_refuses_unknown_fields_is_soon_spared_them(server, code):
    server.answer = refusing("top_k", "chat_template_kwargs", code=code)
    with pytest.warns(CredaxWarning, match="with top_k, .* its own defaults apply"):
        replies = remote(server, concurrency=2).generate(numbered(20), Sampling())
    assert [reply.text for reply in replies] == [str(i) for i in range(20)]
    assert len(server.calls) <= 20 + 2 + 4
    assert server.calls[-1].body.keys() == {
        *("model", "messages", "temperature", "top_p", "max_tokens", "seed")
    }


def test_a_server_that_refuses_only_template_variables_still_gets_the_sampling(server):
    server.answer = refusing("chat_template_kwargs")
    with pytest.warns(CredaxWarning, match="refuses a chat with chat_template_kwargs, so"):
        assert remote(server).generate(numbered(1), Sampling())[0].text == "0"
    assert server.calls[-1].body["top_k"] == -1


def test_transformers_serve_is_told_to_sample_and_not_to_think(server):
    server.answer = refusing("top_k", "min_p", "repetition_penalty", code=422)
    with pytest.warns(CredaxWarning, match="it is sent generation_config instead"):
        assert remote(server).generate(numbered(1), Sampling())[0].text == "0"
    body = server.calls[-1].body
    assert json.loads(body["generation_config"]).items() >= {"do_sample": True, "top_k": 0}.items()
    assert body["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_setting_that_was_asked_for_is_never_dropped(server):
    server.answer = refusing("top_k")
    with pytest.raises(CredaxError, match=r"every call.*Unknown field.*`omit`"):
        remote(server).generate(numbered(1), Sampling(top_k=40))


def test_thinking_is_off_unless_the_panel_turns_it_on(server):
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    for extra in (thinking, {"reasoning_effort": "low"}):
        remote(server, extra=extra).generate([ask("?")], Sampling())
    sent = [call.body.get("chat_template_kwargs") for call in server.calls]
    assert sent == [{"enable_thinking": True}, None]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_an_answer_filed_as_reasoning_is_read_and_an_unfinished_thought_is_not(server, field):
    thought = {field: "So it is 4."}
    server.faults += [
        completion(None, **thought),
        completion("4", **thought),
        completion(None, "length", **thought),
    ]
    agent = remote(server, concurrency=1, omit=["max_tokens"], extra={"max_completion_tokens": 9})
    filed, answered, unfinished = agent.generate(numbered(3), Sampling())
    assert (filed.text, answered.text, len(server.calls)) == ("So it is 4.", "4", 3)
    assert "raise max_completion_tokens under `extra`" in unfinished.reason


def test_a_reply_that_would_outgrow_the_context_is_shortened(server):
    refusal = status(
        400, "The model's maximum context length is 99: 90 input and 1024 tokens for the completion"
    )
    server.answer = lambda body: refusal if "max_tokens" in body else completion("So", "length")
    [reply] = remote(server).generate([ask("?")], Sampling())
    assert (reply.text, reply.finish) == ("So", "length")


def test_calls_can_be_made_inside_an_event_loop_as_in_a_notebook(server):
    async def cell():
        return remote(server).generate([ask("?")], Sampling())

    assert asyncio.run(cell())[0].text == "The answer is 4."


@pytest.mark.parametrize("name", FAULTS)
def test_a_passing_fault_is_retried(server, name):
    server.faults.append(FAULTS[name])
    agent = remote(server, retries=1)
    assert agent.generate([ask("?")], Sampling())[0].text == "The answer is 4."
    assert len(server.calls) == 2


@pytest.mark.parametrize("name", FAULTS)
def test_a_lasting_fault_fails_alone_and_loses_no_finished_reply(server, name):
    server.answer = lambda body: FAULTS[name] if question(body) == "1" else question(body)
    agent, stored = remote(server, concurrency=1), {}
    replies = agent.generate([ask(str(i)) for i in range(3)], Sampling(), stored.__setitem__)
    assert (replies[0].text, replies[2].text) == ("0", "2")
    assert name in replies[1].reason and replies[1].transient
    assert stored == dict(enumerate(replies))


def test_mixed_faults_share_one_count_of_retries(server):
    server.faults += [status(429), standin.EMPTY, status(500)]
    [failure] = remote(server, retries=1).generate([ask("?")], Sampling())
    assert failure.transient and len(server.calls) == 2


def test_a_long_retry_after_is_waited_for_up_to_the_timeout(server, monkeypatch):
    monkeypatch.setattr("credax.lm.remote.server._PATIENCE", 0.1)
    server.faults += [status(429, retry_after=0.2), None]
    assert remote(server, retries=1).generate([ask("?")], Sampling())[0].text
    server.faults += [status(429, retry_after=formatdate(time.time() + 3650, usegmt=True))]
    with pytest.raises(CredaxError, match=r"a pause of 3,6\d\d s"):
        remote(server, retries=1).generate([ask("?")], Sampling())


def test_a_reply_cut_at_the_token_limit_is_kept_and_marked(server):
    server.faults += [completion("So the ans", "length"), completion(None, "length")]
    cut, none = remote(server, concurrency=1).generate([ask("?")] * 2, Sampling())
    assert (cut.text, cut.finish) == ("So the ans", "length")
    assert "raise max_tokens" in none.reason and not none.transient


def test_a_bad_request_is_not_asked_again(server):
    server.faults.append(status(400, "the prompt exceeds the context"))
    [failure] = remote(server, retries=3).generate([ask("?")], Sampling())
    assert "exceeds the context" in failure.reason and not failure.transient
    assert [question(call.body) for call in server.calls].count("?") == 1


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "838 tokens are too many", "type": "exceed_context_size_error"}},
        {"detail": "838 tokens are too many (`--max-model-len`)."},
        {"error": {"message": "838 tokens, and this model's maximum context length is 512"}},
        {"message": "838 tokens is longer than the model's context length (512 tokens)."},
    ],
)
def test_a_context_that_a_restart_can_lengthen_leaves_the_call_for_a_resume(server, body):
    server.answer = lambda asked: standin.Response(body, 400) if question(asked) == "0" else "Yes"
    long, short = remote(server, retries=3).generate(numbered(2), Sampling())
    assert long.transient and "400: 838 tokens" in long.reason and short.text == "Yes"
    assert [question(call.body) for call in server.calls].count("0") == 1


def test_many_bad_requests_in_a_row_do_not_stop_a_server_that_works(server):
    server.answer = lambda body: status(400, "too long") if question(body) == "long" else "Yes"
    requests = [ask("short"), *[ask("long")] * 20, ask("short")]
    first, *refused, last = remote(server, concurrency=1).generate(requests, Sampling())
    assert first.text == last.text == "Yes"
    assert all("too long" in failure.reason and not failure.transient for failure in refused)


def test_a_model_that_never_gets_past_its_thought_is_not_paid_for_long(server):
    server.answer = lambda body: completion(None, "length", reasoning="Hm")
    with pytest.raises(CredaxError, match=r"every call.*raise max_tokens"):
        remote(server, concurrency=1).generate(numbered(99), Sampling())
    assert len(server.calls) == 16


def test_concurrency_is_used_and_bounded(server):
    def answer(body):
        deadline = time.monotonic() + 60
        while server.most_busy < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        return replace(completion(question(body)), delay=0.05)

    server.answer = answer
    replies = remote(server, concurrency=3).generate([ask(str(i)) for i in range(9)], Sampling())
    assert [reply.text for reply in replies] == list("012345678")
    assert server.most_busy == 3


def test_a_refused_key_stops_the_batch_but_keeps_replies_under_way(server, monkeypatch):
    monkeypatch.setenv("FAR_KEY", "sk-secret")
    halt, refusal = threading.Event(), status(401, "bad key sk-secret")
    server.answer = lambda body: halt.wait(60) and "kept" if question(body) == "0" else refusal
    overseen = contextvars.copy_context()
    overseen.run(OVERSIGHT.set, Oversight(halt, threading.Event()))
    agent, stored = remote(server, api_key_env="FAR_KEY", concurrency=2), {}
    with pytest.raises(CredaxError, match=r"bad key \[key\].*FAR_KEY"):
        overseen.run(agent.generate, numbered(50), Sampling(), stored.__setitem__)
    assert stored[0].text == "kept"
    assert len(server.calls) == 2
    assert server.calls[0].headers["authorization"] == "Bearer sk-secret"
    assert "sk-secret" not in f"{agent!r} {vars(agent)} {agent.identity}"


def test_no_key_is_sent_unless_the_panel_names_it(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "sk-other")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: sk-other\nX-Team: sk-other")
    remote(server).generate([ask("?")], Sampling())
    assert "sk-other" not in str(server.calls[0].headers)
    with pytest.raises(CredaxError, match="set the environment variable UNSET_FAR_KEY"):
        remote(server, api_key_env="UNSET_FAR_KEY").generate([ask("?")], Sampling())


def test_openais_headers_go_only_to_the_gateway_that_they_are_set_for(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-key")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: red")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with StandIn() as other:
        for each in (server, other):
            remote(each, api_key_env="OPENAI_API_KEY").generate([ask("?")], Sampling())
    own = {"openai-organization": "org", "x-team": "red"}
    assert server.calls[0].headers.items() >= own.items()
    assert not other.calls[0].headers.keys() & own.keys()


def test_a_wrong_path_or_a_stopped_server_is_named():
    with StandIn() as server:
        lost = RemoteAgent("far", "m", server.url.removesuffix("/v1"))
        with pytest.raises(CredaxError, match="ends in /v1"):
            lost.generate([ask("?")], Sampling())
        reached = remote(server)
        reached.generate([ask("?")], Sampling())
    with pytest.raises(CredaxError, match="cannot connect"):
        remote(server).generate([ask("?")], Sampling())
    assert reached.generate([ask("?")], Sampling())[0].transient


def test_images_go_only_to_agents_that_read_them(server, tmp_path):
    png = b"\x89PNG\r\n\x1a\n lines"
    (tmp_path / "figure").write_bytes(png)
    (tmp_path / "notes.png").write_text("private")
    requests = [ask("Which?", images=[str(tmp_path / n)]) for n in ("figure", "notes.png", "gone")]
    assert "reads text only" in remote(server).generate(requests, Sampling())[0].reason
    _, notes, gone = remote(server, images=True).generate(requests, Sampling())
    assert "not a PNG" in notes.reason and "cannot read" in gone.reason
    [call] = server.calls
    url = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    assert question(call.body) == [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "Which?"},
    ]


def test_a_server_scores_plain_text(server):
    request = ScoreRequest(ask("?").messages, ["It is 4.", "", "It is 4."])
    [[scores, empty, again]] = remote(server).score([request])
    assert scores.offsets.tolist() == [[0, 2], [2, 5], [5, 8]]
    assert scores.mean() == pytest.approx(-0.3)
    assert scores.entropy is None and scores == again and "empty" in empty.reason
    assert len(server.calls) == 1


def test_with_a_tokenizer_the_server_reads_what_a_local_agent_would(server, agent):
    messages, text = ask("?").messages, "4 <|end|>"
    [[scores]] = remote(server, tokenizer=agent.model).score([ScoreRequest(messages, [text])])
    tokens, offsets = agent._tokenizer.text(text)
    assert server.calls[0].body["prompt"] == agent._tokenizer.prompt(messages) + tokens
    assert scores.logprobs == pytest.approx([-token / 100 for token in tokens])
    assert scores.offsets.tolist() == [list(span) for span in offsets]


def test_a_text_that_ends_a_thought_is_scored_inside_it_as_a_local_agent_does(server, tmp_path):
    from tests.lm.checkpoints import write_checkpoint

    write_checkpoint(tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}<think>")
    agent = remote(server, tokenizer=str(tmp_path), concurrency=1)
    agent.score([ScoreRequest(ask("?").messages, ["Hm</think>4", "4"])])
    sent = [agent._tokenizer.decode(call.body["prompt"]) for call in server.calls]
    assert sent == ["?<think>Hm</think>4", "?<think>\n</think>\n\n4"]


def echoed(*tokens):
    block = {"tokens": [*tokens, "!"], "token_logprobs": [None, *[-1.0] * len(tokens)]}
    return {"choices": [{"logprobs": block}]}


def test_characters_split_over_tokens_are_placed():
    reply = echoed("Q", ":", "\ufffd", "", "3", " \ufffd", "bytes:\\x97", " 4")
    scores = scores_by_spelling(reply, "Q:", "é3 × 4")
    assert scores.offsets.tolist() == [[0, 1], [0, 1], [1, 2], [2, 4], [2, 4], [4, 6]]


@pytest.mark.parametrize(
    ("text", "tokens", "offsets"),
    [
        ("8 ÷ 2", ["8", " Ã", "·", " 2"], [[0, 1], [1, 2], [2, 3], [3, 5]]),
        ("√4", ["â\x88", "\x9a", "4"], [[0, 1], [0, 1], [1, 2]]),
        ("√4", ["", "√", "4"], [[0, 1], [0, 1], [1, 2]]),
        ("2·3·é", ["2", "Â", "·", "3", "·", "é"], [[0, 1], [1, 2], [1, 2], [2, 3], [3, 4], [4, 5]]),
        ("中文", ["ä¸", "\xadæ", "\x96\x87"], [[0, 1], [0, 1], [1, 2]]),
        ("Ã·", ["Ã", "·"], [[0, 1], [1, 2]]),
    ],
)
def test_sglangs_and_vllms_fragments_all_count(text, tokens, offsets):
    scores = scores_by_spelling(echoed("Q", ":", *tokens), "Q:", text)
    assert scores.offsets.tolist() == offsets
    assert scores.nbytes.sum() == len(text.encode())


def test_a_clamped_log_probability_is_not_averaged_in():
    reply = echoed("Q", ":", "3", " 4")
    reply["choices"][0]["logprobs"]["token_logprobs"][2] = -9999.0
    with pytest.raises(Fault, match="a token of the text no probability"):
        scores_by_spelling(reply, "Q:", "3 4")


@pytest.mark.parametrize("tokens", [("Q", ":", "3"), ("Q", ":", "3", " 5"), ("3", " 4")])
def test_log_probabilities_of_another_text_are_refused(tokens):
    with pytest.raises(Fault, match="do not cover the text"):
        scores_by_spelling(echoed(*tokens), "Q:", "3 4")


def test_a_server_without_prompt_log_probabilities_still_debates(server):
    assert gives_likelihoods(remote(server))
    with StandIn(scores=False) as mute:
        with pytest.warns(CredaxWarning, match="'far' will not score.*no log-probabilities"):
            assert not gives_likelihoods(remote(mute))
        assert remote(mute).generate(numbered(1), Sampling())[0].text == "The answer is 4."


def test_a_busy_server_is_not_mistaken_for_one_that_cannot_score(server):
    server.faults += [status(503), status(404)]
    with pytest.raises(CredaxError, match="cannot tell whether agent 'far' can score"):
        remote(server).scoring_obstacle()
    assert "404" in remote(server).scoring_obstacle()


@pytest.mark.parametrize("fault", [status(404, "no such model"), status(400, "no credit")])
def test_a_server_that_refuses_everything_is_not_mistaken_for_one_that_cannot_score(server, fault):
    server.answer = server.scores = lambda body: fault
    with pytest.raises(CredaxError, match=fault.body["error"]["message"]):
        remote(server).scoring_obstacle()


def test_the_probe_finds_a_server_whose_split_characters_cannot_be_placed(server):
    server.scores = lambda body: standin.echo(body["prompt"].replace("∴", "<0xE2><0x88><0xB4>"))
    assert "`tokenizer`" in remote(server).scoring_obstacle()


def verdict(server, **settings):
    return remote(server, **settings).verdicts([Request(ask("Right?").messages)])[0]


@pytest.mark.parametrize(
    ("listed", "probability"),
    [
        ({"Yes": 0.5, "No": 0.2, " yes": 0.1, "The": 0.1}, 0.75),
        ({"No": 0.9, "The": 0.06, "It": 0.01}, 0.01 / 0.91),
        ({"Yes": 0.96}, 0.96),
        ({"Yes": 1.0}, 1.0),
    ],
)
def test_a_verdict_is_the_share_of_yes_among_the_first_tokens(server, listed, probability):
    server.answer = lambda body: first_token(listed)
    rating = verdict(server)
    assert (rating.value, rating.prompt_tokens) == (pytest.approx(probability), 7)
    asked = {"logprobs": True, "top_logprobs": 20, "max_tokens": 1, "temperature": 1, "top_p": 1}
    assert server.calls[0].body.items() >= asked.items()


def test_a_verdict_takes_one_token_under_the_servers_own_field_names(server):
    server.answer = lambda body: first_token({"Yes": 0.5, "No": 0.5})
    settings = {"omit": ["max_tokens"], "extra": {"max_completion_tokens": 99, "top_logprobs": 5}}
    verdict(server, **settings)
    remote(server, **settings).generate([ask("?")], Sampling())
    judged, written = (call.body for call in server.calls)
    assert (judged["max_completion_tokens"], judged["top_logprobs"]) == (1, 5)
    assert "max_tokens" not in judged and "top_logprobs" not in written


def test_what_is_no_verdict_is_named(server):
    server.answer = lambda body: first_token({"<think>": 0.999, "Yes": 1e-7, "No": 1e-8})
    assert "starts with '<think>'" in verdict(server).reason
    for answer in (lambda body: "Yes", refusing("logprobs")):
        server.answer = answer
        with pytest.raises(CredaxError, match=r"far.* verdict.*out of its `score`"):
            verdict(server)


def test_a_log_probability_past_all_bounds_fails_alone(server):
    server.faults.append(first_token({"Yes": 0.6, "No": 0.2}))
    server.faults[0].body["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]["logprob"] = (
        999
    )
    assert "malformed" in verdict(server).reason


def test_a_server_that_lists_only_five_tokens_is_asked_for_five(server):
    listed = first_token({"Yes": 0.6, "No": 0.2})
    server.answer = lambda body: status(400) if body["top_logprobs"] > 5 else listed
    with pytest.warns(CredaxWarning, match="it is sent top_logprobs = 5 instead"):
        assert verdict(server).value == pytest.approx(0.75)
    assert server.calls[-1].body["chat_template_kwargs"] == {"enable_thinking": False}


def test_one_provider_without_log_probabilities_does_not_stop_the_verdicts(server):
    server.answer = lambda body: first_token({"Yes": 0.6, "No": 0.2})
    server.faults += [None, completion("Yes")]
    chats = [Request(request.messages) for request in numbered(3)]
    ratings = remote(server, concurrency=1, retries=1).verdicts(chats)
    assert [rating.value for rating in ratings] == pytest.approx([0.75] * 3)


def test_what_a_gateway_quotes_from_its_provider_is_kept(server):
    error = {"message": "Provider returned error", "metadata": {"raw": "too many images"}}
    server.faults.append(standin.Response({"error": error}, 400))
    [failure] = remote(server).generate(numbered(1), Sampling())
    assert "Provider returned error" in failure.reason and "too many images" in failure.reason


def test_other_servers_words_for_an_unfinished_reply_are_known(server):
    server.faults += [completion("So", f) for f in ("model_length", "insufficient_system_resource")]
    cut, broken = remote(server, concurrency=1).generate(numbered(2), Sampling())
    assert cut.finish == "length" and "broke off" in broken.reason
