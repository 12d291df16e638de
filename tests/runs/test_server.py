"""Debates with agents behind a stand-in server."""

import base64
import threading
import time
from collections import Counter

import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.lm import Panel
from credax.lm.remote import RemoteAgent
from tests.lm import standin
from tests.lm.standin import StandIn, completion, status
from tests.runs.fakes import (
    FakeAgent,
    invoke,
    panel_file,
    served_sum,
    server_panel,
    sums,
    write_lines,
)

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")

FAULTS = {
    "time-out": standin.HANG,
    "429": status(429),
    "500": status(500),
    "empty": standin.EMPTY,
    "cut connection": standin.CUT_CONNECTION,
    "cut JSON": standin.CUT_JSON,
}


@pytest.fixture
def server():
    with StandIn(served_sum) as running:
        yield running


@pytest.fixture
def other():
    with StandIn(served_sum) as running:
        yield running


def answered(server):
    """How often each chat about a question was sent."""
    chats = [call.body for call in server.calls if "What is" in str(call.body.get("messages"))]
    return Counter((str(body["messages"]), body["seed"]) for body in chats)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_one_call_and_the_resumed_run_equals_a_clean_one(tmp_path, server, fault):
    panel = server_panel(tmp_path, server.url)
    clean = credax.run(sums(3), panel=panel, rounds=2)
    calls = len(server.calls)

    server.faults += [None, FAULTS[fault]]
    first = credax.run(sums(3), panel=panel, rounds=2, out=tmp_path / "run")
    assert first.summary.failed == 1
    assert first["q1"].review
    assert first["q1"].reasons[-1].startswith("error: a gave no answer in round 0")
    assert first.questions[2] == clean.questions[2]

    second = credax.run(sums(3), panel=panel, rounds=2, out=tmp_path / "run")
    assert (second.questions, second.decisions) == (clean.questions, clean.decisions)
    assert len(server.calls) == 2 * calls + 1


def test_a_reply_that_reached_the_token_limit_is_kept_and_counted(tmp_path, server):
    server.faults.append(completion("We get 0 + 10 = 10 and so", finish="length"))
    run = credax.run(sums(1), panel=server_panel(tmp_path, server.url), max_tokens=9)
    assert server.calls[0].body["max_tokens"] == 9
    assert (run.summary.usage.cut_off, run.summary.failed) == (1, 0)


def test_a_refused_key_stops_the_run_and_no_key_is_written(tmp_path, server, monkeypatch):
    monkeypatch.setenv("STAND_IN_KEY", key := "not-a-real-key-0123")
    panel, out = server_panel(tmp_path, server.url, api_key_env="STAND_IN_KEY"), tmp_path / "run"
    refusals = [status(400, f"bad request with {key}"), None, status(401, f"bad key {key}")]
    server.faults += [None, *refusals]
    with pytest.raises(CredaxError, match="STAND_IN_KEY"):
        credax.run(sums(3), panel=panel, out=out)
    assert credax.run(sums(3), panel=panel, out=out).summary.new_calls == 4
    assert key in server.calls[0].headers["authorization"]
    assert not any(key in path.read_text() for path in out.rglob("*.json*"))


def test_a_finished_run_is_decided_anew_without_its_server(tmp_path, server):
    panel = server_panel(tmp_path, server.url, score=True)
    assert credax.run(sums(2), panel=panel, out=tmp_path / "run").summary.usage.scores == 8
    server.calls.clear()
    assert credax.run(sums(2), panel=panel, out=tmp_path / "run", beta=0.9).summary.failed == 0
    assert not server.calls


def test_a_server_without_prompt_log_probs_debates_and_says_that_it_cannot_score(tmp_path, server):
    server.scores = False
    panel = server_panel(tmp_path, server.url, score=True)
    with pytest.warns(CredaxWarning, match="will not score"):
        run = credax.run(sums(1), panel=panel, out=tmp_path / "run")
    assert (run.scorers, run.summary.failed, run.summary.usage.replies) == ((), 0, 2)
    assert credax.run(sums(2), panel=panel, out=tmp_path / "run").summary.new_calls == 2


def test_an_image_reaches_the_server_in_every_round(tmp_path, server):
    figure = tmp_path / "lines.png"
    figure.write_bytes(content := b"\x89PNG\r\n\x1a\nlines")
    panel = server_panel(tmp_path, server.url, agents="a", images=True)
    run = credax.run([sums(1)[0] | {"images": [str(figure)]}], panel=panel, rounds=2)
    assert run.summary.failed == 0
    encoded = base64.b64encode(content).decode()
    assert [encoded in str(call.body["messages"][0]) for call in server.calls] == [True, True]


def test_a_resume_takes_the_advice_to_let_a_server_read_images(tmp_path, server):
    def run(**settings):
        panel = server_panel(tmp_path, server.url, agents="a", **settings)
        question = sums(1)[0] | {"images": ["data:image/png;base64,AAAA"]}
        return credax.run([question], panel=panel, out=tmp_path / "run")["q0"]

    assert "`images = true`" in run().errors[0] and not server.calls
    assert not run(images=True).errors and len(server.calls) == 1


