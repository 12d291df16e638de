import numpy as np
import pytest

import credax
from credax import CredaxError
from credax.solver import TooWide
from tests.solver.many_valued.enumeration import Case

QUERIES = [
    ("V3=a", None),
    ("V0=b", "V3=b"),
    ("V1=a and V2!=b", "V3=a"),
    ("V0=a or V3=b", "V1=b xor V2=a"),
    ("V1=a", "V0=b and V3!=a"),
    ("V1=b or V2=a", "V1=a"),
]
SKY = """
Sky in {sun, rain, snow}
sun:  0.2 <= P(Sky=sun) <= 0.5
rain: 0.3 <= P(Sky=rain) <= 0.4
snow: 0.1 <= P(Sky=snow) <= 0.45
P(Wet | Sky=sun) = 0
P(Wet | Sky=rain) = 0.9
P(Wet | Sky=snow) = 0.5
"""
BOTH_WAYS = pytest.mark.parametrize("algorithm", ["auto", "slp"], ids=["tables", "bits"])


def ends(found):
    return found.lower, found.upper


def check_witnesses(case, found, tolerance):
    for witness, bound in zip(found.witnesses, ends(found), strict=True):
        value = case.probability(witness.joint().ravel(), found.query, found.given)
        assert value == pytest.approx(bound, abs=tolerance)
        assert witness.violation < tolerance


