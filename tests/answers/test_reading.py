import pytest
from hypothesis import given
from hypothesis import strategies as st

from credax.answers import extract_answer, normalise_gold
from credax.errors import CredaxError

PLANETS = ["Mercury", "Venus", "Earth", "Mars"]
COLOURS = ["red", "orange", "yellow", "green", "blue", "indigo", "violet", "black", "white", "grey"]

NUMBERS = [
    (r"The answer is $\frac{3}{4}$.", "0.75"),
    (r"\boxed{\dfrac{2}{6}}", "1/3"),
    (r"\boxed{-\frac{1}{2}}", "-0.5"),
    (r"\boxed{\frac12}", "0.5"),
    (r"\boxed{2\frac{1}{2}}", "2.5"),
    (r"\boxed{\text{42}}", "42"),
    (r"\boxed{\textbf{(7)}}", "7"),
    (r"\boxed{25\%}", "25"),
    (r"\boxed{90^\circ}", "90"),
    (r"\boxed{1\,000\,000}", "1000000"),
    (r"\boxed{10,\!500}", "10500"),
    (r"\boxed{3 \times 10^{8}}", "300000000"),
    (r"\boxed{x = -4}", "-4"),
    (r"\boxed{\$1,250.50}", "1250.5"),
    (r"\boxed{12\text{ m}}", "12"),
    (r"\boxed{5 \, \mathrm{m/s}}", "5"),
    (r"$\boxed 9$", "9"),
    (r"The final answer is $\boxed{72}$. I hope it is correct.", "72"),
    ("The answer is:\n\\[\n42\n\\]", "42"),
    ("The answer is 25%.", "25"),
    ("The answer is 12.5 percent.", "12.5"),
    ("The answer is 33 1/3%.", "100/3"),
    ("The answer is ½.", "0.5"),
    ("The answer is 1½ hours", "1.5"),
    ("Answer: −7", "-7"),
    ("Answer: $-45", "-45"),
    ("The answer is negative five.", "-5"),
    ("The answer is minus 5.", "-5"),
    ("The answer is -0.0", "0"),
    ("The answer is +8", "8"),
    ("The answer is 1.5 million dollars.", "1500000"),
    ("The answer is 2.5e3.", "2500"),
    ("The answer is 1 200 euros.", "1200"),
    ("The answer is €30.", "30"),
    ("The answer is Rs. 500.", "500"),
    ("The answer is 48 cm².", "48"),
    ("The answer is 60 km/h.", "60"),
    ("The answer is 20°C.", "20"),
    ("The answer is 3rd.", "3"),
    ("The answer is ４２", "42"),
    ("The answer is approximately 3.14.", "3.14"),
    ("The answer is 6.666666666666667", "20/3"),
    ("The answer is one hundred and five.", "105"),
    ("The answer is twenty-one apples.", "21"),
    ("The answer is two thousand three hundred forty-five.", "2345"),
    ("The answer is three quarters.", "0.75"),
    ("The answer is two-thirds.", "2/3"),
    ("The answer is one half.", "0.5"),
    ("The answer is one.", "1"),
    ("The answer is 3 * 4 + 2 = 14.", "14"),
    ("The answer is 14 (3 * 4 + 2 = 14).", "14"),
    ("The answer is 14 - I am sure.", "14"),
    ("The answer is 14, not 9.", "14"),
    ("The answer is not 9 but 14.", "14"),
    ("The answer is not 9. It is 14.", "14"),
    ("The answer isn't 9, it's 14.", "14"),
    ("The answer to question 3 is 17.", "17"),
    ("The answer, in dollars, is 17.", "17"),
    ("Answer (in dollars): 17", "17"),
    ("Answer - 17", "17"),
    ('The final answer is: `"answer": "17"`', "17"),
    ("ANSWER = 17", "17"),
    ("<answer>17</answer>", "17"),
    ("答案是 17。", "17"),
    ("Answer: After 3 days she has 17 apples in 2 baskets.", "17"),
    ("Answer: She has 17 apples left after giving 3 away.", "17"),
    ("**Final Answer:** The total cost is **$18** for 9 eggs.", "18"),
    ("Final answer: The first costs 3 * 5 = 15. Both cost 15 + 20 = 35.", "35"),
    ("The answer is 14. This answer is correct because 3 bags hold 12.", "14"),
    ("The answer is 14. To check: 14 - 2 = 12 and 12 / 4 = 3.", "14"),
    ("The answer is 14. If she had 5 bags, the answer would be 22.", "14"),
    ("The answer is 14. Agent 3's answer is 9.", "14"),
    ("My answer is 14, although Agent 2 says the answer is 9.", "14"),
    ('My answer is 14. Agent 1 wrote "the answer is 9", but missed a bag.', "14"),
    ("My answer is 14.\n> The answer is 9.", "14"),
    ("The answer is 14. A common wrong answer is 9.", "14"),
    ("Agent 2 says the answer is 9, but I get 14.", "14"),
    ("Agent 1 says the answer is 14, and I agree.", "14"),
    ("I agree with Agent 2 that the answer is 14.", "14"),
    ("My previous answer was 9. I now change my answer to 14.", "14"),
    ("The answer is 9. Wait, I forgot a bag: it should be 14.", "14"),
    ("The answer is 9. No wait, 14.", "14"),
    (r"\boxed{9}. That was a slip. The answer is 14.", "14"),
    ("Final answer: 9\nThat was a slip. The correct total, as shown above, is 14.", "14"),
    ("If each bag holds 4, the answer is 14.", "14"),
    ("#### 14\n\nQuestion: Tom has 3 cats and gets 2. How many?\nAnswer: 5", "14"),
    ("#### 1. Count the bags\nThere are 3.\n#### 2. Total\nShe has 14 apples.", "14"),
    ("The answer is 14.\n\nLet me double-check. The answer is", "14"),
    ("Maybe 50.</think>So she has 52 cards.", "52"),
    ("She makes 9 * 2 = $<<9*2=18>>18 per day", "18"),
    ("Therefore, she rents 4000 chairs in 2 4-week months.", "4000"),
    ("So 6 * 7 = 42. She needs 42 tiles for the 3 rooms.", "42"),
    ("She has 14 apples, not 9.", "14"),
    ("She has 14 apples.\nConfidence: 90%", "14"),
    ("She has 14 apples. Let me know if you have 1 more question!", "14"),
    ("She has **14** apples from 3 bags and 2 gifts.", "14"),
    ("She is left with twelve apples.", "12"),
    ("The result is 14, as 3 bags hold 12.", "14"),
    ("x = 7", "7"),
    ("42", "42"),
    ("14</s></s>", "14"),
    ('{"answer": 14, "confidence": 0.9}', "14"),
    ("{'reasoning': 'It is 3 * 4 + 2.', 'answer': '14'}", "14"),
    ('```json\n{"reasoning": "3 "bags" hold 12"\n "final_answer": "14"\n}\n```', "14"),
    ("## Answer\nShe has 12 apples.", "12"),
    ("\\boxed{36 \\text{ m}^{2}}", "36"),
    ("The answer is 3x as many.", "3"),
    ("The answer is -2 1/2.", "-2.5"),
    ("The answer is a dozen.", "12"),
    ("The answer is half.", "half"),
    ("I disagree with Agent 1, whose answer is 9. I get 14.", "14"),
    ("The answer is 14, unlike Agent 2, who says the answer is 9.", "14"),
    ("Agent 1: The answer is 9.\nAgent 2: The answer is 14.\nI side with Agent 2, so 14.", "14"),
    ("Since they got 3 bags the answer is 14.", "14"),
    ("Her answer is 14.", "14"),
    ("I don't think the answer is 9. It's 14.", "14"),
    ("Is the answer 9? No, it is 14.", "14"),
    ("The answer is 9? No, 14.", "14"),
    ("The answer is $5k.", "5000"),
    ("She earned $500 in 2020.", "500"),
    ("It takes 45 minutes to walk 3 miles.", "45"),
    ("The answer is 0.\\overline{3}", "1/3"),
    ("The answer is 1,00,000.", "100000"),
    ("Here is my answer:\n\n1. The bags hold 3 * 4 = 12.\n2. Add 2.\n\nSo Mia has 14.", "14"),
    ("**Answer:**\n\n1. **Bags**: there are 3.\n   - each has 4\n2. **Total**: she has 14.", "14"),
    ("Answer:\nStep 1: there are 3 bags.\nStep 2: she has 14 apples.", "14"),
    ("Let's find the answer:\n- 3 bags of 4 is 12.\n- 12 + 2 = 14.\nMia has 14 apples.", "14"),
    ("Answer:\n- 3 bags of 4 is 12.\n- With 2 more she has 14 apples.", "14"),
    ("Final answer:\n- 14 apples", "14"),
    ("Final answer:\n- 14 apples\n- Confidence: 90%", "14"),
    ("Final answer:\n-14", "-14"),
    ("Final answer:\n1.\n\nThe other 2 are gone.", "1"),
    ("Let's work out the answer:\n3 * 4 = 12\n12 + 2 = 14\nMia has 14 apples.", "14"),
    ("Add them to get the final answer:\n\n12 + 2 = 14", "14"),
    ("The answer is 14. Steps that led to my answer:\n1. Take 3 bags.\n2. Add 2.", "14"),
    ("A: 3 bags hold 3 * 4 = 12 apples. 12 + 2 = 14. So she has 14 apples.", "14"),
    ("Answer: 12 + 2 = 14\nThe bags hold 3 * 4 = 12.", "14"),
    ("Answer: 12 + 2 = 14\nCheck: 14 - 2 = 12.", "14"),
    ("3 * 4 + 2 = 14 apples. I agree with Agent 2.", "14"),
    ("She has 14 apples. I agree with Agents 1 and 3.", "14"),
    ("She has 14 apples, like agent 2 said.", "14"),
    ("She has 14 apples. Agent 2 forgot the 3 bags.", "14"),
    ("She has 14 apples. Agent 2 got 9.", "14"),
    ("She has 14 apples. I disagree with Agent 2, who got 9.", "14"),
    ("She has 14 apples. However, the other agents found 9.", "14"),
    ("I got 9. Agent 2 is right that she has 14 apples.", "14"),
    ("Agent 2 got 9, but she has 14 apples.", "14"),
    ("She has 14 apples. This confirms the result of Step 3.", "14"),
    ("So she pays the agent 50 dollars.", "50"),
    ("The answer is 12. Wait, I forgot the 2 extra. 12 + 2 = 14. So she has 14 apples.", "14"),
    ("The answer is 14. Wait, let me check: 14 - 2 = 12.", "14"),
    ("The answer is 14. I made a mistake in round 1. Sorry about that.", "14"),
    ("The answer is 14. I made a mistake earlier. I had added 3 and 4.", "14"),
    ("The answer is 14, and 3 bags were used.", "14"),
    ("The answer is 14, 2 more than before.", "14"),
    ("The answer is $2.5M.", "2500000"),
    ("The answer is $3bn.", "3000000000"),
    ("The answer is 2.5M.", "2.5"),
    ("Answer:\nFirst, there are 3 bags of 4.\nThen she picks 2 more, so she has 14 apples.", "14"),
    ("Answer:\nThere are 3 bags.\nEach has 4 apples.\nSo she has 14 apples.", "14"),
    ("A: Let's think step by step.\nThere are 3 bags.\nShe has 14 apples.", "14"),
    ("Answer: To find the total, multiply 3 by 4, then add 2. She has 14 apples.", "14"),
    ("She has 14 apples. All 3 agents agree.", "14"),
    ("She has 14 apples. 2 of the 3 agents got the same.", "14"),
    ("She has 14 apples, the same as in round 1.", "14"),
    ("The firm hires 12 agents.", "12"),
    ("3 * 4 = 12. Agent 1 forgot the extra apples, and the total is 14.", "14"),
    ("The answer is 14, 100% sure.", "14"),
]

