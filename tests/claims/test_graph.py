import json
from collections import Counter
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.answers import Found, extract_answer, normalise_gold
from credax.claims import (
    CANDIDATE_FEATURES,
    CLAIM_FEATURES,
    Candidate,
    Edge,
    build_graph,
)

APPLES = "Ann buys 3 bags of 4 apples, then 2 more. How many apples has she?"
RIGHT = "The bags hold 3 * 4 = 12 apples. In all Ann has 12 + 2 = 14 apples. The answer is 14."
REWORDED = "First, 4 x 3 = 12, and then 2 + 12 = 14.\n#### 14"
BROKEN = RIGHT.replace("3 * 4 = 12", "3 * 4 = 13")
WRONG = "In all Ann has 3 + 4 + 2 = 9 apples. The answer is 9."


def graph_of(*texts, question=APPLES, choices=None):
    candidates = [Candidate(f"agent {i}", text) for i, text in enumerate(texts)]
    return build_graph(question, choices, candidates)


def quoted(reading):
    return [reading.text[start:end] for _, start, end in reading.mentions]


def test_one_calculation_in_two_wordings_is_one_claim():
    graph = graph_of(RIGHT, REWORDED, WRONG)
    assert graph.answers == ("14", "9")
    assert [[m.claim for m in r.mentions] for r in graph.readings] == [[0, 1], [0, 1], [2]]
    assert quoted(graph.readings[1]) == ["First, 4 x 3 = 12", "2 + 12 = 14."]
    assert graph.edges == (Edge(0, 1, "support"), Edge(1, 2, "contradict"))
    assert graph.readings[0].agreement == {"agent 1": 1.0, "agent 2": 0.0}
    assert graph.claims[2].agreement == {"agent 0": 0.0, "agent 1": 0.0, "agent 2": 1.0}


def test_a_broken_step_is_a_claim_of_its_own():
    graph = graph_of(RIGHT, BROKEN)
    assert [claim.arithmetic for claim in graph.claims] == [True, True, False]
    assert graph.claims[2].text == "The bags hold 3 * 4 = 13 apples."
    assert graph.claims[2].features["failed_arithmetic"] == 1
    assert [r.features.get("failed_arithmetic", 0) for r in graph.readings] == [0, 1]
    assert [edge for edge in graph.edges if edge.target == 2] == [Edge(0, 2, "contradict")]


SAYINGS = [RIGHT, REWORDED, BROKEN, WRONG, "14", "In all Ann has 12 + 3 = 15 apples. So 15."]


@given(st.lists(st.sampled_from(SAYINGS), min_size=2, max_size=6), st.randoms())
def test_the_order_of_replies_changes_no_claim_edge_or_feature(texts, random):
    candidates = [Candidate(f"agent {i}", text) for i, text in enumerate(texts)]
    order = random.sample(range(len(texts)), len(texts))
    graph = build_graph(APPLES, None, candidates)
    shuffled = build_graph(APPLES, None, [candidates[at] for at in order])
    assert (shuffled.claims, shuffled.edges) == (graph.claims, graph.edges)
    assert list(shuffled.readings) == [graph.readings[at] for at in order]


def test_a_claim_counts_against_its_rival_only_if_it_stands_better():
    def relations(*texts):
        return [edge.relation for edge in graph_of(*texts).arrows()]

    assert "contradict" in [edge.relation for edge in graph_of(WRONG, RIGHT).edges]
    assert relations(WRONG, RIGHT) == relations(WRONG, RIGHT, RIGHT) == ["support"]
    assert relations(WRONG, RIGHT, REWORDED) == ["support", "contradict"]
    assert "contradict" in relations(BROKEN, RIGHT)


def test_a_set_of_options_has_no_features_of_one_option():
    candidates = [Candidate("a", "Mars orbits the sun. So does Venus. The answer is A, C.")]
    answers = [Found("A, C", "announced")]
    graph = build_graph("Planets?", ["Mars", "Moon", "Venus"], candidates, answers=answers)
    assert graph.answers == ("A, C",)
    assert [name for name in graph.readings[0].features if "option" in name] == []


def test_a_quoted_mistake_is_not_held_against_the_quoter():
    graph = graph_of(f"Agent 2 wrote 3 * 4 = 13. {RIGHT}")
    assert [claim.arithmetic for claim in graph.claims] == [True, True]


