import pytest

from credax.claims.statements import read_statements


def claims(reply):
    return [reply[each.start : each.end] for each in read_statements(reply, frozenset(), False)]


@pytest.mark.parametrize(
    "formula",
    [
        "\\[\n  a = 3 \\cdot 4 = 12\n\\]",
        r"$$\frac{5!}{3! 2!} = \frac{5 \cdot 4}{2} = 10$$",
        r"\(2 + 3 = 5, \quad 5 + 1 = 6\)",
        "\\begin{align*}\nx &= 2 + 3 = 5 \\\\\ny &= 5 \\cdot 2 = 10\n\\end{align*}",
        "**Add them. So 2 + 3 = 5.**",
    ],
)
def test_a_claim_holds_all_of_its_formula(formula):
    assert claims(f"Then:\n{formula}\nThat is all.") == [formula]


def test_a_failed_step_stands_for_its_formula():
    (claim,) = read_statements(r"\[2 + 3 = 6, \quad 6 + 1 = 7\]", frozenset(), False)
    assert (claim.arithmetic, claim.result) == (False, 6)


def test_amounts_of_money_open_no_formula():
    reply = "She pays $5 + $6 = $11 for both. He pays 2 * $3 = $6."
    assert claims(reply) == ["She pays $5 + $6 = $11 for both.", "He pays 2 * $3 = $6."]


def test_the_number_of_a_heading_is_no_claim():
    assert claims("**1. Add the two.**\nSo 2 + 3 = 5.") == ["So 2 + 3 = 5."]
