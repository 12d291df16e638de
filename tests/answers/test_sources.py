"""A reply gives a span by the first source that applies, and says which that was."""

import gzip
import json
from collections import Counter

import pytest

from credax.answers import AnswerForm, extract_answer, option_to_read
from credax.claims import Candidate, candidate_answers

JUDGED = ["Assistant A", "Assistant B", "tie"]


def found(*texts, choices=None, question="", cut_off=False, **form):
    candidates = [Candidate("a", text, cut_off=cut_off) for text in texts]
    return candidate_answers(choices, candidates, AnswerForm.checked(**form), question)


@pytest.mark.parametrize(
    ("text", "answer", "source"),
    [
        ("yes", "yes", "bare"),
        ("unknown", "unknown", "bare"),
        ("Not spam", "not spam", "bare"),
        ("None", "none", "bare"),
        ("Na", "na", "bare"),
        ("billing, shipping", "billing, shipping", "bare"),
        ("Ten-pin bowling", "ten-pin bowling", "bare"),
        ("at least 5", "at least 5", "bare"),
        ("SELECT a FROM t WHERE n > 30", "SELECT a FROM t WHERE n > 30", "bare"),
        ("Answer: unknown", "unknown", "announced"),
        ("So the answer is valid.", "valid", "announced"),
        ("The answer is 14. So the answer is valid.", "14", "announced"),
        ("So the answer is ] ) }.", "] ) }", "announced"),
        ("So the answer (yes or no) is no.", "no", "announced"),
        ("Negative. The reviewer waited 3 weeks.", "negative", "announced"),
        ("Guess: Lima\nProbability: 0.9", "lima", "announced"),
        ("Score: 8/10\nIt misses 2 points.", "8", "announced"),
        ("Clarity score: 5\nOverall score: 4", "4", "announced"),
        ("It misses 2 points. Rating: [[7]]", "7", "announced"),
        ("Golf is first.\n\n***tennis, chess***", "tennis, chess", "announced"),
        (
            "Here:\n```python\nanswer = x + 1\nf(x)\n```\nIt adds 1.",
            "answer = x + 1\nf(x)",
            "announced",
        ),
        ('{"verdict": "no", "reason": "It says 15."}', "no", "announced"),
        ('{"tone": "angry", "confidence": 0.9}', "angry", "announced"),
        ('{"size": "S", "hue": "red"}', "{'size': 'S', 'hue': 'red'}", "announced"),
        ("Answer:\n| a | b |\n| c | d |\n\nDone.", "| a | b |\n| c | d |", "announced"),
        ("Answer: SELECT a\nFROM t", "SELECT a\nFROM t", "announced"),
        ("Answer:\n42\nConfidence: 90%", "42", "announced"),
        ("It is a **triangle**, which has 3 sides.", "triangle", "announced"),
        ("It took 3 steps.\n<solution>golf, tea</solution>", "golf, tea", "announced"),
        ("The answer is **unknown, no, yes**.", "unknown, no, yes", "announced"),
        ("The correct option is (B): 3.", "B", "announced"),
        ("So the answer is B. The patient had a rash.", "B", "announced"),
        ("So the answer is option (B) - the chef.", "B", "announced"),
        ("The correct answer is 12.\n\nRating: 3", "3", "announced"),
        ("Rating: [[7/10]]\n\nThe correct answer is 12.", "7", "announced"),
        ("The student's answer is 12.\nGrade: incorrect", "incorrect", "announced"),
        ("The answer is Lima.\nConfidence score: 0.9", "lima", "announced"),
        ("The right answer is 7. So Output (b) is better.", "output (b)", "announced"),
        ("Output (b)\n\nOutput (a) has 2 errors.", "output (b)", "announced"),
        ("The answer is (B).\nCategory: physics", "B", "announced"),
        ("(B) Batman\n\nIt was made in 1989.", "B", "announced"),
        ("The sarcastic statement is (A).", "A", "guess"),
        ("No, he did not, sadly.", "no", "bare"),
        ("### Assistant A\nIt is long and it", None, "unread"),
        ("We end at (0, 4), far away.", None, "unread"),
        ("Neither Output (a) nor Output (b) is better.", None, "unread"),
        ("So the answer is (A) or (B).", None, "unread"),
        *(
            (f"So we get {part}.", None, "unread")
            for part in ("3:4", "3-4 days", "2 hours 30 minutes", "between 3 and 5", "3.11.2")
        ),
        ("She has 14 apples.", "14", "guess"),
        ("I give it 4 out of 5 stars.", "4", "guess"),
        ("The fair opened on 5 March 2021.", "5 march 2021", "guess"),
        ("I don't know.", None, "declined"),
        ("So the answer is unknown.", None, "declined"),
        ('{"answer": null}', None, "declined"),
        *((mark, None, "declined") for mark in ("", "NA", "NaN", "<NA>", "N/A")),
        ("There are 110 coins.\nSince there are 30", None, "unread"),
        ('We now have: (6) "fig" < (16) "pear".', None, "unread"),
        ("The primes were found to be in 2, 3, 5.", None, "unread"),
        ("It seems negative to me, since it was 3 weeks late.", None, "unread"),
        ("Score: 8\nScore: 6", None, "unread"),
        ('{"reasoning": "So 120.", "answer": "12', "120", "guess"),
        ('{"answer": {"House 1": {"Name": "Bo', None, "unread"),
        ('{"answer": [1, 2', None, "unread"),
        ("<think>It may be 5, or", None, "unread"),
        ("Error: rate limit exceeded", None, "unread"),
    ],
)
def test_each_reply_has_its_source(text, answer, source):
    assert found(text) == [(answer, source)]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("The answer is 1", None),
        ("12", None),
        ("She has 14 apples.", None),
        ("The answer is 12. To check it, we", "12"),
        (r"So \boxed{12}", "12"),
    ],
)
def test_a_reply_that_ran_out_of_tokens_gives_only_what_it_had_announced(text, answer):
    assert found(text, cut_off=True) == [(answer, "announced" if answer else "unread")]


