import csv
import json
import random
import shutil
import signal
import subprocess
import sys
from collections import Counter

import openpyxl
import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.runs.review.sample import Check, Sample, random_order
from tests.runs.fakes import calls_made, invoke, panel, sums, write_lines

SKILLS = {"ann": 0.9, "bob": 0.7, "cat": 0.6, "dan": 0.5}
CLASSES = ("spam", "ham", "phishing")


def mail(count):
    """Questions without gold, and their right classes by id."""
    questions, golds = [], {}
    for number in range(count):
        draw = random.Random(number)
        golds[f"m{number}"] = gold = draw.choice(CLASSES)
        replies = {
            agent: gold if draw.random() < skill else draw.choice(CLASSES)
            for agent, skill in SKILLS.items()
        }
        group = "inbox" if number % 4 else "junk"
        text = f"Mail {number}, für Zoë?"
        questions.append(
            {"id": f"m{number}", "question": text, "group": group, "candidates": replies}
        )
    return questions, golds


QUESTIONS, GOLDS = mail(160)


def golds_of(ids):
    return {id: GOLDS[id] for id in ids}


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    return credax.run(QUESTIONS[:120], out=tmp_path_factory.mktemp("mail"), progress=False)


@pytest.fixture(scope="module")
def checked(unlabelled, tmp_path_factory):
    run = copied(unlabelled, tmp_path_factory.mktemp("checked"))
    run.label(golds_of(run.sample.order[:40]), progress=False)
    return run


def copied(run, folder):
    return credax.open_run(shutil.copytree(run.path, folder / "run"))


@pytest.fixture
def run(unlabelled, tmp_path):
    return copied(unlabelled, tmp_path)


def test_every_start_of_the_order_has_its_share_of_each_group_and_an_extension_keeps_it():
    questions = [(f"q{n}", "rare" if n % 10 == 0 else "ab"[n < 300]) for n in range(1000)]
    order, groups = random_order(questions), dict(questions)
    for size in (30, 100, 400):
        counts = Counter(groups[id] for id in order[:size])
        assert counts == pytest.approx(
            {"rare": size / 10, "a": 0.63 * size, "b": 0.27 * size}, abs=size**0.5 / 2
        )
    assert [id for id in order if int(id[1:]) < 637] == random_order(questions[:637])


def test_every_question_has_the_same_chance_to_be_drawn():
    drawn = Counter(
        id.partition("/")[2]
        for run in range(1500)
        for id in random_order((f"{run}/{n}", "ab"[n < 9]) for n in range(50))[:10]
    )
    assert len(drawn) == 50 and min(drawn.values()) > 240 and max(drawn.values()) < 360


@pytest.mark.parametrize(
    ("labelled", "checked"),
    [(range(5), 5), ([0, 1, 2, 4], 3), (range(1, 50), 0), ([0, 1, *range(100, 200)], 0)],
)
def test_only_a_start_of_the_order_that_luck_does_not_explain_is_a_check(labelled, checked):
    groups = dict.fromkeys(map(str, range(300)))
    order = random_order(groups.items())
    sample = Sample(groups, set(), {order[at]: "x" for at in labelled}, Check())
    assert sample.checked == set(order[:checked])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".jsonl"])
def test_a_sheet_goes_out_and_comes_back(run, tmp_path, suffix, monkeypatch, capsys):
    path, first = tmp_path / f"todo{suffix}", run.sample.order[:12]
    assert invoke(monkeypatch, capsys, "label", run.path, "--next", 12, "--out", path)[0] == 0
    if suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        for id, _, _, gold in book.active.iter_rows(min_row=2):
            gold.value = GOLDS[id.value].title()
        book.save(path)
    elif suffix == ".csv":  # saved as a German Excel would
        header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        assert header == ["id", "question", "pick", "gold"]
        lines = [header, *([*row[:3], GOLDS[row[0]]] for row in rows)]
        path.write_text("\r\n".join(map(";".join, lines)), "cp1252")
    else:
        rows = list(map(json.loads, path.read_text().splitlines()))
        write_lines(path, [row | {"gold": GOLDS[row["id"]]} for row in rows])
    with pytest.raises(CredaxError, match="--force"):
        run.write_sheet(path, 12)

    code, out, _ = invoke(monkeypatch, capsys, "label", run.path, path)
    assert code == 0 and "12 new" in out and "rest on 12 random labels" in out
    run.reload()
    assert [run.final(id) for id in first] == [(GOLDS[id], "label") for id in first]
    assert run.sample.to_label() == run.sample.order[12:]
    summary = run.summary
    assert (summary.by_label, summary.accepted + summary.review) == (12, 108)


