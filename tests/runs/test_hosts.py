"""Several devices and several processes against one. Coordinators listen on loopback only."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import numpy as np
import pytest

import credax
from tests.lm import standin
from tests.runs.fakes import served_sum, server_panel, sums, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")

# `credax`, with a short wait for a dead process.
PROGRAM = """
from credax.cli import app, cluster
cluster._HEARTBEAT_SECONDS = 6
app.main()
"""


@pytest.fixture
def launch():
    """Starts `credax run` as one or more processes, none of which outlives the test."""

    def start(*arguments, devices=1):
        flags = {"XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}"}
        process = subprocess.Popen(
            [sys.executable, "-c", PROGRAM, "run", *map(str, arguments)],
            env=os.environ | flags | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.enter_context(process)
        started.callback(process.kill)
        return process

    with ExitStack() as started:
        yield start


def two_hosts():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [("--coordinator", address, "--processes", 2, "--process-id", i) for i in (0, 1)]


def output(process, code=0):
    out, err = process.communicate(timeout=240)
    assert process.returncode == code, out + err
    return out, err


def assert_close(run, reference):
    assert [(d.id, d.answer, d.review) for d in run] == [
        (d.id, d.answer, d.review) for d in reference
    ]

    def bounds(run):
        return [(each.lower, each.upper) for decision in run for each in decision.answers]

    def logprobs(run):
        rows = (row for case in run.cases() for row in case.scores.values())
        return np.concatenate([scores.logprobs for row in rows for scores in row])

    np.testing.assert_allclose(bounds(run), bounds(reference), rtol=0, atol=1e-4)
    np.testing.assert_allclose(logprobs(run), logprobs(reference), rtol=0, atol=1e-4)


def test_two_processes_of_four_devices_agree_with_one_device(tmp_path, launch):
    from tests.lm.checkpoints import write_panel

    pool = write_lines(tmp_path / "pool.jsonl", sums(10, recorded=True))
    panel, out = write_panel(tmp_path), tmp_path / "run"
    processes = [
        launch(pool, "--panel", panel, "--out", out, *flags, devices=4) for flags in two_hosts()
    ]
    alone = credax.run(pool, panel=panel)
    (summary, _), (silent, _) = map(output, processes)
    assert "60 made by this command" in summary
    assert "Questions" not in silent
    assert {path.name for path in out.glob("journal/*/*")} == {"0.jsonl", "1.jsonl"}
    assert_close(credax.open_run(out), alone)


def test_a_run_finishes_after_one_of_its_processes_was_killed(tmp_path, launch):
    reached = threading.Event()

    def answer(body):
        # Question 7 is in the second batch of process 1.
        if "What is 7 " in str(body) and not reached.is_set():
            reached.set()
            return standin.HANG
        return served_sum(body)

    with standin.StandIn(answer) as server:
        questions = write_lines(tmp_path / "questions.jsonl", sums(8))
        panel, out = server_panel(tmp_path, server.url), tmp_path / "run"
        arguments = (questions, "--panel", panel, "--batch-size", 2, "--out", out)
        leader, follower = (launch(*arguments, *flags) for flags in two_hosts())
        assert reached.wait(240)
        follower.kill()
        leader.communicate(timeout=240)
        assert leader.returncode != 0

        for process in [launch(*arguments, *flags) for flags in two_hosts()]:
            output(process)
        # Only calls in flight when the processes ended were made twice.
        assert 8 * 2 < len(server.calls) <= 8 * 2 + 3
        alone = credax.run(questions, panel=panel, batch_size=2)
    assert credax.open_run(out).decisions == alone.decisions


def test_a_mistake_in_one_process_stops_both_with_its_message(tmp_path, launch):
    pool = write_lines(tmp_path / "pool.jsonl", sums(2, recorded=True))
    processes = [
        launch(pool, "--out", tmp_path / "run", "--beta", beta, *flags)
        for beta, flags in zip((0.1, 0.2), two_hosts(), strict=True)
    ]
    for process in processes:
        assert "run the same command on every host" in output(process, code=2)[1]
