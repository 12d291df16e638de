"""Labelling, from the page to the export, in Chromium and in Firefox."""

import csv
import json

import pytest

import credax
from credax.views import write_report
from tests.runs.fakes import invoke, write_lines
from tests.views.samples import CLASSES, messages

pytestmark = [
    pytest.mark.filterwarnings("ignore:.telnetlib:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::credax.CredaxWarning"),
]


def downloaded(browser):
    lines = map(json.loads, browser.download().read_text().splitlines())
    return {line["id"]: line.get("gold") for line in lines}


def test_labels_go_from_the_page_to_the_export(browser, tmp_path, monkeypatch, capsys):
    def command(*arguments):
        code, printed, error = invoke(monkeypatch, capsys, *arguments)
        assert code == 0, error
        return printed

    questions, truth = messages(60)
    folder, answers = tmp_path / "run", write_lines(tmp_path / "answers.jsonl", questions)
    command("run", answers, "--classes", ",".join(CLASSES), "--out", folder)
    command("report", folder)
    before, report = credax.open_run(folder), (folder / "report.html").as_uri()
    check = before.sample.to_label()[:30]
    corrected = [id for id in check if before[id].answer != truth[id]]
    assert corrected

    browser.goto(report)
    assert "This run is unchecked" in browser.text("#overview")
    browser.click("[data-start=check]")
    for id in check:
        browser.wait_for_question(id)
        browser.double_tap(f"[data-name={truth[id]}]")
        browser.press("x", "Escape", "j")
    assert browser.text("#count").startswith("30 checked")
    command("label", folder, browser.download())

    command("report", folder)
    browser.goto("about:blank")
    browser.goto(report)
    assert "Checked against 30 random labels" in browser.text("#overview")
    assert browser.value('one("#filter").value') == "review"
    waiting = browser.value('all("#list b").map((id) => id.textContent)')
    assert waiting and not set(waiting) & set(check)
    browser.visit(report, corrected[0])
    kept = f"Kept in the run: {truth[corrected[0]]}."
    assert browser.text("#recorded").startswith(kept) and browser.value('one("#download").disabled')

    command("export", folder, "--out", tmp_path / "result.csv")
    with (tmp_path / "result.csv").open(encoding="utf-8-sig") as file:
        rows = {row["id"]: row for row in csv.DictReader(file)}
    assert {id: row["final"] for id, row in rows.items() if row["source"] == "label"} == {
        id: truth[id] for id in check
    }
    assert {id for id, row in rows.items() if row["source"] == "review"} == set(waiting)


def test_only_a_click_or_enter_records_and_a_label_can_be_undone(browser, maths_report):
    browser.goto(f"{maths_report}#q=q0&filter=all&order=input")
    browser.wait_for_question("q0")
    browser.press("2", "0")
    assert browser.value('one("#download").disabled')
    browser.press("Enter", "t", "Escape", "j")
    browser.wait_for_question("q1")

    browser.press("7")
    browser.click("#next")
    assert "“7” is not recorded" in browser.text("#recorded")
    browser.press("Escape", "J")  # as with Caps Lock
    browser.wait_for_question("planet")
    browser.double_tap("[data-name=A]")
    browser.press("Enter", "c", "Escape")
    assert downloaded(browser) == {"q0": "20", "planet": "A"}

    browser.press("b", "Enter", "Shift+Delete")
    assert browser.text("#recorded") == ""
    browser.double_tap("#undo")
    assert browser.text("#recorded").startswith("Recorded: B")
    browser.press("Control+z", "Control+z", "Control+z")
    browser.wait_for_question("q0")
    assert browser.value('one("#download").disabled')


def test_a_double_tap_that_opens_a_question_does_not_label_it(browser, maths_report):
    browser.goto(f"{maths_report}#queue&filter=all&order=input")
    # An event takes its time when it is made, so these two are close however slow the machine.
    tap = 'new MouseEvent("click", { detail: 1, bubbles: true, cancelable: true })'
    browser.value(f'(window.second = {tap}), one("#list a").dispatchEvent({tap})')
    browser.wait_for_question("roots")
    browser.value('one("#choices button").dispatchEvent(window.second)')
    assert browser.value('one("#download").disabled')


def test_labels_outlast_a_reload_and_can_be_downloaded_cleared_and_loaded(browser, maths_report):
    browser.visit(maths_report, "q0")
    browser.press(*"1,200.50")
    browser.click("#save")
    browser.visit(maths_report, "planet")
    browser.click("[data-name=B]")
    browser.reload()
    browser.wait_until('one("#recorded").textContent', "Recorded: B. The pick is wrong.")
    assert downloaded(browser) == {"q0": "1,200.50", "planet": "B"}

    browser.click("#clear")
    assert browser.text("#download") == "Download 1 label"
    browser.upload("#file", browser.downloads / "labels.jsonl")
    browser.wait_until('one("#download").textContent', "Download 2 labels")


def test_one_of_ten_thousand_classes_is_found_and_a_set_is_ticked(browser, tmp_path):
    classes = [f"part {number}" for number in range(9_999)] + ["Washer, split"]
    replies = {"ann": "part 1", "bob": "part 2"}
    questions = [
        {"id": "one", "question": "Which part?", "classes": classes, "candidates": replies},
        {
            "id": "several",
            "question": "Which are planets?",
            "kind": "set",
            "choices": ["Mars", "Moon", "Venus"],
            "candidates": {"ann": "A, C", "bob": "A", "cat": "C, A"},
        },
    ]
    run = credax.run(questions, out=tmp_path / "run")
    path = write_report(run)
    assert path.read_text().count("part 9998") == 1
    browser.visit(path.as_uri(), "one")
    assert sorted(browser.value('all("#names *").map((b) => b.textContent)')) == classes[1:3]
    browser.press(*"part", "Enter")
    assert "is not one of the classes" in browser.text("#recorded")
    browser.press("Escape", *"wash", "Enter")
    assert browser.value('one("#download").disabled')
    browser.press("Enter")

    browser.visit(path.as_uri(), "several")
    for letter in "CBAB":
        browser.double_tap(f"[data-name={letter}]")
    assert browser.text("#recorded") == "Recorded: A, C. The pick is right."
    run.label(browser.download())
    assert [run.final(id).answer for id in ("one", "several")] == ["Washer, split", "A, C"]
