"""The report in Chromium, used as a reviewer would."""

import json
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import credax
from credax.inputs import read_questions
from credax.views import write_report
from tests.runs.fakes import invoke, panel
from tests.views.samples import MARKUP, unlabelled

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]

pytestmark = [
    pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH"),
    pytest.mark.filterwarnings("ignore::credax.CredaxWarning"),
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture(scope="module")
def report(odd_run, tmp_path_factory):
    return write_report(odd_run, tmp_path_factory.mktemp("report") / "page.html").as_uri()


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no policy and ask for nothing outside itself."""
    context = browser.new_context(offline=True)
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or faults.append(r))
    yield page
    context.close()
    assert not faults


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
    expect(page.locator("#page .replies .text").first).to_contain_text(MARKUP)
    expect(page.locator("#page svg.graph")).to_be_visible()
    assert page.locator(".stray").count() == 0
    assert page.evaluate("window.ran") is None

    page.get_by_label("Search").fill('"What is 1 + 10"')
    expect(page.locator("#count")).to_have_text("0 questions")
    page.get_by_text("Show 1 more outside this filter").click()
    expect(page.locator("#list b")).to_have_text(["q1"])


def test_labels_outlast_a_reload_and_can_be_cleared_and_loaded(page, report, tmp_path):
    page.goto(report)
    open_question(page, "zebras", MARKUP)
    page.get_by_label("Another answer").fill(MARKUP)
    page.keyboard.press("Enter")
    open_question(page, "hottest", "planet")
    page.get_by_role("button", name="B", exact=True).click()
    page.reload()
    expect(page.locator("#recorded")).to_have_text("Recorded: B")
    assert page.locator(".stray").count() == 0

    labels = download(page, tmp_path / "labels.jsonl")
    lines = map(json.loads, labels.read_text(encoding="utf-8").splitlines())
    assert {line["id"]: line["gold"] for line in lines} == {MARKUP: MARKUP, "planet": "B"}
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#download")).to_have_text("Download 1 label")
    page.locator("#file").set_input_files(labels)
    expect(page.locator("#recorded")).to_have_text("Recorded: B")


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
    assert code == 0 and "22 labelled questions" in printed
    calibration = credax.Calibration.load(out)
    assert {"scorer:a", "scorer:b"} <= calibration.candidate.slopes.keys()
    assert calibration.reliability["cat"] < calibration.reliability["ann"]
