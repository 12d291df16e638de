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


@pytest.mark.parametrize(
    ("declared", "ending"),
    [
        ({"classes": ("spam", "not spam")}, "are:\n- spam\n- not spam\n\nReason step by step"),
        ({"kind": "set", "choices": ("a", "b")}, "X lists the letters of all right options"),
        ({"answer_at": "out.tags.0"}, '{"out": {"tags": ["..."]}}\n\nReply with that JSON'),
        ({"answer_at": "hue", "fields": ("size", "hue")}, '{"size": "...", "hue": "..."}'),
    ],
)
def test_a_prompt_asks_for_what_is_declared(declared, ending):
    (turn,) = Prompts().opening(Question("1", "Well?", **declared))
    assert ending in turn["content"]
    assert ("The answer is" in turn["content"]) == ("answer_at" not in declared)


def test_a_users_template_keeps_its_ending_and_found_classes_are_not_shown():
    prompts = Prompts.replacing({"question": "{question}\n\nUse <v></v>."})
    question = Question("1", "Well?", classes=("a", "b"), answer_pattern="<v>(.*)</v>")
    assert prompts.opening(question)[0]["content"].endswith("- a\n- b\n\nUse <v></v>.")
    found = Question("1", "Well?", classes=("a", "b"), classes_found=True)
    assert prompts.opening(found)[0]["content"] == "Well?\n\nUse <v></v>."
