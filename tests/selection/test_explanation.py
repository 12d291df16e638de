from dataclasses import replace

import numpy as np
import pytest

import credax
from credax.selection import Calibration, Options, decide
from credax.selection.explanation import explain
from tests.selection.planted import RIGHT, WRONG, text_case

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")
RIVAL = "The bags hold 3 * 4 = 13 apples.\nWith the others, 13 + 2 = 15. The answer is 15."


def explained(options, *texts, calibration=None):
    cases, calibration = [text_case(*texts)], calibration or Calibration.default()
    return explain(cases, decide(cases, calibration, options), calibration, options)[0]


def solved(explanation):
    network = credax.parse(explanation.lcn)
    answers = range(1, len(explanation.graph.answers) + 1)
    return credax.bounds_many([(network, f"A{i}", explanation.evidence) for i in answers])


def test_the_exported_network_has_the_decisions_bounds():
    explanation = explained(Options(), RIGHT, RIVAL, WRONG)
    assert "contradict" in {relation for _, _, relation in explanation.graph.edges}
    found = solved(explanation)
    expected = [(answer.lower, answer.upper) for answer in explanation.decision.answers]
    np.testing.assert_allclose(np.c_[found.lower, found.upper], expected, atol=1e-4)


def test_own_claims_raise_the_pick_and_a_rivals_lower_it():
    explanation = explained(Options(), RIGHT, RIGHT, WRONG)
    own, _, rival = ([m.claim for m in r.mentions] for r in explanation.graph.readings)
    assert min(explanation.influence[claim] for claim in own) > 0
    assert max(explanation.influence[claim] for claim in rival) < 0


def test_the_pairwise_reading_bounds_one_sentence_per_edge():
    explanation = explained(Options(semantics="pairwise"), "3 * 4 + 2 = 14. The answer is 14.")
    prior, edge = credax.parse(explanation.lcn).sentences
    decision = explanation.decision
    # Nothing is said of the answer where the claim fails, so that mass goes either way.
    assert decision.lower == pytest.approx(prior.lower * edge.lower, abs=1e-4)
    assert decision.upper == pytest.approx(1 - prior.lower * (1 - edge.upper), abs=1e-4)


def test_an_inconsistent_pairwise_graph_goes_to_review():
    texts = ["3 * 4 = 12. The answer is 12."] * 3 + ["3 + 4 = 7. The answer is 7."] * 3
    prior = Calibration.default()
    sure = replace(
        prior,
        candidate=replace(prior.candidate, bias=4.0),
        claim=replace(prior.claim, bias=4.0),
    )
    (decision,) = decide([text_case(*texts)], sure, Options(semantics="pairwise"))
    assert (decision.answer, decision.review, decision.reasons) == (None, True, ("inconsistent",))


def test_with_one_answer_none_of_these_has_the_rest():
    explanation = explained(Options(), RIGHT, RIGHT)
    decision = explanation.decision
    assert explanation.none == pytest.approx((1 - decision.upper, 1 - decision.lower), abs=1e-5)


def test_the_exported_network_has_the_ceiling_too():
    explanation = explained(Options(), *["14"] * 12, "9")
    found, answers = solved(explanation), explanation.decision.answers
    assert 0.97 < answers[0].lower < 0.98 and "B1" in explanation.evidence
    np.testing.assert_allclose(
        np.c_[found.lower, found.upper], [a[1:3] for a in answers], atol=1e-4
    )
