import json
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from typer.testing import CliRunner

import credax
from credax.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")


def pool(numbers, gold=True):
    """Two agents that mostly agree on a wrong answer, and one that is mostly right."""

    def question(n):
        sums = {"expert": n + 2 + (n % 10 == 0), "first": n + 3, "second": n + 3}
        sums |= {"first": n + 2} if n % 5 == 0 else {}
        return {
            "id": n,
            "question": f"Add two to {n}.",
            **({"gold": n + 2} if gold else {}),
            "candidates": [{"agent": a, "text": f"The answer is {s}."} for a, s in sums.items()],
        }

    return [question(n) for n in numbers]


def test_a_fit_learns_to_trust_the_expert_over_the_vote(tmp_path):
    source, out = tmp_path / "pool.jsonl", tmp_path / "calibration.json"
    source.write_text("".join(json.dumps(question) + "\n" for question in pool(range(60))))
    result = CliRunner().invoke(app, ["fit", str(source), "--out", str(out)])
    assert result.exit_code == 0, result.exception
    assert "60 labelled questions of pool.jsonl" in result.stdout
    calibration = credax.Calibration.load(out)
    assert calibration.explain_trust()[0].agent == "expert"
    assert calibration.reliability["expert"] > 0 > calibration.reliability["second"]
    run = credax.run(pool(range(101, 105), gold=False), calibration=calibration)
    assert [decision.answer for decision in run] == ["103", "104", "105", "106"]


def test_labels_lessen_the_doubt_and_none_is_needed():
    def doubt_and_width(labels):
        questions = pool(range(labels)) + pool(range(labels, 120), gold=False)
        calibration = credax.fit(questions, progress=False)
        assert calibration.survey.questions == 120
        at = calibration.doubt.names.index("none.bias")
        decisions = credax.decide(pool(range(200, 210)), calibration=calibration)
        widths = [decision.upper - decision.lower for decision in decisions]
        return calibration.doubt.covariance[at][at], np.mean(widths)

    doubts, widths = np.transpose([doubt_and_width(labels) for labels in (0, 3, 30, 120)])
    assert (doubts[1:] < doubts[0]).all()
    # The first labels contradict the agreement here, and so move the picks towards a toss-up.
    assert widths[0] > widths[2] > widths[3]


def test_a_fit_without_labels_is_what_a_run_learns():
    questions = pool(range(24), gold=False)
    fitted, run = credax.fit(questions), credax.run(questions)
    assert credax.decide(questions, calibration=fitted) == list(run)


@pytest.mark.parametrize(
    "questions, arguments, message",
    [
        (pool(range(5), gold=False), {}, "needs labels, but all 5 have no `gold`"),
        (pool(range(30)), {"risk": 0.1}, "too few labels"),
        ([{"question": "Why?", "gold": 1}], {}, "1 have no candidate"),
    ],
)
def test_a_fit_with_nothing_to_go_on_is_refused(questions, arguments, message):
    with pytest.raises(credax.CredaxError, match=message):
        credax.fit(questions, **arguments)


def test_a_fit_reads_any_iterable_that_a_run_reads(tmp_path):
    pandas = pytest.importorskip("pandas")
    questions = pool(range(24), gold=False)
    (tmp_path / "pool.jsonl").write_text("\n".join(map(json.dumps, questions)))
    for source in (iter(questions), pandas.DataFrame(questions), tmp_path.glob("*.jsonl")):
        assert credax.fit(source).survey == credax.fit(questions).survey


