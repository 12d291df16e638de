import warnings

import pytest

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, read_questions


def read(gold, *replies, question="?", **options):
    fields = {key: options.pop(key) for key in ("choices", "aliases") if key in options}
    candidates = {str(index): reply for index, reply in enumerate(replies)}
    record = {"question": question, "gold": gold, "candidates": candidates} | fields
    return next(read_questions(record, **options))


def grades(question):
    answers = [found.answer for found in question.found]
    return [question.is_right(answer) for answer in answers]


GRADED = [
    ("auto", "(2,4)", r"\boxed{\left(2, 4\right)}", r"\boxed{(4,2)}"),
    ("auto", "(1, 200)", r"\boxed{(1,200)}", r"\boxed{1200}"),
    ("auto", "2k+2", r"\boxed{2(k+1)}", r"\boxed{2}"),
    ("auto", r"1 \pm \sqrt{19}", r"\boxed{1-\sqrt{19}, 1+\sqrt{19}}", r"\boxed{1}"),
    ("auto", "3, 5, 7", r"\boxed{7,3,5}", r"\boxed{3,5}"),
    ("auto", r"11,\! 111,\! 100", "The answer is 11111100.", "The answer is 11."),
    ("auto", "40_9", r"\boxed{40}", r"\boxed{41_9}"),
    ("auto", [r"2\sqrt{3}", "3.46"], "The answer is 3.46.", "The answer is 2."),
    ("auto", "['Paris', 'City of Light']", "The City of Light", "Lyon"),
    ("auto", "['70']", r"\boxed{70}", r"\boxed{7}"),
    ("auto", "['a', 'b']", "The answer is ['a', 'b'].", "The answer is 'a'."),
    ("auto", {"value": "Oslo", "aliases": ["Christiania"]}, "Christiania", "Bergen"),
    ("auto", True, "So the answer is yes.", "So the answer is no."),
    ("auto", "no", "Answer: False", "Answer: True"),
    ("auto", "The 39 Steps", "Answer: The 39 Steps", "Answer: 39"),
    ("maths", "-2,1", r"\boxed{1, -2}", r"\boxed{-2.1}"),
    ("literal", [1, 2], "Answer: [1,2]", "Answer: 1"),
    ("literal", {"a": None}, 'Answer: {"a": null}', "Answer: {}"),
    ("literal", "'ab '", 'Answer: "ab "', "Answer: 'ab'"),
    ("literal", "''", '{"answer": ""}', "Answer: ' '"),
    ("literal", "(3)", "Answer: 3", "Answer: (3,)"),
    ("literal", True, "Answer: True", "Answer: 1"),
    ("text", "St. John's", "Answer: St Johns", "Answer: St. Paul"),
]


@pytest.mark.parametrize(("kind", "gold", "right", "wrong"), GRADED)
def test_a_gold_grades_replies_and_reads_back_as_it_was_written(kind, gold, right, wrong):
    question = read(gold, right, wrong, kind=kind)
    assert grades(question) == [True, False]
    assert list(read_questions(question.to_json())) == [question]


def test_a_true_gold_names_the_option_yes():
    assert read(True, choices=["no", "yes"]).gold == "B"


def test_several_options_may_be_right():
    with pytest.warns(CredaxWarning, match="any one of its items .* --kind set"):
        question = read(["red", "C"], "(A)", "(B)", "(C)", choices=["red", "green", "blue"])
    assert grades(question) == [True, False, True]


def test_roots_are_a_list_where_the_question_asks_for_one():
    assert read("-2,1", question="Give the roots, separated by commas.").gold == "-2, 1"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"gold": "2,5"}, "decimal comma"),
        ({"gold": "1\u00a0234,5 €"}, "decimal comma"),
        ({"gold": "1.234.567"}, "decimal comma"),
        ({"gold": "#DIV/0!"}, "not an answer"),
        ({"gold": "(14)"}, "may be negative"),
        ({"gold": "(1,200)"}, "may be negative"),
        ({"gold": "04-Mar"}, "turned into a date"),
        ({"gold": "04. Mär"}, "turned into a date"),
        ({"gold": "4-Sept"}, "turned into a date"),
        ({"gold": 1, "choices": ["x", "y"]}, "gold_index"),
        ({"label": 3, "choices": [1, 2, 3, 4]}, "option C by its text, but D as a position"),
    ],
)
def test_a_doubtful_gold_leaves_only_its_own_question_unlabelled(save, fields, cause):
    path = save("q.jsonl", [{"question": "a", "gold": 1}, {"question": "b"} | fields])
    with pytest.warns(CredaxWarning, match=f"line 2: .*{cause}.*left unlabelled"):
        assert [question.gold for question in read_questions(path)] == ["1", None]