def test_a_later_restatement_refines():
    again = "In all Ann has 3 * 4 + 2 = 14 apples. The answer is 14."
    graph = build_graph(APPLES, None, [Candidate("a", RIGHT), Candidate("a", again, round=1)])
    assert Edge(1, 2, "refine") in graph.edges
    assert graph.readings[1].features["round"] > 0


def test_a_quantity_derived_in_words_is_a_claim():
    graph = graph_of("Ann has 3 bags. Multiplying 3 by 4 gives 12. Then 12 + 2 = 14.")
    assert quoted(graph.readings[0]) == ["Multiplying 3 by 4 gives 12.", "Then 12 + 2 = 14."]
    assert graph.edges == (Edge(0, 1, "support"),)


def test_prose_merges_when_it_agrees_and_contradicts_when_it_denies():
    graph = graph_of(
        "Let's think. Whales breathe air with lungs. The answer is (A).",
        "A whale does breathe air, with its lungs. The answer is (A).",
        "Whales do not breathe air with lungs. The answer is (B).",
        question="What is a whale?",
        choices=["an animal with lungs", "a fish"],
    )
    assert [[m.claim for m in r.mentions] for r in graph.readings] == [[0], [0], [1]]
    assert graph.edges == (Edge(0, 1, "contradict"),)
    assert graph.claims[0].agreement["agent 2"] == 0
    first, _, third = (r.features.get("option_matches_words", 0) for r in graph.readings)
    assert first > 0 > third


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        ("unused_numbers", "She has 3 * 4 = 12 apples. The answer is 12."),
        ("dead_end", "She has 3 * 4 = 12 apples, or 3 + 4 + 2 = 9. The answer is 9."),
        ("odd_answer", "She has 3 / 4 + 2 = 2.75 apples. The answer is 2.75."),
        ("unsupported_answer", "She has 3 * 4 = 12 apples. The answer is 15."),
        ("hedging", f"I assume that the bags are full. {RIGHT}"),
    ],
)
def test_a_flaw_sets_its_feature(feature, text):
    sound, flawed = graph_of(RIGHT, text).readings
    assert feature not in sound.features
    assert flawed.features[feature] > 0


def test_an_option_is_compared_with_the_last_result():
    texts = ("3 * 4 + 2 = 14. The answer is (B).", "3 * 4 + 2 = 14. The answer is (A).")
    readings = graph_of(*texts, choices=["9", "14 apples"]).readings
    assert [r.features.get("option_matches_result", 0) for r in readings] == [1, 0]


def test_replies_without_content_make_an_empty_graph():
    assert graph_of().readings == ()
    graph = graph_of("", "</s>")
    assert (graph.answers, graph.claims) == ((), ())
    assert graph.readings[0].agreement == {"agent 1": 0.0}


@cache
def records(shared, pool):
    with (shared / "pools" / f"{pool}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@pytest.mark.parametrize("pool", ["gsm8k_zeroeval", "gsm8k_openai", "mmlupro_six"])
def test_real_graphs_keep_the_contract(shared, pool):
    for record in records(shared, pool)[::20]:
        candidates = [Candidate(**each) for each in record["candidates"]]
        graph = build_graph(record["question"], record.get("choices"), candidates)
        assert all(edge.source < edge.target for edge in graph.edges)
        assert max(Counter(edge.target for edge in graph.edges).values(), default=0) <= 4
        for reading in graph.readings:
            claims = [mention.claim for mention in reading.mentions]
            assert len(claims) == len(set(claims))
            assert all(0 <= start < end <= len(reading.text) for _, start, end in reading.mentions)
            assert reading.features.keys() <= set(CANDIDATE_FEATURES)
        assert all(claim.features.keys() <= set(CLAIM_FEATURES) for claim in graph.claims)
        for item in (*graph.readings, *graph.claims):
            assert all(0 <= value <= 1 for value in item.agreement.values())
            assert all(abs(value) <= 1 for value in item.features.values())


def test_the_vote_over_real_replies_is_as_accurate_as_known(shared):
    credit = []
    for record in records(shared, "gsm8k_zeroeval"):
        votes = Counter(extract_answer(each["text"]) for each in record["candidates"])
        del votes[None]
        leaders = [answer for answer in votes if votes[answer] == max(votes.values())]
        credit.append((normalise_gold(record["gold"]) in leaders) / len(leaders))
    assert sum(credit) / len(credit) >= 0.922
