"""Servers that limit their rate, or serve one call at a time."""

import asyncio
import threading
import time
from dataclasses import replace
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from credax.lm import Failure, Sampling
from credax.lm.remote import server as pacing
from tests.lm import standin
from tests.lm.standin import RateLimit, Response, completion, numbered, question, remote, status

SLOW_DOWN = {"error": {"message": "slow down"}}
AN_HOUR_AGO = time.time() - 3600
PAUSES = {
    "seconds": Response(SLOW_DOWN, 429, {"Retry-After": "1.2"}),
    "milliseconds": Response(SLOW_DOWN, 429, {"retry-after-ms": "1200", "Retry-After": "999"}),
    "a date by the server's clock": Response(
        SLOW_DOWN,
        503,
        {
            "Date": formatdate(AN_HOUR_AGO, usegmt=True),
            "Retry-After": formatdate(AN_HOUR_AGO + 2, usegmt=True),
        },
    ),
    "in the body": Response([{"error": {"details": [{"retryDelay": "1.2s"}]}}], 429),
    "a budget for calls under way": Response(SLOW_DOWN, 402, {"Retry-After": "1.2"}),
    "inside a 200": Response({"error": {"code": 429}}, 200, {"Retry-After": "1.2"}),
}


def texts(replies):
    return [getattr(reply, "text", reply) for reply in replies]


@pytest.mark.parametrize("form", PAUSES)
def test_a_pause_is_followed_in_each_of_its_forms(server, form):
    server.faults.append(PAUSES[form])
    assert texts(remote(server, retries=1).generate(numbered(1), Sampling())) == [
        "The answer is 4."
    ]
    assert server.calls[1].time - server.calls[0].time >= 1.19


@pytest.mark.parametrize("header", ["nan", "inf", "-5", "soon", ""])
def test_a_pause_that_makes_no_sense_is_the_usual_one(server, header, monkeypatch):
    monkeypatch.setattr("credax.lm.remote.connection._USUAL_PAUSE", 0.2)
    server.faults.append(status(429, retry_after=header))
    assert remote(server, retries=1).generate(numbered(1), Sampling())[0].text
    assert server.calls[1].time - server.calls[0].time >= 0.19


def test_a_pause_holds_for_every_agent_on_the_server(server):
    server.faults.append(status(429, retry_after=0.5))
    assert isinstance(remote(server).generate(numbered(1), Sampling())[0], Failure)
    remote(server).generate(numbered(1), Sampling())
    assert server.calls[1].time - server.calls[0].time >= 0.49


def test_a_rate_limit_slows_the_calls_down_and_fails_none(server):
    server.answer = RateLimit(question, 3, 0.1, status(429, retry_after=0.1))
    replies = remote(server, concurrency=48, retries=5).generate(numbered(60), Sampling())
    assert texts(replies) == [str(i) for i in range(60)]
    assert len(server.answer.accepted) == 60
    # Without a slower pace, all that wait would be turned away after each pause: 550 requests.
    assert len(server.calls) < 200


def test_a_limit_that_lasts_sixty_of_its_pauses_is_outlasted(server):
    server.answer = RateLimit(question, 10, 1.2, status(429, retry_after=0.02))
    replies = remote(server, retries=5).generate(numbered(15), Sampling())
    assert texts(replies) == [str(i) for i in range(15)]


def test_a_call_that_alone_is_always_turned_away_fails_alone(server):
    server.answer = lambda body: status(429) if question(body) == "3" else question(body)
    replies = remote(server, retries=2).generate(numbered(12), Sampling())
    assert [i for i, reply in enumerate(replies) if isinstance(reply, Failure)] == [3]


def test_time_in_the_servers_queue_is_no_time_out(server):
    """Eight replies of 100 s each come in turn, under a limit of 300 s."""
    free = threading.Semaphore()

    def answer(body):
        free.acquire(timeout=60)
        return replace(completion(question(body)), takes=100)

    server.answer = answer
    replies = remote(server).generate(numbered(8), Sampling(), lambda *_: free.release())
    assert (texts(replies), len(server.calls)) == (list("01234567"), 8)


def test_a_call_that_hangs_times_out_while_others_are_answered(server):
    hanging, reply = replace(standin.HANG, takes=0), replace(completion("Yes"), takes=100)
    server.answer = lambda body: hanging if question(body) == "0" else reply
    # The first reply restarts the limit of 300 s, as it may have been ahead in the queue.
    replies = remote(server, concurrency=2).generate(numbered(5), Sampling())
    assert "timed out" in replies[0].reason and texts(replies[1:]) == ["Yes"] * 4


def test_a_control_that_meets_the_rate_limit_does_not_stop_the_run(server):
    server.faults += [*[status(500, retry_after="")] * 3, status(429)]
    [failure] = remote(server, retries=2).generate(numbered(1), Sampling())
    assert "answered 500" in failure.reason and len(server.calls) == 5


@pytest.mark.parametrize(("taken", "spans"), [(2, [1, 1, 2, 2]), (0, [1, 1, 1, 1])])
def test_after_a_pause_a_server_gets_the_pace_that_it_took_if_it_took_any(
    monkeypatch, taken, spans
):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    async def sleep(seconds, halt):
        clock.now += seconds + 1e-6

    async def times_after_the_pause():
        line, halt = pacing.Limiter(), threading.Event()
        sent = [await line.turn(halt) for _ in range(4)]
        await sleep(0, halt)
        for sent_at in sent[taken:]:
            line.pause(sent_at, asked=1, seconds=1)
        return [await line.turn(halt) for _ in range(4)]

    monkeypatch.setattr(pacing, "time", clock)
    monkeypatch.setattr(pacing, "_sleep", sleep)
    assert [round(at) for at in asyncio.run(times_after_the_pause())] == spans