def test_the_output_path_is_checked_before_the_input_is_read(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(app, ["fit", "missing.jsonl", "--out", f"{tmp_path}/file/c.json"])
    assert "cannot write" in str(result.exception)


@pytest.mark.parametrize("gold", [True, False])
def test_a_run_folder_without_the_named_agent_is_refused(tmp_path, gold):
    credax.run(pool(range(3), gold), out=tmp_path / "run")
    with pytest.raises(credax.CredaxError, match="is by nobody; found expert, first, second"):
        credax.fit(tmp_path / "run", agents=["expert", "nobody"])


def test_a_compiled_run_gives_its_bounds_and_their_gradient():
    run = credax.run(pool([1, 5]))
    bounds = credax.compile_run(run)
    stored = [(d.id, *answer) for d in run for answer in d.answers]
    assert bounds.answers == [row[:2] for row in stored]
    np.testing.assert_allclose(bounds(run.calibration).lower, [row[2] for row in stored], atol=1e-5)

    def experts_answer(reliability):
        return bounds(replace(run.calibration, reliability={"expert": reliability})).lower[0]

    slope = jax.jit(jax.grad(experts_answer))(0.0)
    assert slope == pytest.approx((experts_answer(0.05) - experts_answer(-0.05)) / 0.1, rel=0.02)
    assert slope > 0


@pytest.mark.parametrize("content", ['{"question": "Mine?"}', '{"format": "credax-run"}', "a,b"])
def test_a_fit_overwrites_no_file_but_a_calibration(tmp_path, content):
    out = tmp_path / "kept.json"
    out.write_text(content)
    result = CliRunner().invoke(app, ["fit", "pool.jsonl", "--out", str(out)])
    assert "not a calibration" in str(result.exception) and out.read_text() == content


def test_a_run_is_compiled_from_its_folder(tmp_path):
    run = credax.run(pool(range(2)), out=tmp_path)
    assert credax.compile_run(tmp_path).answers == credax.compile_run(run).answers


def test_a_compiled_run_has_its_golds_and_the_loss_that_a_fit_minimises():
    questions = pool(range(30)) + pool([31], gold=False)
    fitted = credax.fit(questions)
    run = credax.run(questions, calibration=fitted)
    f = credax.compile_run(run)
    assert f.question[:4].tolist() == [0, 0, 1, 1]
    np.testing.assert_array_equal(f.gold[-4:], [1, 0, np.nan, np.nan])
    assert f.confidence(fitted)[f.question == 7].max() == pytest.approx(
        run["7"].confidence, abs=1e-5
    )
    assert jax.grad(lambda c: f.confidence(c).sum())(fitted).beta < 0
    for change in (-0.3, 0.3):
        moved = fitted.reliability | {"expert": fitted.reliability["expert"] + change}
        assert f.loss(replace(fitted, reliability=moved)) > f.loss(fitted)


def test_any_steps_of_optax_give_a_calibration_that_is_saved_and_used_alike(tmp_path):
    run = credax.run(pool(range(20)))
    f, calibration, adam = credax.compile_run(run), run.calibration, optax.adam(0.1)

    def loss(calibration):
        """The added terms push numbers past their limits."""
        return f.loss(calibration) + calibration.beta - 5 * calibration.repeat

    @jax.jit
    def step(calibration, state):
        updates, state = adam.update(jax.grad(loss)(calibration), state)
        return optax.apply_updates(calibration, updates), state

    state = adam.init(calibration)
    for _ in range(100):
        calibration, state = step(calibration, state)
    assert (
        loss(calibration) < loss(run.calibration) and calibration.beta < 0 < 1 < calibration.repeat
    )
    calibration.save(tmp_path / "stepped.json")
    loaded = credax.Calibration.load(tmp_path / "stepped.json")
    np.testing.assert_array_equal(f(loaded).lower, f(calibration).lower)
    again = credax.run(pool(range(20)), calibration=calibration)
    assert list(again) == credax.decide(pool(range(20)), calibration=loaded)
    np.testing.assert_allclose(
        [a.upper for d in again for a in d.answers], f(loaded).upper, atol=1e-5
    )


def test_labels_lift_the_ceiling_or_lower_it():
    def surest(right):
        rng = np.random.default_rng(0)
        votes = np.where(rng.random((150, 6)) < 0.93, "(A)", "(B)")
        questions = [
            {
                "question": f"Claim {n}",
                "choices": [f"so {n}", f"not {n}"],
                "candidates": dict(zip("abcdef", own.tolist(), strict=True)),
                **({} if right is None else {"gold": "A" if rng.random() < right else "B"}),
            }
            for n, own in enumerate(votes)
        ]
        return max(d.lower for d in credax.decide(questions, calibration=credax.fit(questions)))

    assert surest(0.75) < 0.8 < surest(None) <= 0.88 < 0.95 < surest(1.0)


def test_every_copy_keeps_its_name_and_gets_a_gradient():
    def question(n):
        answers = {"careful": 2 * n, "hasty": 2 * n + n % 2, "copycat": 2 * n + n % 2}
        candidates = {agent: f"The answer is {answer}." for agent, answer in answers.items()}
        return {"question": f"Twice {n}?", "gold": 2 * n, "candidates": candidates}

    calibration = credax.fit(map(question, range(30)))
    f = credax.compile_run(credax.run([question(101)], calibration=calibration))
    slopes = jax.grad(lambda c: f(c).lower[0])(calibration).reliability
    assert calibration.copies == (("copycat", "hasty"),)
    assert slopes["careful"] > 0 > slopes["hasty"] == slopes["copycat"]


def test_labels_for_a_runs_first_questions_narrow_the_bounds():
    run = credax.run(pool(range(60), gold=False))
    labels = [{"id": n, "question": f"Add two to {n}.", "gold": n + 2} for n in range(30)]
    before, after = (
        each.doubt.matrix[(each.doubt.names.index("none.bias"),) * 2]
        for each in (run.calibration, credax.fit([run, *labels]))
    )
    assert after < before
