"""One test of equality serves `same_answer`, grouping and grading, and a whole span counts."""

import gzip
import json
import random
import re

import pytest

from credax.answers import extract_answer, normalise_gold, same_answer
from credax.claims import Candidate
from credax.inputs import Question

SAME = [
    ("3 days", "3"),
    ("3 days", "three day"),
    ("$5", "5 dollars"),
    ("$18", "$18 a day"),
    ("60 mph", "60 miles per hour"),
    ("5 m^2", "5 square metres"),
    ("20°C", "20 degrees Celsius"),
    ("x = 3", "3 cm"),
    ("-5 degrees", "5 degrees below zero"),
    ("2021-03-25", "March 25th, 2021"),
    ("25/03/2021", "25 March 2021"),
    ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
    ("SELECT a FROM t WHERE n>3;", "select a from t where n > 3"),
    ("red, white, and blue", "Red, White, Blue"),
    ("12 Angry Men", "12 angry men"),
]
DIFFERENT = [
    ("3 days", "3 weeks"),
    ("€5", "£5"),
    ("€5", "$5"),
    ("1, golf", "1, tea"),
    ("A. Lincoln", "A. Einstein"),
    ("Star Wars: A New Hope", "Star Trek: A New Hope"),
    ("v1.10", "v1.1"),
    ("1, golf, tea", "1, chess, tea"),
    ("yes, unknown, no", "yes, no, no"),
    ("5 m", "5 square metres"),
    ("5 km", "5 km per hour"),
    ("5 mW", "5 MW"),
    ("12% increase", "12% decrease"),
    ("14 apples", "14 pears"),
    ("5", "5 dozen"),
    ("5", "5 or more"),
    ("x = 3", "y = 3"),
    (r"2\sqrt{3} cm", r"2\sqrt{3} km"),
    ("5 March", "5 May"),
    ("03/05/2021", "05/03/2021"),
    ("Samoa", "American Samoa"),
    ("potato", "sweet potato"),
    ("spam", "not spam"),
    ("E. coli", "E. faecalis"),
    ("billing, login", "billing, refund"),
    ("a, b, c", "c, b, a"),
    ("> ]", "> }"),
    ("SELECT a FROM t WHERE n = 'X'", "SELECT a FROM t WHERE n = 'x'"),
    ('{"size": "S"}', '{"hue": "S"}'),
]


def asked(*replies, gold=None):
    candidates = tuple(Candidate("a", reply) for reply in replies)
    return Question("1", "What is it?", gold=gold and normalise_gold(gold), candidates=candidates)


def shown(*replies):
    return [found.answer for found in asked(*replies).found]


@pytest.mark.parametrize(("a", "b"), SAME + DIFFERENT)
def test_comparing_grouping_and_grading_agree(a, b):
    is_same = (a, b) in SAME
    assert same_answer(a, b) == is_same
    for first, second in ((a, b), (b, a)):
        question = asked(f"The answer is {first}.", second, gold=second)
        one, other = (found.answer for found in question.found)
        assert (one == other, question.is_right(one), question.reply_is_right(0)) == (is_same,) * 3


def test_a_unit_is_shown_only_where_it_tells_answers_apart():
    assert shown("3 days", "3", "4 weeks") == ["3", "3", "4"]
    assert shown("The answer is $5.", "It costs €5.") == ["$5", "€5"]
    assert shown("3 days", "It takes 3 weeks.", "3") == ["3 days", "3 weeks", "3"]


@pytest.mark.parametrize(("question", "groups"), [("Sort 2, 1 and 3.", 2), ("Find the roots.", 1)])
def test_a_list_of_numbers_has_an_order_where_the_question_asks_for_one(question, groups):
    candidates = (Candidate("a", "1, 2, 3"), Candidate("b", "3, 2, 1"))
    assert len(set(Question("1", question, candidates=candidates).found)) == groups


def test_a_pick_that_is_shown_without_its_unit_is_graded_with_it():
    question = asked("3 days", "3 days", gold="3 hours")
    assert question.found[0].answer == "3"
    assert not question.is_right("3")


def changed(answer, rng):
    """With one word, digit or sign replaced, or with a sign put before a number."""
    piece = rng.choice(list(re.finditer(r"[A-Za-z]+|[0-9]|[-+<>()\[\]{}]", answer)))
    if piece[0].isdigit():
        others = [digit for digit in "123456789" if digit != piece[0]]
        others += [f"-{piece[0]}"] * (piece.start() == 0 and piece[0] != "0")
    elif piece[0].isalpha():
        others = ["walrus", "quince"]
    else:
        others = [sign for sign in ("-+" if piece[0] in "-+" else ")]}>") if sign != piece[0]]
    return answer[: piece.start()] + rng.choice(others) + answer[piece.end() :]


def joined_after_a_change(announced):
    """The changes to each (reply before its answer, answer, rest) after which the replies join."""
    rng, joined = random.Random(0), []
    for before, answer, after in announced:
        other = changed(answer, rng)
        first, second = shown(before + answer + after, before + other + after)
        assert first is not None
        joined += [(answer, other)] * (first == second)
    return joined


def test_a_changed_answer_never_joins_its_original():
    answers = ["14 apples", "-3.5 km", "ant bee cat", "] ) >", "2x + 1", "5 March 2021", "[1, 20]"]
    assert joined_after_a_change([("So the answer is ", each, ".") for each in answers * 20]) == []


def test_a_changed_recorded_answer_never_joins_its_original(shared):
    def lines(name):
        with gzip.open(shared / "pools" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    announced = [
        case["text"].rpartition(case["announced"])
        for case in lines("replies_bbh")
        if case["announced"] and not case["choices"]
    ]
    texts = [each["text"] for line in lines("many_gsm8k") for each in line["candidates"]]
    with_unit = re.compile(r'(.*"answer": ")([0-9.]+ [a-z]+)("\s*\}[\s`]*)', re.DOTALL)
    announced += [found.groups() for found in map(with_unit.fullmatch, texts) if found]
    assert len(announced) > 600
    assert joined_after_a_change(announced) == []


@pytest.mark.parametrize(("first", "second"), [("5 (cats)", "5 (dogs)"), ("5 left", "5 right")])
def test_a_lone_word_after_a_number_counts(first, second):
    assert not same_answer(first, second)
    assert same_answer(first, "5")


@pytest.mark.parametrize("link", ["; it", " because it"])
def test_a_number_in_a_reason_is_no_answer(link):
    assert extract_answer(f"This email is spam{link} has 3 links.") is None
