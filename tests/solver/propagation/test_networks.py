import json
from itertools import combinations, product

import jax
import numpy as np
import pytest

import credax
from credax import CredaxError
from credax.lcn import parse, parse_formula
from credax.lcn.graph import has_loop
from credax.solver.propagation import networks

CHAIN = """
a: 0.2 <= P(A) <= 0.4
b1: 0.7 <= P(B | A) <= 0.9
b0: 0.6 <= P(!B | !A) <= 0.8
c1: 0.5 <= P(C | B) <= 0.6
c0: 0.1 <= P(C | !B) <= 0.3
"""
DIAMOND = """
s1: 0.45 <= P(A) <= 0.55
s2: 0.9 <= P(B | A) <= 0.95
s3: 0.05 <= P(B | !A) <= 0.1
s4: 0.9 <= P(C | A) <= 0.95
s5: 0.05 <= P(C | !A) <= 0.1
s6: 0.98 <= P(D | B and C) <= 0.99
s7: 0.88 <= P(D | B and !C) <= 0.9
s8: 0.88 <= P(D | !B and C) <= 0.9
s9: 0 <= P(D | !B and !C) <= 0
"""


def ask(text, query, given=None):
    return credax.bounds(parse(text), query, given, method="propagate", certify=False)


def random_polytree(rng, parents):
    """Text for a network of this shape, and its rows. Some are certain, some touch 0 or 1."""
    rows, lines = [], []
    for atom, each in enumerate(parents):
        for values in product([False, True], repeat=len(each)):
            low, high = np.sort(rng.uniform(0.05, 0.95, 2)).round(3)
            ends = [(low, high), (low, high), (low, low), (0, high), (low, 1), (0, 0), (1, 1)]
            wide = sum(row[2] < row[3] for row in rows) < 10
            low, high = ends[rng.integers(len(ends))] if wide else (low, low)
            given = " and ".join(
                f"{'' if v else '!'}x{p}" for p, v in zip(each, values, strict=True)
            )
            lines.append(f"s{len(rows)}: {low} <= P(x{atom}{given and ' | '}{given}) <= {high}")
            rows.append((atom, values, low, high))
    return "\n".join(lines), rows


def enumerated(parents, rows, query, given):
    """The bounds over every corner of the rows, taken a hair inside so that none loses its mass."""
    worlds = np.array(list(product([False, True], repeat=len(parents))))
    inside = [{low + 1e-9 * (high - low), high - 1e-9 * (high - low)} for *_, low, high in rows]
    corners = np.array(list(product(*inside)))
    joint = np.ones((len(corners), len(worlds)))
    for (atom, values, *_), chance in zip(rows, corners.T[..., None], strict=True):
        applies = (worlds[:, list(parents[atom])] == values).all(1)
        joint *= np.where(applies, np.where(worlds[:, atom], chance, 1 - chance), 1)
    named = {f"x{atom}": column for atom, column in enumerate(worlds.T)}
    seen, holds = (parse_formula(formula).evaluate(named) for formula in (given, query))
    if not (mass := joint @ seen).any():
        return np.nan, np.nan
    shares = joint @ (seen & holds) / mass
    return shares.min(), shares.max()


@pytest.mark.parametrize(
    "parents",
    [
        [(), (0,), (1,), (1,), (3,)],
        [(), (), (0, 1), (2,), (), (2, 4)],
        [(), (), (), (0, 1, 2), (3,), (1,)],
        [(), (), (), (), (0, 1, 2, 3), (4,)],
    ],
)
def test_polytrees_are_exact_under_any_evidence_on_atoms(parents):
    rng, statuses = np.random.default_rng(0), set()
    for _ in range(40):
        text, rows = random_polytree(rng, parents)
        seen = rng.permutation(len(parents))[: rng.integers(1, 4)]
        given = " and ".join(f"{rng.choice(['', '!'])}x{atom}" for atom in seen)
        query = f"{rng.choice(['', '!'])}x{rng.integers(len(parents))}"
        found, exact = ask(text, query, given), enumerated(parents, rows, query, given)
        np.testing.assert_allclose((found.lower, found.upper), exact, atol=1e-6)
        assert found.status == ("impossible_evidence" if np.isnan(exact[0]) else "approximate")
        statuses.add(found.status)
    assert len(statuses) == 2


def test_a_formula_that_ties_a_polytree_into_a_loop_is_still_exact():
    parents = [(), (0,), (1,), (1,)]
    text, rows = random_polytree(np.random.default_rng(2), parents)
    for query, given in [("x0", "x2 or x3"), ("x0 xor x2", "!x3")]:
        found = ask(text, query, given)
        exact = enumerated(parents, rows, query, given)
        np.testing.assert_allclose((found.lower, found.upper), exact, atol=1e-6)
        assert found.status == "approximate"


def test_the_reference_polytrees_match_within_1e_4(shared):
    checked = 0
    for case in map(json.loads, (shared / "lcn/cases.jsonl").read_text().splitlines()):
        network = parse(case["lcn"])
        place = {name: index for index, name in enumerate(network.atoms)}
        shape = [[place[parent] for parent in network.parents[name]] for name in place]
        if case["family"] in ("bayes", "credal", "large") and not has_loop(shape):
            found = ask(case["lcn"], case["query"], case["evidence"])
            expected = case["lower"], case["upper"]
            assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-4), case["id"]
            checked += 1
    assert checked >= 15


