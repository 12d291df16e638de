"""Debates with agents behind a stand-in server."""

import base64

import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from tests.lm import standin
from tests.lm.standin import StandIn, completion, status
from tests.runs.fakes import served_sum, server_panel, sums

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


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_costs_one_call_and_the_resumed_run_equals_a_clean_one(tmp_path, server, fault):
    panel = server_panel(tmp_path, server.url, timeout=2 if fault == "time-out" else 60)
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
    server.faults += [None, status(400, f"bad request with {key}"), status(401, f"bad key {key}")]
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