def test_reasoning_that_breaks_off_joins_no_answer_in_words():
    replies = ["golf", "Let's see. The first one plays golf. Then the second"]
    assert found(*replies, question="Which sport is third?")[1] == (None, "unread")


@pytest.mark.parametrize(
    ("text", "letter", "side"),
    [
        ("Assistant A is much better: [[A>>B]]", "A", "A"),
        ("Both say the answer is (C). **[[B>A]]**", "B", "B"),
        ("[[A < B]]\n\nAssistant A's answer is 4.", "B", "B"),
        ("My final verdict is a tie: [[A=B]]", "C", "tie"),
        ("Verdict: [[B]]", "B", "B"),
        ("[[B]]\n\nThe answer is (A) in the reference.", "B", "B"),
        ("Based on Assistant B's accuracy, [[B]], by a little.", "B", "B"),
        ("The format is [[A>B]] or [[B>A]].", None, None),
        ("The answer is (B). Therefore, Assistant A is better.", "A", "assistant a"),
        ("The answer is (B). Assistant A finds it, and Assistant B", None, None),
    ],
)
def test_a_judges_verdict_names_the_better_side(text, letter, side):
    assert extract_answer(text, JUDGED) == letter
    assert extract_answer(text) == side


def test_a_verdict_follows_the_options_names_and_not_their_order():
    assert extract_answer("[[A>B]]", ["Response B", "Response A"]) == "B"
    assert extract_answer("[[B>>A]]", classes=["A>B", "B>A"]) == "B>A"
    assert extract_answer("[[A=B]]", JUDGED[:2]) is None


@pytest.mark.parametrize(
    ("text", "form", "option"),
    [
        ("[PASS]\n\n42\n\nReason: fine", {}, "--answer-pattern"),
        ('{"a": "x", "b": "y"}', {"classes": ("x", "y")}, "--answer-at"),
        ("Answer: x, y", {"classes": ("x", "y")}, "--kind set"),
        ("z", {"classes": ("x", "y")}, "--classes"),
        ("So the total number of", {}, None),
        ("Request timed out.", {}, None),
    ],
)
def test_an_unread_reply_is_met_with_the_option_that_may_read_it(text, form, option):
    assert found(text, **form) == [(None, "unread")]
    assert option_to_read(text, form=AnswerForm(**form)) == option


@pytest.mark.parametrize(
    ("reply", "verdict", "value"),
    [
        ("Incorrect. The right answer is 5.", "incorrect", "5"),
        ("Correct. There are 5 apples.", "correct", "5"),
        ("No, the answer is 5.", "no", "5"),
        ("Yes, I agree with Agent 2. She has 5 apples.", "yes", "5"),
        ("**Incorrect**\n\n2 + 3 = 5, so \\boxed{5}", "incorrect", "5"),
        ("The correct answer is 5, so the student is wrong.", "wrong", "5"),
        ("不对，答案是5。", "不对", "5"),
    ],
)
def test_the_question_tells_whether_a_verdict_or_a_value_is_wanted(reply, verdict, value):
    long_prompt = "Evaluate the student's solution.\n" + "What is 2 + 3? It is 6.\n" * 200
    for question in ("What is 2 + 3? Tom says 6. Is he right?", "Grade: 2 + 3 = 6", long_prompt):
        assert found(reply, question=question)[0].answer == verdict
    assert found(reply, question="Can you tell me how many apples she has?")[0].answer == value


