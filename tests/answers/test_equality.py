import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.answers import KINDS, AnswerForm, extract_answer, normalise_gold, same_answer
from credax.claims import Candidate, build_graph, candidate_answers
from credax.errors import CredaxError

# The answers of one line are the same, and differ from those of every other line.
FORMULAS = [
    [r"\frac{1}{\sqrt2}", "√2/2", "2^(-1/2)", r"\sin 45^\circ", r"\cos\frac{\pi}{4}"],
    ["0.707"],
    ["2", r"\sqrt[3]{8}", r"\sqrt[4]{16}",
     r"\log_2 4", "|-2|", r"\lfloor 2.5 \rfloor", r"\{2\}", "x = 2", "2.0"],
    ["-2", r"\sqrt[3]{-8}", "2i^2"],
    ["120", "5!", r"\binom{10}{3}", r"120^\circ"],
    ["0", r"\sin\pi", r"e^{i\pi}+1"],
    [r"2\ln 3", "ln(9)", r"\ln 9"],
    [r"2\ln 5"],
    [r"2\log 3"],
    [r"\frac{3\pi}{2}", "1.5π", "3*pi/2", r"\dfrac32\pi"],
    [r"1\frac{1}{2}+\sqrt3", "√3 + 1.5"],
    ["(x+1)^2", "x² + 2x + 1", "x**2 + 2*x + 1", r"1+x\left(2+x\right)"],
    ["(y+1)^2"],
    ["(X+1)^2"],
    [r"\frac{x^2-1}{x-1}", "x+1"],
    ["|x|", r"\sqrt{x^2}", "abs(x)"],
    ["x", "2x/2"],
    ["|x-5|"],
    ["5-x"],
    ["2xy", "2 y x", r"2x\cdot y"],
    ["2|xy|"],
    [r"\sin 2x", "2 sin(x) cos(x)", r"2\sin x\cos x"],
    [r"\sin^2 x", "1 - cos(x)^2"],
    [r"\sin x^2"],
    ["f(2)+f(3)", "f(3)+f(2)"],
    ["f(5)"],
    ["a_1+a_2", "a_{2}+a_{1}"],
    ["2^{n+1}", r"2\cdot 2^n"],
    ["10^{90}+x"],
    ["10^{90}+x+1"],
    ["2^{2005}", "2**2005"],
    ["2^{2005}+1", "1+2^{2005}"],
    ["x^2+y^2=25", "y^2 = 25 - x^2", "2x^2+2y^2-50=0"],
    ["x^2-y^2=25"],
    ["25"],
    ["y = 3x - 1", "3x - y = 1", "3x-1"],
    ["x+y<3", "3>y+x", "-x-y>-3"],
    ["x+y>3"],
    [r"x+y\le 3", "x + y <= 3"],
    ["(1,2)", r"\left( 1, \frac42 \right)", "1 < x < 2", "x=1, y=2", "y=2, x=1"],
    ["(2,1)"],
    ["[1,2)", r"1 \leq x < 2", r"x \in [1, 2)"],
    ["[1, 2]"],
    [r"[3,\infty)", "x ≥ 3", "[3, inf)"],
    [r"(-\infty,0)\cup(1,\infty)", "(1, ∞) U (-∞, 0)", r"x<0 \text{ or } x>1"],
    [r"(0,5)", r"x>0 \text{ and } x<5"],
    [r"\mathbb{R}", r"(-\infty, \infty)"],
    [r"\infty", "∞", "infinity"],
    [r"-\infty"],
    [r"\emptyset", "∅", r"\{\}"],
    ["3, -3", r"\pm 3", "±3", r"\{-3, 3\}", "{3, -3}", "x = 3 or x = -3"],
    [r"\frac{1\pm\sqrt5}{2}", "(1-√5)/2, (1+√5)/2"],
    ["(1,2), (3,4)", r"\{(3,4),(1,2)\}", "(3, 4) and (1, 2)"],
    [r"\begin{pmatrix}1&2\\3&4\end{pmatrix}", r"\begin{bmatrix} 1 & 2 \\ 3 & 4 \\ \end{bmatrix}",
     "[[1, 2], [3, 4]]"],
    [r"\begin{pmatrix}1&3\\2&4\end{pmatrix}"],
    [r"\begin{pmatrix} -1/3 \\ x \end{pmatrix}", r"\begin{bmatrix}-\frac13\\x\end{bmatrix}"],
    ["101_2", "101_{2}", "101₂"],
    ["101_3"],
    [r"\pi r^2", "πr²"],
    ["3.5", r"3\frac12"],
    [r"\varphi+1", "1+φ"],
    ["ab", "a*b"],
    ["2024-03-05"],
    ["2024-05-03"],
    ["3:30"],
    ["1:10"],
    ["east", r"\text{East}"],
    ["seat"],
]  # fmt: skip
LITERALS = [
    ["'a'", '"a"', "a"],
    ["'A'"],
    ["'a '"],
    ["b'a'"],
    ["1", "1.0"],
    ["'1'"],
    ["True", "true"],
    ["None", "null"],
    ["[1, 2]", "[1,2,]"],
    ["(1, 2)", "1, 2"],
    ["[2, 1]"],
    ["{1, 2}", "{2, 1}"],
    ["{'a': [None], 'b': 2}", '{"b": 2, "a": [null]}'],
    ["{}"],
    ["set()"],
    [r"'\d'", r"'\\d'"],
]
TEXTS = [
    ["São Paulo", "sao paulo.", "**Sao Paulo**"],
    ["The Beatles", "Beatles"],
    ["sang-froid", "Sangfroid"],
    ["Rock & Roll", "rock and roll"],
    ["yes", "True"],
    ["York"],
    ["New York"],
    ["C++"],
    ["C#"],
    ["Hepatitis A virus"],
    ["Hepatitis virus"],
    ["Apollo 11"],
    ["Apollo 13"],
    ["12 Angry Men"],
    ["12", "twelve"],
]


