import io
from dataclasses import replace

import pytest
from matplotlib.figure import Figure

import credax
from credax.selection import AnswerInterval
from credax.selection.calibration.parts import Provenance
from credax.selection.decision import RemovedEdge
from credax.views import plot_answers, plot_beta, plot_bounds, plot_fit, plot_graph, plot_risk
from tests.views.samples import MARKUP, MATHTEXT, Page


def drawn(plot, record):
    """The axes, after a real rendering."""
    ax = plot(record, Figure().add_subplot())
    ax.figure.savefig(io.BytesIO(), dpi=40)
    return ax


def curves(ax):
    return {line.get_label(): tuple(map(tuple, line.get_data())) for line in ax.lines}


def test_bars_span_the_bounds_with_the_pick_first(odd_run):
    decision = odd_run["q0"]
    ax = drawn(plot_answers, replace(decision, answers=decision.answers[::-1]))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["10", "11"]
    for bar, (_, lower, upper, _) in zip(ax.patches, decision.answers, strict=True):
        assert tuple(bar.get_bbox().intervalx) == pytest.approx((lower, upper))


def test_dollar_signs_are_not_read_as_mathematics(odd_run):
    answers = (AnswerInterval(MATHTEXT, 0.2, 0.4), AnswerInterval("lost", None, None))
    ax = drawn(plot_answers, replace(odd_run["q0"], answer=MATHTEXT, answers=answers))
    assert ax.get_yticklabels()[0].get_text() == MATHTEXT
    graph = odd_run.case("q0").graph
    claims = tuple(replace(claim, text=MATHTEXT) for claim in graph.claims)
    ax = drawn(plot_graph, replace(graph, claims=claims))
    assert MATHTEXT in [text.get_text() for text in ax.texts]


def test_relations_differ_in_colour_and_style_and_pruned_edges_are_faint(odd_run):
    explanation = odd_run.explain("q0")
    edge = RemovedEdge(0, len(explanation.graph.claims), "support", 0.0)
    pruned = replace(explanation, decision=replace(explanation.decision, pruned=(edge,)))
    ax = drawn(plot_graph, pruned)
    lines = {line.get_label(): line for line in ax.lines}
    backs, contradicts = lines["backs an answer"], lines["contradicts"]
    assert lines["backs an answer, pruned"].get_alpha() < 0.5 < backs.get_alpha()
    assert contradicts.get_linestyle() != backs.get_linestyle()
    assert contradicts.get_color() != backs.get_color()
    lower, upper = explanation.claims[0]
    assert f"[{lower:.2f}, {upper:.2f}]" in [text.get_text() for text in ax.texts]
    assert float(Page(pruned._repr_html_()).of_class("pruned")[0]["opacity"]) < 0.5


@pytest.mark.parametrize("id", ["silent", "crowd", "planet", MARKUP])
def test_odd_questions_can_be_plotted(odd_run, id):
    assert drawn(plot_answers, odd_run[id]).get_title("left").startswith("Review")
    ax = drawn(plot_graph, odd_run.explain(id))
    assert ax.texts or ax.get_legend().get_title().get_text() == "No claims and no answers."


def test_curves_hold_the_records_figures(odd_run, evaluation):
    ranking = evaluation.ranking["vote_share"]
    risks = curves(drawn(plot_risk, evaluation))
    assert risks["majority's share of the vote"] == (ranking.coverage, ranking.risk)
    sweep = tuple(zip(*((p.beta, p.accuracy) for p in evaluation.sweep), strict=True))
    assert curves(drawn(plot_beta, evaluation))["accuracy"] == sweep
    fitted = replace(odd_run.calibration, fitted_on=Provenance(history=((0.9, 1.0), (0.5, 0.7))))
    assert curves(drawn(plot_fit, fitted))["expected on new questions"] == ((1, 2), (1.0, 0.7))


def test_each_third_has_a_bar_for_its_bounds_and_a_mark_for_its_accuracy(evaluation):
    low, middle, high = evaluation.intervals.thirds
    thirds = low._replace(holds=True), middle._replace(holds=True), high._replace(holds=False)
    intervals = evaluation.intervals._replace(thirds=thirds)
    ax = drawn(plot_bounds, replace(evaluation, intervals=intervals))
    for bar, third in zip(ax.patches, thirds, strict=True):
        assert tuple(bar.get_bbox().intervaly) == pytest.approx((third.lower, third.upper))
    marks = {each.get_label(): each[0] for each in ax.containers}
    assert marks["accuracy ± 2 s.e., missed"].get_xydata().tolist() == [[2, high.accuracy]]


def test_the_wrong_record_is_refused_with_the_right_one_named(odd_run):
    unfitted = replace(odd_run.calibration.fitted_on, history=())
    for plot, record, words in (
        (plot_risk, odd_run, "credax.evaluate"),
        (plot_graph, odd_run["q0"], "run.explain"),
        (plot_answers, odd_run, r"run\[id\]"),
        (plot_fit, replace(odd_run.calibration, fitted_on=unfitted), "not fitted"),
    ):
        with pytest.raises(credax.CredaxError, match=words):
            plot(record)
