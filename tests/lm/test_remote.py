import base64
import time
from dataclasses import replace

import pytest

from credax.errors import CredaxError, CredaxWarning
from credax.lm import Panel, Reply, Request, Sampling, ScoreRequest
from credax.lm.remote import RemoteAgent
from credax.lm.remote.echo import UNCOVERED, scores_by_spelling
from tests.lm import standin
from tests.lm.standin import StandIn, completion, status

FAULTS = {
    "timed out": standin.HANG,
    "429": status(429),
    "500": status(500),
    "empty": standin.EMPTY,
    "broke": standin.CUT_CONNECTION,
    "cut-off": standin.CUT_JSON,
    "malformed": standin.Response({"choices": []}),
}


def ask(text, **fields):
    return Request([{"role": "user", "content": text}], **fields)


def question(body):
    return body["messages"][0]["content"]


@pytest.fixture
def server():
    with StandIn() as running:
        yield running


def remote(server, **settings):
    return RemoteAgent("far", "some-model", server.url, **{"retries": 0} | settings)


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
    }


@pytest.mark.parametrize("name", FAULTS)
def test_a_passing_fault_is_retried(server, name):
    server.faults.append(FAULTS[name])
    agent = remote(server, retries=1, timeout=1 if name == "timed out" else 30)
    assert agent.generate([ask("?")], Sampling())[0].text == "The answer is 4."
    assert len(server.calls) == 2


@pytest.mark.parametrize("name", FAULTS)
def test_a_lasting_fault_fails_alone_and_loses_no_finished_reply(server, name):
    server.answer = lambda body: FAULTS[name] if question(body) == "1" else question(body)
    agent, stored = remote(server, timeout=1 if name == "timed out" else 30), {}
    replies = agent.generate([ask(str(i)) for i in range(3)], Sampling(), stored.__setitem__)
    assert (replies[0].text, replies[2].text) == ("0", "2")
    assert name in replies[1].reason and replies[1].transient
    assert stored == dict(enumerate(replies))


def test_retry_after_is_honoured(server):
    server.faults.append(status(429, retry_after=1))
    remote(server, retries=1).generate([ask("?")], Sampling())
    assert server.calls[1].time - server.calls[0].time >= 0.99


def test_a_reply_cut_at_the_token_limit_is_kept_and_marked(server):
    server.faults += [completion("So the ans", "length"), completion(None, "length")]
    cut, none = remote(server, concurrency=1).generate([ask("?")] * 2, Sampling())
    assert (cut.text, cut.finish) == ("So the ans", "length")
    assert "raise max_tokens" in none.reason and not none.transient


def test_a_bad_request_is_not_asked_again(server):
    server.faults.append(status(400, "the prompt exceeds the context"))
    [failure] = remote(server, retries=3).generate([ask("?")], Sampling())
    assert "exceeds the context" in failure.reason and not failure.transient
    assert len(server.calls) == 1


def test_concurrency_is_used_and_bounded(server):
    def answer(body):
        deadline = time.monotonic() + 10
        while server.most_busy < 3 and time.monotonic() < deadline:
            time.sleep(0.01)
        return replace(completion(question(body)), delay=0.05)

    server.answer = answer
    replies = remote(server, concurrency=3).generate([ask(str(i)) for i in range(9)], Sampling())
    assert [reply.text for reply in replies] == list("012345678")
    assert server.most_busy == 3


def test_a_refused_key_stops_the_batch_but_keeps_replies_under_way(server, monkeypatch):
    monkeypatch.setenv("FAR_KEY", "sk-secret")
    slow, refusal = replace(completion("kept"), delay=0.5), status(401, "bad key sk-secret")
    server.answer = lambda body: slow if question(body) == "0" else refusal
    agent, stored = remote(server, api_key_env="FAR_KEY", concurrency=2), {}
    with pytest.raises(CredaxError, match=r"bad key \[key\].*FAR_KEY"):
        agent.generate([ask(str(i)) for i in range(50)], Sampling(), stored.__setitem__)
    assert stored[0].text == "kept"
    assert len(server.calls) == 2
    assert server.calls[0].headers["authorization"] == "Bearer sk-secret"
    assert "sk-secret" not in f"{agent!r} {agent._server!r} {agent.identity}"


def test_no_key_is_sent_unless_the_panel_names_it(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "sk-other")
    remote(server).generate([ask("?")], Sampling())
    assert "sk-other" not in str(server.calls[0].headers)
    with pytest.raises(CredaxError, match="set the environment variable UNSET_FAR_KEY"):
        remote(server, api_key_env="UNSET_FAR_KEY").generate([ask("?")], Sampling())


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


def echoed(*tokens):
    block = {"tokens": [*tokens, "!"], "token_logprobs": [None, *[-1.0] * len(tokens)]}
    return {"choices": [{"logprobs": block}]}


def test_characters_split_over_tokens_are_placed():
    reply = echoed("Q", ":", "\ufffd", "", "3", " \ufffd", "bytes:\\x97", " 4")
    scores = scores_by_spelling(reply, "Q:", "é3 × 4")
    assert scores.offsets.tolist() == [[0, 1], [0, 1], [1, 2], [2, 4], [2, 4], [4, 6]]


@pytest.mark.parametrize("tokens", [("Q", ":", "3"), ("Q", ":", "3", " 5"), ("3", " 4")])
def test_log_probabilities_of_another_text_are_refused(tokens):
    assert scores_by_spelling(echoed(*tokens), "Q:", "3 4") == UNCOVERED


def test_a_server_without_prompt_log_probabilities_still_debates(server):
    with StandIn(scores=False) as mute:
        agents = {"able": remote(server), "mute": remote(mute)}
        with pytest.warns(CredaxWarning, match="'mute' will not score.*no log-probabilities"):
            panel = Panel("p", agents, tuple(agents), tuple(agents)).checked()
    assert (panel.generators, panel.scorers) == (("able", "mute"), ("able",))


def test_a_busy_server_is_not_mistaken_for_one_that_cannot_score(server):
    server.faults += [status(503), status(404)]
    with pytest.raises(CredaxError, match="cannot tell whether agent 'far' can score"):
        remote(server).scoring_obstacle()
    assert "404" in remote(server).scoring_obstacle()