@pytest.mark.parametrize(
    ("kind", "groups"),
    [
        ("maths", FORMULAS),
        ("auto", FORMULAS),
        ("literal", LITERALS),
        ("text", TEXTS),
        ("auto", TEXTS),
    ],
    ids=["maths", "auto on maths", "literal", "text", "auto on text"],
)
def test_equal_answers_meet_and_no_others(kind, groups):
    answers = [(number, answer) for number, group in enumerate(groups) for answer in group]
    wrong = [
        (a, b)
        for (first, a), (second, b) in combinations(answers, 2)
        if same_answer(a, b, kind) != (first == second)
    ]
    assert wrong == []


@pytest.mark.parametrize(
    ("a", "b"),
    [("'Abc'", "'aBC'"), ("'ab '", "'ab'"), ("[0]", "0"), ("'007'", "7"), ("['a']", "['A']")],
)
def test_auto_keeps_different_literals_apart(a, b):
    assert not same_answer(a, b)


def test_a_horizontal_line_is_no_vertical_one():
    assert not same_answer("x = 3", "y = 3")


def grouped(*texts, kind="auto", question=""):
    found = candidate_answers(
        None, [Candidate("a", text) for text in texts], AnswerForm(kind), question
    )
    return [each.answer for each in found]


def test_a_group_is_shown_in_its_commonest_spelling_in_any_order():
    boxes = [r"\sqrt{12}", r"2\sqrt{3}", r"2 \sqrt{3}", "40_9", "40"]
    shown = dict(zip(boxes, [r"2\sqrt{3}"] * 3 + ["40_9"] * 2, strict=True))
    for order in permutations(boxes):
        assert grouped(*(rf"\boxed{{{box}}}" for box in order)) == [shown[box] for box in order]


def test_an_abridged_answer_does_not_link_two_that_differ():
    assert len(set(grouped(r"\boxed{40_9}", r"\boxed{40}", r"\boxed{40_8}"))) == 3


def test_what_the_question_asks_for_may_be_named_in_the_answer():
    assert grouped(r"\boxed{a + b = 7}", question="Find $a+b$.") == ["7"]
    assert grouped(r"\boxed{a + b = 7}", question="Which line has $a + b = 7$?") == ["a+b=7"]


def test_under_auto_one_reply_in_code_makes_case_count_for_all():
    replies = ["Answer: 'UppEr'", '{"answer": "UppEr"}', '{"answer": "UPPER"}']
    assert grouped(*replies) == ["'UppEr'", "'UppEr'", "'UPPER'"]


def test_a_given_answer_replaces_the_reading_and_is_grouped():
    candidates = [
        Candidate("a", "The answer is 3.", answer="2*sqrt(3)"),
        Candidate("b", r"\boxed{\sqrt{12}}"),
        Candidate("c", "The answer is 3.", answer=None),
    ]
    graph = build_graph("?", None, candidates)
    assert [reading.answer for reading in graph.readings] == ["2*sqrt(3)", "2*sqrt(3)", None]
    assert graph.answers == ("2*sqrt(3)",)
    assert candidate_answers(["x", "y"], [Candidate("a", "(A)", answer="y")]) == [("B", "given")]


@pytest.mark.parametrize("kind", ["text", "auto"])
@pytest.mark.parametrize(
    ("sentence", "joins"),
    [
        ("Sydney has been the capital of Australia since 1913.", True),
        ("The seat of government lies in Sydney, on the coast. It has 5 million people.", True),
        ("The capital of Australia is Canberra, not Sydney.", False),
        ("Although Sydney is larger, Canberra serves as the capital.", False),
        ("Sydney is not the capital of Australia.", False),
        ("Sydney is the largest city, but the capital is Canberra.", False),
        ("Many people think of Sydney, but Canberra holds that role.", False),
        ("The capital lies in North Sydney, across the bridge.", False),
        ("It could be Sydney or Melbourne, I am afraid.", False),
    ],
)
def test_a_sentence_joins_the_short_answer_that_it_gives(kind, sentence, joins):
    answers = grouped("Sydney", sentence, kind=kind, question="What is the capital of Australia?")
    assert answers[0] == "sydney"
    assert (answers[1] == "sydney") == joins


