import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import credax
from credax.claims import Candidate
from credax.cli.app import app
from credax.errors import CredaxWarning
from credax.inputs import Question
from credax.lm import TokenScores
from credax.runs.result import Run
from credax.runs.review.sample import Check, Sample
from credax.selection import AnswerInterval, Calibration, Decision, Options
from credax.selection.calibration.parameters import question_hash
from credax.selection.calibration.parts import Provenance, Review
from credax.selection.decision import pick

CALIBRATION = replace(Calibration.default(), beta=0.0)


def record(replies, bounds, gold="1", group=None, scores=None, **changes):
    """`replies` are "agent=answer" or "agent=answer@round"; `bounds` maps answers to intervals."""
    candidates = []
    for reply in replies.split():
        agent, _, rest = reply.partition("=")
        answer, _, turn = rest.partition("@")
        candidates.append(Candidate(agent, answer and f"The answer is {answer}.", int(turn or 0)))
    question = Question("q", replies, None, gold, group, tuple(candidates))
    intervals = [AnswerInterval(answer, *ends) for answer, ends in bounds.items()]
    decision = Decision.without_pick("q", "no_answer")
    if intervals:
        decision = pick("q", intervals, "converged", 0.0, Review(), method="exact")
    return question, replace(decision, **changes), scores or {}


class Recorded(Run):
    """A run of made-up decisions, with no folder."""

    questions = decisions = ()
    complete, scorers, options = True, ("s",), Options()

    def __init__(self, records, calibration):
        questions, self.decisions, scores = zip(*records, strict=True)
        self.questions = [replace(q, id=f"q{at}") for at, q in enumerate(questions)]
        self.scores = {q.id: own for q, own in zip(self.questions, scores, strict=True)}
        golds = {q.id for q in self.questions if q.gold}
        self.sample = Sample({q.id: q.group for q in self.questions}, golds, {}, Check())
        self.calibration = calibration

    def cases(self, ids):
        return (SimpleNamespace(scores=own) for id, own in self.scores.items() if id in ids)


def evaluate(*records, calibration=CALIBRATION):
    return credax.evaluate(Recorded(records, calibration))


def accuracies(methods):
    return {name: method.accuracy for name, method in methods.items()}


def scores(logprob, *statistics):
    return TokenScores.of("x", [logprob], [[0, 1]], *statistics)


@pytest.fixture
def four():
    return evaluate(
        record("a=1 b=1 c=2", {"1": (0.8, 1.0), "2": (0, 0.1)}, group="easy"),
        record("a=1 b=2 c=", {"1": (0.3, 0.9), "2": (0.5, 0.6)}, group="easy"),
        record("a=1 b=2 c=2", {"1": (0.1, 0.2), "2": (0.4, 0.5)}, group="[red]hard\x1b"),
        record("a= b=", {}),
    )


def test_every_method_on_a_case_worked_by_hand(four):
    assert accuracies(four.overall.methods) == pytest.approx(
        {
            "credax": 2 / 4,
            "majority": 1.5 / 4,
            "weighted_vote": 2.5 / 4,
            "best_agent": 3 / 4,
            "random_pick": (2 / 3 + 1 / 3 + 1 / 3) / 4,
            "any_agent_right": 3 / 4,
        }
    )
    assert accuracies(four.overall.agents) == {"a": 0.75, "b": 0.25, "c": 0}
    majority = four.overall.methods["majority"]
    assert majority.lead_low < majority.lead == 0.125 < majority.lead_high
    assert {name: g.methods["majority"].accuracy for name, g in four.groups.items()} == {
        "easy": 0.75,
        "[red]hard\x1b": 0,
        "(no group)": 0,
    }


