import pytest

from credax.errors import CredaxError
from credax.inputs import Question
from credax.runs.stages.prompts import Prompts


def test_choices_are_lettered_and_gold_is_not_shown():
    question = Question("1", "Which is a metal?", ("Iron", "Wood"), gold="A")
    (turn,) = Prompts.replacing({"multiple_choice": "{question}\n{choices}"}).opening(question)
    assert turn == {"role": "user", "content": "Which is a metal?\n(A) Iron\n(B) Wood"}


def test_other_braces_in_a_template_and_all_braces_in_a_text_stay_text():
    prompts = Prompts.replacing(
        {
            "system": "Be brief.",
            "question": r"{question} Use \boxed{} or {0.x}.",
            "debate": "{answers}|{question}",
            "answer": "{number}: {answer}",
        }
    )
    question = Question("1", r"Expand {choices} \1")
    assert [turn["content"] for turn in prompts.opening(question)] == [
        "Be brief.",
        r"Expand {choices} \1 Use \boxed{} or {0.x}.",
    ]
    assert prompts.rejoinder(question, ["{question}", "{number}"]) == (
        "1: {question}\n\n2: {number}|Expand {choices} \\1"
    )


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ({"debait": "{answers}"}, "no prompt named 'debait'"),
        ({"question": "Solve {problem}"}, "needs the placeholder {question}"),
        ({"question": "{question} {answers}"}, "cannot use {answers}"),
    ],
)
def test_a_faulty_template_is_refused(templates, message):
    with pytest.raises(CredaxError, match=message):
        Prompts.replacing(templates)