def test_sentences_meet_without_a_short_answer_and_an_echo_attracts_none():
    replies = [
        "Rooney",
        "Rooney scored his first goal against Arsenal on 19 October 2002.",
        "It came against Arsenal, at Goodison Park.",
    ]
    question = "Against which club did Rooney score his first goal?"
    for order in permutations(replies):
        answers = dict(zip(order, grouped(*order, kind="text", question=question), strict=True))
        assert [answers[reply] for reply in replies] == ["rooney", "arsenal", "arsenal"]


PIECES = [
    *"019xyie()[]{}|+-*/^_=<>,.!'\" \n±√π∞²½°&:%",
    *(r"\frac", r"\sqrt", r"\sin", r"\log", r"\{", r"\}", r"\cup", r"\binom", r"\text{", "\\"),
    *(
        r"\begin{pmatrix}",
        r"\end{pmatrix}",
        "\\\\",
        "1e300",
        "True",
        " is ",
        "Paris",
        "\0",
        "\ud800",
    ),
]
ANSWERS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20)
EXPRESSIONS = st.recursive(
    st.sampled_from(["0", "1", "2", "9", "x", "y", "i", r"\pi", r"\infty"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["({}+{})", "({}-{})", "({})/({})", "({})^({})", "({})!{}", "\\tan({}){}", "({},{})"]
        ),
        inner,
        inner,
    ),
    max_leaves=8,
)


@given(ANSWERS | EXPRESSIONS, ANSWERS | EXPRESSIONS, st.sampled_from(KINDS))
def test_equality_is_reflexive_and_symmetric_and_never_raises(a, b, kind):
    assert same_answer(a, a, kind)
    assert same_answer(a, b, kind) == same_answer(b, a, kind)


@given(st.lists(ANSWERS | EXPRESSIONS, max_size=4), st.sampled_from(KINDS))
def test_grouping_does_not_depend_on_order(answers, kind):
    replies = [f"Answer: {answer}" for answer in answers] + answers
    assert grouped(*replies[::-1], kind=kind) == grouped(*replies, kind=kind)[::-1]


@pytest.mark.parametrize("answer", [answer for group in FORMULAS for answer in group[:2]])
def test_what_is_read_from_a_box_is_that_answer_and_reads_back(answer):
    read = extract_answer(rf"\boxed{{{answer}}}")
    assert same_answer(read, answer)
    assert normalise_gold(read) == read


HOSTILE = [
    "9^9^9^9",
    "9**9**9**9+x",
    "(10^{99})!",
    "99999999!!!!",
    r"e^{e^{e^{e^{99}}}}",
    r"\binom{10^{90}}{10^{45}}",
    r"\sinh(\sinh(\sinh(99)))",
    r"\sqrt[10^{-90}]{2}",
    "x^" * 140 + "x",
    "(" * 5000 + "x" + ")" * 5000,
    "[" * 5000 + "]" * 5000,
    r"\frac{" * 200 + "1" + "}{2}" * 200,
    "-" * 1500 + "x",
    "1e999999999x",
    "9" * 5000,
    "x+" * 500_000,
    "__import__('os').getcwd()",
]


def test_huge_and_deep_answers_return_in_any_thread():
    def compare(answer):
        return [same_answer(answer, "x+2", kind) for kind in KINDS]

    with ThreadPoolExecutor(4) as threads:
        assert not any(map(any, threads.map(compare, HOSTILE)))
    assert same_answer("9^9^9^9", "9^{9^{9^9}}")
    assert not same_answer("9^9^9^9", "9^9^9^8")


def test_numbers_load_no_parser():
    code = (
        "import sys; from credax.answers import same_answer;"
        "assert same_answer('$1,200', '1200.0') and not same_answer('1/2', '3 apples');"
        "assert not {'lark', 'mpmath'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_an_unknown_kind_is_refused():
    with pytest.raises(CredaxError, match="the kind must be one of"):
        same_answer("1", "1", kind="algebra")


@pytest.mark.parametrize(
    "question", ["What is 3 + 10?", "How many are left?", "Find $x$ if $2x=6$."]
)
@pytest.mark.parametrize("text", ["First, we add the numbers", "The question is ambiguous."])
def test_working_that_never_reaches_a_number_is_no_answer_to_a_calculation(question, text):
    assert grouped(text, text, question=question) == [None, None]
