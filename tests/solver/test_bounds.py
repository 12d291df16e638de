import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest

from credax import CredaxError, bounds, bounds_many, parse
from credax.solver import TooWide
from credax.solver.inner.checks import GAP
from tests.solver.reference import chain, launches, probability, residual, wrapped

TWO_CAUSES = "P(a)=.5\nP(b)=.5\n.8<=P(c|a)<=.9\n.8<=P(c|b)<=.9"
FORCED_ZERO = "P(a)<=.5\n.8<=P(b|a)<=.9\n.1<=P(b|a)<=.2\n.3<=P(b|!a)<=.4"
FOLLOWS_GRANDPARENT = "P(g)=.5\nP(p|g)=.5\nP(p|!g)=.5\nP(x xnor y|p)=1\nP(x xnor y|!p)=1\nP(x)=.5"
COINS = "".join(f"P(c{i})=.1\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "query", "given", "lower", "upper"),
    [
        (TWO_CAUSES, "c", None, 0.55, 0.95),
        ("P(a)=.5\nP(b)=.5\nP(c)=.5", "a and b and c", None, 0.125, 0.125),
        (".2<=P(!a)<=.3", "a", None, 0.7, 0.8),
        ("P(a)<=.5\n.6<=P(b|a)<=.7", "b", "a", 0.6, 0.7),
        (FORCED_ZERO, "b", None, 0.3, 0.4),
        ("P(a)<=.5\nP(a and b)=0", "b", "a", 0, 0),
        ("P(a)=.5\nP(b)=.5\nP(a or b)>=.9", "a and b", None, 0, 0.1),
        ("P(a)=.5\nP(a or b)>=.9;False", "b", None, 0.8, 1),
        (
            "P(b|a)=.9\nP(b|!a)=.3\nP(c|b)=1\nP(c|!b)=0\nP(a|c)=.75\nP(a|!c)=.125",
            "b",
            None,
            0.6,
            0.6,
        ),
        (FOLLOWS_GRANDPARENT, "x and g", None, 0, 0.5),
        (COINS, " or ".join(f"c{i}" for i in range(30)), None, 1 - 0.9**30, 1 - 0.9**30),
        (COINS, "c0", " or ".join(f"c{i}" for i in range(30)), *[0.1 / (1 - 0.9**30)] * 2),
        (COINS, "c0", " and ".join(f"c{i}" for i in range(1, 30)), 0.1, 0.1),
    ],
    ids=lambda value: str(value)[:16],
)
def test_bounds_worked_by_hand(text, query, given, lower, upper):
    found = bounds(parse(text), query, given)
    assert found.status == "converged"
    assert (found.lower, found.upper) == pytest.approx((lower, upper), abs=1e-4)


def test_witnesses_are_members_that_attain_the_bounds_and_enclose_a_hidden_member():
    rng = np.random.default_rng(0)
    drawn = [wrapped(rng) for _ in range(40)]
    items = [(net, "x1 xor x4", "x3 or !x0" if k % 2 else None) for k, (net, _) in enumerate(drawn)]
    for (net, hidden), (_, *asked), found in zip(drawn, items, bounds_many(items), strict=True):
        assert found.status == "converged"
        assert found.lower <= probability(net, hidden, *asked) <= found.upper
        for witness, bound in zip(found.witnesses, (found.lower, found.upper), strict=True):
            assert residual(net, witness.joint()) < 1e-5
            assert probability(net, witness.joint(), *asked) == pytest.approx(bound, abs=1e-9)


@pytest.mark.parametrize(
    "events",
    [
        ["r", "a | r", "a | c", "b | a", "c | b", "d | c", "e | !d"],
        ["r", "a and b | r", "b or c", "c xor d"],
    ],
)
def test_witnesses_on_cycles_meet_the_markov_condition(events):
    network = parse("\n".join(f"0.3 <= P({event}) <= 0.6" for event in events))
    found = bounds(network, "a and !d")
    assert found.upper > found.lower
    for witness in found.witnesses:
        assert residual(network, witness.joint()) < 1e-5


def test_reference_cases(shared):
    cases = [json.loads(line) for line in (shared / "lcn/cases.jsonl").read_text().splitlines()]
    items = [(parse(case["lcn"]), case["query"], case["evidence"]) for case in cases]
    shortfalls = []
    for case, found in zip(cases, bounds_many(items), strict=True):
        if not case["consistent"]:
            assert found.status == "inconsistent" and np.isnan([found.lower, found.upper]).all()
            continue
        shortfall = np.array([found.lower - case["lower"], case["upper"] - found.upper])
        assert (shortfall + case.get("slack", 0) > -1e-4).all(), case["id"]
        shortfalls += list(shortfall)
    assert np.max(shortfalls) < 1e-3
    assert np.mean(np.array(shortfalls) < 1e-4) > 0.97


