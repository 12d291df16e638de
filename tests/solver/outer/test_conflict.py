import json
import random

import numpy as np
import pytest

from credax.lcn import Network, parse, parse_formula
from credax.solver.outer.proofs import find_conflict, proves_impossible
from tests.solver.outer.members import around_a_member, conditional, formula

BYSTANDERS = "".join(f"y{k}: 0.2 <= P(y{k + 1} | y{k}) <= 0.6\n" for k in range(300))


def conflict(text):
    network = parse(text)
    found = find_conflict(network, 30)
    return found and [network.sentences[number].label for number in found]


def test_a_linear_conflict_is_named_without_bystanders():
    text = "s1: 0.8 <= P(a) <= 0.9\ns2: 0.9 <= P(b | a) <= 1\ns3: 0.1 <= P(b) <= 0.5\n"
    assert conflict(BYSTANDERS + text + "s4: 0.1 <= P(y300) <= 0.7") == ["s1", "s2", "s3"]


def test_a_conflict_that_needs_the_markov_condition_is_proved():
    text = "s1: 0.4 <= P(a) <= 0.5\ns2: 0.4 <= P(b) <= 0.5\ns3: 0.3 <= P(a and b) <= 0.4"
    assert conflict(text) is None
    assert conflict(text + "; False\ns4: 0.1 <= P(c | a) <= 0.2") == ["s1", "s2", "s3"]


def test_a_conflict_that_needs_tightening_is_proved():
    # For independent atoms the square roots of these two probabilities sum to 1 at most.
    text = """
    s1: 0.24 <= P(c and !d) <= 1 ; False
    s2: {} <= P(d and !c) <= 1 ; False
    """
    assert conflict(text.format(0.27)) == ["s1", "s2"]
    assert conflict(text.format(0.25)) is None


@pytest.mark.parametrize(
    "text",
    [
        "s1: 0.1 <= P(a) <= 0.1\ns2: 0.9 <= P(!a) <= 0.9",
        "s1: 0.1 <= P(a) <= 0.1\ns2: 0.7 <= P(b) <= 0.7\ns3: 0.07 <= P(a and b) <= 0.07; False",
        "s1: 0.1 <= P(b | a) <= 0.2\ns2: 0.8 <= P(b | a) <= 0.9",
        "s1: 0.2 <= P(b | a and !a) <= 0.3\ns2: 1 <= P(a or !a) <= 1",
    ],
)
def test_networks_on_the_edge_of_consistency_are_not_refuted(text):
    assert conflict(text) is None


@pytest.mark.parametrize("event", ["a and !a", "a or !a"])
def test_a_sentence_can_conflict_alone(event):
    assert conflict(f"s0: 0.1 <= P(b) <= 0.2\ns1: 0.4 <= P({event}) <= 0.6") == ["s1"]


def test_certain_sentences_conflict():
    text = "s1: 1 <= P(a) <= 1\ns2: 1 <= P(c) <= 1\ns3: 1 <= P(b | a) <= 1\ns4: 0 <= P(b) <= 0"
    assert conflict(text) == ["s1", "s3", "s4"]


@pytest.mark.parametrize("cyclic", [False, True])
def test_nothing_false_is_proved_of_a_network_with_a_member(cyclic):
    for seed in range(20):
        rng = random.Random(seed)
        network, joint = around_a_member(rng, rng.randint(3, 6), cyclic)
        assert find_conflict(network, 0.05) is None, seed
        given = formula(rng, rng.sample(network.atoms, 3))
        if conditional(network, joint, given) > 0:
            assert not proves_impossible(network, parse_formula(given), 0.05), seed


@pytest.mark.parametrize(
    ("text", "given", "impossible"),
    [
        ("s1: 0.2 <= P(a) <= 0.3", "a and !a", True),
        ("s1: 1 <= P(a) <= 1", "!a", True),
        ("s1: 0 <= P(a and b) <= 0\ns2: 0.5 <= P(b | a) <= 1", "a", True),
        ("s1: 0.1 <= P(b | a) <= 0.2\ns2: 0.8 <= P(b | a) <= 0.9", "a and b", True),
        ("s1: 0.5 <= P(b | a) <= 1\ns2: 0.5 <= P(c | b) <= 1\ns3: 0 <= P(c) <= 0", "a", True),
        ("s1: 0 <= P(a) <= 1e-30", "a", False),
        ("s1: 0 <= P(a and b) <= 1e-30\ns2: 0.5 <= P(b | a) <= 1", "a", False),
        ("s1: 0 <= P(a) <= 0.5\ns2: 0 <= P(b | a) <= 0.5", "a and b", False),
    ],
)
def test_impossible_evidence_is_told_from_rare_evidence(text, given, impossible):
    assert proves_impossible(parse(text), parse_formula(given), 1) == impossible


def test_known_conflicts_are_proved_and_stand_alone(shared):
    cases = map(json.loads, (shared / "lcn/cases.jsonl").read_text().splitlines())
    shares = []
    for network in (parse(case["lcn"]) for case in cases if not case["consistent"]):
        sentences = tuple(network.sentences[number] for number in find_conflict(network, 30))
        assert find_conflict(Network(sentences), 30)
        shares.append(len(sentences) / len(network.sentences))
    assert np.median(shares) <= 0.5
