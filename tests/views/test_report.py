import base64
import re
import shutil

import pytest

import credax
from credax.claims import Candidate
from credax.views import report, write_report
from credax.views.question import weakest_steps
from tests.runs.fakes import invoke
from tests.views.samples import CLASSES, MARKUP, Page, maths_questions, messages, unlabelled

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")


def read(path):
    return Page(path.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def page(odd_run, tmp_path_factory):
    return read(write_report(odd_run, tmp_path_factory.mktemp("report") / "page.html"))


def test_the_page_has_the_baselines_and_refers_to_nothing_outside(page):
    assert "majority vote 100.0" in page.text and "random pick 66.7" in page.text
    assert "Credax is level with the majority vote, which is within noise" in page.text
    links = [found[key] for _, found in page.elements for key in ("src", "href") if key in found]
    assert links and all(link.startswith(("data:", "#")) for link in links)


def test_the_summary_names_the_trusted_the_copies_and_the_unread(tmp_path):
    questions, _ = messages(150)
    for number, question in enumerate(questions):
        replies = question["candidates"]
        replies["echo"] = replies["cat"]
        if number % 5 == 0:
            replies["bob"] = (
                "On the one hand the message could be read as a complaint, but then the"
            )
    run = credax.run(questions, classes=CLASSES, out=tmp_path)
    page = read(write_report(run, limit=2))
    text, estimates = " ".join(page.text.split()), credax.evaluate(run).estimates
    best, picks = run.calibration.explain_trust()[0].agent, estimates.picks
    assert f"interval {best} 1.00 0.0% {estimates.agents[best].accuracy:.0%}" in text
    assert f"All picks {picks.accuracy:.0%} {picks.low:.0%} to {picks.high:.0%}" in text
    assert re.search(r"bob \S+ 20\.0%", text) and "Counts as one with echo" in text
    assert "What each threshold would accept" in text


def test_the_weakest_step_is_not_cut_inside_a_formula():
    steps = ("Halve it.", "So \\[ a = 1", "+ 2 \\] holds.", "Done.")
    reply = Candidate("ann", "\n\n".join(steps), steps=steps, step_scores={"prm": (1, 0, 1, 1)})
    assert list(weakest_steps(reply)) == [("prm", 1, 0, "So \\[ a = 1\n\n+ 2 \\]")]


def test_a_question_shows_its_reason_texts_bounds_and_influential_claims(odd_run, page):
    question = Page(page.entries[MARKUP]["page"])
    decision, explanation = odd_run[MARKUP], odd_run.explain(MARKUP)
    for words in (
        "confidence is below the threshold of 0.35",
        "So 2 + 2 = 4 zebras. The answer is 4.",
        f"[{decision.lower:.3f}, {decision.upper:.3f}]",
        f"{max(explanation.influence):+.3f}",
        "arithmetic fails",
    ):
        assert words in question.text
    assert question.of_class("graph")


def test_a_reply_shows_its_given_scores_and_its_weakest_step(tmp_path):
    run = credax.run(maths_questions()[:1], out=tmp_path, calibration=credax.Calibration.default())
    text = " ".join(Page(read(write_report(run)).entries["roots"]["page"]).text.split())
    assert "rm 0.75" in text and "prm: 2 of 3, scored 0.125 So 3 + 4 = 8." in text


def test_a_replay_shows_the_replies_heard_with_their_own_scores_and_the_calls_saved(tmp_path):
    replies = [
        {"agent": "ab"[n // 8], "text": f"Reply {n}. The answer is 3.", "scores": {"rm": n + 0.5}}
        for n in range(16)
    ]
    question = {"id": "q", "question": "1 + 2?", "gold": 3, "candidates": replies}
    run = credax.run([question], out=tmp_path, early_stop=True)
    heard, page = run["q"].heard, read(write_report(run))
    assert 8 in heard and len(heard) < 8
    assert f"Stopping early saved {16 - len(heard)} of 16 calls" in page.text
    shown = re.findall(r"rm (\d+)\.5\s+Reply (\d+)", Page(page.entries["q"]["page"]).text)
    assert shown == [(str(n), str(n)) for n in heard]


def test_the_queue_leaves_out_the_instructions_that_every_question_has(tmp_path):
    rules = "Work the sum out, and end on a line with the answer alone.\n"
    sums = unlabelled(2)
    run = credax.run([{**q, "question": rules + q["question"]} for q in sums], out=tmp_path)
    entries = read(write_report(run)).entries.values()
    assert [entry["preview"] for entry in entries] == [q["question"] for q in sums]
    assert all(rules in entry["page"] for entry in entries)


def test_a_failed_question_shows_the_cause_and_the_replies(page):
    text = Page(page.entries["crowd"]["page"]).text
    assert "the limit is 100" in text and "A quokka says 1." in text and "1 more reply" in text


def test_markup_makes_no_element(page):
    assert len(page.entries) == 7 and not page.of_class("stray")
    for id in (MARKUP, "planet"):
        question = Page(page.entries[id]["page"])
        assert MARKUP in question.text and not question.of_class("stray")


def test_the_command_reports_a_run_without_gold(tmp_path, monkeypatch, capsys):
    picture, png = tmp_path / "figure.png", b"\x89PNG\r\n pixels"
    picture.write_bytes(png)
    first, second = unlabelled(2)
    credax.run([{**first, "images": [str(picture)]}, second], out=tmp_path / "run")
    code, out, _ = invoke(monkeypatch, capsys, "report", tmp_path / "run")
    assert (code, out.strip()) == (0, str(tmp_path / "run" / "report.html"))
    page = read(tmp_path / "run" / "report.html")
    assert "This run is unchecked" in page.text
    assert base64.b64encode(png).decode() in page.entries["q0"]["page"]

    picture.unlink()
    assert "An image is missing" in read(write_report(tmp_path / "run")).entries["q0"]["page"]


def test_a_large_run_keeps_its_least_sure_questions_and_says_so(odd_run, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_QUESTIONS", 2)
    with pytest.warns(credax.CredaxWarning, match="holds 2 of 4 questions"):
        page = read(write_report(odd_run, tmp_path / "few.html", review_only=True))
    assert list(page.entries) == ["silent", "crowd"]
    assert "holds 2 of the run's 7 questions" in page.text


def test_a_run_that_has_decided_nothing_gives_an_empty_queue(odd_run, tmp_path):
    folder = shutil.copytree(odd_run.path, tmp_path / "run")
    (folder / "decisions.jsonl").write_text("")
    page = read(write_report(folder))
    assert "the run is unfinished" in page.text and not page.entries


def test_mistakes_exit_2_and_overwrite_nothing(odd_run, tmp_path, monkeypatch, capsys):
    for arguments, words in (
        ([tmp_path], "not a run folder"),
        ([odd_run.path, "--out", odd_run.path / "decisions.jsonl"], "ends in .html"),
        ([odd_run.path, "--limit", 0], "at least 1"),
    ):
        code, _, error = invoke(monkeypatch, capsys, "report", *arguments)
        assert code == 2 and words in error
    assert len(credax.open_run(odd_run.path)) == 7
