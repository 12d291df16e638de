import itertools

import chex
import jax
import numpy as np
import pytest

from credax.errors import CredaxError
from credax.solver import (
    ALWAYS,
    NEVER,
    Tables,
    TooWide,
    compile_tables,
    pack_tables,
    table_bounds,
)


def random_tables(rng, atoms=6, slots=8):
    parents = [tuple(rng.permutation(i)[: rng.integers(0, 3)].tolist()) for i in range(atoms)]
    count = sum(2 ** len(given) for given in parents)
    cells = rng.choice([NEVER, ALWAYS], count)
    slots = min(slots, count)
    cells[rng.permutation(count)[:slots]] = np.arange(slots)
    cells = iter(cells.tolist())
    rows = tuple(tuple(itertools.islice(cells, 2 ** len(given))) for given in parents)
    queries = tuple(rng.permutation(atoms)[: rng.integers(1, atoms + 1)].tolist())
    evidence = ((atoms - 1, bool(rng.integers(2))),) if rng.random() < 0.6 else ()
    return Tables(tuple(parents), rows, slots, queries, evidence)


def enumerate_vertices(tables, lower, upper):
    corners = np.array([(*c, 1, 0) for c in itertools.product(*zip(lower, upper, strict=True))])
    worlds = np.array(list(itertools.product([0, 1], repeat=len(tables.parents))))
    joint = np.ones((len(corners), len(worlds)))
    for atom, given in enumerate(tables.parents):
        row = worlds[:, list(given)] @ (1 << np.arange(len(given)))
        theta = corners[:, np.array(tables.rows[atom])[row]]
        joint *= np.where(worlds[:, atom], theta, 1 - theta)
    for atom, value in tables.evidence:
        joint *= worlds[:, atom] == value
    joint = joint[joint.sum(1) > 0]
    if not len(joint):
        return np.full((2, len(tables.queries)), np.nan)
    shares = joint @ worlds[:, list(tables.queries)] / joint.sum(1, keepdims=True)
    return shares.min(0), shares.max(0)


def make_batch(seed, count):
    rng = np.random.default_rng(seed)
    networks = [random_tables(rng) for _ in range(count)]
    offsets = np.cumsum([0] + [tables.slots for tables in networks])
    lower = rng.uniform(0.05, 0.7, offsets[-1]).astype(np.float32)
    upper = lower + rng.uniform(0.02, 0.25, offsets[-1]).astype(np.float32)
    batch = pack_tables([compile_tables(tables) for tables in networks], offsets[:-1])
    return networks, offsets, batch, lower, upper


def solve(tables, lower, upper):
    batch = pack_tables([compile_tables(tables)], [0])
    return table_bounds(batch, np.float32(lower), np.float32(upper))


def test_bounds_match_enumeration_of_vertices():
    networks, offsets, batch, lower, upper = make_batch(0, 300)
    truth = np.hstack(
        [
            enumerate_vertices(tables, lower[start:stop], upper[start:stop])
            for tables, start, stop in zip(networks, offsets, offsets[1:], strict=False)
        ]
    )
    found = table_bounds(batch, lower, upper)
    possible = ~np.isnan(truth[0])
    assert (found.status == np.where(possible, "converged", "impossible_evidence")).all()
    assert np.isnan(found.lower[~possible]).all()
    shortfall = np.stack([found.lower - truth[0], truth[1] - found.upper])[:, possible]
    assert shortfall.min() > -1e-5
    assert (shortfall < 1e-5).mean() > 0.99


def test_gradient_matches_finite_differences_eagerly_and_under_jit():
    _, _, batch, lower, upper = make_batch(1, 20)

    def loss(batch, lower, upper):
        found = table_bounds(batch, lower, upper)
        return jax.numpy.nansum(found.lower + 2 * found.upper)

    eager = jax.grad(loss, (1, 2))(batch, lower, upper)
    jitted = jax.jit(jax.grad(loss, (1, 2)))(batch, lower, upper)
    chex.assert_trees_all_close(jitted, eager, atol=1e-5)
    step = np.random.default_rng(0).normal(size=(2, len(lower))).astype(np.float32) * 1e-3
    rise = loss(batch, lower + step[0], upper + step[1]) - loss(
        batch, lower - step[0], upper - step[1]
    )
    assert np.vdot(np.stack(eager), step) == pytest.approx(float(rise) / 2, rel=0.02)


class TestEagerAndJitted(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_bounds_and_forward_derivatives_worked_by_hand(self):
        cause_and_effect = Tables(((), (0,)), ((0,), (1, 2)), slots=3, queries=(1, 0))
        batch = pack_tables([compile_tables(cause_and_effect)], [0])
        lower, upper = np.float32([[0.2, 0.1, 0.7], [0.4, 0.3, 0.9]])

        @self.variant
        def with_slopes(upper):
            along = np.float32([1, 0, 0])
            return jax.jvp(lambda end: table_bounds(batch, lower, end).upper, (upper,), (along,))

        bounds, slopes = with_slopes(upper)
        chex.assert_shape([bounds, slopes], (2,))
        np.testing.assert_allclose([bounds, slopes], [[0.54, 0.4], [0.6, 1]], atol=1e-6)


def test_evidence_too_faint_for_float32_is_still_solved():
    atoms = 14
    tables = Tables(
        ((), *[(0,)] * atoms),
        ((0,), *[(2 * i + 1, 2 * i + 2) for i in range(atoms)]),
        2 * atoms + 1,
        (0,),
        tuple((atom, True) for atom in range(1, atoms + 1)),
    )
    found = solve(tables, [0.2] + [1e-4] * 2 * atoms, [0.6] + [1e-4] * 2 * atoms)
    assert found.status == "converged"
    np.testing.assert_allclose([found.lower[0], found.upper[0]], [0.2, 0.6], atol=1e-6)


def test_a_bad_interval_spoils_only_its_own_network():
    coin = compile_tables(Tables(((),), ((0,),), 1, (0,)))
    found = table_bounds(
        pack_tables([coin] * 3, [0, 1, 2]), np.array([0.1, np.nan, 0.6]), np.array([0.2, 0.5, 0.5])
    )
    assert list(found.status) == ["converged", "error", "error"]
    np.testing.assert_allclose(found.upper, [0.2, np.nan, np.nan])
    with pytest.raises(CredaxError, match="at least 3"):
        table_bounds(pack_tables([coin] * 3, [0, 1, 2]), np.zeros(2), np.ones(2))


def test_a_wide_network_is_refused_with_its_width():
    pairs = list(itertools.combinations(range(8), 2))
    tables = Tables(
        ((),) * 8 + tuple(pairs),
        ((ALWAYS,),) * 8 + ((NEVER, ALWAYS, ALWAYS, NEVER),) * len(pairs),
        0,
        tuple(range(8, 8 + len(pairs))),
    )
    assert compile_tables(tables).width == 7
    with pytest.raises(TooWide, match="treewidth about 7") as refusal:
        compile_tables(tables, max_width=6)
    assert refusal.value.width == 7
