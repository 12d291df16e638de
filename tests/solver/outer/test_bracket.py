import json
import random

import numpy as np
import pytest

from credax.lcn import parse, parse_formula
from credax.solver.outer import branch_and_bound as linear
from credax.solver.outer import junction_tree as clusters
from credax.solver.outer import proofs as bracket
from credax.solver.outer import sweep
from credax.solver.outer.proofs import outer_bounds
from tests.solver.outer.members import NAN, around_a_member, conditional, credal_network, formula

TIED = """
s1: 0.3 <= P(a) <= 0.6
s2: 0.1 <= P(b | a) <= 0.9
s3: 0.2 <= P(b | !a) <= 0.3
s4: 0.4 <= P(c) <= 0.7
s5: 0.45 <= P(b) <= 0.5
"""


def outer(network, query, given=None, inner=NAN, seconds=30):
    network = parse(network) if isinstance(network, str) else network
    return outer_bounds(
        network, parse_formula(query), given and parse_formula(given), inner, seconds
    )


def chain(atoms, row="0.6 <= P(x{1} | x{0}) <= 0.7", other="0.2 <= P(x{1} | !x{0}) <= 0.3"):
    lines = [text.format(k, k + 1) for k in range(atoms - 1) for text in (row, other)]
    return "s: 0.4 <= P(x0) <= 0.5\n" + "\n".join(f"s{k}: {line}" for k, line in enumerate(lines))


@pytest.mark.parametrize("seed", range(6))
def test_outer_bounds_close_on_the_extreme_vertices(seed):
    rng = random.Random(seed)
    network, joints = credal_network(rng, 5)
    query, given = formula(rng, ["x1", "x4"]), [None, "x3 or !x2", "x3 and x2"][seed % 3]
    values = conditional(network, joints, query, given)
    lower, upper = outer(network, query, given)
    assert values.min() - 1e-5 < lower <= values.min()
    assert values.max() <= upper < values.max() + 1e-5


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.parametrize("small_tables", [False, True])
def test_no_member_is_excluded(cyclic, small_tables, monkeypatch):
    if small_tables:
        monkeypatch.setattr(clusters, "_MOST_ATOMS", 3)
        monkeypatch.setattr(clusters, "_MOST_PARENTS", 4)
        monkeypatch.setattr(bracket, "_NEAREST", (1,))
        monkeypatch.setattr(sweep, "_MOST_CELLS", 60)
    informative = 0
    for seed in range(15):
        rng = random.Random(seed)
        network, joint = around_a_member(rng, rng.randint(3, 6), cyclic)
        query = formula(rng, rng.sample(network.atoms, rng.randint(1, len(network.atoms))))
        given = formula(rng, rng.sample(network.atoms, 2)) if seed % 2 else None
        value = conditional(network, joint, query, given)
        if not np.isnan(value):
            # An inner bound that the member beats sets the search to prove what is false.
            lower, upper = outer(network, query, given, (value + 0.01, value - 0.01), 0.1)
            assert lower - 1e-11 <= value <= upper + 1e-11, seed
            informative += upper - lower < 0.9
    assert informative


@pytest.mark.parametrize("inner", [NAN, (0.2, 0.3), (0.9, 0.05), (0.18, 0.35)])
def test_a_wrong_inner_bound_is_not_trusted(inner):
    lower, upper = outer(TIED, "b and c", inner=inner)
    assert 0.18 - 1e-4 < lower <= 0.45 * 0.4
    assert 0.5 * 0.7 <= upper < 0.35 + 1e-4


def test_wrong_multipliers_only_loosen_the_bounds(monkeypatch):
    solve, rng = linear.LinearProgram._solve, np.random.default_rng(0)

    def overclaim(program, *arguments):
        level, multipliers, masses = solve(program, *arguments)
        if multipliers is not None:
            multipliers = multipliers + rng.normal(0, 1e-3, len(multipliers))
        return level + 0.05, multipliers, masses

    monkeypatch.setattr(linear.LinearProgram, "_solve", overclaim)
    lower, upper = outer(TIED, "b and c", seconds=0.3)
    assert 0 < lower <= 0.18
    assert 0.35 <= upper < 1


def test_bounds_hold_when_the_linear_solver_fails(monkeypatch):
    monkeypatch.setattr(linear.LinearProgram, "_solve", lambda *_: (0.0, None, None))
    lower, upper = outer(TIED, "b and c", seconds=0.1)
    assert lower <= 0.18
    assert upper >= 0.35


