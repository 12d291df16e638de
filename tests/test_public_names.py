"""The names that the manual shows go on working together."""

import jax
import pytest

import credax
from tests.runs.fakes import sums


def test_a_program_that_uses_every_public_name_still_runs(tmp_path):
    text = "rain: 0.2 <= P(R) <= 0.3\nwet: 0.8 <= P(W | R) <= 0.9\n0.1 <= P(W | !R) <= 0.2"
    (tmp_path / "rain.lcn").write_text(text)
    network = credax.load(tmp_path / "rain.lcn")
    assert isinstance(network, credax.Network) and network.atoms == credax.parse(text).atoms
    found = credax.bounds(network, "R", given="W")
    assert isinstance(found, credax.Bounds)
    assert (found.status, found.code) == ("converged", credax.Status.CONVERGED)
    assert found.midpoint - found.width / 2 == pytest.approx(0.5, abs=1e-4)
    assert credax.bounds_many([(network, "R", None)]).upper[0] == pytest.approx(0.3, abs=1e-4)
    wet = credax.compile(network, "W")
    slopes = jax.grad(lambda upper: wet(network.lower, upper).upper)(network.upper)
    assert slopes[0] == pytest.approx(0.7, abs=1e-3)
    assert credax.extract_answer("So it is (B).", ["ice", "steam"]) == "B"

    credax.fit(sums(24, recorded=True), seed=0).save(tmp_path / "calibration.json")
    calibration = credax.Calibration.load(tmp_path / "calibration.json")
    credax.run(sums(3, recorded=True), calibration=calibration, out=tmp_path / "run", beta=0.1)
    run = credax.open_run(tmp_path / "run")
    assert isinstance(run, credax.Run) and isinstance(run["q0"], credax.Decision)
    assert [each.answer for each in run["q0"].answers] == ["10", "11"]
    assert credax.evaluate(run).overall.methods["credax"].accuracy == 1

    bounds = credax.compile_run(run)
    right = bounds.answers.index(("q0", "10"))
    gradient = jax.grad(lambda c: bounds(c).lower[right])(calibration)
    assert gradient.reliability["ann"] > 0 > gradient.reliability["cat"]
    assert issubclass(credax.CredaxError, ValueError) and issubclass(credax.CredaxWarning, Warning)
