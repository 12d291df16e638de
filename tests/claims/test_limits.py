"""Hostile text. Work that grew faster than its input would keep these tests from ever ending."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import credax
from credax.answers import extract_answer
from credax.claims import Candidate, build_graph
from credax.errors import CredaxError
from credax.plumbing import limits

PIECES = [
    *"9(){}[]*-$=%^/.,: \n\"'#xA",
    *("9^", "1e300", "0", "½", "²", "<<", ">>", r"\frac", r"\boxed{", r"\sqrt", r"\text{"),
    *("one ", " hundred", " million", " of ", " is ", "(A)", "The answer is ", '{"answer":'),
]


def graph_of(text, choices=None):
    return build_graph("What is 3 * 4?", choices, [Candidate("a", text)])


@pytest.mark.parametrize(
    "unit", ["9", "9^", "(", " ", "1,", r"\boxed{", '{"a":[', "The answer is ", "1 + 1 = 2. ", "x^"]
)
def test_a_loop_does_not_stall(unit):
    graph = graph_of(f"So {unit * (200_000 // len(unit))}\nThe answer is 12.")
    assert graph.answers == ("12",)
    assert len(graph.claims) <= 1


def test_a_megabyte_of_digits_is_no_answer():
    assert graph_of("9" * 1_000_000).answers == ()
    assert extract_answer("The answer is " + "9" * 1_000_000) is None


@pytest.mark.parametrize("expression", ["9^9^9^9", "9**9**9**9", "(" * 200 + "1 + 1" + ")" * 200])
def test_a_huge_or_deep_expression_is_not_evaluated(expression):
    graph = graph_of(f"So {expression} = 7. The answer is 7.")
    assert graph.answers == ("7",)
    assert [claim.arithmetic for claim in graph.claims] == [None]


@pytest.mark.parametrize("choices", [["cat", "dog"], ["1", "2"]])
def test_scale_words_do_not_build_a_huge_number(choices):
    graph = graph_of(f"It is 1{' trillion' * 450}. The answer is (A).", choices)
    assert graph.answers == ("A",)
    assert "ends_on_option" not in graph.readings[0].features


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_read_without_an_exception(text):
    assert graph_of(text, ["9", "x"]).answers in ((), ("A",), ("B",))
    assert graph_of(text).readings[0].answer == extract_answer(text)


def test_ten_agents_in_five_rounds_are_within_the_limits():
    assert limits.MAX_QUESTION_CLAIMS > 10 * 5 * 500
    steps = " ".join(f"Then {i} + 1 = {i + 1}." for i in range(500))
    candidates = [
        Candidate(f"agent {agent}", steps if agent == 0 else "So 0 + 1 = 1.", turn)
        for turn in range(5)
        for agent in range(10)
    ]
    assert len(build_graph("Count to 500.", None, candidates).claims) == 500


@pytest.mark.parametrize(
    ("candidates", "cause"),
    [
        ([Candidate("a", "x" * (limits.MAX_CHARACTERS + 1))], "agent 'a'.*characters in one reply"),
        ([Candidate("a", "x" * limits.MAX_CHARACTERS)] * 6, "characters on one question"),
        ([Candidate("a", "1")] * (limits.MAX_CANDIDATES + 1), "1,001 candidates"),
        ([Candidate(str(i), "1") for i in range(limits.MAX_AGENTS + 1)], "101 agents"),
        ([Candidate("a", "=" * (limits.MAX_EQUALS_SIGNS + 1))], "equals signs"),
        ([Candidate("a", "".join(f"{i}\n" for i in range(6000)))], "claims in one reply"),
        ([Candidate("a", "".join(f"{i}\n" for i in range(21_000)))], "sentences in one reply"),
    ],
)
def test_input_past_a_limit_is_refused(candidates, cause):
    with pytest.raises(CredaxError, match=cause):
        build_graph("?", None, candidates)


def test_a_loop_of_special_tokens_does_not_stall():
    assert graph_of("[INST]" * 200_000).answers == ()


def test_a_decision_names_the_agent_whose_reply_is_too_long():
    with pytest.raises(CredaxError, match=r"agent 'ada'.*characters in one reply"):
        credax.decide("?", {"ada": "x " * limits.MAX_CHARACTERS, "bo": "1"})