LASTING_FAULTS = {
    "credit balance": status(400, "Your credit balance is too low"),
    "402": status(402),
    "insufficient_quota": status(429, "insufficient_quota"),
    "503": status(503),
    "broke": standin.HANG_UP,
    "empty": standin.EMPTY,
}


@pytest.mark.parametrize("name", LASTING_FAULTS)
@pytest.mark.parametrize("good", [0, 5])
def test_a_fault_of_every_call_stops_the_run_and_a_resume_loses_nothing(
    tmp_path, server, name, good
):
    arguments = {"panel": server_panel(tmp_path, server.url, agents="a"), "out": tmp_path / "run"}
    server.faults += [None] * good + [LASTING_FAULTS[name]] * 99
    with pytest.raises(CredaxError, match=f"a failed on every call.*{name}"):
        credax.run(sums(12), **arguments)
    assert len(server.calls) <= good + 4
    server.faults.clear()
    summary = credax.run(sums(12), **arguments).summary
    assert (summary.failed, summary.new_calls) == (0, 12 - good)


def test_a_server_that_dies_stops_the_others_too_and_may_come_back_elsewhere(tmp_path, other):
    def slowly(body):
        time.sleep(0.5)
        return served_sum(body)

    with StandIn(served_sum) as dying:
        agents = {"a": RemoteAgent("a", "a", dying.url, retries=0, concurrency=1)}
        agents["b"] = RemoteAgent("b", "b", other.url, concurrency=1)
        team = Panel("p", agents, ("a", "b"), ())
        credax.run(sums(2), panel=team, out=tmp_path / "run")
    other.answer = slowly
    with pytest.raises(CredaxError, match=r"a failed on every call.*cannot connect"):
        credax.run(sums(60), panel=team, out=tmp_path / "run")
    assert len(other.calls) < 60

    other.answer, count = served_sum, len(other.calls)
    with StandIn(served_sum) as back:
        panel = panel_file(tmp_path, a={"url": back.url}, b={"url": other.url})
        run = credax.run(sums(60), panel=panel, out=tmp_path / "run")
    assert (run.summary.failed, run.summary.new_calls) == (0, 58 + 60 - count)


def test_scores_that_arrived_before_a_server_went_down_are_kept(tmp_path, server):
    panel, out = server_panel(tmp_path, server.url, agents="a", score=True), tmp_path / "run"
    server.faults += [None] * 3 + [status(400, "no credit")] * 2
    with pytest.raises(CredaxError, match="no credit"):
        credax.run(sums(2, recorded=True), panel=panel, out=out)
    summary = credax.run(sums(2, recorded=True), panel=panel, out=out).summary
    assert (summary.failed, summary.usage.scores, summary.new_calls) == (0, 6, 4)


def test_servers_work_at_once_and_local_models_in_turn(server, other):
    meeting, met, threads = threading.Barrier(3, timeout=60), Counter(), set()

    def meet(respond):
        def hook(*asked):
            if "What is 0" in str(asked) and not met[hook]:
                met[hook] += 1
                meeting.wait()
            return respond(*asked)

        return hook

    def here(kind, request):
        threads.add(threading.current_thread())

    for each in (server, other):
        each.answer, each.scores = meet(served_sum), meet(lambda b: standin.echo(b["prompt"]))
    hooks = {"generate": meet(here), "score": meet(here)}
    agents = {
        "far": RemoteAgent("far", "m", server.url, retries=0),
        "near": FakeAgent("near", hook=lambda kind, request: hooks[kind](kind, request)),
        "farther": RemoteAgent("farther", "m", other.url, retries=0),
        "nearer": FakeAgent("nearer", hook=here),
    }
    run = credax.run(sums(1), panel=Panel("p", agents, tuple(agents), tuple(agents)))
    assert (len(met), run.summary.failed, threads) == (6, 0, {threading.current_thread()})
    assert [candidate.agent for candidate in run.questions[0].candidates] == list(agents)


def test_a_server_that_keeps_only_the_last_turn_still_has_the_question(tmp_path, server):
    question = {"id": "q", "question": "What is 1 + 10?", "choices": ["eleven", "twelve"]}
    credax.run([question], panel=server_panel(tmp_path, server.url), rounds=3)
    first = server.calls[0].body["messages"][0]["content"]
    assert "What is 1 + 10?" in first and "(B) twelve" in first and len(server.calls) == 6
    assert all(call.body["messages"][-1]["content"].endswith(first) for call in server.calls)


def thinking(limit):
    """Needs 2,000 tokens to finish question 1, and to get past its thought on question 2."""

    def answer(body):
        if body[limit] < 2000 and "What is 1 " in str(body):
            return completion("We get 1 + 10 and so", "length")
        if body[limit] < 2000 and "What is 2 " in str(body):
            return completion(None, "length", reasoning="Hm")
        return served_sum(body)

    return answer


