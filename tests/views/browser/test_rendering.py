"""What depends on the browser, in Chromium and in Firefox."""

import time
from urllib.parse import quote

import pytest

from credax.inputs import read_questions
from tests.views.samples import MARKUP

pytestmark = pytest.mark.filterwarnings("ignore:.telnetlib:DeprecationWarning")

WIDTH, HEIGHT, PATIENCE = 500, 800, 30
HELPERS = """
    const one = (selector) => document.querySelector(selector);
    const all = (selector) => Array.from(document.querySelectorAll(selector));
    const box = (selector) => one(selector).getBoundingClientRect();
"""


class Chromium:
    def __init__(self, page, folder):
        self.page, self.downloads = page, folder
        page.set_viewport_size({"width": WIDTH, "height": HEIGHT})
        page.on("download", lambda file: file.save_as(folder / file.suggested_filename))
        self.goto, self.reload, self.click = page.goto, page.reload, page.click
        self.type, self.upload = page.fill, page.set_input_files

    def value(self, expression):
        return self.page.evaluate(f"() => {{ {HELPERS} return {expression}; }}")


class Firefox:
    def __init__(self, client, folder):
        self.client, self.downloads = client, folder
        client.set_window_rect(width=WIDTH, height=HEIGHT)
        self.goto, self.reload = client.navigate, client.refresh

    def value(self, expression):
        return self.client.execute_script(f"{HELPERS} return {expression};", sandbox=None)

    def click(self, selector):
        self.client.find_element("css selector", selector).click()

    def type(self, selector, text):
        self.client.find_element("css selector", selector).send_keys(str(text))

    upload = type


@pytest.fixture(params=["chromium", "firefox"])
def browser(request, tmp_path):
    if request.param == "firefox":
        return Firefox(*request.getfixturevalue("firefox"))
    return Chromium(request.getfixturevalue("page"), tmp_path)


def wait_until(browser, expression, wanted):
    deadline = time.monotonic() + PATIENCE
    while (found := browser.value(expression)) != wanted and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found == wanted


def visit(browser, report, id):
    browser.goto(f"{report}#q={quote(id)}")
    wait_until(browser, 'one("#page h3 bdi")?.textContent', id)


def centred_click(browser, selector):
    """Away from the bars that stay at the top and bottom of the window."""
    browser.value(f'one({selector!r}).scrollIntoView({{ block: "center" }})')
    browser.click(selector)


def test_maths_is_typeset_with_its_claims_marked_and_its_source_a_click_away(browser, maths_report):
    visit(browser, maths_report, "roots")
    assert browser.value('box(".question mfrac > *").bottom <= box(".question mfrac > * + *").top')
    assert browser.value('one(".replies .rendered strong").innerText') == "Halve"
    assert browser.value('one(".replies .rendered .claim mfrac").checkVisibility()')
    assert browser.value('box(".replies math[displaystyle]").width') < WIDTH / 4
    assert len(set(browser.value('all("#label .answer").map((each) => each.innerText)'))) == 4

    centred_click(browser, ".replies > :first-child summary")
    assert r"**Halve** it: $\frac{6}{2} = 3$" in browser.value('one(".replies > *").innerText')
    assert not browser.value('one(".replies .rendered").checkVisibility()')


@pytest.mark.parametrize("id", ["hostile", MARKUP], ids=["latex", "markup"])
def test_hostile_text_runs_nothing_links_nowhere_and_stays_in_its_place(browser, maths_report, id):
    visit(browser, maths_report, id)
    assert "class=stray" in browser.value('one("#page").innerText').replace('"', "")
    assert browser.value('all("#page :is(a, img, [href], .stray, #page)").length') == 0
    assert browser.value("window.ran") is None
    assert browser.value('one("html").scrollWidth') <= WIDTH


def test_a_graphs_text_fits_its_boxes_in_any_font(browser, maths_report):
    visit(browser, maths_report, "roots")
    overhangs = """all(".graph text").map((text) => {
        const { x, width } = text.getBBox();
        return x + width - text.parentNode.width.baseVal.value;
    })"""
    assert "+8001+" in browser.value('one(".graph").textContent')
    assert max(browser.value(overhangs)) < 0
    browser.value('one(".graph").setAttribute("font-family", "DejaVu Sans, Verdana")')
    assert max(browser.value(overhangs)) < 0


def test_a_graph_fits_its_frame_until_it_is_zoomed(browser, maths_report):
    visit(browser, maths_report, "roots")
    hidden = 'one("#zoom + *").scrollWidth - one("#zoom + *").clientWidth'
    assert browser.value(hidden) == 0
    centred_click(browser, "[data-zoom=in]")
    assert browser.value(hidden) > 100
    centred_click(browser, "[data-zoom=fit]")
    assert browser.value(hidden) == 0


def test_labels_outlast_a_reload_and_can_be_downloaded_cleared_and_loaded(browser, maths_report):
    visit(browser, maths_report, "q0")
    browser.type("[name=other]", "$1,200.50")
    browser.click("#label .controls button")
    visit(browser, maths_report, "planet")
    browser.click("[data-answer=B]")
    browser.reload()
    wait_until(browser, 'one("#recorded")?.textContent', "Recorded: B")

    browser.click("#back")
    wait_until(browser, 'one("#download").checkVisibility()', True)
    browser.click("#download")
    saved, deadline = browser.downloads / "labels.jsonl", time.monotonic() + PATIENCE
    while not (saved.exists() and saved.stat().st_size) and time.monotonic() < deadline:
        browser.value("0")  # Playwright hands over its events only while it is called
    assert {q.id: q.gold for q in read_questions(saved)} == {"q0": "1200.5", "planet": "B"}

    visit(browser, maths_report, "planet")
    wait_until(browser, 'one("#clear").checkVisibility()', True)
    browser.click("#clear")
    assert browser.value('one("#download").textContent') == "Download 1 label"
    browser.upload("#file", saved)
    wait_until(browser, 'one("#recorded").textContent', "Recorded: B")
