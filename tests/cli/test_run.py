import sys
from dataclasses import fields
from functools import partial
from importlib.metadata import version
from inspect import signature

import pytest

import credax
from credax.cli.cluster import join_cluster
from credax.cli.commands.run import command
from credax.runs.schedule import batches
from credax.selection import Options
from tests.lm.standin import StandIn, status
from tests.runs.fakes import invoke, read_lines, served_sum, server_panel, sums, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    return partial(invoke, monkeypatch, capsys, "run", "--out", tmp_path / "run")


@pytest.fixture
def pool(tmp_path):
    return write_lines(tmp_path / "pool.jsonl", sums(4, recorded=True))


def test_the_summary_goes_to_standard_output_and_progress_to_standard_error(run, pool, tmp_path):
    code, out, err = run(pool, "--limit", 3, "--min-confidence", 0, "--max-width", 1)
    assert code == 0
    assert "Accepted   3 (100.0%)" in out
    assert "Correct    3 (100.0% of 3 with a gold answer)" in out
    assert "3/3" in err
    assert "3/3" not in out
    lines = read_lines(tmp_path / "run" / "decisions.jsonl")
    assert [line["answer"] for line in lines] == ["10", "11", "12"]
    fields = "id answer lower upper confidence review reasons method status answers"
    assert lines[0].keys() >= set(fields.split())


def test_a_terminal_gets_a_bar_and_quiet_gets_nothing(run, pool, monkeypatch):
    assert run(pool, "--quiet")[2] == ""
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "━" in run(pool)[2]


def test_deciding_flags_reach_the_run(run, pool, tmp_path):
    flags = ("--beta", 0.25, "--method", "exact", "--per", "byte", "--min-confidence", 0.999)
    _, out, _ = run(pool, "--agents", "ann, cat", "--prune-budget", 5, *flags)
    opened = credax.open_run(tmp_path / "run")
    options = opened.options
    assert (options.beta, options.method, options.per) == (0.25, "exact", "byte")
    assert options.prune_budget == 5
    assert [c.agent for c in opened.questions[0].candidates] == ["ann", "cat"]
    assert "To review  4 (100.0%): low_confidence 4" in out


def test_generation_flags_reach_the_agents(run, tmp_path):
    questions = tmp_path / "questions.csv"
    questions.write_text("Prompt,Target\nWhat is 1 + 10?,11\n")
    with StandIn(served_sum) as server:
        code, out, _ = run(
            *(questions, "--column", "question=Prompt", "--column", "gold=Target"),
            *("--panel", server_panel(tmp_path, server.url), "--rounds", 2, "--samples", 3),
            *("--temperature", 0.5, "--top-p", 0.8, "--top-k", 7, "--max-tokens", 33),
        )
    assert (code, len(server.calls)) == (0, 12)
    sampling = {"temperature": 0.5, "top_p": 0.8, "top_k": 7, "max_tokens": 33}
    assert server.calls[-1].body.items() >= sampling.items()
    assert "Replies    12 (84 tokens read" in out


def test_a_failed_question_shows_in_the_summary_and_the_exit_code(run, tmp_path):
    questions = write_lines(tmp_path / "questions.jsonl", sums(2))
    with StandIn(served_sum) as server:
        panel = server_panel(tmp_path, server.url, agents="a")
        server.faults.append(status(500, "[bold]down\x1b[2J"))
        code, out, _ = run(questions, "--panel", panel)
        assert code == 1
        assert "Failed     1 (50.0%)" in out
        assert "q0: a gave no answer" in out
        assert "[bold]down" in out
        assert "\x1b" not in out
        assert run(questions, "--panel", panel)[0] == 0


