"""The one `solve`, and what every caller of the driver gets from it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

import credax
from credax.solver import api
from credax.solver.inner.solve import Effort, Request, solve
from credax.solver.optimum import CONVERGED, NO_SHARE, LocalOptimum
from tests.solver.reference import launches, wrapped


class State(NamedTuple):
    found: LocalOptimum
    running: Any


class Shares(NamedTuple):
    """A model in which start k ends at the share `of_start[k]`."""

    of_start: Any
    lanes: int

    def only(self, lanes):
        return self


@dataclass(frozen=True)
class Lookup:
    max_steps: int = 1
    evaluations: int = 1
    precision: float = 0.0
    enough: int = 3

    def init(self, model, start):
        share = model.of_start[start.number]
        ended = start.best._replace(favoured=share, opposed=1 - share)
        return State(ended._replace(outcome=0 * start.number + CONVERGED), share >= 0)

    def step(self, model, scratch, state, hurry):
        return scratch, state._replace(running=state.running & False)


@pytest.mark.parametrize("xp", [np, jax.numpy], ids=["numpy", "jax"])
@pytest.mark.parametrize(
    ("shares", "lanes", "best", "rounds"),
    [
        ([0.5, 0.5, 0.9, 0.9, 0.9, 0.9], 1, 0.5, 2),
        ([0.5, 0.6, 0.6, 0.6, 0.9, 0.9], 1, 0.6, 4),
        ([0.5, 0.6, 0.1, 0.2, 0.3, 0.7, 0.9, 0.9], 2, 0.7, 3),
        ([0.5, 0.5, 0.9, 0.9], 4, 0.5, 1),
        ([1e-6, 2e-6, 3e-6, 1e-6, 1e-6, 1e-6], 1, 3e-6, 6),
    ],
    ids=["agreement", "a common best", "the most", "spare lanes", "rare events"],
)
def test_starts_go_on_while_they_disagree(xp, shares, lanes, best, rounds):
    nothing, to_beat = xp.zeros((0, 1), "float32"), xp.full(1, NO_SHARE, "float32")
    request = Request(nothing, nothing, Effort(least=2, most=6), to_beat)
    found, steps = solve(
        Lookup(), Shares(xp.array(shares, "float32"), lanes), request, lambda steps: 0.0
    )
    assert (found.favoured[0], steps) == (pytest.approx(best), rounds)


def observed(count, kind="Boolean"):
    """The first observation doubles the odds of the cause, and the others say nothing."""
    true, false = ("c", "!c") if kind == "Boolean" else ("C=a", "C=b")
    lines = [f".4 <= P({true}) <= .5"] + ["C in {a, b}"] * (kind != "Boolean")
    for k in range(count):
        lines += [f"P(w{k} | {true}) = {0.001 if k else 0.002}", f"P(w{k} | {false}) = 0.001"]
    return "\n".join(lines), true, " and ".join(f"w{k}" for k in range(count))


@pytest.mark.parametrize(
    ("kind", "extra", "also"),
    [("Boolean", "", ""), ("Boolean", "\nP(z) = 0", " or z"), ("many-valued", "", "")],
    ids=["polytree", "circuit", "many-valued"],
)
def test_150_unlikely_observations_do_not_underflow(kind, extra, also):
    text, query, given = observed(150, kind)
    found = credax.bounds(credax.parse(text + extra), query + also, given, certify=False)
    assert found.status == "converged"
    assert (found.lower, found.upper) == pytest.approx((4 / 7, 2 / 3))


def test_many_observations_have_their_slopes_in_float32():
    text, query, given = observed(16)
    network = credax.parse(text)
    compiled = credax.compile(network, query, given)
    upper, slopes = jax.value_and_grad(lambda end: compiled(network.lower, end).upper)(
        network.upper
    )
    assert (upper, slopes[0], slopes[1]) == pytest.approx((2 / 3, 8 / 9, 1000 / 9), rel=1e-4)


def test_compile_reaches_an_end_that_a_rare_rate_leaves_open():
    network = credax.parse(
        "7.7e-05 <= P(d) <= 0.00035 \n 0.57 <= P(t | d) <= 0.97 \n 0.000119 <= P(t) <= 0.000212"
    )
    found = credax.compile(network, "d", "t", algorithm="slp")(network.lower, network.upper)
    assert (found.lower, found.upper) == pytest.approx((7.7e-5 * 0.57 / 0.000212, 1), abs=2e-4)


def test_a_rare_row_does_not_cost_compile_a_sentence_of_probability_zero():
    network = credax.parse(
        "1e-6 <= P(r) <= 2e-6 \n .2 <= P(a) <= .6 \n .3 <= P(b | r) <= .5 \n P(a and b) = 0"
    )
    found = credax.compile(network, "a", algorithm="slp")(network.lower, network.upper)
    assert (found.lower, found.upper) == pytest.approx((0.2, 0.6), abs=1e-4)


def test_networks_of_one_structure_are_compiled_once_and_searched_in_one_launch(
    monkeypatch, caplog
):
    planned, plan_for = [], api.plan_for
    monkeypatch.setattr(api, "plan_for", lambda *a: planned.append(a) or plan_for(*a))
    network, _ = wrapped(np.random.default_rng(2))
    wider = [network.with_bounds(network.lower - k / 500, network.upper) for k in range(5)]
    items = [(credax.parse(each.to_text()), "x4") for each in wider]
    found, ran = launches(caplog, lambda: credax.bounds_many(items))
    assert len(planned) == 1
    assert [launch[:4] for launch in ran] == [("SequentialLP", "cpu", "float32", 5)]
    assert (np.diff(found.lower) < 0).all()
    assert found.lower[3] == credax.bounds(wider[3], "x4", certify=False).lower


def test_a_sentence_on_too_many_atoms_is_refused():
    network = credax.parse(f"wide: P({' or '.join(f'a{k}' for k in range(1001))}) <= .5; False")
    with pytest.raises(credax.CredaxError, match="wide has 1,001 atoms, and the limit is 1,000"):
        credax.bounds(network, "a0")
