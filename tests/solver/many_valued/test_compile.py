from functools import partial

import jax
import numpy as np
import pytest

import credax
from tests.solver.many_valued.enumeration import Case
from tests.solver.many_valued.test_bounds import SKY


def test_gradients_match_finite_differences():
    case = Case(1, count=3, kinds=("intervals",))
    # A precise row has a kink at every end, so all rows get some room.
    rng, network = np.random.default_rng(0), case.network
    lower = network.lower * rng.uniform(0.7, 0.9, len(network.lower))
    upper = 1 - (1 - network.upper) * rng.uniform(0.7, 0.9, len(lower))
    network, queries = network.with_bounds(lower, upper), ["V0=a", "V1=b or V0=b"]
    f = credax.compile(network, queries, given="V2=a")

    @jax.jit
    @partial(jax.jacrev, has_aux=True)
    def slopes_and_bounds(ends):
        found = f(*ends.reshape(2, -1))
        return (jax.numpy.concatenate([found.lower, found.upper]),) * 2

    def both(ends):
        return np.array(slopes_and_bounds(ends)[1])

    ends, step = np.concatenate([lower, upper]), 1e-6
    with jax.enable_x64(True):
        slopes = np.array(slopes_and_bounds(ends)[0])
        moves = step * np.eye(len(ends))
        differences = np.array([both(ends + move) - both(ends - move) for move in moves]).T
        values = both(ends)
    assert np.abs(slopes).max(1).min() > 0.01
    assert slopes == pytest.approx(differences / (2 * step), abs=1e-5)

    found = credax.bounds_many([(network, query, "V2=a") for query in queries])
    assert values == pytest.approx([*found.lower, *found.upper], abs=1e-9)
    for sentence, bound, end, slope in found[0].sensitivities():
        column = network.sentences.index(sentence) + len(lower) * (end == "upper")
        assert slope == pytest.approx(slopes[2 * (bound == "upper"), column], abs=1e-6)


def test_vertex_lists_compile_in_float32():
    case = Case(2, count=2, kinds=("vertices",))
    found = credax.compile(case.network, "V0=a", "V1=b")(case.network.lower, case.network.upper)
    assert found.status == "converged" and found.lower.dtype == np.float32
    assert (found.lower, found.upper) == pytest.approx(case.bounds("V0=a", "V1=b"), abs=1e-5)


def test_intervals_that_leave_a_row_no_distribution_are_an_error_under_vmap():
    network = credax.parse(SKY)
    uppers = np.array([network.upper, network.lower])
    found = jax.jit(jax.vmap(credax.compile(network, "Wet"), (None, 0)))(network.lower, uppers)
    assert found.status.tolist() == ["converged", "error"]
    assert found.upper[0] == pytest.approx(0.56) and np.isnan(found.upper[1])


def test_an_encoded_network_has_gradients_in_its_own_sentences():
    network = credax.parse("A in {x, y, z}\nP(A=x) >= 0.2\nP(A=x or A=y) <= 0.7")
    f = credax.compile(network, "A=y", algorithm="slp")
    value, slopes = jax.value_and_grad(lambda *ends: f(*ends).upper, (0, 1))(
        network.lower, network.upper
    )
    assert value == pytest.approx(0.5, abs=1e-4)
    assert np.array(slopes) == pytest.approx(np.array([[-1, 0], [0, 1]]), abs=1e-2)
