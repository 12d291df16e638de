"""The report in Chromium, used as a reviewer would."""

import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import credax
from credax.inputs import read_questions
from credax.views import write_report
from tests.runs.fakes import invoke, panel, write_lines
from tests.views.samples import MARKUP, unlabelled

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")


@pytest.fixture(scope="module")
def report(odd_run, tmp_path_factory):
    return write_report(odd_run, tmp_path_factory.mktemp("report") / "page.html").as_uri()


def visit(page, report, id):
    page.goto(f"{report}#q={id}")
    expect(page.locator("#page h3 bdi")).to_have_text(id)


def open_question(page, search, id):
    page.get_by_label("Search").fill(search)
    expect(page.locator("#list b")).to_have_text([id])
    page.locator("#list a").click()
    expect(page.locator("#page h3 bdi")).to_have_text(id)


def download(page, path):
    with page.expect_download() as started:
        page.locator("#download").click()
    started.value.save_as(path)
    return path


def test_search_finds_a_reply_whose_markup_stays_text(page, report):
    page.goto(f"{report}#summary&filter=review")
    expect(page.locator("#list li")).to_have_count(4)
    open_question(page, 'ZEBRAS "two and two"', MARKUP)
    expect(page.locator("#page .replies .rendered").first).to_contain_text(MARKUP)
    expect(page.locator("#page svg.graph")).to_be_visible()
    assert page.locator(".stray").count() == 0
    assert page.evaluate("window.ran") is None

    page.get_by_label("Search").fill('"What is 1 + 10"')
    expect(page.locator("#count")).to_have_text("0 questions")
    page.get_by_text("Show 1 more outside this filter").click()
    expect(page.locator("#list b")).to_have_text(["q1"])


def test_labels_work_with_a_warning_where_the_browser_keeps_nothing(page, report):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    page.goto(report)
    open_question(page, "hottest", "planet")
    page.get_by_role("button", name="B", exact=True).click()
    expect(page.locator("#unsaved")).to_be_visible()
    expect(page.locator("#download")).to_have_text("Download 1 label")


