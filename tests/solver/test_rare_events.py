"""Probabilities below the search's tolerance must give the right bounds, or none."""

import jax
import numpy as np
import pytest

import credax
from credax import bounds, parse
from tests.solver.outer.members import conditional

RARE = pytest.mark.parametrize("rare", [1e-4, 1e-5, 1e-6, 1e-9])
# Each pins P(a) to [0.2, 0.4] through events of probability about `r`.
PINNED = {
    "marginal": lambda r: f"P(r | a) = {6 * r}\nP(r | !a) = {r}\n{2 * r} <= P(r) <= {3 * r}",
    "conjunction": lambda r: f"P(r) = {r}\n{0.2 * r} <= P(r and a) <= {0.4 * r}; False",
    "condition": lambda r: (
        f"{r} <= P(r) <= {2 * r}\nP(b | r and a) = 1\nP(b | r and !a) = 0\n.2 <= P(b | r) <= .4"
    ),
}
# And so do these, which are beyond float32.
OUT_OF_REACH = {
    "near 1": lambda r: (
        f"P(r | a) = {1 - 6 * r}\nP(r | !a) = {1 - r}\n{1 - 3 * r} <= P(r) <= {1 - 2 * r}"
    ),
    "condition kept by a constraint": lambda r: (
        f"P(r | c) <= 1\n{r} <= P(r) <= {2 * r}\n"
        "P(b | r and a) = 1\nP(b | r and !a) = 0\n.2 <= P(b | r) <= .4"
    ),
}


@RARE
@pytest.mark.parametrize("kind", PINNED | OUT_OF_REACH)
def test_a_sentence_on_a_rare_event_still_binds(kind, rare):
    found = bounds(parse((PINNED | OUT_OF_REACH)[kind](rare)), "a")
    assert found.status == "converged"
    assert (found.lower, found.upper) == pytest.approx((0.2, 0.4), abs=1e-4)


@RARE
@pytest.mark.parametrize("algorithm", ["slp", "lagrangian"])
@pytest.mark.parametrize("kind", PINNED | OUT_OF_REACH)
def test_a_search_on_a_rare_event_is_right_or_says_that_it_failed(kind, algorithm, rare):
    found = bounds(parse((PINNED | OUT_OF_REACH)[kind](rare)), "a", algorithm=algorithm)
    if found.status == "converged":
        assert (found.lower, found.upper) == pytest.approx((0.2, 0.4), abs=1e-3)
    else:
        assert found.status in ("not_converged", "no_feasible_point")
        assert not (found.lower < 0.2 - 1e-3 or found.upper > 0.4 + 1e-3)


COUPLED = """
    2.67e-05 <= P(a) <= 4.75e-05 \n 0.56 <= P(a or b or c) <= 0.819
    0.568 <= P(c | a) <= 0.816 \n 0.248 <= P(b | a) <= 0.456 \n 0.619 <= P(c | a and b) <= 0.765
"""


@pytest.mark.parametrize("scale", ["e-05", "e-40"])
def test_coupled_atoms_are_solved_exactly_however_rare(scale):
    network = parse(COUPLED.replace("e-05", scale))
    found = bounds(network, "b and c", "a")
    assert (found.status, found.proved) == ("converged", True)
    assert (found.lower, found.upper) == pytest.approx((0.248 * 0.619, 0.456 * 0.765), rel=1e-12)
    slopes = {(s.sentence.label, s.bound, s.end): s.slope for s in found.sensitivities()}
    assert slopes == pytest.approx(
        {
            ("s4", "lower", "lower"): 0.619,
            ("s5", "lower", "lower"): 0.248,
            ("s4", "upper", "upper"): 0.765,
            ("s5", "upper", "upper"): 0.456,
        }
    )
    for witness, bound in zip(found.witnesses, (found.lower, found.upper), strict=True):
        joint = witness.joint()
        assert conditional(network, joint, "b and c", "a") == pytest.approx(bound)
        for each in network.sentences:
            value = conditional(network, joint, str(each.formula), each.given and str(each.given))
            assert each.lower * (1 - 1e-9) <= value <= each.upper * (1 + 1e-9)


def test_the_last_digits_of_computed_ends_rule_nothing_out():
    text = f"P(a or b) <= 1 \n P(b | a) = {1 / 3} \n P(!b | a) = {2 / 3}"
    assert bounds(parse(text), "a").upper == 1
    written = bounds(parse("P(a) = .3 \n P(a and b) = .1 \n P(a and !b) = .2"), "b", "a")
    assert written.proved
    assert written.lower == written.upper == pytest.approx(1 / 3)


