import random
from dataclasses import replace

import pytest

import credax
from credax.lm import Reply
from credax.selection import Calibration
from credax.selection.evidence.survey import Survey
from tests.runs.fakes import FakeAgent, calls_made, invoke, panel, sums, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


def recorded(answers, agents=None):
    agents = agents or ["model"] * len(answers)
    candidates = [
        {"agent": agent, "text": f"The answer is {answer}."}
        for agent, answer in zip(agents, answers, strict=True)
    ]
    return {"id": "q", "question": "Which?", "candidates": candidates}


@pytest.mark.parametrize(
    ("answers", "margin", "used"),
    [
        ([1] * 16, 1, 3),
        ([1] * 16, 0.5, 2),
        ([1] * 16, 2, 5),
        ([1, 2] + [1] * 14, 1, 5),
        ([1, 2] * 8, 1, 16),
        ([1, 1, 2], 1, 2),
    ],
)
def test_samples_stop_once_the_leader_is_far_enough_ahead(answers, margin, used):
    assert credax.decide(recorded(answers), stop_margin=margin).used == used


def test_a_replay_asks_the_most_trusted_first_and_reads_nothing_of_the_rest():
    trusted = replace(Calibration.default(), reliability={"a": -1.0, "b": 0.0, "c": 0.2, "d": -1.0})
    run = credax.run([recorded([5, 7, 7, 5], "abcd")], calibration=trusted, early_stop=True)
    decision = run["q"]
    assert (decision.used, decision.heard, decision.answers[0].candidates) == (2, (1, 2), (1, 2))
    assert decision == credax.decide(recorded([8, 7, 7, 9], "abcd"), None, trusted, early_stop=True)
    assert len(run.questions[0].candidates) == 4
    assert [reading.agent for reading in run.explain("q").graph.readings] == ["b", "c"]


def test_the_summary_gives_the_calls_saved(tmp_path, monkeypatch, capsys):
    pool = write_lines(tmp_path / "pool.jsonl", [recorded([1] * 12)])
    _, out, _ = invoke(monkeypatch, capsys, "run", pool, "--out", tmp_path / "run", "--early-stop")
    assert "9 (75.0% of 12) calls" in out


@pytest.mark.parametrize("agents", ["a", "ab", "abcde"])
def test_agents_that_agree_are_asked_three_times_and_never_again(tmp_path, agents):
    def team():
        return panel(*(FakeAgent(name, error_rate=0) for name in agents), scorers=())

    first, second = team(), team()
    run = credax.run(sums(12), panel=first, samples=16, early_stop=True, out=tmp_path)
    # The first ten questions hear every agent.
    used = [max(3, len(agents))] * 10 + [3] * 2
    assert calls_made(first) == sum(used) and [decision.used for decision in run] == used
    assert run.summary.usage.calls_saved == 12 * 16 * len(agents) - sum(used)
    credax.run(sums(12), panel=second, samples=16, early_stop=True, out=tmp_path, beta=0.1)
    assert calls_made(second) == 0


def test_a_wave_spans_the_open_questions_and_a_replay_hears_the_same_replies():
    agent, sizes = FakeAgent("a"), []
    generate = agent.generate
    agent.generate = lambda requests, *rest: (
        sizes.append(len(requests)) or generate(requests, *rest)
    )
    live = credax.run(sums(20), panel=panel(agent, scorers=()), samples=9, early_stop=True)
    assert sizes[0] == 10 * 3 and len(sizes) <= 10

    whole = credax.run(sums(20), panel=panel(FakeAgent("a"), scorers=()), samples=9)
    replayed = credax.decide(whole.questions, early_stop=True)
    assert [replace(decision, heard=()) for decision in replayed] == list(live)


def test_without_a_fit_the_first_questions_tell_whom_to_ask_first():
    def erring(name, rate):
        def hook(kind, request):
            draw = random.Random(f"{name} {request.messages}")
            return Reply(f"The answer is {draw.random()}.") if draw.random() < rate else None

        return FakeAgent(name, error_rate=0, hook=hook)

    agents = map(erring, "abcde", (0.7, 0.7, 0.7, 0.15, 0.15))
    run = credax.run(sums(100), panel=panel(*agents, scorers=()), early_stop=True)
    asked = [{candidate.agent for candidate in each.candidates} for each in run.questions]
    assert run.summary.learnt_from == 20 and all(len(own) == 5 for own in asked[:20])
    assert all({"d", "e"} & own for own in asked[20:]) and sum(map(len, asked[20:])) < 3 * 80


def test_cheap_agents_are_asked_first():
    def certain(kind, request):
        return Reply("The answer is 10.")

    team = panel(*(FakeAgent(name, hook=certain) for name in "abc"), scorers=())
    run = credax.run(sums(1), panel=replace(team, costs={"a": 30.0}), early_stop=True)
    assert [candidate.agent for candidate in run.questions[0].candidates] == ["b", "c"]


def test_agents_who_were_not_heard_widen_the_bounds():
    def width(*agents):
        survey = Survey(1000, dict.fromkeys(agents, 0.8))
        decision = credax.decide(
            recorded([7, 7], "ab"), None, replace(Calibration.default(), survey=survey)
        )
        return decision.upper - decision.lower

    assert width(*"abcdef") > width(*"ab") + 0.02
