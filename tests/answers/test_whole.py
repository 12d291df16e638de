"""What a reply announces is kept whole, in whatever shape the reply comes."""

import json

import pytest

from credax.answers import extract_answer, same_answer
from credax.answers.numbers.numerals import is_number

METALS = ["iron", "copper", "zinc", "lead"]

FORMULAS = [
    (r"\boxed{2\ln 3}", r"2\ln3"),
    (r"\boxed{2\theta}", r"2\theta"),
    (r"\boxed{\frac{1}{2}mv^2}", r"\frac{1}{2}mv^2"),
    (r"\boxed{3R^2}", "3R^2"),
    (r"\boxed{5abc}", "5abc"),
    (r"\boxed{2 m + 1}", "2m+1"),
    (r"\boxed{12m}", "12m"),
    (r"\boxed{\cot x}", r"\cot x"),
    (r"\boxed{2^n}", "2^n"),
    (r"\boxed{2^{2005}}", "2^{2005}"),
    (r"\boxed{n!}", "n!"),
    (r"\boxed{-i}", "-i"),
    (r"\boxed{x \geq 3}", r"x\geq3"),
    (r"\boxed{x \in [-2, 7]}", "[-2,7]"),
    (r"\boxed{\binom{10}{3}}", r"\binom{10}{3}"),
    (r"\boxed{f(x) = 3x^2 - 1}", "3x^2-1"),
    (r"\boxed{x = 2, y = 3}", "x=2,y=3"),
    (r"\boxed{(x, y) = (2, 3)}", "(2,3)"),
    (r"\boxed{x + y = 7}", "x+y=7"),
    (r"\boxed{0 = x^2 - 4}", "0=x^2-4"),
    (r"\boxed{4\sqrt{2} \text{ cm}}", r"4\sqrt{2}"),
    (r"\boxed{9\pi \text{ m}^2}", r"9\pi"),
    (r"\boxed{\sqrt{2} \approx 1.414}", r"\sqrt{2}"),
    (r"\boxed{x = \frac{6}{\sqrt{3}} = 2\sqrt{3}}", r"2\sqrt{3}"),
    (r"\boxed{\sqrt{2} \text{ and } -\sqrt{2}}", r"\sqrt{2},-\sqrt{2}"),
    (r"\boxed{(-\infty, 1) \cup (2, \infty)}", r"(-\infty,1)\cup(2,\infty)"),
    (r"\boxed{\{1, 2, 3\}}", r"\{1,2,3\}"),
    (r"\boxed{2 \text{ or } 5}", "2, 5"),
    (r"So $x = \boxed{2}$ and $y = \boxed{5}$.", "x=2,y=5"),
    (r"The answer is $7x - 2$, since the terms cancel.", "7x-2"),
    (r"The answer is $5k+1$.", "5k+1"),
    (r"The answer is $3k$.", "3k"),
    ("The answer is 3a + 2b.", "3a+2b"),
    ("The answer is $2m$.", "2m"),
    (r"\boxed{5 at^2}", "5at^2"),
    (r"\boxed{2e + 1}", "2*e+1"),
    (r"\boxed{\lambda \in (3, 4]}", "(3,4]"),
    (r"\boxed{AB^2 + BC^2 = 2r^2}", "2r^2"),
    (r"\boxed{ad - bc}", "ad-bc"),
    (r"\boxed{2(ab + bc + ca)}", "2(ab+bc+ca)"),
    (r"\boxed{3 - bc}", "3-bc"),
    (r"\boxed{N-1}", "N-1"),
    (r"\boxed{36^\circ, 72^\circ}", "36, 72"),
    (r"\boxed{3 \text{ apples and } 4 \text{ pears}}", "3 apples and 4 pears"),
    ("The answer is 2 times the square root of 3.", "2 times the square root of 3"),
    ("The roots are 2 and 5.", "2, 5"),
    ("The answer is x**2 + 2*x.", "x**2+2*x"),
    ("The answer is **x² − 4**.", "x²-4"),
    ("The answer is 3(x + 1).", "3(x+1)"),
    ("The answer is (x - 1)(x + 2).", "(x-1)(x+2)"),
    ("The answer is 5√2 (about 7.07).", "5√2"),
    ("The answer is 2 pi.", "2pi"),
    ("The answer is 10 ± 2.", "10±2"),
    ("The answer is 1011₂.", "1011₂"),
    ("The answer is e^2.", "e^2"),
    ("The answer is log(5).", "log(5)"),
    ("The answer is 3 pm.", "3 pm"),
    ("The answer is 44 BC.", "44 bc"),
    ("The answer is 2 hours and 30 minutes.", "2 hours and 30 minutes"),
    ("The answer is 7 remainder 2.", "7 remainder 2"),
    ("So the polynomial is $3x^2 + 1$.", "3x^2+1"),
    (r"Dividing by 3 gives $x = 2\sqrt{3}$.", r"2\sqrt{3}"),
    ("The answer is {'k': 4, 'm': 9}.", "{'k': 4, 'm': 9}"),
    ("The answer is [].", "[]"),
    ("The answer is `'Hi There '`.", "'Hi There '"),
    ('{"answer": [3, 1, 2]}', "[3,1,2]"),
]
NUMBERS = [
    (r"\boxed{5\text{m}}", "5"),
    (r"\boxed{9.8 \, \text{m/s}^2}", "9.8"),
    (r"\boxed{12 m}", "12"),
    (r"\boxed{4\,\Omega}", "4"),
    (r"\boxed{25^\circ\text{C}}", "25"),
    (r"\boxed{5^{\text{th}}}", "5"),
    (r"\boxed{\sqrt{16}}", "4"),
    (r"\boxed{\angle ABC = 40^\circ}", "40"),
    (r"\boxed{x \approx 3.14}", "3.14"),
    (r"\boxed{12{,}5}", "12.5"),
    (r"\boxed{\text{Area} = 24}", "24"),
    (r"It is $\boxed{7}$, and $\boxed{7}$ it stays.", "7"),
    ("The answer is 15km.", "15"),
    ("The answer is 2h.", "2"),
    ("The answer is 18 ✅", "18"),
    ("The answer is 18<br>", "18"),
    ("The answer is 15 m.p.h.", "15"),
    ("The answer is **$18**!", "18"),
    ("The answer is 250g.", "250"),
    ("The answer is 6.02 x 10^3 J.", "6020"),
    ("The answer is 5 × 10⁻³ m.", "0.005"),
    ("The answer is $5 a day.", "5"),
    ("The answer is $12/hour.", "12"),
    ("The answer is 8 T-shirts.", "8"),
    ("The answer is 4 TVs.", "4"),
    ("The answer is 12 (twelve).", "12"),
    ("The answer is 3 x 4 = 12.", "12"),
    ("The answer is 42!", "42"),
    ("The answer is 3,75 euros.", "3.75"),
]
SHAPES = [
    ("<thinking>The answer is 3.</thinking>It is 4.", "4"),
    ("[THINK]The answer is 3.[/THINK]It is 4.", "4"),
    ("<|channel|>analysis<|message|>The answer is 3, or", None),
    ("<|channel|>final<|message|>It is 4.<|return|>", "4"),
    ("<|im_start|>user\nIs the answer 3?<|im_end|>\n<|im_start|>assistant\n4<|im_end|>", "4"),
    ("It is 4.<end_of_turn>\n<start_of_turn>user\nThe answer is 3.", "4"),
    ("It is 4.<｜end▁of▁sentence｜><｜User｜>The answer is 3.", "4"),
    ("It is 4.\n\nUser: And 1 + 2?\nAssistant: The answer is 3.", "4"),
    ("The answer is <s>3</s> 4.", "4"),
    (
        "Q: Ann has 2 and gets 2. Total?\nA: The answer is 4.\nQ: What is 3?\nA: The answer is 3.",
        "4",
    ),
    (
        "Let's split it up.\nQ: How many are left?\nA: 9 - 7 = 2\nQ: And twice that?\nA: 2 * 2 = 4",
        "4",
    ),
    ("Question 1: How many are left?\nAnswer 1: 2\nQuestion 2: Twice that?\nThe answer is 4.", "4"),
    ("Paris\nQuestion: Capital of Spain?\nAnswer: Madrid", "paris"),
    ("<reasoning>The answer is 3.</reasoning><output>4</output>", "4"),
    ("Thinking...\nThe answer is 3.\n...done thinking.\nIt is 4.", "4"),
    ("The answer is 4.\nuser\nWhat is 1+2?\nassistant\nThe answer is 3.", "4"),
    ("The answer is 4. Question: What is 1+2? Answer: 3", "4"),
    ("Q: Who made Jaws?\nA: Spielberg\nQ: Born where?\nA: Ohio\nThe final answer is Ohio.", "ohio"),
    ("Q: Left?\nA: 9 - 7 = 2. The answer is 2.\nQ: Doubled?\nA: 2 + 2 = 4. The answer is 4.", "4"),
    ("Die Antwort ist minus 5.", "-5"),
    ("Preis: 1.200 €", None),
    ("Son 2 mil pesos.", None),
    ("Die Antwort lautet 14.", "14"),
    ("Sie hat also 14 Äpfel in 3 Tüten.", None),
    ("La réponse est 3 millions.", None),
    ("La respuesta es 1.500 euros.", None),
    ("La respuesta es catorce.", "catorce"),
    (r"Also ist die Summe \boxed{2,5}.", None),
    ("Ответ: 2,5", "2.5"),
    ("答えは14個です。", "14"),
    ("답은 3만 원입니다.", None),
    ("The answer is 12,50.", None),
    ("Each costs 25 / 2 = 12,5 euros.", None),
]
LITERALS = [
    ("The answer is 'It is 3. Really?'.", "'It is 3. Really?'"),
    ("The answer is **[1, 2]**, since the list is sorted.", "[1, 2]"),
    ("Answer:\n```python\n{'a': [1,\n 2]}\n```", "{'a': [1, 2]}"),
    ("So the function returns `(1, 'a')`.", "(1, 'a')"),
    ("So `assert f('a') == 'A '`", "'A '"),
    (r"\boxed{\text{'aB'}}", "'aB'"),
    (r"\boxed{\{1: 2\}}", "{1: 2}"),
    ("<answer>None</answer>", "None"),
    ("Answer: Hello World", "'Hello World'"),
    ("Answer: 0x1F", "31"),
    ('{"answer": "007"}', "'007'"),
    ('{"answer": ["a"]}', "['a']"),
    ('{"answer": {"a": true}}', "{'a': True}"),
    ('{"reasoning": "It has {"k": "v"}.",\n"answer": "{\'k\': 1}"\n}', "{'k': 1}"),
    ("<think>The answer is 1.</think>[2]", "[2]"),
    ("I cannot tell what the function returns.", None),
]