@pytest.mark.parametrize("seed", range(20))
def test_bounds_are_those_of_enumeration(seed):
    case = Case(seed)
    results = credax.bounds_many([(case.network, *each) for each in QUERIES])
    for found, each in zip(results, QUERIES, strict=True):
        assert found.status == "converged"
        assert ends(found) == pytest.approx(case.bounds(*each), abs=1e-9)
        check_witnesses(case, found, 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_encoding_in_bits_has_the_same_bounds(seed):
    case = Case(seed, count=2, sizes=(2, 3, 3))
    # A sentence that says nothing, and that no table can hold.
    network = credax.parse(case.network.to_text() + "P(V0=a or V0=b) >= 0")
    queries = [("V1=a", None), ("V0=b", "V1=b"), ("V0=a xor V1=a", None)]
    results = credax.bounds_many([(network, *each) for each in queries])
    for found, each in zip(results, queries, strict=True):
        assert ends(found) == pytest.approx(case.bounds(*each), abs=5e-4)
        check_witnesses(case, found, 1e-4)


def test_five_values_and_three_vertices_in_bits():
    text = "A in {a, b, c, d, e}\nP(A) in {(.1,.2,.3,.4,0), (0,0,.5,0,.5), (.2,.2,.2,.2,.2)}"
    network = credax.parse(text)
    found = credax.bounds_many([(network, atom) for atom in network.atoms], algorithm="slp")
    assert found.lower == pytest.approx([0, 0, 0.2, 0, 0], abs=1e-6)
    assert found.upper == pytest.approx([0.2, 0.2, 0.5, 0.4, 0.5], abs=1e-6)


def test_a_long_row_is_filled_in_order_of_worth():
    worth = np.random.default_rng(0).permutation(20) / 20
    tables = {"A": ([], [0.02] * 20, [0.22] * 20), "B": (["A"], worth, worth)}
    found = credax.bounds(credax.Network.from_tables(tables, {"A": range(20)}), "B")
    # The mass that is left after the lower ends fills three values.
    assert ends(found) == pytest.approx((0.19 + 0.2 * 0.15, 0.19 + 0.2 * 2.7))


@BOTH_WAYS
def test_intervals_on_three_values_are_not_intervals_on_bits(algorithm):
    # Boxes on the bits of this row would let P(Sky=rain) leave its interval.
    network = credax.parse(SKY)
    found = credax.bounds_many([(network, atom) for atom in network.atoms], algorithm=algorithm)
    assert found.lower == pytest.approx([0.2, 0.3, 0.1, 0.37], abs=1e-4)
    assert found.upper == pytest.approx([0.5, 0.4, 0.45, 0.56], abs=1e-4)


@BOTH_WAYS
def test_reasons_speak_of_the_users_variables(algorithm):
    network = credax.parse(SKY)
    found = credax.bounds(network, "Wet", algorithm=algorithm)
    assert found.network is network and found.query == "Wet"
    assert found.witnesses[1].tables["Sky"].rows == pytest.approx([0.2, 0.4, 0.4], abs=1e-4)
    assert found.witnesses[1].tables["Wet"].given == ("Sky",)
    assert found.witnesses[1].tables["Wet"].rows[:, 1] == pytest.approx([0, 0.9, 0.5], abs=1e-4)
    slopes = {
        (s.sentence.label, s.end): s.slope for s in found.sensitivities() if s.bound == "upper"
    }
    assert (slopes["sun", "lower"], slopes["rain", "upper"]) == pytest.approx((-0.5, 0.4), abs=1e-3)


@BOTH_WAYS
def test_impossible_evidence_is_named_as_it_was_given(algorithm):
    found = credax.bounds(credax.parse(SKY), "Sky=rain", "Wet and Sky=sun", algorithm=algorithm)
    assert found.status == "impossible_evidence" and np.isnan(found.lower)
    assert "Wet and Sky=sun has probability 0" in found.message
    assert found.witnesses == (None, None)


def test_evidence_that_only_some_members_allow():
    text = (
        "A in {x, y, z}\nP(A=x) <= 0.5\nP(A=y) <= 0.5\nP(E | A=x)=.2\nP(E | A=y)=.4\nP(E | A=z)=0"
    )
    assert ends(credax.bounds(credax.parse(text), "A=x", "E")) == (0, 1)


@pytest.mark.parametrize("other", [1e-3, 1e-90])
def test_evidence_too_faint_for_floating_point_is_not_called_impossible(other):
    # Scaling cannot help observations that speak strongly for different values.
    rows = [f"P(E{k} | A={x}) = {(1, other)[(x == 'x') == k % 2]}" for k in range(8) for x in "xy"]
    network = credax.parse("\n".join(["A in {x, y}", "P(A=x) = .3", *rows]))
    found = credax.bounds(network, "A=x", " and ".join(f"E{k}" for k in range(8)))
    assert found.status == ("converged" if other == 1e-3 else "not_converged")
    np.testing.assert_allclose(found.upper, 0.3 if other == 1e-3 else np.nan)


@pytest.mark.parametrize(
    ("extra", "query", "expected"),
    [
        ("P(Wet) <= 0.4", "Sky=sun", (0.44, 0.5)),
        ("P(Sky=rain | Sky!=sun) >= 0.7", "Sky=snow", (0.1, 0.4 * 3 / 7)),
        ("P(Sky=rain) <= 0.35", "Sky=rain", (0.3, 0.35)),
    ],
)
def test_sentences_beyond_tables(extra, query, expected):
    found = credax.bounds(credax.parse(SKY + extra), query)
    assert ends(found) == pytest.approx(expected, abs=1e-4)


def test_variables_that_one_sentence_couples():
    network = credax.parse("A in {x, y, z}\nP(A=x) = 0.3\nP(B) = 0.6\nP(A=x and B) <= 0.1")
    found = credax.bounds(network, "A=x or B")
    assert ends(found) == pytest.approx((0.8, 0.9), abs=1e-4)
    joint = found.witnesses[0].joint()
    assert joint.shape == (3, 2) and joint[0] == pytest.approx([0.2, 0.1], abs=1e-4)


def test_a_conflict_holds_the_users_lines():
    network = credax.parse(
        "A in {x, y, z}\nrow: P(A) in {(.5, .5, 0), (.4, .4, .2)}\nz: P(A=z) >= .3"
    )
    found = credax.bounds(network, "A=x")
    assert found.status == "inconsistent"
    assert set(found.conflict) == {*network.sentences, *network.vertex_lists}
    short = credax.parse("A in {x, y, z}\nP(A=x) = .3\nP(A=y) = .3\nP(A=z) = .3")
    assert credax.bounds(short, "A=x").message.endswith("sentences: s1, s2, s3")


def test_outer_bounds_enclose_the_truth():
    case = Case(3, count=2)
    found = credax.bounds(case.network, "V0=a", "V1=a", certify=True, time_limit=2)
    lower, upper = case.bounds("V0=a", "V1=a")
    assert lower - 0.02 < found.outer_lower <= lower and upper <= found.outer_upper < upper + 0.02
    assert not credax.bounds(case.network, "V0=a", "V1=a", certify=False).proved
    assert credax.bounds(credax.parse(SKY), "Wet").proved


def test_a_bad_item_spoils_no_other_in_a_mixed_batch():
    sky, boolean = credax.parse(SKY), credax.parse("P(a) = 0.25")
    queries = ["Sky=fog", "Sky", "Wet=yes", "Sea=calm", "Sky=sun"]
    found = credax.bounds_many([*((sky, q) for q in queries), (boolean, "a"), (boolean, "a=b")])
    assert found.status.tolist() == ["error"] * 4 + ["converged"] * 2 + ["error"]
    assert found.upper[4:6] == pytest.approx([0.5, 0.25])
    assert found.message[0] == "Sky has no value 'fog'; its values are sun, rain, snow"
    assert "Sky needs a value, as in Sky=sun" in found.message[1]
    assert "write Wet or !Wet" in found.message[2]
    assert "no variable 'Sea'; its variables are Sky, Wet" in found.message[3]


@pytest.mark.parametrize("extra", ["", "P(X0=a or X0=b) >= 0.1"])
def test_a_network_past_the_limit_is_refused(extra):
    declarations = "".join(f"X{k} in {{a, b, c}}\n" for k in range(40))
    row = " and ".join(f"X{k}=a" for k in range(1, 40))
    with pytest.raises(TooWide, match="too large"):
        credax.bounds(credax.parse(f"{declarations}P(X0=a | {row}) = 0.5\n{extra}"), "X0=a")


def test_propagation_is_refused():
    with pytest.raises(CredaxError, match="only networks of Boolean variables"):
        credax.bounds(credax.parse(SKY), "Wet", method="propagate")
