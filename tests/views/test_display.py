import base64
import math
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import credax
from credax.claims import Candidate, build_graph
from credax.solver import Solution, Solutions
from credax.views import to_html
from tests.views.samples import MARKUP, Page


def text_of(record):
    return " ".join(Page(record._repr_html_()).text.split())


def test_each_record_shows_its_own_figures(odd_run, evaluation):
    decision = odd_run["q1"]
    bounds = f"[{decision.lower:.3f}, {decision.upper:.3f}]"
    assert "P(A | B) [0.2, 0.4]" in text_of(credax.parse("s: 0.2 <= P(A | B) <= 0.4"))
    assert "[0.2500, 0.5000] converged" in text_of(credax.Bounds(0.25, 0.5, 0))
    assert "accept Answer 11" in text_of(decision) and bounds in text_of(decision)
    assert "1 + 10 = 12" in text_of(odd_run.case("q1").graph)
    assert f"{max(odd_run.explain('q1').influence):+.3f}" in text_of(odd_run.explain("q1"))
    assert f"β = {odd_run.calibration.beta:.3f}" in text_of(odd_run.calibration)
    assert "7 questions 3 accepted 42.9% 4 to review" in text_of(odd_run)
    assert "random pick 66.7" in text_of(evaluation)


def test_a_calibration_shows_whom_it_trusts_most_first():
    calibration = replace(credax.Calibration.default(), reliability={"ann": -1.0, "bob": 2.0})
    trust = calibration.trust
    assert f"bob 1.000 ann {math.exp(trust('ann') - trust('bob')):.3f}" in text_of(calibration)


def test_a_many_valued_network_shows_its_variables_and_vertices():
    lines = "Sky in {sun, rain, snow}", "v: P(Sky) in {(0.8, 0.2, 0), (0.5, 0.25, 0.25)}"
    text = text_of(credax.parse("\n".join(lines)))
    assert "1 list of vertices on 1 variable" in text and all(line in text for line in lines)


def test_a_missing_bound_is_not_shown_as_a_number():
    bounds = credax.Bounds(np.array([0.1, np.nan]), np.array([0.4, np.nan]), np.array([0, 3]))
    assert "1 no bounds inconsistent" in text_of(bounds)
    assert len(Page(to_html(bounds)).of_class("bar")) == 1


@pytest.mark.parametrize("id, words", [("silent", "No reply has"), ("crowd", "the limit is 100")])
def test_a_question_without_a_pick_says_why(odd_run, id, words):
    assert words in text_of(odd_run.explain(id))


def test_a_solution_shows_its_query_outer_bounds_and_conflict():
    network = credax.parse("low: 0 <= P(A) <= 0.2\nhigh: 0.5 <= P(A) <= 1")
    proved = Solution(0.2, 0.4, 0, outer_lower=0.1, outer_upper=0.5, query="A", given="B")
    clash = Solution(np.nan, np.nan, 3, query="A", conflict=network.sentences)
    assert "P(A | B)" in text_of(Solutions.of([clash, proved]))
    assert "proved to lie within [0.1000, 0.5000]" in text_of(proved)
    assert "high: 0.5 <= P(A) <= 1" in text_of(clash) and "proved" not in text_of(clash)


def test_a_judged_decision_shows_the_pick_before_the_judge(odd_run):
    judge = {"agent": "sage", "before": "11", "offered": ["11", "12"], "chose": "12"}
    text = text_of(replace(odd_run["q1"], judge=judge))
    assert "The judge sage chose 12 from 11, 12; the bounds alone pick 11." in text


def test_an_untrusted_notebook_gets_the_graph_as_an_image(odd_run):
    page = Page(to_html(odd_run.explain(MARKUP)))
    assert page.of_class("trusted")[0]["style"] == "display:none"
    (source,) = (found["src"] for tag, found in page.elements if tag == "img")
    svg = ElementTree.fromstring(base64.b64decode(source.partition(",")[2]))
    assert svg.tag == "{http://www.w3.org/2000/svg}svg"
    assert "So 2 + 2 = 4 zebras." in "".join(svg.itertext())


def test_markup_and_control_codes_stay_text(odd_run):
    calibration = replace(odd_run.calibration, reliability={MARKUP: 1.0})
    for record in (odd_run[MARKUP], odd_run.explain(MARKUP), odd_run, calibration):
        html = record._repr_html_()
        page = Page(html)
        assert not page.of_class("stray") and MARKUP[:20] in page.text
        assert b"\x1b" not in html.encode()
        assert page.of_class("mathjax_ignore")


def test_huge_records_are_cut_and_say_so():
    network = credax.parse("".join(f"s{n}: 0 <= P(A{n}) <= 1\n" for n in range(2000)))
    many = credax.Bounds(np.zeros((100, 100)), np.ones((100, 100)), np.zeros((100, 100), int))
    replies = [
        Candidate(f"agent{n}", "".join(f"So {n} + {s}000 = {n + s * 1000}. " for s in range(1, 99)))
        for n in range(1, 21)
    ]
    graph = build_graph("How many?", None, replies)
    for record, words in (
        (network, "1,970 more sentences"),
        (many, "9,970 more queries"),
        (graph, f"Not drawn: {len(graph.claims) - 30:,} lesser claims"),
        (graph, "8 more replies"),
        (graph, "characters left out"),
    ):
        assert words in text_of(record)
        assert len(to_html(record)) < 200_000


def test_pytrees_that_hold_no_plain_numbers_fall_back_to_their_repr(odd_run):
    shown = []
    jax.make_jaxpr(lambda x: shown.append(to_html(credax.Bounds(x, x, 0))))(0.5)
    assert shown == [None]
    assert to_html(jax.tree.map(lambda leaf: np.full(2, leaf), odd_run.calibration)) is None
    assert to_html("anything else") is None


def test_a_display_loads_no_matplotlib():
    code = (
        "import sys, credax; assert credax.parse('s: 0 <= P(A) <= 1')._repr_html_();"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
