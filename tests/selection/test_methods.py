import json
from dataclasses import asdict, replace

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from benchmarks.debates import debate
from credax import CredaxError
from credax.claims import Candidate, build_graph
from credax.claims.graph import Edge
from credax.selection import Calibration, Case, Decision, Options, decide
from credax.selection.calibration.fit import examples, fit_examples
from credax.selection.encoding import gather_evidence
from credax.selection.explanation import explain
from credax.selection.network.method import AnswerBounds, prepare
from credax.solver import compile_tables
from credax.solver.compiler.from_tables import as_tables
from tests.selection.planted import RIGHT, WRONG, text_case

START = Calibration.default()
LOOSE = {"prune_cost": 1.0, "prune_divergence": 1.0, "prune_rise": 1.0}


def debate_case(agents, rounds, steps, ways):
    line = debate(agents, rounds, steps, ways)
    candidates = [Candidate(**candidate) for candidate in line["candidates"]]
    graph = build_graph(line["question"], None, candidates)
    return Case(f"{agents}x{rounds}x{steps}", line["question"], graph), line["gold"]


@pytest.fixture(scope="module")
def cases():
    """One too wide to prune down to treewidth 3, one within it, and one a little past it."""
    return [debate_case(5, 3, 10, 5)[0], text_case(RIGHT, WRONG, RIGHT), debate_case(3, 1, 3, 2)[0]]


def test_auto_is_exact_then_pruned_then_propagated(cases):
    options = Options(max_treewidth=3, **LOOSE)
    decisions = decide(cases, START, options)
    assert [(d.method, d.status, bool(d.pruned)) for d in decisions] == [
        ("propagate", "approximate", False),
        ("exact", "converged", False),
        ("pruned", "approximate", True),
    ]
    assert decisions == [decide([case], START, options)[0] for case in cases]
    assert decisions[0] == decide(cases, START, Options(method="propagate"))[0]


def test_auto_stops_pruning_once_the_graph_fits(cases):
    options = Options(max_treewidth=3, **LOOSE)
    (enough,), (all_it_may,) = (
        prepare(cases[2:], START, each) for each in (options, replace(options, prune=True))
    )
    assert enough.circuit.width == 3
    assert all_it_may.circuit is None  # mere votes are left, which have a closed form
    assert len(enough.pruned) < len(all_it_may.pruned)
    assert enough.pruned == all_it_may.pruned[: len(enough.pruned)]


def test_auto_keeps_every_edge_where_the_limits_forbid_enough_pruning(cases):
    (problem,) = prepare(cases[2:], START, Options(max_treewidth=3, prune_cost=0))
    assert (problem.method, problem.pruned) == ("propagate", ())


def test_auto_declines_a_graph_that_is_within_the_width_but_too_long():
    case = debate_case(1, 1, 600, 1)[0]
    band = [Edge(i, i + gap, "support") for i in range(592) for gap in (1, 3, 5, 7)]
    case = replace(case, graph=replace(case.graph, edges=tuple(band)))
    assert compile_tables(as_tables(gather_evidence(case, START).wiring.graph)[0]).width <= 16
    (problem,) = prepare([case], START, Options(max_treewidth=16, prune_budget=0))
    assert problem.method == "propagate"


def test_exact_says_what_it_left_out_of_a_graph_past_its_limit(cases):
    (problem,) = prepare(cases[:1], START, Options(method="exact"))
    assert (problem.method, problem.notes) == ("exact", ("final_steps",))
    assert decide(cases[:1], START, Options(method="exact"))[0].status == "approximate"


def test_votes_need_no_circuit_and_get_the_bounds_that_one_gives():
    votes = [text_case("14", "9", "14", "2"), text_case("7", "7"), text_case("1", "2", "1", "3")]
    questions = prepare(votes, START, Options())
    assert [(each.method, each.circuit) for each in questions] == [("exact", None)] * 3
    assert questions[0].evidence.wiring is questions[2].evidence.wiring
    by_circuits = [
        replace(each, circuit=compile_tables(as_tables(each.evidence.wiring.graph)[0]))
        for each in questions
    ]
    found, expected = (AnswerBounds(each, START)(START) for each in (questions, by_circuits))
    assert set(found.status) == {"converged"} and found.width.min() > 0.01
    np.testing.assert_allclose([found.lower, found.upper], [expected.lower, expected.upper], 1e-4)