def test_a_phone_shows_the_list_or_a_question_and_never_scrolls_sideways(page, report):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(report)
    page.get_by_text("More figures").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Questions").click()
    open_question(page, "zebras", MARKUP)
    expect(page.locator("#list")).to_be_hidden()
    expect(page.get_by_text("Right answer")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("link", name="Questions").click()
    expect(page.locator("#list")).to_be_visible()


def test_search_finds_and_marks_what_is_shown_and_no_agents_name(page, maths_report):
    page.goto(f"{maths_report}#queue&filter=all")
    open_question(page, '"halve it" √x "3 + 4"', "roots")
    marked = page.evaluate('[...CSS.highlights.get("hit")].map(String)')
    assert "Halve it" in marked and "3 + 4" in marked
    page.get_by_label("Search").fill("long0")
    expect(page.locator("#count")).to_have_text("0 questions")


@pytest.mark.parametrize(
    "typed, said",
    [
        ("10 dollars", "Recorded: 10 dollars. The pick is right."),
        ("11", "Recorded: 11. The pick is wrong."),
        ("ten", "Recorded as typed: ten."),
        ("IDK", "Not recorded"),
        ("!!!", "Not recorded"),
        ("?", "Recorded: can't tell"),
    ],
)
def test_the_page_says_of_a_typed_label_only_what_the_fit_would(page, maths_report, typed, said):
    visit(page, maths_report, "q0")
    page.get_by_label("Type the answer").fill(typed)
    page.keyboard.press("Enter")
    expect(page.locator("#recorded")).to_contain_text(said)


def test_a_page_with_fewer_questions_downloads_every_label(page, report, odd_run, tmp_path):
    visit(page, report, "q0")
    page.locator('[data-answer="10"]').click()
    page.goto(write_report(odd_run, tmp_path / "few.html", review_only=True).as_uri())
    with page.expect_download() as started:
        page.keyboard.press("Control+s")
    assert json.loads(started.value.path().read_text()) == {"id": "q0", "gold": "10"}


def test_a_later_label_in_the_folder_overrules_one_that_was_downloaded(page, tmp_path):
    run = credax.run(unlabelled(3), out=tmp_path / "run")
    report = write_report(run).as_uri()
    for id, answer in (("q0", "11"), ("q1", "12")):
        visit(page, report, id)
        page.keyboard.type(f"{answer}\n")
        if id == "q0":
            download(page, tmp_path / "labels.jsonl")
    run.label({"q0": 10, "q1": 11})
    write_report(run)
    page.reload()
    expect(page.locator("#recorded")).to_contain_text("Recorded: 12")
    visit(page, report, "q0")
    expect(page.locator("#recorded")).to_contain_text("Kept in the run: 10")


def test_loading_checks_each_line_and_counts_truly(page, maths_report, tmp_path):
    lines = [
        {"id": "q0", "gold": 10},
        {"id": "q0", "gold": "10"},
        {"id": "q0", "gold": 11},
        {"id": "q1", "gold": "N/A"},
        {"id": "q1", "question": "Another question?", "gold": 3},
        {"id": "roots"},
        {"id": "planet", "gold": "F"},
        {"id": "planet", "choices": ["Mars", "Venus"], "gold": "A"},
        {"id": "planet", "gold": "venus"},
        {"id": "hostile", "gold": 1},
    ]
    visit(page, maths_report, "hostile")
    page.get_by_role("button", name="Can't tell").click()
    visit(page, maths_report, "planet")
    page.locator("#file").set_input_files(write_lines(tmp_path / "labels.jsonl", lines))
    expect(page.locator("#recorded")).to_contain_text("Recorded: B")
    message = page.locator("#message").inner_text()
    assert message.startswith("Loaded: 2 (q0, planet). Nothing new: 1 (q0).")
    assert "Your other label stays: 2 (q0, hostile)" in message
    assert "No answer to its question: 2 (q1, planet)" in message
    assert "Not in this report: 2 (q1, planet)" in message


def test_the_controls_survive_back_and_a_reload_and_a_lost_address_says_so(page, maths_report):
    visit(page, maths_report, "roots")
    page.get_by_label("Show").select_option(label="Accepted but wrong (1)")
    expect(page.locator("#page h3")).to_have_text("q1")
    expect(page.locator("#list a")).to_contain_text("gold: 99")
    page.reload()
    expect(page.locator("#page h3")).to_have_text("q1")
    page.get_by_role("link", name="Summary").click()
    expect(page.locator("#overview")).to_be_visible()
    page.get_by_label("Order").select_option("sure")
    page.get_by_label("Search").fill("adds & #")
    page.go_back()
    expect(page.get_by_role("heading", name="q1")).to_be_visible()
    page.reload()
    for name, value in (("Show", "missed"), ("Order", "sure"), ("Search", "adds & #")):
        expect(page.get_by_label(name)).to_have_value(value)
    page.goto(f"{maths_report}#q=0123")
    page.reload()
    expect(page.locator("#message")).to_contain_text("holds no question at this address")


def test_downloaded_labels_fit_a_run_with_its_stored_scores(page, tmp_path, monkeypatch, capsys):
    run = credax.run(unlabelled(24), panel=panel(), out=tmp_path / "run")
    page.goto(write_report(run).as_uri())
    page.get_by_label("Show").select_option("all")
    page.get_by_label("Order").select_option("input")
    page.locator("#list a").first.click()
    for number in range(22):
        expect(page.locator("#page h3")).to_have_text(f"q{number}")
        page.locator(f'[data-answer="{number + 10}"]').click()
        page.keyboard.press("j")
    labels = download(page, tmp_path / "labels.jsonl")
    wanted = [replace(question, gold=str(n + 10)) for n, question in enumerate(run.questions[:22])]
    assert list(read_questions(labels)) == wanted

    out = tmp_path / "calibration.json"
    code, printed, _ = invoke(monkeypatch, capsys, "fit", run.path, labels, "--out", out)
    assert code == 0 and "22 labelled" in printed
    calibration = credax.Calibration.load(out)
    assert {"scorer:a", "scorer:b"} <= calibration.candidate.slopes.keys()
    assert calibration.reliability["cat"] < calibration.reliability["ann"]