def test_flagging_figures_on_a_case_worked_by_hand(four):
    assert four.auroc == 1
    assert four.ranking["width"].auroc == 0.5
    assert four.ranking["confidence"].risk == pytest.approx((0, 0, 1 / 3, 1 / 2))
    assert four.intervals.mean_width == pytest.approx(0.3)
    assert four.intervals.calibration_error == pytest.approx((0.1 + 0.4 + 0.45) / 3)
    assert (four.review.accepted, four.review.accepted_accuracy) == (1, 1)
    assert four.review.reasons == {"wide_interval": 1, "low_confidence": 1, "no_answer": 1}
    assert (four.no_answer, four.unread) == (1, {})  # an empty reply declines to answer


def test_the_sweep_picks_again_from_the_stored_bounds(four):
    swept = {point.beta: point.accuracy for point in four.sweep}
    assert (swept[0], swept[0.5]) == (four.accuracy, 0.25)


def test_names_are_printed_as_text_within_80_columns(four):
    text = str(four)
    assert "[red]hard" in text and "\x1b" not in text and "…" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert json.loads(json.dumps(four.to_json(), allow_nan=False))["accuracy"] == 0.5


@pytest.mark.parametrize("right", [201, 203, 205])
def test_an_accuracy_halfway_between_two_roundings_is_printed_one_way(right):
    records = [record("a=1", {"1": (0.6, 0.7)}, "1" if i < right else "2") for i in range(400)]
    rows = {
        words[0]: words for words in map(str.split, str(evaluate(*records)).splitlines()) if words
    }
    assert {rows["credax"][1], *rows["confidence"][2:]} == {f"{right / 400:.1%}".rstrip("%")}


def test_baselines_see_the_last_round_and_average_samples():
    overall = evaluate(record("a=1 b=1 a=2@1 b=2@1 b=1@1", {"1": (0.6, 0.7)})).overall
    assert overall.methods["majority"].accuracy == 0
    assert accuracies(overall.agents) == {"a": 0, "b": 0.5}


def test_the_weighted_vote_learns_nothing_from_the_question_it_scores():
    overall = evaluate(record("a=1 b=2", {"1": (0.6, 0.7)})).overall
    assert overall.methods["weighted_vote"].accuracy == 0.5


def test_score_baselines_point_the_right_way():
    right, wrong = scores(-1, 0.5, 0.1, 9.0), scores(-2, 1.5, 0.4, 3.0)
    tied = record("a=2 b=1", {"1": (0.6, 0.7)}, scores={"s": [wrong, right]})
    outvoted = record("a=2 b=2 c=1", {"1": (0.6, 0.7)}, scores={"s": [wrong, wrong, right]})
    found = accuracies(evaluate(tied, outvoted).overall.methods)
    for name in ("log_likelihood", "entropy", "gini", "self_certainty"):
        assert (found[f"{name}_argmax"], found[f"{name}_tie_break"]) == (1, 0.5)


def test_a_scorer_that_missed_a_candidate_does_not_tilt_the_mean():
    both = {"whole": [scores(-2), scores(-1)], "part": [None, scores(-9)]}
    found = accuracies(evaluate(record("a=2 b=1", {"1": (0.6, 0.7)}, scores=both)).overall.methods)
    assert found["log_likelihood_argmax"] == 1
    assert "entropy_argmax" not in found


def test_a_failed_question_is_wrong_for_credax_alone():
    failed = evaluate(record("a=1", {}, reasons=("error: one", "error: two")), record("", {}))
    assert (failed.accuracy, failed.overall.methods["majority"].accuracy) == (0, 0.5)
    assert failed.review.reasons == {"error": 1, "no_answer": 1}
    assert "counted as wrong" in str(failed)


def test_what_the_judge_changed():
    bounds = {"1": (0.4, 0.6), "2": (0.3, 0.6)}
    evaluation = evaluate(
        record("a=1 b=2", bounds, gold="2", answer="2", judge={"before": "1"}),
        record("a=1 b=2", bounds, gold="2", answer="2", judge={"before": "1"}),
        record("a=1 b=2", bounds, answer="2", judge={"before": "1"}),
        record("a=1 b=2", bounds, judge={"before": "1"}),
        record("a=1 b=2", bounds),
    )
    judge = evaluation.judge
    assert (judge.asked, judge.changed, judge.mended, judge.spoiled) == (4, 3, 2, 1)
    assert (judge.before.accuracy, evaluation.accuracy) == (0.6, 0.8)
    assert judge.defiance == 0.5
    assert "2 mended" in str(evaluation)