TEXTS = [
    ("The answer is Paris.", "paris"),
    ("Answer: **the Pacific Ocean**", "pacific ocean"),
    ('The answer is "Marie Curie", who won it in 1903.', "marie curie"),
    ("The answer is J. R. R. Tolkien.", "j. r. r. tolkien"),
    ("The answer is São Paulo because it has 12 million people.", "sao paulo"),
    (r"\boxed{\text{Tuesday}}", "tuesday"),
    ("The answer is Apollo 11.", "apollo 11"),
    ("The answer is H2O.", "h2o"),
    ("The answer is One Direction.", "one direction"),
    ("The answer is photosynthesis.", "photosynthesis"),
    ("Final answer: The capital of Australia is Canberra.", "canberra"),
    ("The capital of Australia is Canberra.", "canberra"),
    ("Canberra", "canberra"),
    ("The answer is not Sydney but Canberra.", "canberra"),
    ("Yes, 17 is prime.", "yes"),
    ("No. 21 = 3 * 7.", "no"),
    ("21 = 3 * 7, so the answer is no.", "no"),
    ("Answer: Yes, because 17 has 2 divisors.", "yes"),
    ("Answer: TRUE", "true"),
    ("Since 21 = 3 * 7, the statement is false.", "false"),
    ("The answer is 3:30 PM.", "3:30 pm"),
    ("The answer is 2024-03-05.", "2024-03-05"),
    ("The answer is July 4, 1776.", "july 4, 1776"),
    ("The answer is 3:4.", "3:4"),
    (r"\boxed{(1, 2)}", "(1,2)"),
    (r"\boxed{2\sqrt{3}}", r"2\sqrt{3}"),
    (r"\boxed{4\pi}", r"4\pi"),
    (r"\boxed{\dfrac{\pi}{2}}", r"\frac{\pi}{2}"),
    (r"\boxed{x^{2} + 1}", "x^2+1"),
    (r"\boxed{y = 2x + 1}", "2x+1"),
    ("The answer is (B).", "B"),
    ("The answer is A.", "A"),
    ("The answer is right triangle.", "right triangle"),
    ("The answer is 2 and 3.", "2, 3"),
    ("The answer is 2, 3, and 5.", "2, 3, 5"),
    ("The answer is x = 2 or x = -3.", "2, -3"),
    ("The answer is $1,200 and $2.50, respectively.", "1200, 2.5"),
    ("The answer is 2 and 3, because both are prime.", "2, 3"),
    (r"\boxed{x_1 = 2, x_2 = 3}", "2, 3"),
    (r"\boxed{2,3}", "2, 3"),
    ("The answer is 3 to 4 hours.", "3 to 4 hours"),
    ("The answer is 3.11.2.", "3.11.2"),
]

