import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.views.formulas import formulas, on_a_line
from credax.views.prose import Mark, phrase, plain_text, prose, sentence
from credax.views.question import shorten, told_apart
from tests.views.samples import HOSTILE, MARKUP, Page


def tags(html):
    return [tag for tag, _ in Page(html).elements]


@pytest.mark.parametrize(
    "text, found",
    [
        (r"So $x^2$, \(y\), \[z\] and $$w$$.", ["$x^2$", r"\(y\)", r"\[z\]", "$$w$$"]),
        (r"It is \boxed{\frac{1}{2}}.", [r"\boxed{\frac{1}{2}}"]),
        (
            r"\begin{align*}a&=b\\[2pt]c&=d\end{align*}",
            [r"\begin{align*}a&=b\\[2pt]c&=d\end{align*}"],
        ),
        ("Let $ x $ cost $5, and $y$ cost $6.", ["$ x $", "$y$"]),
        ("She pays $5 for one and 10$ for two.", []),
        ("So $2*3=$<<2*3=6>>6, or $4-$5.", []),
        ("`$x$` and\n```\n$y$\n```", []),
        (r"$\nocommand{x}$", []),
        (r"$\\frac{1}{2}$", []),
    ],
)
def test_formulas_are_found_and_prices_and_code_are_not(text, found):
    assert [text[start:end] for start, end, _ in formulas(text)] == found


def test_markdown_and_maths_are_rendered_and_the_source_is_kept():
    text = "## Plan\n\n1. **Halve** it:\n   \\[\n   - \\frac{a_1}{b_2}\n\n   \\]\n5. `x < 3`"
    rendered, source = prose(text)
    assert {"h5", "ol", "strong", "mfrac", "code"} <= set(tags(rendered))
    assert [found["value"] for tag, found in Page(rendered).elements if tag == "li"] == ["1", "5"]
    assert Page(source).text == text
    assert set(prose("Nothing to render.\n\nNone.")) == {"Nothing to render.\n\nNone."}


@pytest.mark.parametrize(
    "text",
    [
        "3*4*5 = 60, 2**3**2, 5%*3*$2 and __init__",
        r"'a\\b' &amp; [link](javascript:alert(1)) ![image](x.png) <b>bold</b>",
        "def f(x):\n    if x:\n        return x",
        "a | b\n--|--\n1 | 2 | dropped by the parser",
        "> " * 30 + "too deep for the parser",
    ],
)
def test_what_markdown_would_change_stays_as_typed(text):
    assert Page(prose(text).rendered).text == text


def test_a_formula_loses_nothing_to_a_percent_sign_or_a_line_break():
    assert "=" in Page(prose("$50% = 0.5$").rendered).text
    assert tags(prose(r"\[a = 1 \\ 2b = 4\]").rendered).count("mtr") == 2


def test_without_the_style_sheet_a_formula_shows_its_source():
    html = phrase(r"\frac{1}{2}")
    assert Page(html).of_class("typeset")[0]["style"] == "display:none"
    assert r'<span class="latex">\frac{1}{2}</span>' in html


def test_claims_are_marked_across_emphasis_and_inside_formulas():
    text = r"- So **2 + 2** = 4. Then \[a = 1, b = 2\]"
    spans = [(text.index(words), words) for words in ("So **2 + 2** = 4.", "a = 1", "b = 2")]
    marks = [Mark(at, at + len(words), n, n == 2) for n, (at, words) in enumerate(spans)]
    rendered = prose(text, marks).rendered
    first = re.findall(r'data-node="0"[^>]*>([^<]*)', rendered)
    assert "".join(first) == "So 2 + 2 = 4."
    assert re.findall(r'data-name="(\w+)"', rendered) == ["C1", "C2", "C3"]
    assert re.search(r'"claim failed"[^>]*><span class="formula"', rendered)


