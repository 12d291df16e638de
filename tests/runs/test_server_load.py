"""Work that is paid for: no call is wasted, and no server waits for work."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

import credax
from tests.lm.standin import RateLimit, Response, StandIn, completion, status
from tests.runs.fakes import panel_file, served_sum, server_panel, sums, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


@pytest.fixture
def server():
    with StandIn(served_sum) as running:
        yield running


def when(condition):
    """An answer that the server holds back until `condition()`, or for two minutes in all."""
    deadline = time.monotonic() + 120

    def answer(body):
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.01)
        return served_sum(body)

    return answer


def test_a_rate_limit_costs_no_question_and_no_reply_is_paid_for_twice(tmp_path, server):
    """Three calls a second, with time running twenty times as fast."""
    server.answer = RateLimit(served_sum, 3, 0.05, status(429, retry_after=0.05))
    panel = server_panel(tmp_path, server.url, agents="a", concurrency=48, retries=5)
    summary = credax.run(sums(96), panel=panel).summary
    assert (summary.failed, summary.usage.replies) == (0, 96)
    assert list(Counter(body for _, body in server.answer.accepted).values()) == [1] * 96


@pytest.mark.parametrize(("agents", "questions"), [("a", 24), ("abc", 4)])
def test_concurrency_is_reached_across_batches_and_agents(tmp_path, server, agents, questions):
    server.answer = when(lambda: server.most_busy >= 10)
    panel = server_panel(tmp_path, server.url, agents=agents, concurrency=10)
    run = credax.run(sums(questions), panel=panel, batch_size=4)
    assert (server.most_busy, run.summary.failed) == (10, 0)


def test_one_slow_reply_holds_up_no_later_batch_and_changes_no_result(tmp_path, server):
    arguments = {"panel": server_panel(tmp_path, server.url, concurrency=2), "rounds": 2}
    clean = credax.run(sums(12), **arguments)
    server.calls.clear()
    # All calls but those of the second round of the slow reply's batch.
    slow = when(lambda: len(server.calls) >= 48 - 4)
    server.answer = lambda body: (slow if "What is 0 " in str(body) else served_sum)(body)
    arguments["panel"] = server_panel(tmp_path, server.url, concurrency=3)
    run = credax.run(sums(12), batch_size=2, out=tmp_path / "run", **arguments)
    assert all(
        "What is 0 " in str(call.body) or "What is 1 " in str(call.body)
        for call in server.calls[-4:]
    )
    assert run.questions == clean.questions
    assert [decision.id for decision in run] == [f"q{i}" for i in range(12)]
    assert credax.run(sums(12), out=tmp_path / "run", beta=0.3, **arguments).summary.new_calls == 0


OWN_FAULTS = {
    "PROHIBITED_CONTENT": {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]},
    "RECITATION": {"choices": [{"finish_reason": "RECITATION"}]},
    "I cannot help": completion(None, refusal="I cannot help").body,
    "prompt is too long": {"error": {"code": 400, "message": "the prompt is too long"}},
    "provider is down": {"error": {"code": 502, "message": "the provider is down"}},
    "out of memory": {"error": "out of memory"},
    "upstream": {"choices": [{"error": {"message": "upstream"}, "message": {"content": "So"}}]},
    "blockReason": {"choices": [], "promptFeedback": {"blockReason": "OTHER"}},
}
MAY_PASS = ("provider is down", "out of memory", "upstream", "blockReason")


@pytest.mark.parametrize("message", OWN_FAULTS)
def test_an_error_inside_a_200_keeps_its_message_and_blocks_nothing(tmp_path, server, message):
    def answer(body):
        hit = body["model"] == "b" and "What is 1 " in str(body)
        return Response(OWN_FAULTS[message]) if hit else served_sum(body)

    server.answer = answer
    arguments = {"panel": server_panel(tmp_path, server.url), "rounds": 2, "out": tmp_path / "run"}
    for new_calls in (7, message in MAY_PASS):
        run = credax.run(sums(2), **arguments)
        assert message in run["q1"].errors[0] and run["q1"].answer
        assert [(c.agent, c.round) for c in run.questions[1].candidates] == [("a", 0), ("a", 1)]
        assert run.summary.new_calls == new_calls
    server.answer = served_sum
    assert credax.run(sums(2), **arguments).summary.failed == (message not in MAY_PASS)


def test_a_resume_shows_the_latest_fault_whichever_file_holds_it(tmp_path, server):
    arguments = {"panel": server_panel(tmp_path, server.url, agents="a"), "out": tmp_path / "run"}
    for said in ("first", "second"):
        fault = status(500, said)
        server.answer = lambda b, fault=fault: fault if "What is 2 " in str(b) else served_sum(b)
        assert said in credax.run(sums(3), batch_size=1, **arguments)["q2"].errors[0]


def test_recorded_replies_count_towards_the_limit_before_a_call(tmp_path, server):
    panel = server_panel(tmp_path, server.url, agents="a")
    run = credax.run(sums(1, recorded=True), panel=panel, samples=998)
    assert "1,001 replies to one question" in run["q0"].errors[0] and not server.calls


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_the_first_signal_waits_for_the_calls_under_way(tmp_path, server, stop):
    signalled = threading.Event()

    def answer(body):
        signalled.wait(120)
        return served_sum(body)

    server.answer = answer
    panel = panel_file(tmp_path, a={"url": server.url, "concurrency": 4})
    questions, out = write_lines(tmp_path / "questions.jsonl", sums(9)), tmp_path / "run"
    # A test run started in the background inherits an ignored SIGINT.
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from credax.runs.stages import calls; wait = calls.wait; "
        "calls.wait = lambda jobs, _: print('waiting', flush=True) or wait(jobs, 120); "
        "from credax.cli.app import main; main()"
    )
    flags = ["run", questions, "--panel", panel, "--out", out, "--batch-size", "3", "--quiet"]
    with subprocess.Popen(
        [sys.executable, "-c", program, *flags], stdout=subprocess.PIPE
    ) as process:
        while server.busy < 4 and process.poll() is None:
            time.sleep(0.01)
        os.kill(process.pid, stop)
        assert process.stdout.readline() == b"waiting\n"
        signalled.set()
        process.communicate()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    assert len(server.calls) == 4
    server.answer = served_sum
    assert credax.run(questions, panel=panel, out=out).summary.new_calls == 5
