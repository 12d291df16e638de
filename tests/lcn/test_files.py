import gzip
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.lcn import load, parse
from credax.lcn.table_files import parse_bif, parse_uai

BIF = """\
network garden { }
variable Sky { type discrete [ 3 ] { sun, <5mm, >=5mm }; }
variable Hose { type discrete [ 2 ] { on, off }; }
variable Lawn { type discrete [ 2 ] { wet, dry }; }
probability ( Sky ) { table 0.5, 0.3, 0.2; }
probability ( Hose ) { table 0.1, 0.9; }
probability ( Lawn | Sky, Hose ) {
  (sun, on) 0.8, 0.2;
  (<5mm, on) 0.9, 0.1;
  (>=5mm, on) 1, 0;
  (sun, off) 0, 1;
  (<5mm, off) 0.6, 0.4;
  (>=5mm, off) 1, 0;
}
"""
UAI = """\
V-CREDAL
3
2 3 2
3
1 0
1 1
3 0 1 2
4  0.2 0.8  0.4 0.6
3  0.5 0.25 0.25
2  0.0 1.0
2  0.1 0.9
2  0.2 0.8
2  0.3 0.7
2  0.4 0.6
2  0.5 0.5
"""


def loaded(folder, name, text, **options):
    (folder / name).write_text(text, encoding="utf-8")
    return load(folder / name, **options)


def test_a_bif_file_answers_in_its_own_names(tmp_path):
    found = credax.bounds(loaded(tmp_path, "a.bif", BIF), "Sky=>=5mm", "Lawn=wet")
    assert (found.lower, found.upper) == pytest.approx([0.2 / (0.04 + 0.189 + 0.2)] * 2)
    assert found.proved


@pytest.mark.parametrize(
    "table",
    [
        'probability ("Lawn" "Sky" "Hose") { table .8 0 .9 .6 1 1  .2 1 .1 .4 0 0; }',
        """PROBABILITY(Lawn|Sky,Hose){ /* no rain: */ (sun off) 0 1; default 1 0; // a note
           property "a; b" at http://x; (sun,on) 8e-1,.2; (<5mm,on) .9,.1; (<5mm,off) .6,.4; }""",
    ],
)
def test_other_spellings_of_a_bif_table(table):
    assert parse_bif(BIF.partition("probability ( Lawn")[0] + table, "") == parse_bif(BIF, "")


def test_names_with_spaces_and_rounded_rows():
    text = "variable sea-state { type discrete [3] { calm, very rough, or }; }"
    network = parse_bif(text + "probability (sea-state) { table .333, .333, .333; }", "")
    assert network.atoms[1] == '"sea-state"="very rough"'
    assert network.lower == pytest.approx([1 / 3] * 3, abs=1e-12)


def test_the_suffix_names_the_format_in_any_case_and_zipped(tmp_path):
    (tmp_path / "A.BIF.gz").write_bytes(gzip.compress(BIF.replace("\n", "\r\n").encode("utf-16")))
    assert load(tmp_path / "A.BIF.gz") == parse_bif(BIF, "")


def test_v_credal_rows_come_in_cremas_order():
    network = parse_uai(UAI, "")
    assert network.vertex_lists[0].vertices == ((0.2, 0.8), (0.4, 0.6))
    in_file = sorted(network.vertex_lists[2:], key=lambda row: row.vertices)
    settings = ["".join(re.findall(r"=(\d)", str(row.given))) for row in in_file]
    assert settings == ["00", "11", "10", "02", "01", "12"]


def test_a_bayes_file_with_the_child_slowest_is_refused_with_the_cause():
    with pytest.raises(CredaxError, match=r"sum to 1\.7.*from pgmpy"):
        parse_uai("BAYES 2 2 2 2 1 0 2 0 1 2 .5 .5 4 .9 .8 .1 .2", "")


