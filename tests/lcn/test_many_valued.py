import pickle
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.errors import CredaxError
from credax.lcn import Network, parse

CLEAN = """\
Season in {summer, winter}
Sky in {sun, 5-12, "a b"}
s1: 0.1 <= P(Sky=5-12 or Wet | !Season=summer) <= 0.3 ; False
v1: P(Sky | Season=summer) in {(0.8, 0.2, 0), (0.5, 0.25, 0.25)}
"""
words = st.text("ab1 _=<>#|:,(){}!/-.é'", min_size=1, max_size=4) | st.sampled_from(["or", "in"])


@given(st.lists(words, min_size=2, max_size=2, unique=True), st.data())
def test_any_names_and_tables_survive_text_and_pickle(names, data):
    values = {x: data.draw(st.lists(words, min_size=1, max_size=3, unique=True)) for x in names}
    (cause, effect), sizes = names, [len(each) for each in values.values()]
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    tables = {
        cause: ([], *np.sort(rng.random((2, sizes[0])), 0)),
        effect: ([cause], rng.dirichlet(np.ones(sizes[1]), (sizes[0], 2))),
        "Wet": ([effect], *np.sort(rng.random((2, sizes[1])), 0)),
    }
    network = Network.from_tables(tables, values)
    assert network.parents == {cause: (), effect: (cause,), "Wet": (effect,)}
    assert parse(network.to_text()) == network == pickle.loads(pickle.dumps(network))


@given(st.integers(0, len(CLEAN)), st.integers(0, 3), st.text('(){}|!=,:"#.9aP \n', max_size=3))
def test_damaged_text_parses_or_gives_a_line_and_column(at, cut, junk):
    try:
        network = parse(CLEAN[:at] + junk + CLEAN[at + cut :])
    except CredaxError as error:
        assert re.match(r"line \d, column \d+: ", str(error))
    else:
        assert parse(network.to_text()) == network


def test_typed_variants_read_as_the_clean_text():
    text = """
        .1 <= P("Sky" == 5-12 or Wet | Season != summer) <= .3; false  # a "note"
        p(Sky|Season = "summer") ∈ { (.8,.2,0) , (.5,.25,.25) };
        Season IN{summer,winter}
        Sky ∈ { sun , "5-12", "a b" }  # a note: P(x)
    """
    assert parse(text).to_text() == CLEAN


def test_the_graph_and_the_atoms_speak_of_variables():
    network = parse(CLEAN)
    assert network.values == {
        "Season": ("summer", "winter"),
        "Sky": ("sun", "5-12", "a b"),
        "Wet": (False, True),
    }
    assert network.atoms[-3:] == ("Sky=5-12", 'Sky="a b"', "Wet")
    assert network.parents["Sky"] == network.parents["Wet"] == ("Season",)
    assert ("Sky", ("Wet",), ("Season",)) in network.independences()
    assert network.with_bounds([0], [1]).vertex_lists == network.vertex_lists
    built = Network.from_sentences([("A=1", "B", 0.1, 0.2)], {"A": range(3)})
    assert built == parse("A in {0, 1, 2}\n.1 <= P(A=1 | B) <= .2")


def test_a_label_that_looks_like_a_declaration_is_a_label():
    assert parse('x in {1, 2}: P(a) = 0.5\n5" pipe: P(b) = 1 # or 6"').atoms == ("a", "b")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("P(Sky=fog) = 0.1", "column 3: Sky has no value 'fog'; its values are sun, 5-12"),
        ("P(Wet | Sky) = 0.1", "column 9: Sky needs a value"),
        ("P(Sea=calm) = 0.1", "column 3: Sea has no declared values"),
        ("Sky in {a}", "column 1: Sky is declared twice"),
        ("Sea in {a, b, a}", "Sea has the value 'a' twice"),
        ("Sea in {a b}", "column 11: expected ',' or '}'"),
        ("Sea in {}", "column 9: expected a value"),
        ("P(Season) in {(0.5, 0.6)}", "column 15: the probabilities sum to 1.1"),
        ("P(Season) in {(1.5, -0.5)}", "1.5 is not between 0 and 1"),
        ("P(Season) in {(0.5, 0.25, 0.25)}", "each vertex needs 2 numbers"),
        ("P(Season=winter) in {(1, 0)}", "vertices are for all the values"),
        ("P(Sky) in {(1, 0, 0)}", "one value of each parent of Sky (Season)"),
        ("P(Sky | Season=summer) in {(1, 0, 0)}", "two lists of vertices"),
        ("P(Wet | Season=winter) in {(1, 0)}", "vertices need the values of Wet"),
    ],
)
def test_errors_give_line_and_cause(line, message):
    with pytest.raises(CredaxError, match=rf"line 5, .*{re.escape(message)}"):
        parse(CLEAN + line)


@pytest.mark.parametrize(
    ("tables", "values", "cause"),
    [
        ({"A": ([], [0, 0], [1, 1])}, {"A": "xy"}, "a list of its values"),
        ({"A": ([], [0, 0], [1, 1])}, {"A": range(3)}, "1 row of 3"),
        ({"A": (["B"], np.zeros((3, 2)), np.ones((3, 2)))}, {"A": range(3)}, r"shape \(3, 2\)"),
        ({"A": ([], [[0.5, 0.5]])}, {"A": range(2)}, "each a list of vertices"),
        ({"A": (0.1, 0.2)}, {"A": range(2)}, r"\(parents, vertices\)"),
        ({"A": ([], [0], [1])}, {"A": range(300)}, "1 to 256"),
    ],
)
def test_a_mistake_in_python_is_named(tables, values, cause):
    with pytest.raises(CredaxError, match=cause):
        Network.from_tables(tables, values)