def test_a_file_full_of_doubts_does_not_flood_the_screen():
    with pytest.warns(CredaxWarning) as notices:
        list(read_questions([{"question": str(n), "gold": "N/A"} for n in range(500)]))
    assert len(notices) == 21


def test_golds_that_fit_no_reply_get_a_notice():
    def records(right):
        return [
            {"question": f"{n}?", "gold": n, "candidates": {"a": str(n if n < right else -1)}}
            for n in range(20)
        ]

    with pytest.warns(CredaxWarning, match="almost no reply matches any gold: only on 1 of"):
        list(read_questions(records(right=1)))
    assert len(list(read_questions(records(right=4)))) == 20


@pytest.mark.parametrize(
    ("gold", "answer"),
    [
        (r"\cotx", r"\cot x"),
        (r"2\pir", r"2\pi r"),
        ("(1,2)", "(1,2)"),
    ],
)
def test_a_gold_stored_in_an_earlier_spelling_still_grades(gold, answer):
    assert Question.from_json({"id": "1", "question": "?", "gold": gold}).is_right(answer)


def test_the_shared_files_give_the_right_grade_or_a_notice(shared):
    names = ["misread-accepted.jsonl", "gold-forms-silent.jsonl", "gold-pair-refused.jsonl"]
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        paths = [shared / "inputs" / name for name in [*names, "harness-triviaqa"]]
        graded = {question.id: set(grades(question)) for question in read_questions(paths)}
    assert ["line 4" in str(notice.message) for notice in notices] == [True]
    wrong = {name for name, each in graded.items() if each != {True}}
    assert wrong == {"circle", "expand", "label-index"}
    assert graded["circle"] == graded["expand"] == {False}


def test_the_users_reader_replaces_the_rules_and_reads_the_gold_if_it_can():
    def after_arrow(text):
        return text.split("=> ")[1]

    replies = ["The answer is 3. => 1/2", "The answer is 3. => 0.5", "=> 3"]
    assert grades(read("0.5", *replies, read_answer=after_arrow)) == [True, True, False]
    assert read("x => 3", *replies, read_answer=after_arrow).gold == "3"


def test_the_users_test_joins_what_credax_would_split():
    def is_near(first, second):
        return abs(float(first) - float(second)) < 0.01

    question = read("3.1416", "3.14", "3.142", "3.142", "3", same_answer=is_near)
    assert [each.answer for each in question.candidates] == ["3.142"] * 3 + ["3"]
    assert grades(question) == [True, True, True, False]


def test_the_users_test_keeps_apart_what_credax_would_join_even_after_saving():
    replies = ["x+1", "1+x", "X+1", "x+1 "]
    question = read("x+1", *replies, read_answer=lambda text: text, same_answer=str.__eq__)
    (again,) = read_questions(question.to_json())
    assert [found.answer for found in again.found] == replies
    assert grades(again) == [True, False, False, False]


def test_a_fault_in_the_users_function_names_the_question():
    with pytest.raises(CredaxError, match=r"question question-0: .*ZeroDivisionError"):
        read("1", "1", read_answer=lambda text: 1 / 0)
    with pytest.raises(CredaxError, match="same_answer must be a function"):
        read("1", "1", same_answer="maths")


@pytest.mark.parametrize(
    ("declared", "gold", "replies", "expected"),
    [
        ({"answer_pattern": "<v>(.*?)</v>"}, "7", ["<v>7</v> The answer is 3."], ["7"]),
        ({"answer_at": "tag"}, "7", ['{"answer": 3, "tag": 7}'], ["7"]),
        ({"fields": "a,b"}, {"a": 7, "b": 2}, ['{"a": 7, "b": 2}'], ["7"]),
        ({"abstain": -7}, "7", ["7", "-7", "-7"], ["7", None, None]),
    ],
)
def test_the_users_test_compares_the_answers_that_are_declared(declared, gold, replies, expected):
    question = read(gold, *replies, same_answer=lambda a, b: a[-1] == b[-1], **declared)
    assert [found.answer for found in question.found] == expected
    assert question.reply_is_right(0)