def test_a_bayes_file_has_the_last_parent_fastest():
    text = "BAYES 3 2 2 2 3 1 0 1 1 3 0 1 2 2 .5 .5 2 .5 .5 8 .1 .9 .2 .8 .3 .7 .4 .6"
    assert "0.2 <= P(X2=0 | X0=0 and X1=1) <= 0.2" in parse_uai(text, "").to_text()


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (BIF, "[ 3 ]", "[ 4 ]", "2: expected 4 values of Sky, found 3"),
        (BIF, "variable Hose", "variable Sky", "3: Sky is declared twice"),
        (BIF, "off }; }", "off }; note }", "3: expected 'property' or '}', found 'note'"),
        (BIF, "0.5, 0.3, 0.2", "0.5, 0.3, 0.3", "5: the probabilities sum to 1.1"),
        (BIF, "0.1, 0.9;", "0,1, 0,9;", "6: expected 2 probabilities of Hose, found 4"),
        (BIF, "0.1, 0.9;", "nan, 0.9;", "6: expected a probability or ';', found 'nan'"),
        (BIF, "probability ( Hose ) { table 0.1, 0.9; }", "", "3: Hose has no table"),
        (BIF, "( Hose ) { table", "( Hose | Lawn ) { default", "7: the parents of Hose, Lawn form"),
        (BIF, "| Sky,", "| Sea,", "7: the variable 'Sea' is not declared"),
        (BIF, "Lawn | Sky,", "Lawn, Sky |", "7: a table has one variable before"),
        (BIF, "(sun, off) 0, 1;", "", "7: Lawn lacks the row (sun, off)"),
        (BIF, "(sun, off)", "(sun, on)", "11: Lawn has the row (sun, on) twice"),
        (BIF, "(sun, off)", "(fog, off)", "11: Sky has no value 'fog'"),
        (
            BIF,
            "1, 0;\n}",
            "1, 0;",
            "13: expected '(', 'table', one 'default' or '}', found the end",
        ),
        (UAI, "V-CREDAL", "H-CREDAL", "1: expected V-CREDAL or BAYES"),
        (UAI, "2 3 2", "2 999999999 2", "3: expected the number of values of X1 (1 to 256)"),
        (UAI, "1 1\n", "1 0\n", "6: X0 has two tables"),
        (UAI, "1 1\n", "2 2 1\n", "7: the parents of X1, X2 form a cycle"),
        (UAI, "3 0 1 2", "3 0 1 3", "7: expected a variable (0 to 2), found '3'"),
        (UAI, "4  0.2", "3  0.2", "8: X0 has 2 values, so 3 numbers"),
        (UAI, "0.3 0.7", "0.3 0.8", "13: the probabilities sum to 1.1"),
        (UAI, "2  0.5 0.5\n", "", "14: expected the count of numbers in a row of X2"),
        (UAI, "0.5 0.5\n", "0.5 0.5\n2 0 1", "16: expected the end of the file"),
    ],
    ids=lambda value: value[:12],
)
def test_a_malformed_file_gets_its_line_and_cause(text, old, new, message):
    reader = parse_bif if text is BIF else parse_uai
    with pytest.raises(CredaxError, match=re.escape(f"file, line {message}")):
        reader(text.replace(old, new), "file")


@pytest.mark.parametrize(
    ("reader", "text"), [(parse_bif, BIF), (parse_uai, UAI)], ids=["bif", "uai"]
)
@pytest.mark.filterwarnings("ignore:.*rounded to two decimals")
@given(st.integers(0, len(BIF)), st.integers(0, 9), st.text('(){}|,;"/*.-09a \n', max_size=3))
def test_a_damaged_file_parses_or_gives_a_line(reader, text, at, cut, junk):
    at %= len(text)
    try:
        network = reader(text[:at] + junk + text[at + cut :], "file")
    except CredaxError as error:
        assert re.match(r"file, line \d+: ", str(error))
    else:
        assert parse(network.to_text()) == network


PYAGRUM = """\
BAYES
3
2 3 2
3
1 0   # Season
1 1   # Day
3 0 1 2   # Busy
2  0.7 0.3
3  0.6 0.3 0.1
12  0.9 0.1  0.95 0.05  0.1 0.9  0.6 0.4  0.4 0.6  0.8 0.2
"""


def test_pyagrums_uai_files_have_the_first_parent_fastest():
    with pytest.warns(CredaxWarning, match="line 5: read as pyAgrum writes it"):
        network = parse_uai(PYAGRUM.replace("\n", "\r\n"), "")
    assert credax.bounds(network, "X2=1").lower == pytest.approx(0.324)
    plain = parse_uai(PYAGRUM.replace("   # Day", ""), "")
    assert credax.bounds(plain, "X2=1").lower == pytest.approx(0.2475)
    with pytest.raises(CredaxError, match="the mark of pyAgrum"):
        parse_uai(PYAGRUM.replace("   #", " #"), "")


@pytest.mark.parametrize(
    "states", [("(0,10]", "(10,Inf)"), ("[-1.5, 2)", "[2,3]"), ("low(kW)", "high (kW)")]
)
def test_a_state_may_hold_brackets(states):
    text = BIF.replace("on, off", ", ".join(states))
    network = parse_bif(re.sub(r", (on|off)\)", lambda m: f", {states[m[1] == 'off']})", text), "")
    assert network.values["Hose"] == states
    assert credax.bounds(network, "Lawn=wet", f'Hose="{states[1]}"').lower == pytest.approx(0.38)