@given(st.lists(st.sampled_from([*"*_#>|-`\n\t 17ab&<", "**", "```", "1. ", "\n\n"]), max_size=40))
def test_no_letter_or_digit_is_lost_or_moved(pieces):
    text = "".join(pieces)
    rendered = re.sub(r'<li value="(\d+)">', r"\1", prose(text).rendered)
    if "```" not in text:  # a fence's language is not shown
        assert re.findall(r"[17ab]", Page(rendered).text) == re.findall(r"[17ab]", text)


@pytest.mark.parametrize("latex", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_latex_makes_no_link_or_foreign_element_and_stays_small(latex):
    for html in (prose(latex).rendered, phrase(latex)):
        assert len(html) < 12 * len(latex) + 500
        for tag, attributes in Page(html).elements:
            assert tag in ("span", "div", "p") or re.fullmatch("m[a-z]+", tag)
            assert not {"href", "src", "id", "onerror"} & attributes.keys()
            assert not re.search("url|color:", attributes.get("style", ""))


def test_an_answer_is_maths_as_a_whole_only_if_it_has_no_words():
    assert Page(phrase(r"\left( 3, \frac{\pi}{2} \right)")).text == "(3,π2)"
    assert Page(phrase(r"about 3 \times as many")).text == "about 3 × as many"
    assert Page(phrase(r"'\pi'", maths=False)).text == r"'\pi'"
    assert Page(phrase(MARKUP)).text == MARKUP


@pytest.mark.parametrize(
    "latex, line",
    [
        (r"\frac{x+1}{2y}", "(x+1)/(2y)"),
        (r"$\frac{\pi}{2} \times 3$", "(π/2)×3"),
        (r"2\frac{1}{3}", "2 1/3"),
        (r"$x^{2}3$ at $90^\circ$", "x^2 3 at 90°"),
        (r"\sqrt{2}3", "√2 3"),
        ("$x^2\ud800$", "x^2 \ufffd"),
        (r"\begin{pmatrix}1&2\\3&4\end{pmatrix}", "(1 2; 3 4)"),
    ],
)
def test_a_formula_on_one_line_keeps_its_meaning(latex, line):
    assert on_a_line(latex) == line


@pytest.mark.parametrize(
    "claim, line",
    [
        (r"**Period (\( \frac{2\pi}{b} \))**: it is `b`.", "Period ((2π)/b): it is b."),
        ("- 3 * 4 = -12, and 2**3 = 8", "- 3 * 4 = -12, and 2**3 = 8"),
        (r"\[a \text{ (since \( a \) is odd)}\]", "a (since a is odd)"),
        (r"$p_1 \dotsm p_k$", "p_1 ⋯p_k"),
        (
            r"\begin{tabular}[t]{lc}\multicolumn{2}{c}{\textbf{All}}\\Big & $\pi$\end{tabular}",
            "All ; Big π",
        ),
    ],
)
def test_a_claim_shows_no_raw_markup_in_a_table_or_a_graph(claim, line):
    assert plain_text(claim).replace("\xa0", " ") == line
    shown = Page(sentence(claim)).text
    assert shown == claim if claim == line else not re.search(r"[\\*$`]", shown)


def test_a_drawing_is_shown_as_code():
    text = 'What is $x$? [asy]label("$x$", a*b*c); // <b>\n[/asy]'
    assert "code" in tags(prose(text).rendered) and "b" not in tags(prose(text).rendered)
    assert plain_text(text) == "What is x? [drawing]"


def test_long_answers_are_cut_around_where_they_differ():
    answers = [f"[{'1, ' * 30}{n}, {'2, ' * 30}3]" for n in (7, 8)] + ["short"]
    first, second, third = told_apart(answers, 24)
    assert "7" in first and "8" in second and len(first) <= 24 and third == "short"


def test_a_cut_is_marked_and_counts_wide_characters_twice():
    assert (shorten("aa  bb\ncc", 8), shorten("aa bb cc", 7)) == ("aa bb cc", "aa bb…")
    assert shorten("一二三四五", 7) == "一二三…"


@pytest.mark.parametrize("roots, shown", [(28, True), (29, False)])
def test_a_formula_may_nest_30_deep(roots, shown):
    assert bool(list(formulas("$" + r"\sqrt{" * roots + "x" + "}" * roots + "$"))) == shown