def test_no_time_still_gives_the_bounds_of_the_table_rows():
    assert outer(TIED, "b", seconds=0) == pytest.approx((0.14, 0.66))


def test_independence_is_joint():
    coins = "\n".join(f"{x}: 0.5 <= P({x}) <= 0.5" for x in "abc")
    assert outer(coins, "a and b and c") == pytest.approx((0.125, 0.125))


def test_a_cycle_keeps_its_independences():
    ring = """
    s1: 0.2 <= P(a | d) <= 0.8
    s2: 0.5 <= P(b | a) <= 0.5
    s3: 0.2 <= P(c | b) <= 0.8
    s4: 0.2 <= P(d | c) <= 0.8
    s5: 0.3 <= P(e) <= 0.4
    """
    assert outer(ring, "e", "a xor c") == pytest.approx((0.3, 0.4), abs=1e-5)


def test_evidence_that_may_be_impossible_is_conditioned_on_where_it_is_not():
    text = "s1: 0 <= P(a) <= 0.5\ns2: 0.6 <= P(b | a) <= 0.7"
    assert outer(text, "b", "a") == pytest.approx((0.6, 0.7), abs=1e-6)
    compound = "s1: 0 <= P(a) <= 0.5\ns2: 0.6 <= P(b and c | a) <= 0.7"
    assert outer(compound, "b and c", "a") == pytest.approx((0.6, 0.7), abs=1e-6)


def test_clashing_sentences_force_their_condition_to_zero():
    text = "s1: 0.1 <= P(b | a) <= 0.2\ns2: 0.8 <= P(b | a) <= 0.9\ns3: 0.3 <= P(b | !a) <= 0.4"
    assert outer(text, "b") == pytest.approx((0.3, 0.4), abs=1e-6)


def test_a_thousand_atoms_reach_the_fixed_points_of_their_chain():
    assert outer(chain(1000), "x999") == pytest.approx((1 / 3, 1 / 2))


def test_evidence_rarer_than_the_smallest_float_costs_no_precision():
    text = chain(60, "1e-9 <= P(x{1} | x{0}) <= 2e-9", "2e-9 <= P(x{1} | !x{0}) <= 2e-9")
    evidence = " and ".join(f"x{k}" for k in range(1, 60))
    assert outer(text, "x0", evidence, (0.25, 0.5)) == pytest.approx((0.25, 0.5), abs=1e-6)


def test_evidence_is_dropped_only_where_it_is_screened_off():
    for seed in range(8):
        rng = random.Random(seed)
        network, joints = credal_network(rng, 7, wide=2)
        query, *seen = rng.sample(network.atoms, 6)
        given = " and ".join([*(formula(rng, [atom]) for atom in seen[:3]), formula(rng, seen[3:])])
        values = conditional(network, joints, query, given)
        expected = values.min(), values.max()
        assert outer(network, query, given) == pytest.approx(expected, abs=1e-5), seed


def test_sentences_near_the_query_are_enough_in_a_long_chain():
    text = chain(1000) + "\nt: 0.4 <= P(x998) <= 0.45"
    bounds = outer(text, "x999", inner=(0.36, 0.48))
    assert bounds == pytest.approx((0.36, 0.48), abs=1e-4)


def test_an_atom_with_very_many_parents_needs_no_table_over_them():
    lines = [f"a{k}: 0.5 <= P(c{k}) <= 0.6\nb{k}: 0.7 <= P(x | c{k}) <= 0.8" for k in range(40)]
    assert outer("\n".join(lines), "x", inner=(0.35, 0.9)) == pytest.approx((0.35, 0.9), abs=1e-4)


def test_a_long_query_does_not_need_a_large_table():
    query = " or ".join(f"x{k}" for k in range(40))
    text = "\n".join(f"s{k}: 0.01 <= P(x{k}) <= 0.02" for k in range(40))
    assert outer(text, query) == pytest.approx((1 - 0.99**40, 1 - 0.98**40))


def test_known_cases_are_bracketed_tightly(shared):
    cases = map(json.loads, (shared / "lcn/cases.jsonl").read_text().splitlines())
    for case in cases:
        if case["consistent"] and case["family"] not in ("hard", "large"):
            truth = case["lower"], case["upper"]
            inside = truth[0] + 2e-5, truth[1] - 2e-5
            lower, upper = outer(case["lcn"], case["query"], case["evidence"], inside)
            assert -1e-5 <= truth[0] - lower < 1e-4, case["id"]
            assert -1e-5 <= upper - truth[1] < 1e-4, case["id"]