def test_a_second_label_replaces_the_first_and_an_unreadable_one_is_named(run):
    first, second, third, fourth = run.sample.order[:4]
    run.label({first: "spam", second: "ham"}, progress=False)
    rows = [
        {"id": first, "gold": "ham"},
        {"id": second, "cannot_tell": True},
        {"id": third, "gold": "spam"},
        {"id": fourth, "gold": "idk"},
        {"id": fourth, "gold": "ham", "question": "Another run's question?"},
        {"id": "m999", "gold": "ham"},
    ]
    with pytest.warns(CredaxWarning) as caught:
        changes = run.label(rows, progress=False)
    notices = "\n".join(str(each.message) for each in caught)
    assert f"replaces an earlier one for 2 questions: {first}, {second}" in notices
    assert f"record 4: the label for '{fourth}' is skipped: 'idk' is not an answer" in notices
    assert (changes.new, changes.replaced, changes.skipped) == (1, 2, 3)
    assert run.sample.labels == {first: "ham", second: None, third: "spam"}
    assert run.sample.checked == {first, third} and run.final(second).source != "label"
    with pytest.raises(CredaxError, match="no label to keep"), pytest.warns(CredaxWarning):
        run.label({fourth: "!!!"})


def test_a_label_is_read_as_a_gold_is_and_finds_an_id_that_a_spreadsheet_changed():
    replies = {"a": "The answer is 18.", "b": "The answer is 20."}
    run = credax.run(
        [
            {"id": "007", "question": "How much?", "candidates": replies},
            {"id": "c", "question": "Which?", "choices": ["ice", "steam"], "candidates": ["A"]},
        ]
    )
    rows = [
        {"id": 7, "question": "How much?", "gold": "18 dollars"},
        {"id": "c", "choices": ["steam", "ice"], "gold": "a"},
    ]
    run.label(rows, progress=False)
    assert run.question("007").is_right("18") and run.final("c").answer == "B"


def test_no_label_is_judged_by_a_fit_that_saw_it(checked, tmp_path):
    id, run = checked.sample.order[0], copied(checked, tmp_path)
    with pytest.warns(CredaxWarning, match="replaces"):
        run.label({id: min(set(CLASSES) - {GOLDS[id]})}, progress=False)
    assert run.calibration != checked.calibration
    assert run[id].answers == checked[id].answers and "held_out" in run[id].notes


def test_labels_narrow_the_estimates_which_hold_the_truth(unlabelled, checked):
    before, after = (credax.evaluate(each).estimates for each in (unlabelled, checked))
    assert (before.checked, after.checked) == (0, 40)
    assert "agreement alone" in str(credax.evaluate(unlabelled))
    for agent, estimate in after.agents.items():
        truth = sum(q["candidates"][agent] == GOLDS[q["id"]] for q in QUESTIONS[:120]) / 120
        assert estimate.low < truth < estimate.high < estimate.low + 0.28  # Wilson's: 0.26 to 0.3
    accepted = [each for each in checked if checked.final(each.id).source == "accepted"]
    truth = sum(each.answer == GOLDS[each.id] for each in accepted) / len(accepted)
    assert after.accepted.questions == len(accepted)
    assert after.accepted.low < truth <= after.accepted.high
    assert {name: each.questions for name, each in after.groups.items()} == {
        "inbox": 90,
        "junk": 30,
    }
    junk = [each for each in after.thresholds if each.group == "junk"]
    assert junk[0].share > junk[-1].share


def test_labels_on_the_least_sure_questions_support_no_estimate_and_no_risk(run):
    least_sure = [each.id for each in sorted(run, key=lambda each: each.confidence)[:45]]
    with pytest.raises(CredaxError, match=r"random order, and there are 0\. The labels are kept"):
        run.label(golds_of(least_sure), risk=0.2)
    run.label(progress=False)
    evaluation = credax.evaluate(run)
    assert (evaluation.estimates.checked, evaluation.estimates.other_labels) == (0, 45)
    assert evaluation.questions == run.summary.labelled == 0


