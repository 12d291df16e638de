from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import credax
from credax.solver.inner import stack
from tests.solver.reference import chain, wrapped
from tests.solver.test_bounds import FORCED_ZERO
from tests.solver.test_exactness import ring
from tests.solver.test_tables import make_batch, table_bounds

NETWORK = credax.parse(".3<=P(a)<=.5\n.4<=P(b)<=.6\n.7<=P(c|a)<=.9\n.6<=P(c|b)<=.8\n.6<=P(c)<=.65")
TWO_PEAKS = credax.parse(".1<=P(a)<=.8\n.1<=P(b)<=.8")
ENDS = np.stack([NETWORK.lower, NETWORK.upper])


@pytest.fixture
def compilations():
    seen = []

    def listen(event, seconds, **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def host(ends):
    found = credax.bounds(NETWORK.with_bounds(*ends), "a", given="c")
    return np.array([found.lower, found.upper])


def test_jit_vmap_and_grad_together_match_finite_differences():
    compiled = credax.compile(NETWORK, "a", given="c", algorithm="slp")

    def both(ends):
        found = compiled(*ends)
        return jnp.stack([found.lower, found.upper]), found

    batched = jax.jit(jax.vmap(jax.jacrev(both, has_aux=True)))
    slopes, found = batched(np.stack([ENDS, ENDS + 0.01, ENDS[::-1]]))
    chex.assert_shape(slopes, (3, 2, *ENDS.shape))
    assert list(found.status) == ["converged", "converged", "error"]
    np.testing.assert_allclose([found.lower[1], found.upper[1]], host(ENDS + 0.01), atol=1e-4)
    assert np.isnan(found.lower[2]) and not np.any(slopes[2])
    assert np.abs(slopes[0]).max() > 0.5
    for place in np.ndindex(ENDS.shape):
        step = np.zeros_like(ENDS)
        step[place] = 0.01
        expected = (host(ENDS + step) - host(ENDS - step)) / 0.02
        np.testing.assert_allclose(slopes[0][:, *place], expected, atol=3e-3)


def test_new_intervals_and_several_queries_trace_the_search_once(monkeypatch):
    chex.clear_trace_counter()
    monkeypatch.setattr(stack, "solve", chex.assert_max_traces(stack.solve, n=1))
    several = credax.compile(TWO_PEAKS, ["a", "a and b", "a xnor b"])
    for low, high in [(0.1, 0.8), (0.3, 0.9)]:
        found = several(np.full(2, low), np.full(2, high))
    np.testing.assert_allclose(
        [found.lower, found.upper], [[0.3, 0.09, 0.34], [0.9, 0.81, 0.82]], atol=1e-6
    )


def test_a_warm_start_follows_its_own_optimum_and_a_foreign_one_is_refused():
    peaks = credax.compile(TWO_PEAKS, "a xnor b")
    both_likely = peaks(np.full(2, 0.3), np.full(2, 0.9))
    ends = TWO_PEAKS.lower, TWO_PEAKS.upper
    assert peaks(*ends).upper == pytest.approx(0.82)
    assert peaks(*ends, start=both_likely).upper == pytest.approx(0.68)
    with pytest.raises(credax.CredaxError, match="same compiled query"):
        credax.compile(NETWORK, "a")(*ENDS, start=both_likely)


def test_the_augmented_lagrangian_takes_over_where_sequential_lp_fails_and_warm_starts_too():
    network = credax.parse(FORCED_ZERO)
    assert credax.bounds(network, "b", algorithm="slp").status != "converged"
    compiled = credax.compile(network, "b")
    first = compiled(network.lower, network.upper)
    np.testing.assert_allclose([first.lower, first.upper], [0.3, 0.4], atol=1e-4)
    moved = compiled(network.lower, network.upper + 0.01, start=first)
    assert moved.status == "converged" and moved.upper == pytest.approx(0.41, abs=1e-4)


def test_a_large_network_of_boxes_and_an_undirected_one_match_the_host():
    for network, query in [(chain(40), "x39"), (ring(6, reach=2), "x1")]:
        compiled = credax.compile(network, query)
        host = credax.bounds(network, query, time_limit=600)
        along = (network.upper,), (np.ones(len(network.upper)),)
        found, slopes = jax.jvp(partial(compiled, network.lower), *along)
        rising = [s.slope for s in host.sensitivities() if s.bound == s.end == "upper"]
        assert found.upper == pytest.approx(host.upper, abs=1e-5)
        assert slopes.upper == pytest.approx(sum(rising), rel=0.01)


def test_propagation_has_forward_derivatives_on_a_compound_query():
    network = credax.parse(".2<=P(a)<=.4\n.7<=P(b|a)<=.9\n.1<=P(b|!a)<=.3")
    compiled = credax.compile(network, "a and b", method="propagate")
    along = (network.upper,), (np.array([1.0, 0, 0]),)
    _, slope = jax.jvp(lambda upper: compiled(network.lower, upper).upper, *along)
    assert slope == pytest.approx(0.9, abs=1e-4)


def test_gradients_are_finite_at_zero_and_one_in_both_modes_and_nested_vmaps():
    network = credax.parse("P(a)<=1\nP(b|a)=1\nP(b|!a)=0")
    compiled = credax.compile(network, "b")

    def total(lower):
        return jax.vmap(jax.vmap(lambda low: compiled(low, network.upper).lower))(lower).sum()

    lower = np.tile(network.lower, (2, 2, 1))
    np.testing.assert_allclose(jax.grad(total)(lower), np.tile([1, 0, 1], (2, 2, 1)), atol=1e-6)
    assert jax.jvp(total, (lower,), (np.ones_like(lower),))[1] == pytest.approx(8)


def test_arrays_of_the_wrong_length_are_refused():
    with pytest.raises(credax.CredaxError, match="each of the 5 sentences"):
        credax.compile(NETWORK, "a")(np.zeros(3), np.ones(3))


def test_new_networks_in_known_buckets_compile_nothing(compilations):
    def solve(seed, count):
        rng = np.random.default_rng(seed)
        credax.bounds_many([(wrapped(rng, 4)[0], "x3") for _ in range(count)])
        *_, batch, lower, upper = make_batch(seed, count)

        def ends(lower, upper):
            found = table_bounds(batch, lower, upper)
            return found.lower, found.upper

        found, pull = jax.vjp(ends, lower, upper)
        pull((np.ones(found[0].shape, np.float32),) * 2)

    solve(0, 300)
    compilations.clear()
    solve(1, 7)
    assert not compilations