NO_ANSWER = [
    "   \n",
    "I don't know.",
    "I cannot determine this from the 3 facts given.",
    "The answer is unknown.",
    "The answer is not 9.",
    "The answer is 14 or 15.",
    "Agent 2 says the answer is 9, which is wrong.",
    "There are 3 bags with 4 apples each, so she has 3 * 4 =",
    "There are 3 bags of 4 apples. Next we need to multiply the",
    "There are 3 bags of 4 apples. To find the total we multiply these numbers togeth",
    r"So the total is \boxed{1",
    "So 796 * 4 = <<796",
    "<think>The answer is 50, or maybe",
    '{"reasoning": "There are 3 bags of 4, and',
    '{"reasoning": "There are 3 bags.", "answer": null}',
    "Final answer: <your answer>",
    "How many apples are in the 3 bags?",
    "The answer cannot be 9.",
    "She has 3 bags and each",
]

OPTIONS = [
    (r"\boxed{C}", "C"),
    (r"\boxed{\text{(B) Venus}}", "B"),
    ("The correct option is b.", "B"),
    ("Answer: [C]", "C"),
    ("Answer: option c", "C"),
    ("b", "B"),
    ("(c)", "C"),
    ("B) Venus is the hottest, hotter than Mercury.", "B"),
    ("B\n\nVenus is hotter than Mercury (A).", "B"),
    ("Option C is correct. Option A is too small.", "C"),
    ("The answer is A because it is closest to the Sun.", "A"),
    ("The answer is a planet called Mars.", "D"),
    ("Answer: A planet like Mars.", "D"),
    ("The answer is B, not C.", "B"),
    ("The answer is not A. It is C.", "C"),
    ("The answer is not (A) but (C).", "C"),
    ("It can't be A or B, so it's D.", "D"),
    ("The answer is (B). (A) is too small.", "B"),
    ("The answer is B. Answer A is wrong.", "B"),
    ("Agent 1 says the answer is (A). I think it is (C).", "C"),
    ("My answer is (C), while Agent B claims the answer is (A).", "C"),
    ("The answer is (A). Wait, no, it should be (B).", "B"),
    ("I would go with D.", "D"),
    ("The answer is the second option.", None),
    ("The hottest planet is Venus.", "B"),
    ("Venus is hotter than Mercury.", "B"),
    ("mars", "D"),
    ("A. Mercury: too small.\nB. Venus: correct.\nC. Earth: no.\nD. Mars: too cold.", "B"),
    ('{"answer": "C"}', "C"),
    ("The answer is (F", None),
    ("The answer is (B", "B"),
    ("The answer is (E).", None),
    ("The answer is (A) or (B).", None),
    ("The answer is Venus or Mars.", None),
    ("The answer is not (A).", None),
    ("The answer is Pluto.", None),
    ("Then the group $B$ has order 4.", None),
    ("Orbits are ellipses. " * 20 + "Option (A) is correct only if we were to", None),
    ("None of the options (A), (B), (C) and (D) is correct.", None),
    ("A. Mercury\nB. Venus\nC. Earth\nD. Mars", None),
    ("A planet is a body that orbits a star.", None),
    ("Mercury is small, so the answer is", None),
    ("Answer: Based on the above, C.", "C"),
    ("We can rule out A, B and D, leaving C.", "C"),
    ("Between (B) and (C), I prefer (C).", "C"),
    ("Answer: C\n\nWhy the others fail:\nA: too small\nB: too hot", "C"),
    ("It could be A or B.", None),
    ("Agent B says so. Agent C disagrees.", None),
    ("To find the answer:\n\nA) Mercury - no air.\nB) Venus - air.\n\nSo it is B) Venus.", "B"),
    ("Answer:\n- (A) Mercury is small.\n- (B) Venus is hot.\n\nThat leaves (B).", "B"),
    ("Answer:\nA) Mercury", "A"),
    ("The answer is (A). Wait, I forgot the clouds. So the hottest is Venus.", "B"),
    ("The hottest is Venus. Agent 2 chose Mars.", "B"),
    ("Answer: Let's go through them.\nA) Mercury: no.\nB) Venus: yes.\nSo B is correct.", "B"),
    ("The correct answer is:\n\nA) Mercury\n\nB) Venus is wrong as it is further out.", "A"),
    ("Answer:\nA. Mercury\n\nWhy not the others:\nB. Venus is second.\nC. Earth is third.", "A"),
]


