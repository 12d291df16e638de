import re
from dataclasses import replace

import pytest

import credax
from credax.claims import Candidate, build_graph
from credax.inputs import Question
from credax.lm import Failure, Reply, Sampling
from credax.plumbing.progress import Progress
from credax.runs.schedule.plan import Choosing
from credax.runs.stages.calls import Calls, Work
from credax.runs.stages.choose import EXCERPT, choose_answers
from credax.selection import AnswerInterval, Calibration, Case
from credax.selection.calibration.parts import Review
from credax.selection.decision import pick
from tests.runs.fakes import FakeAgent, panel

SPLIT = {"7": (0.5, 0.8), "9": (0.3, 0.6), "4": (0.0, 0.1)}
CLEAR = {"7": (0.7, 0.8), "9": (0.3, 0.6)}


class NoJournal:
    def entries(self, question, kind):
        return []

    def add(self, question, kind, entry):
        pass


def judged(bounds, reply, *, review=Review(), text="So the answer is {}.", **settings):  # noqa: B008
    fields = {key: settings.pop(key) for key in ("choices", "images") if key in settings}
    candidates = tuple(Candidate(answer, text.format(answer)) for answer in bounds)
    question = Question("q", "Which?", None, "SECRET", None, candidates)
    question = replace(question, **fields)
    case = Case("q", "Which?", build_graph("Which?", question.choices, candidates))
    answers = [AnswerInterval(answer, *ends) for answer, ends in bounds.items()]
    calibration = replace(Calibration.default(None), beta=0.0, review=review)
    before = pick("q", answers, "converged", 0.0, review, method="exact")
    agent = FakeAgent("j", hook=lambda kind, _: reply if kind == "generate" else None)
    judge = Choosing(agent, settings.pop("scores", False), Sampling(), **settings)
    calls = Calls(NoJournal(), Progress("", 1, enabled=False))
    work = Work(0, question, case=case)
    after = choose_answers({work: before}, judge, calibration, calls).get(work, before)
    return before, after, agent, work.failures


def test_the_judges_pick_brings_its_own_bounds_and_review():
    before, after, agent, _ = judged(SPLIT, Reply("(B)"))
    assert (before.answer, before.review) == ("7", False)
    assert (after.answer, after.lower, after.upper, after.confidence) == ("9", 0.3, 0.6, 0.45)
    assert after.reasons == ("low_confidence",)
    assert (after.judge["before"], after.judge["shortlist"]) == ("7", ["7", "9"])
    assert "SECRET" not in agent.asked[0].messages[0]["content"]


def test_a_clear_question_costs_no_call():
    before, after, agent, _ = judged(CLEAR, Reply("(B)"), condition="advisory")
    assert after == before and not agent.asked


def test_an_answer_off_the_shortlist_is_taken_only_from_an_advised_judge():
    gated = judged(SPLIT, Reply("The answer is 4."))[1]
    assert (gated.answer, gated.reasons, gated.judge["chose"]) == ("7", ("judge_no_choice",), None)
    advised = judged(SPLIT, Reply("The answer is 4."), condition="advisory")[1]
    assert advised.answer == "4" and "judge_off_shortlist" in advised.reasons


def test_a_failed_call_keeps_the_pick_and_is_reported():
    before, after, _, [failure] = judged(SPLIT, Failure("busy", transient=True))
    assert after == before and failure == Failure("j could not judge: busy", transient=True)


def test_a_changed_pick_is_outside_a_risk_promise():
    review = Review(min_confidence=0.1, risk=0.05)
    assert judged(SPLIT, Reply("(B)"), review=review)[1].reasons == ("judge_changed",)
    assert judged(SPLIT, Reply("(A)"), review=review)[1].reasons == ()


def test_options_keep_their_letters_and_long_reasoning_is_marked_as_cut():
    bounds, text = {"C": (0.5, 0.8), "A": (0.3, 0.6)}, "Well. " * 300 + "The answer is ({})."
    _, after, agent, _ = judged(bounds, Reply("(A)"), choices=("ant", "bee", "cat"), text=text)
    prompt = agent.asked[0].messages[0]["content"]
    assert after.answer == "A" and re.search(r"\(C\) cat\n +\[…\] Well.*\n\(A\) ant", prompt)
    assert len(prompt) < 2 * EXCERPT + 200


@pytest.mark.parametrize("images", [(), ("data:image/png;base64,AAAA",)])
def test_a_scoring_judge_writes_only_about_images(images):
    agent = judged(SPLIT, Reply("(B)"), scores=True, images=images)[2]
    assert (len(agent.asked), len(agent.scored)) == (len(images), 1 - len(images))


def test_a_run_asks_its_judge_once_and_eval_shows_the_change(tmp_path):
    texts = {"ann": "3 + 4 = 7. Answer: 7", "bob": "3 * 3 = 9. Answer: 9"}
    candidates = [{"agent": agent, "text": text} for agent, text in texts.items()]
    questions = [{"id": "q", "question": "Which?", "gold": "9", "candidates": candidates}]
    agent = FakeAgent("j", hook=lambda *_: Reply("The answer is 9."))
    team = replace(panel(agent, scorers=()), generators=())
    for _ in range(2):
        run = credax.run(questions, out=tmp_path / "run", panel=team, judge="j", progress=False)
    assert len(agent.asked) == 1 and run["q"].judge["before"] == "7"
    assert credax.evaluate(run).judge.mended == 1


def test_a_choosers_picks_outlast_labels_and_it_chooses_for_labelled_questions_too(tmp_path):
    def tied(n):
        replies = {
            "ann": f"The answer is {7 + n % 2 * 2}.",
            "bob": f"The answer is {9 - n % 2 * 2}.",
        }
        return {"id": f"q{n}", "question": f"Which is number {n}?", "candidates": replies}

    agent = FakeAgent("j", hook=lambda *_: Reply("The answer is 9."))
    team = replace(panel(agent, scorers=()), generators=())
    arguments = {"out": tmp_path, "panel": team, "judge": "j", "progress": False}
    run = credax.run(map(tied, range(4)), **arguments)
    with pytest.warns(credax.CredaxWarning, match="chooser's picks stand"):
        assert run.label({"q0": "9", "q1": "9"}, progress=False).picks_changed == 0
    assert [each.judge["chose"] for each in run] == [each.answer for each in run] == ["9"] * 4
    assert "7" in {each.judge["before"] for each in run} and len(agent.asked) == 4
    assert [each.answer for each in credax.run(map(tied, range(4)), **arguments)] == ["9"] * 4
