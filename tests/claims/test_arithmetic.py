import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.claims.arithmetic import find_calculations
from credax.claims.statements import read_statements

# Each holds with the first value in place of @, and fails with the second.
CHECKED = [
    ("She has 16 - 3 - 4 = @ eggs left.", "9", "10"),
    ("She sells 9 eggs * $2 per egg = $@ a day.", "18", "16"),
    ("It takes 3 eggs for breakfast + 4 eggs for muffins = @ eggs.", "7", "8"),
    ("That is 20 (weekdays) + 6 (weekends) = @ glasses.", "26", "27"),
    ("He drinks 5 days x 4 glasses/day = @ glasses.", "20", "21"),
    ("She has 3 bags, for a total of 3 * 4 = @ apples.", "12", "13"),
    ("She buys 3 bags of 4 so 3 × 4 = @.", "12", "13"),
    ("Total = 2 * (3 + 4) = 2 * 7 = @", "14", "15"),
    ("Total = 2 * (3 + 4) = 2 * @ = 14", "7", "8"),
    ("3 + 4 = @ * 2 = 14", "7", "8"),
    ("$1,200 + $350.50 = $@", "1,550.50", "1,550.60"),
    ("The bag has 300 / 2 = @ M&Ms.", "150", "157"),
    ("She has 125 + 20 = @ cents.", "145", "146"),
    ("The dogs that are not marked number 5 + 8 = @.", "13", "20"),
    ("A 7-year-old tree produces 7 * 50 = @ fruits.", "350", "352"),
    ("10 / 3 = @", "3.33", "3.43"),
    ("179 / 7 = @ bouquets", "25", "27"),
    ("0.333 * 600 = @", "200", "210"),
    ("22 / 7 ≈ @", "3.1", "4.1"),
    ("20% of 50 = @", "10", "11"),
    ("20% of 50 is @.", "10", "11"),
    ("80 + 25% = @", "100", "101"),
    ("5 / 20 = @%", "25", "30"),
    ("5 / 20 * 100% = @%", "25", "30"),
    ("3/4 of 20 = @", "15", "16"),
    ("6 / 1/2 = @", "12", "13"),
    ("1/2 + 1/3 = @", "5/6", "2/5"),
    ("2 1/2 * 4 = @", "10", "11"),
    ("3 * 50 cents = $@", "1.50", "1.60"),
    ("2 hours * 60 minutes = @ minutes", "120", "121"),
    ("3 times 4 is @.", "12", "13"),
    ("12 divided by 4 equals @.", "3", "4"),
    ("5 - 8 = @", "-3", "-4"),
    ("**3 * 4 = @**", "12", "13"),
    ("3 * 4 = **@**", "12", "13"),
    ("2**3 + 1 = @", "9", "7"),
    ("4 m * 3 m = @ m²", "12", "13"),
    ("1.5 million * 2 = @ million", "3", "4"),
    (r"\(10 \times \frac{2}{5} = @\) liters", "4", "5"),
    (r"$2^2 \cdot 3 = @$", "12", "13"),
    (r"\[\text{Cost} = 4 \text{ kg} \times \$3 = \boxed{@}\]", "12", "13"),
    (r"$\sqrt{3^2 + 4^2} = @$", "5", "6"),
    (r"We have $252 = 2 \cdot 96 + @$.", "60", "61"),
    ("so 16 - 3 = <<16-3=@>>@ eggs", "13", "14"),
    ("so 16 - 3 = <<16-3=13>>@ eggs", "13", "14"),
    ("so 16 - 3 = <<16-3=@>>13 eggs", "13", "14"),
    ("She has <<16-3=13>>@ eggs", "13", "14"),
]


def verdicts(sentence):
    return [calculation.arithmetic for calculation in find_calculations(sentence)]


@pytest.mark.parametrize(("template", "right", "wrong"), CHECKED)
def test_a_step_holds_until_it_is_broken(template, right, wrong):
    assert verdicts(template.replace("@", right)) == [True]
    assert verdicts(template.replace("@", wrong)) == [False]