def test_rows_rounded_to_two_decimals_are_rescaled_with_one_notice():
    text = BIF.replace("0.5, 0.3, 0.2", ".33, .33, .33").replace("0.1, 0.9;", ".13, .88;")
    with pytest.warns(CredaxWarning, match="line 5: the probabilities sum to 0.99") as notices:
        network = parse_bif(text, "")
    assert len(notices) == 1
    assert network.lower[:4] == pytest.approx([1 / 3, 1 / 3, 1 / 3, 13 / 101])
    for row in (".33, .33, .32", ".331, .33, .33"):
        with pytest.raises(CredaxError, match="not to 1"):
            parse_bif(BIF.replace("0.5, 0.3, 0.2", row), "")


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.net", "% by hand\nnet\n{\n}\nnode A { states = (a b); }", "Hugin's .net"),
        ("a.bif", '<?xml version="1.0"?>\n<BIF VERSION="0.3">', "XMLBIF"),
        ("a.xdsl", '<?xml version="1.0"?><smile version="1.0">', "GeNIe's XDSL"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, named):
    with pytest.raises(CredaxError, match=f"is {named}, which credax cannot read"):
        loaded(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.lcn", "P(a) = 0.5" + "\n" * 2_000_000, "more than 1,100,000 lines"),
        ("a.lcn", f"P({' or '.join(f'a{k}' for k in range(9000))}) = 1", "line 1.*250,000 arrows"),
        ("a.bif", "network " + "/* " * 20_000, r"expected a name or '{', found '/\*'"),
        ("a.bif", " " * 32_000_001, "32,000,000 characters"),
    ],
    ids=["lines", "arrows", "comments", "characters"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, text, message):
    with pytest.raises(CredaxError, match=message):
        loaded(tmp_path, name, text)


@pytest.mark.parametrize(("count", "limit"), [(15, "20,000"), (40, "1,000,000")])
def test_a_default_row_cannot_fill_a_huge_table(count, limit):
    names = [f"V{k}" for k in range(count)]
    text = "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in names)
    with pytest.raises(CredaxError, match=f"more than {limit} entries"):
        parse_bif(f"{text} probability ({' '.join(names)}) {{ default 1 0; }}", "")


@pytest.mark.parametrize(
    ("name", "text", "query", "expected"),
    [
        ("a.bif", BIF, "Sky=sun or Sky=<5mm", (0.72, 0.82)),
        ("a.uai", UAI, "X0=0", (0.18, 0.46)),
        ("a.lcn", "0.2 <= P(a) <= 0.4", "a", (0.18, 0.46)),
    ],
    ids=["bif", "uai", "lcn"],
)
def test_contamination_frees_a_share_of_each_row(tmp_path, name, text, query, expected):
    found = credax.bounds(loaded(tmp_path, name, text, contamination=0.1), query)
    assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-6)


def test_contamination_that_has_no_meaning_is_refused(tmp_path):
    for share in (-0.1, 5, float("nan"), "0.1"):
        with pytest.raises(CredaxError, match="from 0 to 1"):
            loaded(tmp_path, "a.bif", BIF, contamination=share)
    with pytest.raises(CredaxError, match="one probability for each value"):
        loaded(tmp_path, "a.lcn", "A in {x, y, z}\nP(A=x) = 0.3", contamination=0.1)


def test_a_file_that_pyagrum_wrote_has_its_posteriors(tmp_path):
    pyagrum = pytest.importorskip("pyagrum")

    pyagrum.initRandom(1)
    peer = pyagrum.fastBN("A[3]->B{p|q|r|s}->D[3]<-C[2]<-A;B->E[5]<-D")
    pyagrum.saveBN(peer, str(tmp_path / "a.bif"))
    network = load(tmp_path / "a.bif")
    found = credax.bounds_many([(network, f"B={value}", "E=3 and C=0") for value in "pqrs"])
    expected = pyagrum.getPosterior(peer, target="B", evs={"E": 3, "C": 0}).toarray()
    assert np.array([found.lower, found.upper]) == pytest.approx(np.array([expected] * 2), abs=1e-5)


def test_a_uai_file_that_pyagrum_wrote_has_its_marginals(tmp_path):
    pyagrum = pytest.importorskip("pyagrum")

    pyagrum.initRandom(1)
    peer = pyagrum.fastBN("D[2]<-C[3]<-B[4];A[2]->C;A->D;B->D")
    pyagrum.saveBN(peer, str(tmp_path / "a.uai"))
    with pytest.warns(CredaxWarning, match="pyAgrum"):
        network = load(tmp_path / "a.uai")
    found = credax.bounds(network, f"X{peer.idFromName('D')}=1")
    assert found.lower == pytest.approx(pyagrum.getPosterior(peer, target="D")[1], abs=1e-5)