def test_testing_on_fitted_questions_warns():
    fitted = Provenance(questions=frozenset({question_hash("a=1")}))
    records = [record(replies, {"1": (0.6, 0.7)}) for replies in ("a=1", "b=1")]
    with pytest.warns(CredaxWarning, match="fitted on 1 of these 2"):
        assert evaluate(*records, calibration=replace(CALIBRATION, fitted_on=fitted)).seen == 1


def test_gold_that_almost_no_reply_matches_is_doubted():
    with pytest.warns(CredaxWarning, match="only 0 of 5 labelled questions have a reply"):
        evaluate(*[record("a=1", {"1": (0.6, 0.7)}, gold="B")] * 5)


def test_questions_without_gold_are_left_out_and_not_counted_right():
    unlabelled = record("a=", {}, gold=None)
    evaluation = evaluate(unlabelled, record("a=2", {"2": (0.6, 0.7)}))
    assert (evaluation.accuracy, evaluation.questions, evaluation.unlabelled) == (0, 1, 1)


def test_the_command_and_python_agree_on_a_real_run(tmp_path):
    questions = [
        {
            "question": f"What is {n} + 1?",
            "gold": n + 1,
            "candidates": [f"It is {a}." for a in said],
        }
        for n, said in enumerate([(1, 1, 5), (2, 2, 2), (7, 7, 3)])
    ]
    evaluation = credax.evaluate(credax.run(questions, out=tmp_path / "run"))
    assert evaluation.accuracy == pytest.approx(2 / 3)
    printed = CliRunner().invoke(app, ["eval", str(tmp_path / "run"), "--json"])
    assert json.loads(printed.stdout) == evaluation.to_json()
    assert "majority vote" in CliRunner().invoke(app, ["eval", str(tmp_path / "run")]).stdout


def with_candidates(candidates, **fields):
    question, decision, _ = record("", {"1": (0.6, 0.7)})
    return replace(question, candidates=tuple(candidates), **fields), decision, {}


def scored(answers, **scores):
    return with_candidates(
        Candidate(f"a{n}", "", answer=answer, scores={k: v[n] for k, v in scores.items() if v[n]})
        for n, answer in enumerate(answers)
    )


def test_given_scores_give_best_of_n_and_a_weighted_vote():
    # Probabilities weigh as they are. The logits weigh by rank: 3/6 against 1/6 + 5/6 for "two".
    found = scored(
        "122", p=[0.6, 0.4, 0.3], one=[9, -4, -3], two=[-1, -2, 7], gap=[0.1, None, None]
    )
    methods = accuracies(evaluate(found).overall.methods)
    names = "p", "one", "two", "gap"
    assert [methods[f"best_of_n:{name}"] for name in names] == [1, 1, 0, 1]
    assert [methods[f"score_vote:{name}"] for name in names] == [0, 1, 0, 0]


def test_a_reply_with_step_scores_alone_is_as_good_as_its_weakest_step():
    replies = [
        Candidate("a", "", answer=answer, steps=("x", "y", "z"), step_scores={"prm": steps})
        for answer, steps in (("2", (0.9, 0.2, 0.9)), ("1", (0.4, None, 0.5)))
    ]
    assert evaluate(with_candidates(replies)).overall.methods["best_of_n:prm"].accuracy == 1


def test_votes_group_equal_answers_and_are_graded_by_aliases_too():
    said = [r"\boxed{\frac{1}{\sqrt{2}}}", r"\boxed{\frac{\sqrt{2}}{2}}", r"\boxed{1}"]
    replies = [Candidate(agent, text) for agent, text in zip("abc", said, strict=True)]
    overall = evaluate(with_candidates(replies, gold="7", aliases=(r"\sqrt{0.5}",))).overall
    assert overall.methods["majority"].accuracy == 1
    assert accuracies(overall.agents) == {"a": 1, "b": 1, "c": 0}