@pytest.mark.parametrize(("text", "answer"), NUMBERS + TEXTS)
def test_open_answers_have_one_spelling(text, answer):
    assert extract_answer(text) == answer


@pytest.mark.parametrize("text", NO_ANSWER)
def test_a_reply_that_does_not_commit_has_no_answer(text):
    assert extract_answer(text) is None


@pytest.mark.parametrize(("text", "letter"), OPTIONS)
def test_options_are_read_by_letter_or_text(text, letter):
    assert extract_answer(text, PLANETS) == letter


@pytest.mark.parametrize(
    ("text", "choices", "letter"),
    [
        ("The answer is I.", COLOURS, "I"),
        ("Answer: I think it is (C).", COLOURS, "C"),
        ("I am not sure.", COLOURS, None),
        ("The answer is $1,200.00.", ["120", "1200", "12"], "B"),
        ("The answer is 12.", ["120", "1.2", "12"], "C"),
        (r"\boxed{\frac{1}{2}}", ["0.25", "0.5"], "B"),
        ("The answer is 12 m.", ["12 cm", "12 m"], "B"),
        ("The answer is 12.", ["12 cm", "12 m"], None),
        ("The answer is dark red.", ["red", "dark red"], "B"),
        ("The answer is True, False.", ["True", "True, True", "True, False"], "C"),
        ("The answer is I and II.", ["I only", "I and II", *COLOURS[:8]], "B"),
        ("The answer is A and B.", ["x", "y", "A and B"], "C"),
        ("The answer is none of the above.", ["x", "None of the above"], "B"),
        ("The answer is not given.", ["True", "Not given"], "B"),
        ("The answer is B cells.", ["B cells", "T cells"], "A"),
        ("Yes, it floats.", ["no", "yes"], "B"),
    ],
)
def test_option_texts_that_look_like_something_else(text, choices, letter):
    assert extract_answer(text, choices) == letter


