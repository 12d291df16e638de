"""Bounds that reach the true ones, and results that say whether they are known to."""

import random

import numpy as np
import pytest

from benchmarks.solver.networks import loopy
from credax import CredaxError, Status, bounds, bounds_many, parse
from credax.solver import TooWide
from tests.solver.propagation.test_networks import enumerated, random_polytree
from tests.solver.reference import chain, probability, residual, wrapped

# A climb from the midpoint ends at 0.6174. The bounds are from enumerating every vertex.
LOOP = parse("""
    0.18 <= P(x0) <= 0.81
    0.18 <= P(x1 | !x0) <= 0.52
    0.28 <= P(x1 | x0) <= 0.57
    0.05 <= P(x2 | !x0 and !x1) <= 0.57
    0.53 <= P(x2 | x0 and !x1) <= 0.62
    0.47 <= P(x2 | !x0 and x1) <= 0.79
    0.4 <= P(x2 | x0 and x1) <= 0.76
    0.35 <= P(x3 | !x2) <= 0.96
    0.66 <= P(x3 | x2) <= 0.78
    0.32 <= P(x4 | !x0 and !x3) <= 0.69
    0.24 <= P(x4 | x0 and !x3) <= 0.95
    0.2 <= P(x4 | !x0 and x3) <= 0.6
    0.21 <= P(x4 | x0 and x3) <= 0.34
""")
ASKED, TRUTH = ("x1", "x4 and !x3"), (0.104373, 0.825414)


def check_witnesses(network, found, *asked):
    for witness, bound in zip(found.witnesses, (found.lower, found.upper), strict=True):
        assert residual(network, witness.joint()) < 1e-5
        assert probability(network, witness.joint(), *asked) == pytest.approx(bound, abs=1e-9)


def test_more_starts_find_what_one_misses_and_neither_claims_a_proof():
    one, usual = (bounds(LOOP, *ASKED, starts=starts, certify=False) for starts in (1, None))
    assert one.upper < 0.7
    assert (usual.lower, usual.upper) == pytest.approx(TRUTH, abs=1e-6)
    assert not (one.upper_proved or usual.proved) and np.isnan(usual.gap)


def test_the_proof_hands_its_best_point_to_the_inner_bound():
    found = bounds(LOOP, *ASKED, starts=1, certify=True, time_limit=600)
    assert (found.lower, found.upper) == pytest.approx(TRUTH, abs=1e-6)
    assert found.proved and found.gap < 1e-4 and found.message is None
    check_witnesses(LOOP, found, *ASKED)


def test_a_gap_that_is_left_is_pointed_out_where_a_proof_was_asked_for():
    asked = loopy(random.Random(0), 30).parsed()
    quick, cut = bounds(*asked), bounds(*asked, certify=True, time_limit=1e-9)
    for found in (quick, cut):
        assert found.gap > 1e-3 and not found.proved
        assert found.outer_lower <= found.lower < found.upper <= found.outer_upper
    assert quick.message is None and "a gap of" in cut.message
    assert np.isnan(bounds_many([asked])[0].gap)


@pytest.mark.parametrize(
    "parents",
    [
        [(), (0,), (1,), (1,), (3,)],
        [(), (), (0, 1), (2,), (), (2, 4)],
        [(), (), (), (0, 1, 2), (3,), (1,)],
        [(), (0,), (0,), (1, 2), (3,)],
    ],
)
def test_what_is_called_proved_is_exact_even_with_certain_rows(parents):
    rng, proved = np.random.default_rng(0), 0
    for _ in range(40):
        text, rows = random_polytree(rng, parents)
        query, *seen = (f"{rng.choice(['', '!'])}x{x}" for x in rng.permutation(len(parents)))
        given, network = " and ".join(seen[: rng.integers(1, 4)]), parse(text)
        found, exact = bounds(network, query, given), enumerated(parents, rows, query, given)
        np.testing.assert_allclose((found.lower, found.upper), exact, atol=1e-6)
        assert found.status == ("impossible_evidence" if np.isnan(exact[0]) else "converged")
        if found.proved:
            check_witnesses(network, found, query, given)
        proved += found.proved
    assert proved > 20


def test_a_long_polytree_is_proved_and_rare_events_keep_their_digits():
    found = bounds(
        chain(200, stay=(0.1, 0.9), rise=(0.2, 0.7)), "x100", "x199 and !x98", certify=True
    )
    assert found.proved and found.gap < 1e-9
    rare = "1e-9 <= P(a) <= 1e-7\n.5 <= P(b | a) <= .6\n1e-8 <= P(b | !a) <= 2e-8"
    found = bounds(parse(rare), "a and b")
    assert (found.lower, found.upper) == pytest.approx((5e-10, 6e-8), rel=1e-5)


def test_sequential_lp_and_the_augmented_lagrangian_agree():
    rng = np.random.default_rng(5)
    items = [(wrapped(rng, 3)[0], "x1", "x2" if k % 2 else None) for k in range(20)]
    first, second = (bounds_many(items, algorithm=name) for name in ("slp", "lagrangian"))
    assert set(first.status) == set(second.status) == {"converged"}
    np.testing.assert_allclose([first.lower, first.upper], [second.lower, second.upper], atol=2e-4)