@RARE
def test_a_rare_event_that_does_not_bind_the_query_leaves_it_its_bounds(rare):
    network = parse(f"""
        {rare} <= P(r) <= {2 * rare} \n .3 <= P(a | r) <= .4
        .2 <= P(a) <= .9 \n .1 <= P(a or r) <= .95
    """)
    found = bounds(network, "a")
    assert found.status == "converged"
    assert (found.lower, found.upper) == pytest.approx((0.2, 0.9), abs=1e-4)


@RARE
def test_a_tiny_lower_end_keeps_a_condition_possible(rare):
    network = parse(f"""
        {rare} <= P(r) <= .3 \n .3 <= P(a | r) <= .4 \n .5 <= P(a or r) <= .8
    """)
    found = bounds(network, "a")
    assert found.status == "converged"
    assert (found.lower, found.upper) == pytest.approx((0.5 - 0.3 * 0.7, 0.8), abs=2e-4)


def mixture(rare):
    """P(r) mixes P(r | a) and P(r | !a), whose ends thus put P(a) between 1/3 and 3/4."""
    return parse(f"""
        {2 * rare} <= P(r) <= {3 * rare} \n .5 <= P(a or b or r) <= 1
        {0.5 * rare} <= P(r | a) <= {rare} \n {4.25 * rare} <= P(r | !a) <= {5 * rare}
    """)


@RARE
def test_rare_ends_that_hold_each_other_in_place_bound_a_common_event(rare):
    found = bounds(mixture(rare), "a")
    assert (found.lower, found.upper) == pytest.approx((1 / 3, 3 / 4), abs=1e-3)


def test_a_compiled_query_heeds_rare_ends_that_come_with_the_call():
    compiled = jax.jit(credax.compile(mixture(1e-2), "a"))
    for network in map(mixture, (1e-2, 1e-6, 1e-9)):
        found = compiled(network.lower, network.upper)
        np.testing.assert_allclose([found.lower, found.upper], [1 / 3, 3 / 4], atol=1e-3)


def test_a_search_that_may_have_stalled_among_rare_ends_does_not_claim_to_have_converged():
    network = parse("""
        2.83e-08 <= P(r) <= 4.7e-08 \n 4.55e-08 <= P(r | a) <= 9.42e-08
        .555 <= P(a or b or r) <= .818 \n P(b | r and a) = 0 \n P(r and a and b) = 0
    """)
    found = bounds(network, "b", "a", algorithm="slp")
    assert found.upper > 0.999 or found.status != "converged"


def test_a_part_apart_from_the_query_needs_only_to_be_near_a_member():
    found = bounds(parse(OUT_OF_REACH["near 1"](1e-9) + "\n.1 <= P(z) <= .3"), "z")
    assert (found.lower, found.upper) == pytest.approx((0.1, 0.3))


@pytest.mark.parametrize(("chance", "expected"), [(1e-99, 0.3 / (0.3 + 0.7 * 8)), (3e-108, np.nan)])
def test_evidence_whose_mass_has_lost_its_digits_gives_no_bound(chance, expected):
    rows = "".join(f"P(e{k} | a) = {chance}\nP(e{k} | !a) = {2 * chance}\n" for k in range(3))
    found = bounds(parse(rows + "P(a) = .3"), "a", "e0 and e1 and e2")
    np.testing.assert_allclose([found.lower, found.upper], expected)


@pytest.mark.parametrize(("chance", "proved"), [(1e-5, True), (1e-20, False)])
def test_a_value_that_makes_the_evidence_very_unlikely_is_still_tried(chance, proved):
    network = parse(f"""
        A in {{x, y, z}}
        P(E | A=x) = {chance} \n P(E | A=y) = .5 \n P(E | A=z) = .3
        P(B | A=x) = .9 \n P(B | A=y) = .5 \n P(B | A=z) = .6
    """)
    found = bounds(network, "B", "E", certify=False)
    assert (found.lower, found.upper) == pytest.approx((0.5, 0.9))
    assert found.proved == proved


def test_rows_that_float32_would_round_to_1_are_searched_in_float64():
    # The evidence is rare only where `a` is sure, and float32 then takes it for impossible.
    network = parse("P(a) <= 1 \n P(b) = .5 \n 1e-9 <= P(!e | a) <= 3e-9 \n P(!e | !a) = .5")
    assert bounds(network, "a and b", "!e").upper == pytest.approx(0.5, abs=1e-6)