@given(st.fractions(-(10**6), 10**6, max_denominator=999))
def test_an_answer_and_its_gold_agree_and_are_stable(value):
    answer = extract_answer(f"The answer is {value}.")
    assert type(value)(answer) == value
    assert normalise_gold(answer) == normalise_gold(str(value)) == answer


@pytest.mark.parametrize(
    ("value", "choices", "gold"),
    [
        (18, None, "18"),
        (18.0, None, "18"),
        (1e-7, None, "0.0000001"),
        ("$1,200", None, "$1200"),
        ("3 * 6 = 18\n#### 18", None, "18"),
        (r"\frac{1}{2}", None, "0.5"),
        (" The Pacific Ocean. ", None, "pacific ocean"),
        ("Yes", None, "yes"),
        ("b", PLANETS, "B"),
        ("(C)", PLANETS, "C"),
        ("venus", PLANETS, "B"),
        ("D. Mars", PLANETS, "D"),
        ("A", ["B", "A"], "A"),
        ("1200", ["$120", "$1,200"], "B"),
    ],
)
def test_gold_takes_the_form_of_an_answer(value, choices, gold):
    assert normalise_gold(value, choices) == gold


@pytest.mark.parametrize(
    ("value", "choices", "cause"),
    [
        ("", None, "empty"),
        ("1,5", None, "decimal comma"),
        ("E", PLANETS, "not one of the options"),
        ("A. Mars", PLANETS, "not one of the options"),
        ("same", ["same", "same"], "fits the options A and B"),
        ("A", "Mercury", "must be a list"),
    ],
)
def test_unclear_gold_is_refused(value, choices, cause):
    with pytest.raises(CredaxError, match=cause):
        normalise_gold(value, choices)


@pytest.mark.parametrize("gold", ["3 and 4", "3, 4", "3 or 4", "3 to 4"])
def test_a_gold_of_several_numbers_is_not_cut_to_its_first(gold):
    assert "4" in normalise_gold(gold)


@pytest.mark.parametrize(
    "written", ["3 and 4", "2, 300", "1/3, 2/3 and 1", "3 to 4", "2.5 million"]
)
def test_a_reply_in_the_golds_words_is_right_and_the_gold_can_be_read_again(written):
    gold = normalise_gold(written)
    assert extract_answer(f"The answer is {written}.") == gold == normalise_gold(gold)


def test_a_mixed_number_may_be_joined_by_and():
    assert extract_answer("The answer is 2 and 1/2 cups.") == normalise_gold("2 and 1/2") == "2.5"