def test_labels_and_their_fit_outlast_a_resume_and_an_extension(checked, tmp_path):
    path = copied(checked, tmp_path).path
    resumed = credax.run(QUESTIONS[:120], out=path, progress=False)
    assert list(resumed) == list(checked) and resumed.summary.earlier == 0

    longer = credax.run(QUESTIONS, out=path, progress=False)
    assert longer.sample.labels == checked.sample.labels
    changed = sum(
        (longer[d.id].answer, longer[d.id].review) != (d.answer, d.review) for d in checked
    )
    assert (longer.summary.earlier, longer.summary.changed) == (120, changed)
    evaluation = credax.evaluate(longer)
    assert (evaluation.estimates.checked, evaluation.estimates.covered) == (40, 120)
    assert "40 questions added since" in " ".join(str(evaluation).split())


def test_an_extension_says_how_many_earlier_decisions_changed(tmp_path, monkeypatch, capsys):
    """ann and bob are tied, until the later questions show that bob is unreliable."""
    split = [{"bob": "2", "ann": "1"}, {"ann": "2", "bob": "1"}] * 2
    later = [
        {"ann": str(n), "bob": "0", "cat": str(n), "dan": str(n + n % 5 // 4)} for n in range(1, 40)
    ]
    path = tmp_path / "in.jsonl"
    write_lines(path, [{"question": f"{n}?", "candidates": c} for n, c in enumerate(split + later)])
    before = list(credax.run(path, out=tmp_path / "run", limit=4))
    out = invoke(monkeypatch, capsys, "run", path, "--out", tmp_path / "run")[1]
    after = credax.open_run(tmp_path / "run")
    changed = sum((d.answer, d.review) != (after[d.id].answer, after[d.id].review) for d in before)
    assert changed and f"{changed} of 4 earlier decisions" in out


def test_labelling_calls_no_model_and_changes_no_call_of_a_resume(tmp_path):
    team, settings = panel(), {"rounds": 2, "early_stop": True, "out": tmp_path}
    run = credax.run(sums(4), panel=team, **settings)
    calls = calls_made(team)
    run.label({"q0": 10, "q1": 11}, progress=False)
    assert "scorer:a" in run.calibration.to_json()["candidate"]["judges"]
    labelled = list(run)
    assert list(credax.run(sums(4), panel=team, **settings)) == labelled
    assert calls_made(team) == calls


def test_labels_survive_a_kill_during_the_fit(run):
    program = f"""
import os, signal, credax
from credax.runs.review import labelling
labelling.refit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
credax.open_run({str(run.path)!r}).label({{"m3": "ham"}})
"""
    assert (
        subprocess.run([sys.executable, "-c", program], check=False).returncode == -signal.SIGKILL
    )
    assert credax.open_run(run.path).final("m3") == ("ham", "label")
    assert "held_out" in credax.run(QUESTIONS[:120], out=run.path, progress=False)["m3"].notes


def test_a_fit_takes_the_labels_that_a_run_keeps(run):
    run.label({f"m{n}": GOLDS[f"m{n}"] for n in range(3)}, progress=False)
    fitted = credax.fit(run, progress=False)
    assert [fitted.has_seen(each["question"]) for each in QUESTIONS[2:4]] == [True, False]


def test_labels_refine_the_calibration_that_a_run_was_given():
    fitted = credax.fit([q | {"gold": GOLDS[q["id"]]} for q in QUESTIONS[20:]], progress=False)
    run = credax.run(QUESTIONS[:20], calibration=fitted, progress=False)
    run.label({"m0": GOLDS["m0"]}, progress=False)
    assert run.calibration.trust("ann") == pytest.approx(fitted.trust("ann"), abs=0.05)
    assert run.calibration.survey == fitted.survey


def test_a_risk_is_kept_by_later_fits_until_it_is_withdrawn(checked, tmp_path):
    run = copied(checked, tmp_path)
    run.label(golds_of(run.sample.to_label()[:40]), risk=0.3, progress=False)
    run.label(golds_of(run.sample.to_label()[:1]), progress=False)
    review = run.calibration.review
    assert review.risk == 0.3 and review.min_confidence < 1
    assert all(
        each.review == (each.confidence < review.min_confidence)
        for each in run
        if each.upper - each.lower < 0.5
    )
    run.label(risk=0, progress=False)
    assert run.calibration.review.risk is None


@pytest.mark.parametrize("option", [{"min_confidence": 0.1}, {"beta": 0}])
def test_a_runs_own_threshold_or_beta_cannot_pass_for_a_risk(option):
    run = credax.run(QUESTIONS[:5], progress=False, **option)
    with pytest.raises(CredaxError, match="without --min-confidence"):
        run.label({"m0": "ham"}, risk=0.1)
