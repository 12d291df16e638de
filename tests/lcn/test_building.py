import numpy as np
import pytest

from credax import CredaxError
from credax.lcn import Formula, Network, graph, parse, parse_formula

A, B, C = map(Formula.atom, "abc")


def test_operators_build_the_formula_that_text_gives():
    assert parse_formula("a and b and !c") == A & B & ~C
    assert parse_formula("(a or b) xor !(b and c)") == (A | B) ^ ~(B & C)


def test_sentences_and_tables_build_the_network_that_text_gives():
    text = """
        .1 <= P(a) <= .2
        0 <= P(c | !a and !b) <= .5
        .1 <= P(c | !a and b) <= .6
        .2 <= P(c | a and !b) <= .7
        .3 <= P(c | a and b) <= .8
    """
    lower, upper = np.array([[0, 0.1], [0.2, 0.3]]), [0.5, 0.6, 0.7, 0.8]
    assert Network.from_tables({"a": ([], 0.1, 0.2), "c": (["a", "b"], lower, upper)}) == parse(
        text
    )
    built = Network.from_sentences([(A, None, 0.1, 0.2), ("c", ~A & ~B, 0, np.float32(0.5))])
    assert built.sentences == parse(text).sentences[:2]
    assert parse(built.to_text()) == built


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Formula.atom("a b"), "cannot name an atom"),
        (lambda: Formula.atom("OR"), "cannot name an atom"),
        (lambda: A & "b", "not str"),
        (lambda: Network.from_sentences([]), "at least one"),
        (lambda: Network.from_sentences([(A, 0.1, 0.2)]), r"s1 must be \(formula, given"),
        (lambda: Network.from_sentences([(A, None, 0.3, 0.2)]), "lower <= upper"),
        (lambda: Network.from_tables({"a": (["b"], 0.1, 0.2)}), "needs 2 rows of 1 number"),
        (lambda: Network.from_tables({"a": (["a"], [0, 0], [1, 1])}), "other variables"),
        (lambda: Network.from_tables({"a": (0.1, 0.2)}), r"\(parents, lower, upper\)"),
    ],
)
def test_a_mistake_is_named(build, cause):
    with pytest.raises(CredaxError, match=cause):
        build()


def test_evidence_splits_into_observations():
    found = parse_formula("a and !(b or !c) and (a xor b)").conjuncts()
    assert found == [(A, True), (B, False), (C, True), (A ^ B, True)]


def test_walks():
    parents = [(1,), (2,), (1,), (0, 2), ()]
    assert graph.components(parents) == [[1, 2], [0], [3], [4]]
    assert graph.ancestors([0], parents) == {0, 1, 2}
    assert graph.descendants(1, parents, graph.children_of(dict(enumerate(parents)))) == {0, 3}
    assert list(graph.islands([[3], [0], [4]], [(0, 1), (1, 3)])) == [[3, 1, 0], [], [4]]
    assert graph.has_loop([(), (0,), (0, 1)]) and not graph.has_loop([(), (), (0, 1), ()])