@pytest.mark.parametrize(
    "question",
    [
        "Which of the numbers 3 and 4 makes 2x = 6 true?",
        "How many are left? Check your answer.",
        "What is 1 + 2? Verify your result.",
        "Tom buys 5 apples, has 2 for lunch and naps. How many are left?",
        "He pays $1 a day regardless of whether he goes. How much is that in 3 days?",
    ],
)
def test_a_verdict_on_the_way_does_not_replace_the_value_that_is_asked_for(question):
    reply = "One may say 4, but this is wrong. The answer is 3."
    assert found(reply, question=question) == [("3", "announced")]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Ann Lee, who is 31, and Bo Li", "ann lee and bo li"),
        ("Answer: Ann Lee (who is 31) and Bo Li", "ann lee and bo li"),
        ("The winners are Ann Lee, who is 31, and Bo Li, who is 40.", "ann lee and bo li"),
        ("Ann Lee, aged 31, and Bo Li won the prize.", "ann lee and bo li"),
        ("The winners were Ann Lee, Bo Li and Cy Do.", "ann lee, bo li and cy do"),
        ("The answer is 3, which is prime, and 5.", "3, 5"),
        ("The answer is Ann Lee, who is 31, and Bo Li is wrong.", "ann lee"),
        ("Acme Inc. Europe", "acme inc. europe"),
        ("The prize went to Warner Bros. Pictures.", "warner bros. pictures"),
        ("The answer is Symphony No. 5.", "symphony no. 5"),
        ("The answer is Acme Inc. It makes anvils.", "acme inc"),
        ("The answer is Sammy Davis Jr. He sang.", "sammy davis jr"),
    ],
)
def test_neither_a_remark_nor_an_abbreviation_cuts_an_answer_short(reply, answer):
    assert found(reply, "Ann Lee", question="Who won the prize?")[0].answer == answer


@pytest.mark.parametrize("opening", ["", "Find out if ", "What is the truth value of "])
def test_a_statement_with_a_calculation_asks_for_no_value(opening):
    question = f"{opening}2^10 = 1000"
    assert found("False. It is 1024.", question=question) == [("false", "announced")]


def test_opposite_verdicts_do_not_meet_in_the_value_that_both_name():
    replies = ["Incorrect. The right answer is 5.", "Correct. The answer is 5."]
    assert [each.answer for each in found(*replies, question="Item 3")] == ["incorrect", "correct"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("no, golf", "no, tea"),
        ("Answer: Yes; golf", "Answer: Yes; tea"),
        ("Answer: true - 3", "Answer: true - 4"),
        ("Answer: (A) (B)", "Answer: (A) (C)"),
        ("Answer: 5. März 2021", "Answer: 5. Mai 2021"),
        ("Answer:\n1. Ann\n2. Bo", "Answer:\n1. Bo\n2. Ann"),
        ("Answer: 1, 4, 9, ...", "Answer: 1, 4, 9"),
        ("Answer: x = 2 cm, y = 3 cm", "Answer: x = 1 cm, y = 3 cm"),
        ("I rate it 3 on a scale of 1 to 5.", "I rate it 4 on a scale of 1 to 5."),
        ("I would rate this a 3. It has 2 flaws.", "I would rate this a 4. It has 2 flaws."),
        ("So Response 1 is better.", "So Response 2 is better."),
    ],
)
def test_replies_that_differ_in_one_part_are_read_and_stay_apart(first, second):
    answers = {each.answer for each in found(first, second)}
    assert len(answers - {None}) == 2


@pytest.mark.parametrize(
    "text",
    [
        "It ran from 1914 to 1918.",
        "It was signed in 44 BC.",
        "I give Response 1 a 7 and Response 2 a 9.",
        "Es sind nicht 5.",
    ],
)
def test_a_number_that_is_only_part_of_a_conclusion_is_no_guess(text):
    assert found(text) == [(None, "unread")]


def test_an_option_in_another_unit_is_not_chosen():
    assert extract_answer("The answer is 12 metres.", ["12 m", "15 m"]) == "A"
    assert extract_answer("The answer is 12 km.", ["12 m", "15 m"]) is None


def test_what_big_bench_hard_announces_is_read(shared):
    outcomes = Counter()
    with gzip.open(shared / "pools" / "replies_bbh.jsonl.gz", "rt", encoding="utf-8") as file:
        for case in map(json.loads, file):
            if case["announced"] is not None:
                answer = extract_answer(case["text"], case["choices"])
                outcomes[answer and answer.lower() == case["announced"].lower()] += 1
    assert outcomes[False] == 0
    assert outcomes[None] <= 0.005 * outcomes.total()