@pytest.mark.parametrize(("text", "answer"), FORMULAS + NUMBERS + SHAPES)
def test_the_answer_is_whole_or_there_is_none(text, answer):
    assert extract_answer(text) == answer


@pytest.mark.parametrize(("text", "answer"), LITERALS)
def test_a_literal_keeps_every_character(text, answer):
    assert extract_answer(text, kind="literal") == answer


@pytest.mark.parametrize(
    ("text", "letter"),
    [
        ("A: iron", "A"),
        ("A: copper", "B"),
        ("A: Iron is cheap, but copper conducts best. So (B).", "B"),
        ("Die richtige Antwort ist C.", "C"),
        ("A ist falsch und B ist auch nicht richtig.", None),
        ("铜的导电性最好，故选B。", "B"),
    ],
)
def test_a_label_or_a_foreign_word_is_no_option(text, letter):
    assert extract_answer(text, METALS) == letter


@pytest.mark.parametrize("name", ["answers", "answers-whole", "answers-misread"])
def test_the_shared_examples_are_all_right(shared, name):
    def is_right(case):
        kind = case.get("answer_kind", "auto")
        if "same" in case:
            return same_answer(case["a"], case["b"], kind) == case["same"]
        answer = extract_answer(case["text"], case.get("choices"), kind)
        if "whole" in case:
            return same_answer(answer, case["whole"], kind) and not is_number(answer)
        return answer == case["answer"] or (answer is None and case.get("or_none", False))

    lines = (shared / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    assert [case for case in map(json.loads, lines) if not is_right(case)] == []