def test_on_a_loop_the_result_need_not_enclose_the_truth():
    found = ask(DIAMOND, "D")
    assert (found.lower, found.upper) == pytest.approx((0.6153, 0.7606), abs=1e-4)
    assert found.status == "approximate"


def test_the_cap_on_iterations_is_reported(monkeypatch):
    # Each of the three atoms adds a sweep to the cap.
    monkeypatch.setattr(networks, "MAX_ITERATIONS", -1)
    cut_short = ask(CHAIN, "A", "C")
    assert cut_short.status == "not_converged" and "no witness" in cut_short.message
    monkeypatch.setattr(networks, "MAX_ITERATIONS", 5)
    assert ask(CHAIN, "A", "C").status == "approximate"


@pytest.mark.parametrize("method", ["auto", "propagate"])
def test_a_propagated_result_never_passes_for_an_exact_one(method):
    # Each pair of 20 causes has an effect, which is too wide to solve exactly.
    pairs = list(combinations(range(20), 2))
    tables = {f"x{a}": ([], 0.3, 0.3) for a in range(20)}
    rows = [0.1, 0.5, 0.5, 0.9]
    tables |= {f"y{a}_{b}": ([f"x{a}", f"x{b}"], rows, rows) for a, b in pairs}
    network = credax.Network.from_tables(tables)
    given = " and ".join(f"y{a}_{b}" for a, b in pairs)
    found = credax.bounds(network, "x0", given, method=method)
    assert (found.status, found.witnesses, found.sensitivities()) == (
        "approximate",
        (None,) * 2,
        [],
    )
    assert not (found.lower_proved or found.upper_proved)
    assert credax.most_probable(network, "x0", given, method=method).status == "approximate"
    compiled = credax.compile(network, "x0", given, method=method)
    assert compiled(network.lower, network.upper).status == "approximate"


def test_rows_are_intersected_and_missing_ones_are_vacuous():
    text = "a: 0.2 <= P(A) <= 0.6\nb: 0.5 <= P(!A) <= 0.9\nc: 0.6 <= P(B | A) <= 0.7"
    found = ask(text, "B")
    assert (found.lower, found.upper) == pytest.approx((0.2 * 0.6, 0.2 * 0.7 + 0.8))


def test_overwhelming_evidence_does_not_lift_a_prior_of_zero():
    lines = [
        f"t{i}: 0.999 <= P(E{i} | A) <= 0.999\nf{i}: 1e-6 <= P(E{i} | !A) <= 1e-6"
        for i in range(12)
    ]
    given = " and ".join(f"E{i}" for i in range(12))
    found = ask("\n".join(["a: 0 <= P(A) <= 0.5", *lines]), "A", given)
    assert (found.lower, found.upper) == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("s: 0.1 <= P(A or B) <= 0.2", "sentence s bounds a formula"),
        ("s: 0.1 <= P(A | B) <= 0.2\nt: 0.1 <= P(A | C) <= 0.2", r"s does not fix .* \(B, C\)"),
        ("s: 0.1 <= P(A | B or C) <= 0.2", "s does not fix one value"),
        ("s: 0.1 <= P(A | B) <= 0.2\nt: 0.1 <= P(B | A) <= 0.2", "directed cycle A -> B -> A"),
        ("s: 0.1 <= P(A) <= 0.2\nt: 0.1 <= P(!A) <= 0.2", "t and s contradict"),
        ("s: 0.1 <= P(B) <= 0.2", "no atom 'A'"),
        (f"s: 0 <= P(A | {' and '.join(f'B{i}' for i in range(11))}) <= 1", "11 parents"),
    ],
)
def test_other_networks_are_refused_with_the_reason(text, reason):
    with pytest.raises(CredaxError, match=reason):
        ask(text, "A")


def test_under_jit_and_vmap_gradients_are_right_and_a_bad_interval_spoils_only_its_item():
    network = parse(DIAMOND.replace("0 <= P(D | !B and !C) <= 0", "0.1 <= P(D | !B and !C) <= 0.2"))
    bounds = credax.compile(network, "B", "!D", method="propagate")

    def value(ends):
        found = bounds(*ends)
        return found.lower + 2 * found.upper, found

    ends = np.stack([network.lower, network.upper])
    steps = 1e-4 * np.eye(ends.size).reshape(-1, *ends.shape)
    with jax.enable_x64(True):
        batched = jax.jit(jax.vmap(jax.value_and_grad(value, has_aux=True)))
        items = np.stack([ends, ends[::-1], *(ends + steps), *(ends - steps)])
        (values, found), gradients = jax.device_get(batched(items))
    assert found.status[:3].tolist() == ["approximate", "error", "approximate"]
    assert np.isnan(found.upper[1])
    slopes = np.subtract(*values[2:].reshape(2, -1)) / 2e-4
    assert (np.abs(slopes) > 0.01).sum() > 10
    np.testing.assert_allclose(gradients[0].ravel(), slopes, atol=1e-4)
