"""Runs that are killed, interrupted or out of disk, in real processes."""

import multiprocessing
import os
import random
import resource
import signal
import time
import warnings
from collections import Counter

import pytest

import credax
from credax.errors import CredaxError
from credax.runs.store import jsonl
from tests.runs.fakes import FakeAgent, calls_made, panel, sums

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")

QUESTIONS = 12
# Per question: two agents write, and each scores both replies, in each of two rounds.
CALLS = QUESTIONS * (2 + 4) * 2


def debate(out, team):
    settings = {"rounds": 2, "batch_size": 3, "learn": False}
    return credax.run(sums(QUESTIONS), panel=team, out=out, progress=False, **settings)


def logged_debate(out, hook=None):
    warnings.simplefilter("ignore")
    log = out.with_suffix(".log")
    return debate(out, panel(*(FakeAgent(name, log=log, hook=hook) for name in "ab")))


def die_in_a_write(out, name, number, share):
    """Get only `share` of the `number`-th line for the file `name` onto the disk."""
    write, seen = jsonl.Writer._append, Counter()

    def torn(self, file, line):
        seen[file.name.endswith(name)] += 1
        if seen[True] == number:
            file.write(line[: int(share * len(line))])
            os.kill(os.getpid(), signal.SIGKILL)
        write(self, file, line)

    jsonl.Writer._append = torn
    logged_debate(out)


def die_before_a_swap(out, number):
    replace, seen = os.replace, []

    def dying(*paths):
        seen.append(paths)
        if len(seen) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*paths)

    os.replace = dying
    logged_debate(out)


def run_slowly(out, started):
    def slow(kind, request):
        started.set()
        time.sleep(0.02)

    # A test run started in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    logged_debate(out, slow)


def run_on_a_small_disk(out, size, messages):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        logged_debate(out)
    except CredaxError as error:
        messages.put(str(error))


@pytest.fixture(scope="module")
def processes():
    """Children of a server that has imported credax once, and has not started JAX's threads."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["credax.runs.run", __name__])
    return context


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return debate(tmp_path_factory.mktemp("unbroken"), panel())


def finish(process):
    process.start()
    process.join(120)
    process.kill()
    return process.exitcode


def finished_calls(out):
    return out.with_suffix(".log").read_text().splitlines()


def assert_resumes_to(unbroken, out, stored_unlogged=0):
    """`stored_unlogged` calls may have reached the journal without reaching the agents' log."""
    logged_debate(out)
    for name in ("decisions.jsonl", "candidates.jsonl"):
        assert (out / name).read_bytes() == (unbroken.path / name).read_bytes()
    calls = finished_calls(out)
    assert len(calls) == len(set(calls)), "a finished call was repeated"
    assert CALLS - stored_unlogged <= len(calls) <= CALLS


def test_kills_in_the_middle_of_writes_lose_nothing(tmp_path, processes, unbroken):
    out, draw = tmp_path / "run", random.Random(0)
    deaths = [(die_before_a_swap, out, number) for number in (1, 2, 3)]
    for name, most in [("0.jsonl", 15), ("0.jsonl", 15), ("candidates.jsonl", 3)]:
        deaths.append((die_in_a_write, out, name, draw.randint(1, most), draw.random()))
    deaths.append((die_in_a_write, out, "decisions.jsonl", 4, 0.5))
    for target, *arguments in deaths:
        assert finish(processes.Process(target=target, args=arguments)) == -signal.SIGKILL
    partial = credax.open_run(out)
    assert not partial.complete
    assert 0 < len(partial) < QUESTIONS
    assert list(partial) == unbroken.decisions[: len(partial)]
    assert_resumes_to(unbroken, out, stored_unlogged=2)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_signals_at_random_times_lose_nothing(tmp_path, processes, unbroken, stop):
    out, draw = tmp_path / "run", random.Random(stop)
    for _ in range(3):
        started = processes.Event()
        process = processes.Process(target=run_slowly, args=(out, started))
        process.start()
        assert started.wait(120)
        time.sleep(draw.uniform(0.05, 0.5))
        os.kill(process.pid, stop)
        process.join(120)
        assert process.exitcode != 0
    assert 0 < len(finished_calls(out)) < CALLS
    assert_resumes_to(unbroken, out, stored_unlogged=3 * 2)


def test_a_full_disk_stops_the_run_and_keeps_its_work(tmp_path, processes, unbroken):
    out, messages = tmp_path / "run", processes.Queue()
    size = (unbroken.path / "journal" / "00000" / "0.jsonl").stat().st_size * 2 // 3
    assert finish(processes.Process(target=run_on_a_small_disk, args=(out, size, messages))) == 0
    assert "Finished work is kept" in messages.get(timeout=10)
    assert len(credax.open_run(out)) >= 6
    assert_resumes_to(unbroken, out, stored_unlogged=1)


def test_a_full_disk_at_the_start_leaves_a_finished_run_whole(tmp_path, processes, unbroken):
    out, messages = tmp_path / "run", processes.Queue()
    debate(out, panel())
    assert finish(processes.Process(target=run_on_a_small_disk, args=(out, 100, messages))) == 0
    assert "make room" in messages.get(timeout=10)
    assert credax.open_run(out).decisions == unbroken.decisions
    team = panel()
    debate(out, team)
    assert calls_made(team) == 0


class Garbage:
    def __del__(self):
        raise KeyboardInterrupt


def interrupt_in_a_finaliser(out):
    unsent = [Garbage()]

    def slow(kind, request):
        unsent.clear()
        time.sleep(0.02)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        logged_debate(out, slow)


def test_a_ctrl_c_that_python_drops_still_stops_the_run(tmp_path, processes, unbroken):
    out = tmp_path / "run"
    assert finish(processes.Process(target=interrupt_in_a_finaliser, args=(out,))) == 0
    assert not credax.open_run(out).complete
    assert_resumes_to(unbroken, out, stored_unlogged=1)


def interrupt_a_fit_in_a_finaliser():
    def questions():
        Garbage()
        for n in range(30):
            yield {"id": n, "question": f"What is {n}?", "gold": n, "candidates": {"a": f"{n}"}}

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        credax.fit(questions(), progress=False)


def test_a_ctrl_c_that_python_drops_still_stops_a_fit(processes):
    assert finish(processes.Process(target=interrupt_a_fit_in_a_finaliser)) == 0
