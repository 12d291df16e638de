"""What a user declares about a question's answers: classes, sets, a path, a pattern, abstaining."""

import pytest

from credax.answers import AnswerForm, extract_answer, normalise_gold, same_answer
from credax.errors import CredaxError

CLASSES = ["Spam", "not spam", "unknown", "NA", "C", "C++", "card", "card fee", "1", "-1"]
METALS = ["iron", "wood", "zinc", "glass"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("spam", "Spam"),
        ("NOT_SPAM.", "not spam"),
        ("This is not spam.", "not spam"),
        ("The answer is unknown.", "unknown"),
        ("NA", "NA"),
        ("c++", "C++"),
        ("I think it is about a card fee.", "card fee"),
        ("Spam. It has 1 link.", "Spam"),
        ('{"topic": "card"}', "card"),
        ("1.0", "1"),
        ("-1", "-1"),
        ("Spam. The right answer is 5.", "Spam"),
        ("This is not really spam.", None),
        ("ham", None),
        ("non-spam", None),
        ("It isn't spam.", None),
        ("spam or not spam", None),
        ("It looks like spam. Answer: ham", None),
    ],
)
def test_the_longest_class_that_fits_is_the_answer(text, name):
    assert extract_answer(text, classes=CLASSES) == name


def test_ten_thousand_classes_are_told_apart_and_one_more_is_refused():
    names = [f"topic {number}" for number in range(10_000)]
    assert extract_answer("It belongs under Topic 9876.", classes=names) == "topic 9876"
    with pytest.raises(CredaxError, match="10,001 classes"):
        extract_answer("x", classes=[*names, "other"])


@pytest.mark.parametrize(
    ("text", "members"),
    [
        *(
            (text, "A, C")
            for text in ("C, A", "AC", "zinc and iron", "['A', 'C']", "**A** & **C**")
        ),
        ("The correct answers are (A) and (C), because both conduct.", "A, C"),
        ("Answer:\n- iron\n- zinc", "A, C"),
        ("A. iron\nC. zinc", "A, C"),
        ("Answer: A", "A"),
        ("None of them", "none"),
        ("A or C", None),
        ("iron, gold", None),
    ],
)
def test_a_set_is_read_whole_or_not_at_all(text, members):
    assert extract_answer(text, METALS, kind="set") == members


def test_an_open_set_has_no_order_and_no_part_of_it_is_the_same():
    assert extract_answer("1. Spain\n2. France", kind="set") == "france, spain"
    assert same_answer("Spain and France", '["france", "spain"]', kind="set")
    assert not same_answer("Spain, France", "Spain", kind="set")


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ('{"out": {"tag": "Not Spam"}, "answer": 3}', "not spam"),
        ('Sure:\n```json\n{"out": {"tag": 3.50}}\n```', "3.5"),
        ("{'out': {'tag': True}}", "true"),
        ('{"out": {"tag": "It is 3 days"}}', "it is 3 days"),
        ('{"out": {"tag": null}}', None),
        ('{"out": {}}', None),
        ('{"out": {"tag": "not sp', None),
        ("The answer is 3.", None),
    ],
)
def test_a_path_is_the_only_source(text, answer):
    assert extract_answer(text, answer_at="out.tag") == answer


def test_a_path_may_go_through_lists():
    assert extract_answer('[{"tags": ["x", "yy"]}]', answer_at="0.tags.1") == "yy"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<v>first</v> <v>$1,200</v> The answer is 3.", "1200"),
        ("<v>The answer is 17.</v>", "17"),
        ("<think><v>draft</v></think>No verdict yet.", None),
        ("The answer is 3.", None),
    ],
)
def test_a_pattern_gives_the_group_of_its_last_match(text, answer):
    assert extract_answer(text, answer_pattern="<v>(.*?)</v>") == answer


def test_a_pattern_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr("credax.answers.form.MAX_PATTERN_SECONDS", 0.05)
    with pytest.raises(CredaxError, match="took more than"):
        extract_answer("a" * 5000 + "!", answer_pattern="^((?:a|aa)+)+$")


@pytest.mark.parametrize("text", ["-1", "-1.0", "Answer: -1", '{"label": -1}', "SKIP."])
def test_a_mark_of_abstaining_is_no_answer_even_among_the_classes(text):
    assert extract_answer(text) is not None
    assert extract_answer(text, abstain=[-1, "skip"]) is None
    assert extract_answer(text, classes=CLASSES, abstain=[-1, "skip"]) is None


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"answer_pattern": "(a"}, "is not valid"),
        ({"answer_pattern": "a+"}, "has no group"),
        ({"answer_at": "a..b"}, "dotted path"),
        ({"answer_at": "a", "answer_pattern": "(a)"}, "not both"),
        ({"classes": "a,b"}, "must be a list"),
        ({"classes": ["a", " "]}, "empty name"),
    ],
)
def test_a_faulty_declaration_is_refused(form, cause):
    with pytest.raises(CredaxError, match=cause):
        extract_answer("a", **form)


def test_a_gold_is_read_in_the_form_of_its_question():
    assert normalise_gold("SPAM", form=AnswerForm(classes=tuple(CLASSES))) == "Spam"
    assert normalise_gold(["zinc", "A"], METALS, AnswerForm("set")) == "A, C"
    assert normalise_gold("3 Hours.") == "3 Hours"
    with pytest.raises(CredaxError, match="not one of the classes"):
        normalise_gold("ham", form=AnswerForm(classes=tuple(CLASSES)))


@pytest.mark.parametrize("gold", ["idk", "don't know", "?", "!!!"])
def test_a_gold_that_gives_up_is_refused(gold):
    with pytest.raises(CredaxError, match="is not an answer"):
        normalise_gold(gold)
