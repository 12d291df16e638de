"""Verdicts and rewards as scores of a run's candidates."""

from dataclasses import dataclass, field, replace

import pytest

import credax
from credax.errors import CredaxError
from credax.lm import Failure, Identity, Panel, Rating
from credax.runs.store.jsonl import digest
from tests.lm.standin import StandIn, first_token
from tests.runs.fakes import (
    FakeAgent,
    invoke,
    panel_file,
    read_lines,
    served_sum,
    sums,
    write_lines,
)

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


@dataclass
class Rater:
    """Thinks well of the replies that hold the word `likes`."""

    likes: str = "cat"
    fault: Failure | None = None
    asked: list = field(default_factory=list)
    name = "r"

    @property
    def identity(self):
        return Identity("fake/r", self.likes, "float32")

    def verdicts(self, requests, on_result):
        self._rate([request.messages[-1]["content"] for request in requests], 0.9, 0.1, on_result)

    def rewards(self, requests, on_result):
        self._rate([request.messages[-1]["content"] for request in requests], 7.0, -3.0, on_result)

    def _rate(self, texts, high, low, on_result):
        self.asked += texts
        for index, text in enumerate(texts):
            rating = Rating(high if self.likes in text else low, prompt_tokens=5)
            on_result(index, self.fault if self.fault and "bob" in text else rating)


def rating_panel(rater, ways=("verifiers",)):
    return Panel("p", {"r": rater}, (), (), **dict.fromkeys(ways, ("r",)))


def test_ratings_join_the_given_scores_and_decide_as_those_would(tmp_path):
    questions = sums(3, recorded=True)
    questions[0]["candidates"][2]["scores"] = {"mine": 1.0}
    team = rating_panel(Rater(), ("verifiers", "reward_models"))
    run = credax.run(questions, panel=team, out=tmp_path)
    stored = read_lines(tmp_path / "candidates.jsonl")
    assert [candidate["scores"] for candidate in stored[0]["candidates"][1:]] == [
        {"r verdict": 0.1, "r reward": -3.0},
        {"mine": 1.0, "r verdict": 0.9, "r reward": 7.0},
    ]
    usage = run.summary.usage
    assert (usage.verdicts, usage.rewards, usage.rated_tokens) == (9, 9, 90)
    assert list(run) == list(credax.run(stored)) != list(credax.run(questions))

    team.agents["r"].asked.clear()
    assert credax.run(questions, panel=team, out=tmp_path, beta=0.1).summary.new_calls == 0
    assert not team.agents["r"].asked


def test_ratings_are_filed_under_the_keys_of_earlier_releases(tmp_path):
    team = rating_panel(Rater(), ("verifiers", "reward_models"))
    question = {"id": "q", "question": "Q?", "candidates": [{"agent": "a", "text": "A."}]}
    prompts = {"question": "{question}", "verdict": "{answer}"}
    credax.run([question], panel=team, prompts=prompts, out=tmp_path)
    entries = [entry for path in tmp_path.glob("journal/*/*.jsonl") for entry in read_lines(path)]
    keys = {entry["kind"]: entry["key"] for entry in entries}
    who = ["r", Rater().identity.to_json()]
    assert keys["verdict"] == digest([*who, [{"role": "user", "content": "A."}], []])
    assert keys["reward"] == digest([*who, [{"role": "user", "content": "Q?"}], [], "A."])


def test_a_replay_rates_only_the_replies_that_it_hears_and_learns_from_them():
    rater = Rater(likes="ann")
    run = credax.run(sums(60, recorded=True), panel=rating_panel(rater), stop_margin=0.5)
    assert len(rater.asked) == run.summary.used == run.summary.new_calls < 180
    assert all(candidate.scores for candidate in run.questions[0].candidates)
    assert [c.scores for c in run.questions[-1].candidates] == [{"r verdict": 0.9}, {}, {}]
    assert any("r verdict" in judge for judge in run.calibration.survey.scales)
    assert "r verdict" in str(credax.evaluate(run))


def test_equal_replies_are_rated_once_with_the_choices_and_the_users_prompt():
    candidates = [{"agent": agent, "text": "It is {question} (A)."} for agent in "ab"]
    question = {"id": "q", "question": "Which?", "choices": ["x", "y"], "candidates": candidates}
    rater, prompts = Rater(), {"verdict": "{question} | {answer} | Right?"}
    run = credax.run([question], panel=rating_panel(rater), prompts=prompts)
    assert rater.asked == ["Which?\n\n(A) x\n(B) y | It is {question} (A). | Right?"]
    assert [c.scores for c in run.questions[0].candidates] == [{"r verdict": 0.1}] * 2


def test_a_question_past_a_limit_is_not_rated(monkeypatch):
    monkeypatch.setattr("credax.plumbing.limits.MAX_CANDIDATES", 2)
    rater = Rater()
    assert credax.run(sums(1, recorded=True), panel=rating_panel(rater)).summary.failed == 1
    assert not rater.asked


def test_a_missing_rating_sends_its_question_to_review_until_a_resume_finds_it(tmp_path):
    busy = Rater(fault=Failure("busy", transient=True))
    run = credax.run(sums(1, recorded=True), panel=rating_panel(busy), out=tmp_path)
    assert run["q0"].review and run["q0"].reasons[-1] == "error: r gave no verdict: busy"
    run = credax.run(sums(1, recorded=True), panel=rating_panel(Rater()), out=tmp_path)
    assert (run.summary.failed, run.summary.new_calls) == (0, 1)


def test_a_verifier_can_be_added_to_a_finished_run_changed_and_taken_out(tmp_path):
    def scores(team=None):
        run = credax.run(sums(1, recorded=True), panel=team, out=tmp_path)
        return [c.scores.get("r verdict") for c in run.questions[0].candidates]

    assert scores() == [None] * 3
    assert scores(rating_panel(Rater("cat"))) == [0.1, 0.1, 0.9]
    assert scores(rating_panel(Rater("ann"))) == [0.9, 0.1, 0.1]
    assert scores() == [None] * 3 and not (tmp_path / "candidates.jsonl").exists()


def test_an_agent_without_verdicts_is_refused_at_once():
    team = replace(rating_panel(FakeAgent("r")), generators=("r",))
    with pytest.raises(CredaxError, match="agent 'r' cannot give verdicts"):
        credax.run(sums(1), panel=team)
    assert not team.agents["r"].asked


def test_a_hosted_model_judges_once_its_server_lists_log_probabilities(
    tmp_path, monkeypatch, capsys
):
    def judging(body):
        return first_token({"Yes": 0.6, "No": 0.2}) if body.get("logprobs") else served_sum(body)

    with StandIn(lambda body: "Yes" if body.get("logprobs") else served_sum(body)) as server:
        panel = panel_file(tmp_path, big={"url": server.url, "score": "verdict"})
        questions = write_lines(tmp_path / "questions.jsonl", sums(2))
        command = ("run", questions, "--panel", panel, "--out", tmp_path / "run")
        code, _, error = invoke(monkeypatch, capsys, *command)
        assert code == 2 and "big failed on every call for a verdict" in error
        server.answer = judging
        code, out, _ = invoke(monkeypatch, capsys, *command)
    assert code == 0 and "Ratings    2 verdicts (14 tokens read)" in out and "2 made" in out
    [candidate] = credax.open_run(tmp_path / "run").questions[1].candidates
    assert candidate.scores == {"big verdict": pytest.approx(0.75)}
