"""The report in Chromium, used as a reviewer would."""

import warnings
from contextlib import suppress
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import credax
from credax.answers import same_answer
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
    page.goto(report)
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
    open_question(page, "zebras", MARKUP)
    expect(page.locator("#list")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.get_by_role("button", name="List").click()
    expect(page.locator("#list")).to_be_visible()


def test_the_page_takes_the_labels_that_a_fit_takes_and_means_the_same(page, maths_report):
    typed = [
        *("N/A", "#REF!", "nan", "null", "(3)", "3-", "1,5", "1.234,5", "1.234.567", "0,125"),
        *(" $1,200.50 ", "75%", "007", "-0", "−3", ".50", "100", "1/2", "12345678901234567890"),
        *(
            "04-Mar",
            "inf",
            "(1,200)",
            "1,5 kg",
            "1,2,3",
            "Paris",
            "3, 5",
            "(2,4)",
            r"2\sqrt{3}",
            "x = 4",
            "1e3",
            "10.0",
            "-$4",
        ),
    ]

    def gold(text):
        record = {"question": "Any?", "gold": text}
        with warnings.catch_warnings(action="ignore"), suppress(credax.CredaxError):
            return next(iter(read_questions([record]))).gold

    visit(page, maths_report, "roots")
    found = page.evaluate(
        "(all) => all.map((text) => readLabel(text, opened).label ?? null)", typed
    )
    labels = dict(zip(typed, found, strict=True))
    assert (labels[" $1,200.50 "], labels["1/2"], labels["N/A"]) == ("1200.5", "0.5", None)
    for text, label in labels.items():
        assert (label is None) == (gold(text) is None), text
        assert label is None or same_answer(gold(label), gold(text)), text


def test_a_typed_answer_survives_next_and_keys_label_the_answers(page, maths_report, tmp_path):
    visit(page, maths_report, "roots")
    page.get_by_label("Show").select_option("all")
    page.get_by_label("Order").select_option("input")
    expect(page.locator("#label")).to_be_in_viewport(ratio=0.99)
    page.get_by_label("Another answer").fill("N/A")
    page.locator("#next").click()
    expect(page.locator("#problem")).to_contain_text("is not an answer")
    page.get_by_label("Another answer").fill("$1,200")
    page.locator("#next").click()
    for id, key in (("hostile", "?"), ("q0", "2"), ("q1", "1"), ("planet", "c")):
        expect(page.locator("#page h3")).to_have_text(id)
        page.keyboard.press(key)
        page.keyboard.press("j")
    labels = read_questions(download(page, tmp_path / "labels.jsonl"))
    wanted = {"roots": "1200", "hostile": None, "q0": "11", "q1": "11", "planet": "C"}
    assert {question.id: question.gold for question in labels} == wanted
    expect(page.locator("[value=open]")).to_have_text("Yet to label (1)")
    expect(page.locator("[value=unsure]")).to_have_text("Can't tell (1)")


def test_loading_checks_each_line_and_counts_truly(page, maths_report, tmp_path):
    lines = [
        {"id": "q0", "gold": 10},
        {"id": "q0", "gold": "10.0"},
        {"id": "q0", "gold": 11},
        {"id": "q1", "gold": "N/A"},
        {"id": "q1", "question": "Another question?", "gold": 3},
        {"id": "roots"},
        {"id": "planet", "gold": "F"},
        {"id": "planet", "choices": ["Venus", "Mars"], "gold": "A"},
    ]
    visit(page, maths_report, "planet")
    page.locator("#file").set_input_files(write_lines(tmp_path / "labels.jsonl", lines))
    expect(page.locator("#recorded")).to_have_text("Recorded: B")
    message = page.locator("#message").inner_text()
    assert message.startswith("Loaded 2 labels. 1 line gave nothing new.")
    assert message.count("Skipped 1 line") == 5 and "no such option (planet)" in message


def test_the_controls_survive_back_and_a_reload_and_a_lost_address_says_so(page, maths_report):
    visit(page, maths_report, "roots")
    page.get_by_label("Show").select_option(label="Accepted but wrong (1)")
    page.locator("#list a").click()
    expect(page.locator("#page h3")).to_have_text("q1")
    page.get_by_label("Order").select_option("sure")
    page.get_by_label("Search").fill("adds & #")
    page.go_back()
    expect(page.locator("#page h3")).to_have_text("roots")
    page.reload()
    for name, value in (("Show", "missed"), ("Order", "sure"), ("Search", "adds & #")):
        expect(page.get_by_label(name)).to_have_value(value)
    page.goto(f"{maths_report}#q=0123")
    page.reload()
    expect(page.locator("#page")).to_contain_text("holds no question at this address")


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