def ring(atoms, reach=1, extra=""):
    """An undirected ring whose rows surround those of an Ising model."""
    lines = [extra]
    for atom in range(atoms):
        near = [(atom + step) % atoms for step in range(-reach, reach + 1) if step]
        for row in range(1 << len(near)):
            true = 1 / (1 + np.exp(0.4 * (len(near) - 2 * row.bit_count()) + 0.1 * atom))
            given = " and ".join("!" * (~row >> k & 1) + f"x{x}" for k, x in enumerate(near))
            lines.append(f"{true - 0.05:.3f} <= P(x{atom} | {given}) <= {true + 0.05:.3f}")
    return parse("\n".join(lines))


def test_an_undirected_component_converges_with_witnesses_and_true_slopes():
    network = ring(7, reach=2, extra=".3 <= P(y | x0) <= .4\n.6 <= P(y | !x0) <= .9\nP(y) <= .7")
    found = bounds(network, "x3", "y", time_limit=600)
    assert found.status == "converged" and found.width > 0.1
    check_witnesses(network, found, "x3", "y")
    widening = sum(abs(each.slope) for each in found.sensitivities() if each.bound == "upper")
    wider = network.with_bounds((network.lower - 1e-4).clip(0), network.upper + 1e-4)
    moved = bounds(wider, "x3", "y", start=found, time_limit=600)
    assert (moved.upper - found.upper) / 1e-4 == pytest.approx(widening, rel=0.05)


@pytest.mark.parametrize(
    ("name", "query", "given", "known"),
    [
        ("short-chain", "x1", "x3", (0.1325, 0.9310)),
        ("short-20", "x8", "x19 and !x7 and !x15 and x10", (0.2188, 0.8842)),
        ("undirected-10", "x1", None, (0.1255, 0.6767)),
    ],
)
def test_stubborn_networks_reach_their_known_bounds(shared, name, query, given, known):
    network = parse((shared / f"lcn/stubborn/{name}.lcn").read_text())
    found = bounds(network, query, given, time_limit=600)
    assert found.status == "converged"
    assert (found.lower, found.upper) == pytest.approx(known, abs=1e-4)


def test_the_time_limit_ends_a_search_and_says_so():
    found = bounds(LOOP, *ASKED, starts=1_000_000, time_limit=1e-9, certify=False)
    assert "time limit" in found.message
    assert (found.lower, found.upper) == pytest.approx(TRUTH, abs=1e-6)
    stalled = bounds(ring(7, reach=2), "x3", time_limit=1e-9)
    assert stalled.status != "converged" and "time limit" in stalled.message


def test_a_query_searches_only_its_own_part_but_its_witness_is_a_member_of_the_whole():
    own = "s: .2 <= P(a | e) <= .3\n.1 <= P(a | !e) <= .9\n.5 <= P(b | a) <= .6\nP(b | !a) = .1\n"
    screened = ".1 <= P(e | f) <= .2\n.3 <= P(e | !f) <= .8\n"
    apart = ".3 <= P(c or d) <= .4\n.1 <= P(c) <= .2\n"
    network = parse(apart + screened + own)
    found = bounds(network, "a", "e and b and !f")
    assert found.proved and (found.lower, found.upper) == pytest.approx((0.1 / 0.18, 0.18 / 0.25))
    assert {network.atoms[atom] for atom in found._reasons.findings[0].part.atoms} == {"a", "b"}
    check_witnesses(network, found, "a", "e and b and !f")
    assert found.sensitivities(1)[0].sentence is network.sentences[-1]

    clash = bounds(parse(own + apart + "P(c and d) >= .5"), "a")
    never = bounds(parse(own + "P(e | f) = 0\nP(e | !f) = .5"), "a", "e and f")
    assert (clash.status, never.status) == ("inconsistent", "impossible_evidence")


def test_what_cannot_be_asked_for_is_refused():
    for options, cause in [
        ({"starts": 0}, "whole number from 1"),
        ({"starts": 2.5}, "whole number from 1"),
        ({"algorithm": "newton"}, "unknown algorithm"),
        ({"time_limit": "1"}, "positive number"),
    ]:
        with pytest.raises(CredaxError, match=cause):
            bounds(LOOP, "x1", **options)
    with pytest.raises(CredaxError, match='"slp" takes up to 63 rows'):
        bounds(ring(4), "x1", algorithm="slp")


@pytest.mark.parametrize("method", ["exact", "auto"])
def test_a_network_that_neither_method_can_take_is_not_sent_from_one_to_the_other(method):
    network = parse(f"P(y | {' or '.join(f'x{i}' for i in range(20))}) = 0.5")
    with pytest.raises(TooWide, match="cannot take it either, since y has 20 parents") as refusal:
        bounds(network, "y", method=method)
    assert "Use the exact method" not in str(refusal.value)


def test_a_status_equals_its_code_and_prints_as_its_word():
    found = bounds(LOOP, "x0")
    assert found.code == Status.CONVERGED and found.code in {Status.CONVERGED}
    assert f"{Status.CONVERGED}" == str(Status.CONVERGED) == found.status