def test_removed_edges_stay_with_the_decision_and_leave_its_explanation(cases):
    options = Options(method="propagate", prune=True, prune_budget=4, **LOOSE)
    (decision,) = decide(cases[2:], START, options)
    assert (decision.method, len(decision.pruned)) == ("propagate", 4)
    assert Decision.from_json(json.loads(json.dumps(decision.to_json()))) == decision
    (explanation,) = explain(cases[2:], [decision], START, options)
    whole, kept = (
        list(zip(each.graph.source, each.graph.target, each.relations, strict=True))
        for each in (gather_evidence(cases[2], START).wiring, explanation._source[0].wiring)
    )
    assert sorted(edge[:3] for edge in (*kept, *decision.pruned)) == sorted(whole)
    assert max(explanation.influence) > 0


def test_a_question_that_has_not_settled_goes_to_review(cases):
    (decision,) = decide(cases[:1], START, Options(max_iterations=2))
    assert (decision.status, decision.review) == ("not_converged", True)
    assert "not_converged" in decision.reasons


def test_ten_agents_over_five_rounds_with_500_claims_are_decided():
    case, gold = debate_case(10, 5, 25, 5)
    assert len(case.graph.claims) >= 500
    (decision,) = decide([case], START)
    assert (decision.method, decision.status) == ("propagate", "approximate")
    assert gold in [each.answer for each in decision.answers if 0 < each.lower <= each.upper < 1]


def test_gradients_pass_through_a_batch_of_mixed_methods(cases):
    bounds = AnswerBounds(prepare(cases, START, Options(max_treewidth=3, **LOOSE)), START)
    point, unravel = ravel_pytree(START)
    direction = np.random.default_rng(0).normal(size=len(point)).astype(np.float32)

    def first_answers(flat):
        return bounds(unravel(flat)).midpoint[bounds.first_outcome[:-1] - np.arange(3)]

    _, pull_back = jax.vjp(first_answers, point)
    slopes = [pull_back(row)[0] @ direction for row in np.eye(3, dtype=np.float32)]
    step = 1e-3 * direction
    expected = (first_answers(point + step) - first_answers(point - step)) / 2e-3
    np.testing.assert_allclose(slopes, expected, rtol=0.02, atol=5e-4)
    assert np.abs(expected).min() > 5e-3


@pytest.mark.parametrize(
    ("options", "methods"),
    [
        (Options(method="exact"), {"exact"}),
        (Options(method="propagate"), {"propagate"}),
        (Options(prune=True, **LOOSE), {"pruned"}),
    ],
)
def test_a_fit_by_any_method_learns_to_trust_the_agent_who_is_right(options, methods):
    case = text_case(RIGHT, WRONG, WRONG)
    assert decide([case], START, options)[0].answer == "9"
    cases = [replace(case, question=f"question {number}") for number in range(30)]
    labelled = examples(cases, [["14"]] * 30, START, options)
    assert {example.question.method for example in labelled} == methods
    calibration = fit_examples(labelled, START, options)
    assert calibration.reliability["agent0"] > 0 > calibration.reliability["agent1"]
    assert decide([case], calibration, options)[0].answer == "14"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("prune_budget", -1),
        ("prune_budget", 2.5),
        ("prune_budget", True),
        ("prune_cost", float("inf")),
        ("prune_divergence", None),
        ("prune_rise", -0.1),
        ("prune_entropy_weight", "1"),
        ("prune_width_weight", float("nan")),
        ("max_treewidth", 99),
        ("max_iterations", 0),
        ("prune", "no"),
    ],
)
def test_a_bad_limit_is_refused_by_name(name, value):
    with pytest.raises(CredaxError, match=f"^{name} must be"):
        Options(**{name: value})


def test_options_given_as_numpy_numbers_survive_json():
    options = Options(prune_budget=np.int64(3), prune_cost=np.float32(0.5), beta=np.array(0.25))
    assert Options(**json.loads(json.dumps(asdict(options)))) == options


def test_a_pairwise_graph_that_was_cut_to_its_final_steps_is_not_called_converged():
    long, short = debate_case(1, 1, 9, 1)[0], text_case("14", "9")
    cut, whole = decide([long, short], START, Options(semantics="pairwise"))
    assert (cut.notes, cut.status) == (("final_steps",), "approximate")
    assert (whole.notes, whole.status) == ((), "converged")