@pytest.mark.parametrize(
    "sentence",
    [
        "2x + 3 = 11",
        "x + 3 + 4 = 9",
        "3m + 2 = 11",
        "44 + 7 = 3(N + 7)",
        "f(3 + 1) = 5",
        "Day 1 = 3 + 4",
        "1 dozen = 12 eggs",
        "3 bags of 4 apples + 2 = 14",
        "Half of 10 + 6 = 11",
        "2 hours + 30 minutes = 150 minutes",
        "2 bottles ($4) + 1 pack ($5) = $9",
        "3:30 + 45 = 4:15",
        r"4 \cdot 4 = 4 \pmod{12}",
        r"\log 10 + 1 = 2",
        r"2 \cdot 3 = 2\pi",
        "3! + 1 = 7",
        "2 + 4 = 3!",
        "It is not true that 2 + 2 = 5.",
        "1 / 0 = 3",
        "9^9^9^9 = 1",
    ],
)
def test_what_may_be_misread_never_fails(sentence):
    assert False not in verdicts(sentence)


def test_a_second_calculation_is_checked_after_the_units_of_the_first():
    assert verdicts("He needs 4 * 3 = 12 cups of flour and 4 * 1 = 14 cups.") == [True, False]


def test_each_calculation_of_a_sentence_has_its_own_verdict():
    assert verdicts("She has 3 * 4 = 13 apples and then 13 + 2 = 15 (5 * 3 = 15).") == [
        False,
        True,
        True,
    ]


@given(st.integers(1, 9999), st.integers(1, 99), st.integers(1, 99), st.integers(1, 9))
def test_whole_number_steps_are_checked_exactly(a, b, c, error):
    value = a * b - c
    assert verdicts(f"So {a:,} boxes * {b} pens - {c} pens = {value} pens.") == [True]
    assert verdicts(f"So {a:,} boxes * {b} pens - {c} pens = {value + error} pens.") == [False]


@pytest.mark.parametrize(
    ("sentence", "holds"),
    [
        ("For 36 cookies she'll need (36 cookies / 12 cookies/cup) * 2 cups = 6 cups.", True),
        ("For 36 cookies she'll need (36 cookies / 12 cookies/cup) * 2 cups = 7 cups.", False),
        ("A trip of 90 km takes (90 km / 45 km/h) * 60 = 120 minutes.", True),
        ("Flour for 36 cookies (36 / 12) * 2 cups = 6 cups.", None),
    ],
)
def test_a_bracket_after_a_number_and_words_may_open_a_calculation(sentence, holds):
    assert [each.arithmetic for each in find_calculations(sentence)] == [holds]


@pytest.mark.parametrize(
    "reply",
    [
        "We get $K = 1/4$ and $J = 1/3$.",
        r"x - 5 = 0 \quad \text{or} \quad x - 1 = 0",
        r"We have $\frac{1}{2}bh = \frac{1}{2}(2)(1) = 1$.",
        "F(3) + F'(3)(0.02) = 8 - 4(0.02) = 7.92",
        r"-53 \div 8 = -6.625 \quad \text{(so the integer part is } -7\text{)}",
        r"f\left(-\frac{5}{2}\right) = -25 + 50 + 56 = 81",
        r"The square root of the product \(10 \times 15 \times 24\) is \(60\).",
        r"The product of 5 and -9 is $-5 \cdot 9=-45$.",
        r"We have $\frac{5}{8} m = 6$.",
        "64a² + 64b² = 64c²",
        "Increase = 15% = 0.15 * 32 inches = 4.8 inches",
        "Thus 96/48 : 216/48 = 2 : 4.5",
        "The cost is 23(1/2) * $3.90 = $91.65.",
        "λ ≈ 5.50 × 10^-7 m = 550 nm",
        "NNP = $1,692 - $180 = $1,512 billion",
        "3.0 × 10^8 / 2.0 × 10^8 = 1.5",
        r"$(\sqrt[16]{5})^{48} = 5^3 = 125$",
        r"We have $7,285 ÷ 4 = 1,821 \frac{1}{4}$.",
        "Thus 7/4 yaps = 7/4 * 3/5 baps = 21/20 baps.",
        "Try B:\n3*48 = 8*15\n144 = 120",
        "For x = 1: \\[1 = 3 + 4\\]\n\\[1 \\neq 7\\]",
        "We work modulo 7.\nThen 6 + 6 = 5.",
    ],
)
def test_right_arithmetic_is_never_marked_as_failed(reply):
    assert False not in [step.arithmetic for step in read_statements(reply, frozenset(), False)]


def test_a_question_may_say_which_arithmetic_its_replies_use():
    def holds(question):
        return read_statements("So 2 * 6 = 2.", frozenset(), False, question)[0].arithmetic

    assert holds("What is 2 * 6?") is False
    assert holds("What is 2 * 6 modulo 10?") is None