def test_a_result_does_not_depend_on_its_batch():
    rng = np.random.default_rng(1)
    items = [(wrapped(rng)[0], "x4") for _ in range(12)]
    together, alone = bounds_many(items), bounds(*items[7])
    assert (together.lower[7], together.upper[7]) == (alone.lower, alone.upper)


def test_each_item_has_its_own_status():
    coin = parse("P(a)=.5")
    found = bounds_many(
        [
            (coin, "a"),
            (coin, "typo"),
            (parse("P(z)=.5\none: P(a)=.5\ntwo: P(!a)=1"), "z"),
            (coin, "a", "a and !a"),
            (parse("P(a and b)=0"), "a", "a and b"),
            "not an item",
        ]
    )
    impossible = ["impossible_evidence"] * 2
    assert list(found.status) == ["converged", "error", "inconsistent", *impossible, "error"]
    assert found.lower[0] == 0.5 and np.isnan(found.lower[1:]).all()
    assert "no atom 'typo'" in found[1].message
    assert [sentence.label for sentence in found[2].conflict] == ["one", "two"]
    assert len(bounds_many([])) == 0


def test_a_long_chain_reaches_its_stationary_bounds():
    found = bounds(chain(300), "x299")
    assert (found.lower, found.upper) == pytest.approx((1 / 3, 2 / 3), abs=1e-5)


def test_networks_past_the_limit_are_refused():
    with pytest.raises(TooWide, match=r"treewidth about 40.*y alone"):
        bounds(parse(f"P(y | {' or '.join(f'x{i}' for i in range(40))}) = 0.5"), "y")
    pairs = itertools.combinations(range(20), 2)
    with pytest.raises(TooWide, match=r"treewidth about 19.*propagate"):
        bounds(parse("\n".join(f"P(y{a}_{b} | x{a} or x{b}) = 0.5" for a, b in pairs)), "x0")


def test_sensitivities_are_the_derivatives_of_the_bounds():
    found = bounds(parse("pa: .2<=P(!a)<=.4\nyes: .8<=P(b|a)<=.9\nno: .1<=P(b|!a)<=.3"), "b")
    slopes = {(s.bound, s.sentence.label, s.end): s.slope for s in found.sensitivities()}
    assert slopes == pytest.approx(
        {
            ("lower", "pa", "upper"): -0.7,
            ("lower", "yes", "lower"): 0.6,
            ("lower", "no", "lower"): 0.4,
            ("upper", "pa", "lower"): -0.6,
            ("upper", "yes", "upper"): 0.8,
            ("upper", "no", "upper"): 0.2,
        },
        abs=1e-5,
    )
    assert found.sensitivities(1)[0].sentence.label == "yes"


@pytest.mark.parametrize("algorithm", ["slp", "lagrangian"])
def test_a_warm_start_reaches_the_same_bounds_in_fewer_steps(algorithm, caplog):
    def solved(start):
        found, ran = launches(caplog, lambda: bounds(moved, "x4", algorithm=algorithm, start=start))
        return found, sum(steps for *_, steps in ran)

    network, _ = wrapped(np.random.default_rng(2))
    first = bounds(network, "x4", algorithm=algorithm)
    moved = network.with_bounds(network.lower + 1e-3, network.upper + 1e-3)
    (cold, cold_steps), (warm, warm_steps) = solved(None), solved(first)
    assert (warm.lower, warm.upper) == pytest.approx((cold.lower, cold.upper), abs=1e-4)
    assert warm_steps < cold_steps
    with pytest.raises(CredaxError, match="same query"):
        bounds(moved, "x3", start=first)


def test_four_devices_give_the_same_bounds_as_one():
    script = (
        "import jax, json, numpy as np, credax\n"
        "from tests.solver.reference import wrapped\n"
        "from tests.solver.test_tables import make_batch, table_bounds\n"
        "rng = np.random.default_rng(3)\n"
        "many = credax.bounds_many([(wrapped(rng, 3)[0], 'x2') for _ in range(40)])\n"
        "boxes = table_bounds(*make_batch(0, 60)[2:])\n"
        "result = jax.local_device_count(), many.upper.tolist(), boxes.upper.tolist()\n"
    )
    here = {}
    exec(script, here)
    done = subprocess.run(
        [sys.executable, "-c", script + "print(json.dumps(result))"],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "4", "PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        check=True,
    )
    (devices, constrained, boxes), alone = json.loads(done.stdout), here["result"]
    assert devices == 4
    np.testing.assert_allclose(boxes, alone[2], atol=1e-6)
    # XLA may round differently in another program. Sequential LP then takes other steps, and stops
    # anywhere within `GAP` of the same optimum.
    np.testing.assert_allclose(constrained, alone[1], atol=2 * GAP)
