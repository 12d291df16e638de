"""What depends on the browser, in Chromium and in Firefox."""

import pytest

from tests.views.browser.browsers import WIDTH
from tests.views.samples import MARKUP

pytestmark = pytest.mark.filterwarnings("ignore:.telnetlib:DeprecationWarning")


def centred_click(browser, selector):
    browser.value(f'one({selector!r}).scrollIntoView({{ block: "center" }})')
    browser.click(selector)


def test_maths_is_typeset_with_its_claims_marked_and_its_source_a_click_away(browser, maths_report):
    browser.visit(maths_report, "roots")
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
    browser.visit(maths_report, id)
    assert "class=stray" in browser.value('one("#page").innerText').replace('"', "")
    assert browser.value('all("#page :is(a, img, [href], .stray, #page)").length') == 0
    assert browser.value("window.ran") is None
    assert browser.value('one("html").scrollWidth') <= WIDTH


def test_a_graphs_text_fits_its_boxes_in_any_font(browser, maths_report):
    browser.visit(maths_report, "roots")
    overhangs = """all(".graph text").map((text) => {
        const { x, width } = text.getBBox();
        return x + width - text.parentNode.width.baseVal.value;
    })"""
    assert "+8001+" in browser.value('one(".graph").textContent')
    assert max(browser.value(overhangs)) < 0
    browser.value('one(".graph").setAttribute("font-family", "DejaVu Sans, Verdana")')
    assert max(browser.value(overhangs)) < 0


def test_a_graph_opens_legibly_at_the_pick_and_a_claims_row_leads_to_its_box(browser, maths_report):
    def is_in_frame(selector):
        inner, outer = (browser.value(f"box({s!r}).toJSON()") for s in (selector, "#zoom + *"))
        return all(inner[a] >= outer[a] for a in ("left", "top")) and all(
            inner[a] <= outer[a] for a in ("right", "bottom")
        )

    browser.visit(maths_report, "roots")
    assert browser.value('box(".graph text").height') >= 11 and is_in_frame(".pick-box > rect")
    centred_click(browser, "[data-zoom=fit]")
    assert browser.value('one("#zoom + *").scrollWidth - one("#zoom + *").clientWidth') == 0

    centred_click(browser, ".movers .name")
    assert browser.text(".sought text") == browser.text(".movers .name")
    assert is_in_frame(".sought > rect") and browser.value('box(".sought text").height') >= 11
