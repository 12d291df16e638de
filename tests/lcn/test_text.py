import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.errors import CredaxError
from credax.lcn import Formula, Network, Sentence, load, parse, parse_formula

CLEAN = "s1: 0.3 <= P(a) <= 0.3\ns2: 0.1 <= P(b and !é | a or d) <= 1 ; False\n"
OPERATORS = ["and", "or", "xor", "nand", "nor", "xnor"]

formulas = st.recursive(
    st.sampled_from(["a", "b", "P", "x_1", "nota"]).map(Formula),
    lambda inner: (
        st.builds(Formula, st.just("not"), st.tuples(inner))
        | st.builds(
            Formula, st.sampled_from(OPERATORS), st.lists(inner, min_size=2, max_size=3).map(tuple)
        )
    ),
    max_leaves=8,
)
sentences = st.builds(
    Sentence,
    st.sampled_from(["s1", "my rule", "7"]),
    formulas,
    st.none() | formulas,
    st.floats(0, 0.5),
    st.floats(0.5, 1),
    st.booleans(),
)


@given(st.lists(sentences, min_size=1, max_size=4))
def test_text_and_pickle_round_trip(drawn):
    network = Network(tuple(drawn))
    assert parse(network.to_text()) == network
    assert pickle.loads(pickle.dumps(network)).parents == network.parents


@given(st.integers(0, len(CLEAN)), st.integers(0, 3), st.text("()|!<=;:.9aP \n≤\0", max_size=3))
def test_damaged_text_parses_or_gives_a_line_and_column(at, cut, junk):
    try:
        network = parse(CLEAN[:at] + junk + CLEAN[at + cut :])
    except CredaxError as error:
        assert re.match(r"line \d, column \d+: \w*", str(error))
    else:
        assert parse(network.to_text()) == network


@pytest.mark.parametrize(
    "text",
    [
        "P(a) = 0.3\nP(b AND NOT é | a OR d) >= .1; false",
        "\ufeff0.3 ≤ p (a) ≤ 3e-1;  # note\r\n\r\n1 ≥ P(b ∧ ¬é|(a ∨ d)) ≥ 0.1;False\r\n",
        "s1:0.3=P(a)\rs2 :\t0.1<=P(b&~é|a or d) ; FALSE",
    ],
)
def test_typed_variants_read_as_the_clean_text(text):
    assert parse(text).to_text() == CLEAN


@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be", "utf-32-le"],
)
def test_saved_variants_read_as_the_clean_text(tmp_path, encoding):
    (tmp_path / "a.lcn").write_bytes(CLEAN.replace("\n", "\r\n").encode(encoding))
    assert load(tmp_path / "a.lcn").to_text() == CLEAN


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s: 0.1 <= P(a and) <= 0.2", "column 18: expected an atom"),
        ("s: 0.1 <= P(a b) <= 0.2", "column 15: expected an operator"),
        ("s: 0.1 <= P(a | b | c) <= 0.2", "column 19: '|' only separates"),
        ("s: 0.1 <= P((a | b) and c) <= 0.2", "column 16: '|' only separates"),
        ("s: 0.5 <= P(a) <= 0.2", "column 4: the lower bound 0.5 is above"),
        ("s: 0,1 <= P(a) <= 0,2", "column 5: write a probability with a decimal point"),
        ("s: 0.1 <= P(a) <= 20", "column 19: '20' is not between 0 and 1"),
        ("s: 0.1 < P(a) < 0.2", "column 8: expected '<='"),
        ("s: 0.1 <= P(a) >= 0.2", "column 16: expected both comparisons"),
        ("s: nan <= P(a) <= 0.2", "column 4: expected a number"),
        ("s: 0.1 <= P(a <= 0.2", "column 21: expected ')'"),
        ("P(a | True) = 0.5", "column 7: there is no constant 'True'"),
        ("P(a)", "column 5: expected '<='"),
        ("P(a) = 0.1 ; maybe", "column 14: expected '; True'"),
    ],
)
def test_errors_give_line_column_and_cause(line, message):
    with pytest.raises(CredaxError, match=re.escape(f"line 2, {message}")):
        parse(f"# comment\n{line}")


@pytest.mark.parametrize(
    "text",
    ["(" * 5000 + "a" + ")" * 5000, "!" * 5000 + "a", "a nor a xnor a or a and (" * 999 + "a"],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(CredaxError, match="nested more than 100"):
        parse_formula(text)


def test_a_long_flat_formula_is_not_nesting():
    assert len(parse_formula(" or ".join(f"x{i}" for i in range(5000))).atoms) == 5000


def test_operators_bind_in_the_documented_order():
    assert parse_formula("a nor b xnor c / d or e ^ f & !g") == parse_formula(
        "a nor (b xnor (c nand (d or (e xor (f and (not g))))))"
    )
    assert parse_formula("a nand b nand c").truth("abc").tolist() == [1, 1, 1, 1, 0, 0, 0, 1]


def test_descendants_stop_at_parents_and_the_flag_uncouples():
    ring = parse("P(b|a)=.5\nP(c|b)=.5\nP(a|c)=.5\nP(d|c)=.5\nP(e or f|d)=.5;False")
    assert ("a", ("d", "e", "f"), ("c",)) in ring.independences()
    assert ring.parents["e"] == ("d",)
    assert parse("P(e or f|d)=.5").parents["e"] == ("d", "f")


def test_markov_condition_matches_the_reference_cases(shared):
    cases = map(json.loads, (shared / "lcn/cases.jsonl").read_text().splitlines())
    for case in (case for case in cases if "independences" in case):
        found = [
            [x, sorted(rest), sorted(given)]
            for x, rest, given in parse(case["lcn"]).independences()
        ]
        assert sorted(found) == sorted(case["independences"])