def test_raising_max_tokens_asks_again_only_for_what_was_cut_off(tmp_path, server, other):
    server.answer = thinking("max_tokens")
    panel = panel_file(tmp_path, a={"url": server.url}, b={"url": other.url})
    arguments = {"panel": panel, "out": tmp_path / "run"}
    assert "raise max_tokens" in credax.run(sums(4), **arguments)["q2"].errors[0]
    assert credax.run(sums(4), max_tokens=1500, **arguments).summary.new_calls == 2
    run = credax.run(sums(4), max_tokens=2000, **arguments)
    assert (run.summary.new_calls, run.summary.failed, len(other.calls)) == (2, 0, 4)
    assert run.questions == credax.run(sums(4), panel=panel, max_tokens=2000).questions
    with pytest.raises(CredaxError, match="max_tokens was 2000, and is now 1024"):
        credax.run(sums(4), **arguments)


def test_omit_and_extra_can_be_mended_without_losing_replies_or_scores(tmp_path, server, other):
    def run(**settings):
        a = {"url": server.url, "score": True} | settings
        panel = panel_file(tmp_path, b={"url": other.url}, a=a)
        return credax.run(sums(4), panel=panel, out=tmp_path / "run").summary

    think = thinking("max_completion_tokens")
    server.answer = lambda b: (
        status(400, "Use max_completion_tokens") if "max_tokens" in b else think(b)
    )
    with pytest.raises(CredaxError, match=r"Use max_completion_tokens.*`omit`"):
        run()
    assert run(omit=["max_tokens"], extra={"max_completion_tokens": 99}).failed == 1
    with pytest.warns(CredaxWarning, match="`omit` or `extra` of agent 'a' has changed"):
        summary = run(omit=["max_tokens"], extra={"max_completion_tokens": 2000})
    # Two replies, and a score for each.
    assert (summary.failed, summary.new_calls, summary.usage.scores) == (0, 4, 8)
    assert set(answered(other).values()) == {1}
    with pytest.raises(CredaxError, match=r"models\.a\.revision"):
        run(omit=["max_tokens"], revision="retrained")


def test_sglangs_split_characters_are_scored(tmp_path, server):
    server.answer = lambda body: "√100 = 10 ✅ 所以 the answer is 10."
    server.scores = lambda body: standin.echo(body["prompt"], standin.sglang_bytes)
    run = credax.run(sums(1), panel=server_panel(tmp_path, server.url, agents="a", score=True))
    [scores] = run.case("q0").scores["a"]
    assert len(scores) == scores.nbytes.sum() == len(server.answer(None).encode())


class Bytes:
    """Stands in for a tokenizer."""

    def prompt(self, messages, may_think):
        return [1, 2]

    def text(self, text):
        return [ord(c) for c in text], [(i, i + 1) for i in range(len(text))]


@pytest.mark.parametrize("misspelt", ["∴", "What is 1 "])
def test_adding_a_tokenizer_keeps_the_replies_and_scores_anew(
    tmp_path, server, monkeypatch, misspelt
):
    def scores(body):
        prompt = body["prompt"]
        return standin.echo(prompt.upper() if misspelt in str(prompt) else prompt)

    def run(**settings):
        panel = server_panel(tmp_path, server.url, agents="a", score=True, **settings)
        return credax.run(sums(3), panel=panel, out=tmp_path / "run")

    monkeypatch.setattr(RemoteAgent, "_tokenizer", property(lambda a: a.tokenizer and Bytes()))
    server.scores = scores
    assert run().summary.usage.scores == (0 if misspelt == "∴" else 2)
    mended = run(tokenizer="some/model")
    assert (mended.summary.failed, mended.summary.usage.scores) == (0, 3)
    assert mended.summary.new_calls == 3 and set(answered(server).values()) == {1}
    case = mended.case("q0")
    assert len(case.scores["a"][0]) == len(case.graph.readings[0].text)


def test_an_agent_has_the_identity_that_the_first_release_gave_it(server):
    settings = {"tokenizer": "t", "omit": ["seed"], "extra": {"min_p": 0.1}}
    agent = RemoteAgent("a", "m", server.url, **settings)
    assert agent.identity.revision == "unpinned+800398a80c96"


def test_sixteen_samples_that_agree_take_at_most_four_calls(tmp_path, server, monkeypatch, capsys):
    server.answer = lambda body: "The answer is 10."
    questions = write_lines(tmp_path / "questions.jsonl", sums(5))
    panel = server_panel(tmp_path, server.url, agents="a", concurrency=8)
    flags = ("--panel", panel, "--samples", 16, "--early-stop", "--out", tmp_path / "run")
    assert invoke(monkeypatch, capsys, "run", questions, *flags)[0] == 0
    per_question = Counter(chat for chat, _ in answered(server))
    assert len(server.calls) == 15 and list(per_question.values()) == [3] * 5