def test_a_judge_from_a_panel_file_is_added_to_a_finished_run(run, tmp_path):
    question = sums(1)[0] | {
        "candidates": [{"agent": "ann", "text": "It is 10."}, {"agent": "bob", "text": "It is 12."}]
    }
    pool = write_lines(tmp_path / "split.jsonl", [question])
    run(pool)
    assert credax.open_run(tmp_path / "run")["q0"].judge is None
    with StandIn(lambda body: "B") as server:
        panel = server_panel(tmp_path, server.url, agents=['"big:8b"', "small"])
        for beta in (0.0, 0.1):
            assert run(pool, "--judge", f"{panel}:big:8b", "--beta", beta)[0] == 0
    decision = credax.open_run(tmp_path / "run")["q0"]
    assert (decision.judge["agent"], decision.judge["chose"]) == ("big:8b", decision.answer)
    assert len(server.calls) == 1


def test_every_option_of_deciding_has_a_flag():
    assert {field.name for field in fields(Options)} <= signature(command).parameters.keys()


def test_ctrl_c_says_how_to_resume(run, pool, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(batches, "decide_batch", interrupted)
    code, _, err = run(pool)
    assert code == 130
    assert "the same command resumes" in err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["missing.jsonl"], "missing.jsonl"),
        (["--panel", "huge"], "neither a file nor a preset"),
        (["--calibration", "missing.json"], "missing.json"),
        (["--agents", "nobody"], "nobody"),
        (["--agents", ","], "names no one"),
        (["--method", "guess"], "method must be one of"),
        (["--limit", 0], "limit must be"),
        (["--samples", 4], "needs a panel"),
        (["--shortlist", 2], "needs a judge"),
        (["--judge", "nobody"], "not an agent"),
        (["--judge", "tiny"], "name one of smollm2-135m, smollm2-360m"),
        (["--processes", 2], "together"),
        (["--coordinator", "here", "--processes", 2, "--process-id", 0], "HOST:PORT"),
        (["--coordinator", "127.0.0.1:1", "--processes", 2, "--process-id", 2], "below"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_leaves_no_folder(run, pool, tmp_path, flags, message):
    code, out, err = run(pool, *flags)
    assert (code, out) == (2, "")
    assert message in err
    assert not (tmp_path / "run").exists()


def test_a_cluster_is_detected_only_on_request(monkeypatch):
    calls = []
    monkeypatch.setattr("jax.config.update", lambda *setting: None)
    monkeypatch.setattr("jax.distributed.initialize", lambda *a, **k: calls.append((a, k)))
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    join_cluster(False, None, None, None)
    assert not calls
    join_cluster(True, None, None, None)
    join_cluster(False, "127.0.0.1:9", 2, 1)
    (detected, detecting), (given, explicit) = calls
    assert (detected, detecting["cluster_detection_method"]) == ((None, None, None), None)
    assert (given, explicit["cluster_detection_method"]) == (("127.0.0.1:9", 2, 1), "deactivate")
    assert explicit["coordinator_bind_address"] == "127.0.0.1:9"


@pytest.mark.parametrize("out", ["data", "data/runs/first"])
def test_a_run_inside_its_input_folder_resumes(monkeypatch, capsys, tmp_path, out):
    (tmp_path / "data").mkdir()
    write_lines(tmp_path / "data" / "pool.jsonl", sums(4, recorded=True))
    arguments = ("run", tmp_path / "data", "--out", tmp_path / out)
    first, second = (invoke(monkeypatch, capsys, *arguments)[:2] for _ in range(2))
    assert first == second and first[0] == 0


def test_a_run_folder_as_input_points_to_its_questions(run, pool, tmp_path):
    run(pool)
    code, _, err = run(tmp_path / "run")
    assert code == 2 and "is a run's folder" in err


@pytest.mark.parametrize("flag", ["--min-confidence", "--max-width"])
def test_a_threshold_in_percent_is_refused(run, pool, flag):
    code, _, err = run(pool, flag, 50)
    assert code == 2 and "at most 1" in err


def test_the_version_needs_no_command(monkeypatch, capsys):
    assert invoke(monkeypatch, capsys, "--version")[:2] == (0, f"credax {version('credax')}\n")
