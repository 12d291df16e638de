"""The ratio bounds against every vertex, in exact enumeration with no solver code."""

from itertools import product

import numpy as np
import pytest

from credax.lcn import Network, parse, parse_formula
from credax.solver.outer import sweep
from credax.solver.outer.proofs import outer_bounds
from credax.solver.outer.vertex_search import Tables
from tests.solver.outer.members import NAN

KINDS = "wide", "narrow", "zeros", "rare", "very rare", "many-valued", "many-valued zeros"
CASES, MOST_MEMBERS = 12, 2**10


def random_row(rng, kind, size, count):
    points = rng.dirichlet(np.ones(size), count)
    if kind == "narrow":
        points = 0.75 * points[0] + 0.25 * points
    if "zeros" in kind or kind == "very rare":
        points *= (rng.random(points.shape) < 0.7) | (points == points.max(1, keepdims=True))
    if "rare" in kind and rng.random() < 0.6:
        points[:, rng.integers(size)] *= 10 ** -rng.uniform(3, 50 if kind == "very rare" else 7)
    return points / points.sum(1, keepdims=True)


def random_query(rng, kind):
    """A loopy network, a query with evidence, and the query's value at each vertex."""
    many = "many" in kind
    sizes = rng.integers(2, 4 if many else 3, rng.integers(4, 7 - many)).tolist()
    parents = [rng.permutation(k)[: rng.integers(2, 4 - many)].tolist() for k in range(len(sizes))]
    rows = [(x, at) for x, own in enumerate(parents) for at in np.ndindex(*(sizes[p] for p in own))]
    counts, members = np.ones(len(rows), int), 1
    for row in rng.permutation(len(rows)):
        if members * (count := rng.integers(2, 3 + many)) <= MOST_MEMBERS:
            counts[row], members = count, members * count
    vertices = [random_row(rng, kind, sizes[x], n) for (x, _), n in zip(rows, counts, strict=True)]
    tables = {f"x{x}": ([f"x{p}" for p in own], []) for x, own in enumerate(parents)}
    for (x, _), points in zip(rows, vertices, strict=True):
        tables[f"x{x}"][1].append(points)
    network = Network.from_tables(tables, {f"x{x}": range(size) for x, size in enumerate(sizes)})

    worlds = np.array(list(product(*map(range, sizes)))).T
    joints = np.ones((1, worlds.shape[1]))
    for (x, at), points in zip(rows, vertices, strict=True):
        here = (at == worlds[parents[x]].T).all(1)
        factors = np.where(here, points[:, worlds[x]], 1)
        joints = (joints[:, None] * factors).reshape(-1, worlds.shape[1])
    a, b, c = rng.permutation(len(sizes) - 1)[:3]
    last = f"x{len(sizes) - 1}"
    query = parse_formula(rng.choice([f"x{a}=0", f"x{a}=0", f"x{a}=1 xor x{b}=0"]))
    evidence = [f"{last}=0", f"{last}!=0 and x{c}=1", f"{last}=1 or x{c}=0"]
    given = parse_formula(rng.choice(evidence))
    atoms = {atom: worlds[int(x[1:])] == value for atom, (x, value) in network.places.items()}
    masses = joints * given.evaluate(atoms)
    masses = masses[masses.sum(1) > 0]
    return network, query, given, masses @ query.evaluate(atoms) / masses.sum(1)


@pytest.mark.parametrize("small_arrays", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_no_level_inside_the_truth_is_proved(kind, small_arrays, monkeypatch):
    if small_arrays:
        monkeypatch.setattr(sweep, "_MOST_RATIOS", 200)
    rng, closed = np.random.default_rng([0, KINDS.index(kind)]), 0
    for _ in range(CASES):
        network, query, given, values = random_query(rng, kind)
        if not len(values):
            closed += 1
            continue
        low, high = values.min(), values.max()
        steps = sweep.Sweep(Tables(network, query, given).without([]))
        levels = np.array([-low - 1e-12, high - 1e-12])
        payoffs = np.stack([-levels, [-1, 1] - levels])
        assert not steps.prove(payoffs, steps.everything().repeat(2, 2)).proved.any()
        lower, upper = outer_bounds(network, query, given, NAN, 20)
        assert lower <= low * (1 + 1e-14)
        assert upper >= high * (1 - 1e-14)
        closed += max(low - lower, upper - high) <= 1e-4
    assert closed == CASES


def quick(text, query, given=None):
    return outer_bounds(parse(text), parse_formula(query), given and parse_formula(given), NAN, 0)


def test_a_member_whose_evidence_is_all_but_impossible_is_covered():
    text = "P(a) = .5 \n P(!e | a) <= 1 \n P(e | !a) = 1e-60"
    assert quick(text, "a", "e") == (0, 1)
    assert quick(text.replace("P(!e | a) <= 1", "P(e | a) <= 3e-60"), "a", "e")[1] >= 0.75


@pytest.mark.parametrize("values", [3, 5, 8])
def test_intervals_on_many_values_keep_their_extremes(values):
    share = 1 / values
    network = Network.from_tables(
        {"x": ([], [share / 2] * values, [share * 1.25] * values)}, {"x": range(values)}
    )
    lower, upper = outer_bounds(network, parse_formula("x=0 or x=1"), None, NAN, 0)
    truth = max(share, 1 - 1.25 * share * (values - 2)), min(2.5 * share, 0.5 + share)
    assert lower <= truth[0] < truth[1] <= upper
    assert values == 8 or (lower, upper) == pytest.approx(truth)


def test_one_pass_keeps_a_row_from_choosing_anew_in_each_context():
    """With a fresh choice for each value of `a`, the bounds would be 0.1 and 0.9."""
    text = """
        P(a) = .5 \n .1 <= P(b) <= .9
        P(e | a and b) = .9 \n P(e | a and !b) = .1 \n P(e | !a and b) = .9 \n P(e | !a and !b) = .1
    """
    assert quick(text, "a", "e") == pytest.approx((0.5, 0.5), abs=1e-4)


def test_a_table_too_large_for_a_sweep_only_loosens_the_bounds():
    wide = np.zeros((60, 60)), np.full((60, 60), 0.5)
    tables = {"x": ([], wide[0][0], wide[1][0]), "y": (["x"], *wide)}
    tables["z"] = ["y"], np.linspace(0.2, 0.3, 60), np.linspace(0.3, 0.4, 60)
    network = Network.from_tables(tables, {"x": range(60), "y": range(60)})
    assert outer_bounds(network, parse_formula("z"), None, NAN, 0) == pytest.approx((0.2, 0.4))
