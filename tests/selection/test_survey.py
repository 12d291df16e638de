import tracemalloc

import numpy as np
import pytest
from scipy.special import expit

from credax.claims import Candidate
from credax.selection.case import Ballot
from credax.selection.evidence.judges import Scale
from credax.selection.evidence.survey import Survey


def ballots(chances, count=2000, options=0, samples=1):
    """Agents who know the answer with these chances, and otherwise guess on their own."""
    rng = np.random.default_rng(0)
    for question in range(count):
        right = question % (options or 1)
        votes = {
            f"agent{agent}": [
                str(right if rng.random() < chance else rng.integers(options or 10**6))
                for _ in range(samples)
            ]
            for agent, chance in enumerate(chances)
        }
        yield Ballot(votes, options, {}, {})


@pytest.mark.parametrize("options", [0, 4])
def test_agreement_alone_tells_how_often_each_agent_knows(options):
    survey = Survey.of(ballots([0.9, 0.7, 0.5, 0.3], options=options))
    assert expit(list(survey.skills.values())) == pytest.approx([0.9, 0.7, 0.5, 0.3], abs=0.05)


def test_two_agents_cannot_be_told_apart_and_one_is_compared_with_itself():
    pair, alone = Survey.of(ballots([0.9, 0.4])), Survey.of(ballots([0.6], 500, samples=3))
    assert expit(list(pair.skills.values())) == pytest.approx([0.6, 0.6], abs=0.03)
    assert expit(alone.skills["agent0"]) == pytest.approx(0.6, abs=0.05)


def test_a_survey_needs_ten_questions_and_ignores_their_order():
    some = list(ballots([0.8, 0.6, 0.5], 50))
    assert Survey.of(some[:9]) is None
    assert Survey.of(some) == Survey.of(some[::-1]) != Survey.of(some[:40])


def test_only_the_first_round_votes():
    candidates = [Candidate("a", "", 0), Candidate("b", "", 0), Candidate("b", "", 1)]
    assert Ballot.of(candidates, ["1", "2", "1"], 0, {}).votes == {"a": ["1"], "b": ["2"]}


def test_a_scale_sees_only_the_order_of_scores():
    scores = np.random.default_rng(0).normal(size=2000)
    plain, warped = (Scale.of(x).standardise(x) for x in (scores, np.exp(scores) - 9999))
    assert (plain.mean(), plain.std()) == pytest.approx((0, 1), abs=0.03)
    assert np.abs(plain - warped).max() < 0.1
    verdicts = Scale.of([0, 1, 1, 1]).standardise(np.array([0, 1, np.nan]))
    np.testing.assert_allclose(verdicts, np.array([-0.375, 0.125, np.nan]) * 12**0.5, atol=1e-3)


def test_a_crowd_takes_memory_for_the_pairs_that_met_and_has_no_copies_by_luck():
    rng = np.random.default_rng(0)
    crowd = [
        Ballot({f"w{at}": [str(rng.integers(2))] for at in rng.choice(5000, 4, False)}, 2, {}, {})
        for _ in range(2000)
    ]
    tracemalloc.start()
    survey = Survey.of(crowd)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # One table of all pairs of these agents would take 120 MB.
    assert len(survey.standings) > 3900 and not survey.copies and peak < 80e6
