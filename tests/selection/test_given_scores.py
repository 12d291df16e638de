import numpy as np
import pytest

import credax

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")


def pool(count, seed, **scorers):
    """One right reply among four, by one agent. A scorer maps a noisy view of that to its score."""
    rng, questions = np.random.default_rng(seed), []
    for number in range(count):
        right = rng.integers(4)
        candidates = [
            {
                "agent": "model",
                "text": f"The answer is {place + 1}.",
                "scores": {
                    name: f(3.0 * (place == right) + rng.normal()) for name, f in scorers.items()
                },
            }
            for place in range(4)
        ]
        line = {"question": f"Riddle {seed} {number}", "gold": right + 1, "candidates": candidates}
        questions.append(line)
    return questions


def accuracy(questions, **settings):
    decisions = credax.decide(questions, **settings)
    return np.mean([d.answer == str(q["gold"]) for d, q in zip(decisions, questions, strict=True)])


@pytest.mark.parametrize(
    "scale",
    [float, lambda x: 1e6 * x - 3, np.exp, lambda x: bool(x > 1.5)],
    ids=["plain", "wide", "exp", "yes-no"],
)
def test_scores_on_any_scale_work_without_a_fit(scale):
    assert accuracy(pool(60, 0, rm=scale)) > 0.8


def test_a_single_question_ranks_its_own_scores_and_minds_no_gap():
    scores = [{"rm": -40.0}, {}, {"rm": -2.0}]
    replies = [{"agent": "m", "text": str(i), "scores": each} for i, each in enumerate(scores)]
    worst, unscored, best = credax.decide("Which?", replies).answers
    assert worst.upper < unscored.upper < best.upper


def test_a_reversed_scorer_misleads_until_a_fit_learns_to_ignore_it():
    scorers = {"sound": float, "reversed": lambda x: -x}
    calibration = credax.fit(pool(100, 1, **scorers), progress=False)
    assert calibration.candidate.slopes["score:reversed"] < 0.02
    unseen = pool(60, 2, **scorers)
    assert accuracy(unseen) < 0.5 < 0.8 < accuracy(unseen, calibration=calibration)


def test_a_step_score_judges_the_claims_of_its_own_step():
    steps = ["The bags hold 3 * 4 = 12.", "With the others, 12 + 2 = 14.", "The answer is 14."]

    def claims(scores):
        reply = {"agent": "a", "text": "\n".join(steps), "steps": steps}
        question = {"id": "q", "question": "3 bags of 4, and 2?"}
        candidates = [reply | {"step_scores": {"prm": scores}}]
        return credax.run([question | {"candidates": candidates}]).explain("q").claims

    weak_first, weak_second = claims([0.1, 0.9, 0.5]), claims([0.9, 0.1, 0.5])
    assert weak_first[0][1] < weak_second[0][0] and weak_second[1][1] < weak_first[1][0]


def test_among_many_scorers_one_may_cancel_the_bias_that_the_others_share():
    def biased(count, seed):
        questions, rng = pool(count, seed, sound=float), np.random.default_rng(seed)
        for candidate in (each for question in questions for each in question["candidates"]):
            quality, style = candidate["scores"]["sound"], 4 * rng.normal()
            candidate["scores"] = {f"rm{n}": quality + style + rng.normal() / 4 for n in range(3)}
            candidate["scores"]["style"] = style
        return questions

    calibration = credax.fit(biased(150, 1), progress=False)
    assert calibration.candidate.slopes["score:style"] < 0
    assert credax.Calibration.from_json(calibration.to_json()) == calibration
    assert accuracy(biased(80, 2), calibration=calibration) > accuracy(biased(80, 2)) + 0.2