def test_a_tie_between_two_right_answers_earns_full_credit():
    replies = [Candidate("a", "1"), Candidate("b", "2")]
    overall = evaluate(with_candidates(replies, aliases=("2",))).overall
    assert overall.methods["majority"].accuracy == 1


def test_after_a_replay_the_baselines_see_every_reply_and_scores_keep_their_places():
    question, decision, _ = record("a=2 b=2 c=1 d=2", {"1": (0.6, 0.7)}, heard=(0, 2))
    answers = (AnswerInterval("2", 0.1, 0.2, [0]), AnswerInterval("1", 0.6, 0.7, [2]))
    found = evaluate(
        (question, replace(decision, answers=answers), {"s": [scores(-2), scores(-1)]})
    )
    methods = accuracies(found.overall.methods)
    assert (methods["majority"], methods["log_likelihood_argmax"]) == (0, 1)


def test_the_best_agent_is_named_with_how_it_was_chosen(four):
    text = " ".join(str(four).split())
    assert four.best_agent == "a" and four.absent == {"c": 1}
    assert "25.0 points behind a, which is within noise" in text
    assert "chosen by these same gold answers" in text


def test_bounds_that_are_too_sure_do_not_hold():
    honest = [record("a=1", {"1": (0.4, 0.6)}, gold=gold) for gold in "12" * 20]
    too_sure = [record("a=1", {"1": (0.95, 1.0)}, gold=gold) for gold in "12" * 10]
    evaluation = evaluate(*too_sure, *honest)
    assert [third.holds for third in evaluation.intervals.thirds] == [True, True, False]
    assert "held in 2 of 3 thirds, at a mean width of 0.150" in str(evaluation)
    assert [band.holds for band in evaluation.intervals.bands] == [True, False]


def test_an_agent_is_graded_by_its_own_reply():
    replies = {"a": "The answer is 3 days.", "b": "The answer is 3 weeks."}
    run = credax.run([{"question": "How long?", "gold": "3 days", "candidates": replies}])
    assert accuracies(credax.evaluate(run).overall.agents) == {"a": 1, "b": 0}


def test_a_vote_on_the_texts_shows_a_misreading():
    replies = [Candidate(agent, "Not spam", answer="spam") for agent in "ab"]
    evaluation = evaluate(with_candidates(replies, gold="not spam", kind="exact"))
    assert accuracies(evaluation.overall.methods)["verbatim_vote"] == 1
    assert "may be misread" in " ".join(str(evaluation).split())


def test_run_and_eval_name_unread_replies_and_copies_without_gold(tmp_path):
    def question(n):
        replies = {"ann": n, "twin": n, "bob": n + n % 2, "cy": n + (n % 3 == 0)}
        replies = {agent: f"The answer is {answer}." for agent, answer in replies.items()}
        odd = "First I listen, and then I repeat it. " * 5 + f"<v>{n}</v> is what I would"
        odd = odd if n % 2 else f"It is {n + (n % 5 == 0)}."
        return json.dumps({"question": f"Echo {n}", "candidates": replies | {"jay": odd}})

    (tmp_path / "in.jsonl").write_text("\n".join(map(question, range(120))))
    folder = str(tmp_path / "run")
    ran = CliRunner().invoke(app, ["run", str(tmp_path / "in.jsonl"), "--out", folder])
    for printed in (ran, CliRunner().invoke(app, ["eval", folder])):
        text = " ".join(printed.stdout.split())
        assert "50.0%" in text and "--answer-pattern" in text and "</v> is what I would" in text
        assert "ann, twin" in text
    figures = json.loads(CliRunner().invoke(app, ["eval", folder, "--json"]).stdout)
    assert (figures["unread"], figures["unread_share"]["jay"]) == ({"jay": 60}, 0.5)
    assert figures["estimates"]["copies"] == [["ann", "twin"]] and figures["accuracy"] is None
