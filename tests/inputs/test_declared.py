"""Declared answers in records and keywords, and classes that are found from the replies."""

import json

import pandas as pd
import pytest

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import read_questions, read_records

pytestmark = pytest.mark.filterwarnings("error::credax.errors.CredaxWarning")

MOODS = ("Negative", "Positive", "unknown")


def read(*sources, **options):
    return list(read_questions(sources, **options))


def answers(question):
    return [found.answer for found in question.found]


def table(replies, count=30, golds=None):
    """Questions whose two agents go through `replies`, one of them a step ahead."""
    return [
        {
            "question": f"Item {n}",
            "gold": golds and golds[n % len(golds)],
            "candidates": {"a": replies[n % len(replies)], "b": replies[(n + 1) % len(replies)]},
        }
        for n in range(count)
    ]


@pytest.mark.parametrize(
    "written", [["spam", "not, spam"], 'spam, "not, spam"', "['spam', 'not, spam']", "classes.txt"]
)
def test_classes_as_a_keyword_or_in_a_record(save, monkeypatch, written):
    monkeypatch.chdir(save("classes.txt", "\ufeffspam\r\n\r\nnot, spam\r\n").parent)
    record = {"question": "?", "gold": "SPAM"}
    for (question,) in (read(record, classes=written), read(record | {"classes": written})):
        assert (question.classes, question.gold) == (("spam", "not, spam"), "spam")


def test_a_records_own_declarations_win_and_survive_a_second_reading():
    own = {"classes": [0, 1], "abstain": [-1], "answer_at": "tag", "gold_index": 1}
    first, second, lettered = read(
        {"question": "a"} | own,
        {"question": "b"},
        {"question": "c", "choices": ["x", "y"]},
        classes="p,q",
        abstain="skip",
    )
    assert (first.classes, first.abstain, first.gold) == (("0", "1"), ("-1",), "1")
    assert (second.classes, second.abstain, lettered.classes) == (("p", "q"), ("skip",), ())
    assert read(first, second, lettered) == [first, second, lettered]


def test_a_data_sets_own_columns_declare_nothing_but_a_faulty_pattern_is_refused():
    (question,) = read({"question": "?", "abstain": "TRUE", "fields": ["Medicine"]})
    assert (question.id, question.abstain, question.fields) == ("question-0", (), ())
    with pytest.raises(CredaxError, match=r"record 1: .*is not valid"):
        read({"question": "?", "answer_pattern": "(open"})


def test_a_record_cannot_name_any_file_as_its_classes(save):
    save("notes.txt", "private\nwords\n")
    with pytest.warns(CredaxWarning, match="'classes' is not read"):
        assert read(save("q.jsonl", [{"question": "?", "classes": "notes.txt"}]))[0].classes == ()


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"classes": "clases.txt"}, "two or more, or a file, not 'clases.txt'"),
        ({"classes": ""}, "two or more"),
        ({"classes": range(10_001)}, "the limit is 10,000"),
        ({"classes": {"size": ["S", "L"]}}, "must be a list"),
        ({"answer_pattern": "(open"}, "is not valid"),
        ({"answer_at": ["tag"]}, "dotted path"),
        ({"fields": "a,b", "answer_pattern": "(.)"}, "give no answer_pattern"),
        ({"fields": "a..b"}, "dotted path"),
    ],
)
def test_a_faulty_declaration_is_refused_before_any_file_is_read(declared, message):
    with pytest.raises(CredaxError, match=message):
        read_questions("no such file", **declared)


def test_a_pattern_that_takes_too_long_stops_the_reading_at_once():
    with pytest.raises(CredaxError, match=r"question question-0: .* took more than"):
        read(*table(["a" * 60 + "!"]), answer_pattern="^((a|aa)+)+$")


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="'clases'"):
        read_questions([], clases=["a", "b"])


def test_a_gold_that_is_no_declared_class_is_left_out_and_one_that_abstains_is_none():
    with pytest.warns(CredaxWarning, match="record 1: .*'Postive'.* unlabelled"):
        assert read({"question": "?", "gold": "Postive"}, classes=MOODS)[0].gold is None
    assert read({"question": "?", "gold": -1}, abstain=-1)[0].gold is None


@pytest.mark.parametrize("gold", [["C", "iron"], "A, C", "['A', 'C']", {"C", "A"}])
def test_a_list_as_gold_is_one_set(gold):
    record = {"question": "?", "choices": ["iron", "wood", "zinc"], "gold": gold}
    (question,) = read(record | {"candidates": ["Answer: C, A", "Answer: A"]}, kind="set")
    assert (question.gold, question.aliases) == ("A, C", ())
    assert [question.reply_is_right(position) for position in (0, 1)] == [True, False]


def test_fields_are_questions_of_their_own_even_after_a_join(save):
    rows = [
        {"question": text, "gold": gold, "agent": agent, "text": json.dumps({"out": reply})}
        for text, gold, agent, reply in [
            ("?", {"hue": "Red", "box": {"size": 3}}, "a", {"box": {"size": 3}, "hue": "red"}),
            ("!", None, "a", {}),
            ("?", '{"box": {"size": 3}, "hue": "Red"}', "b", {"box": {"size": 4}, "hue": "red"}),
        ]
    ]
    size, hue = read(save("q.jsonl", rows), fields="box.size,hue", answer_at="out", limit=1)
    assert (size.id, size.group, size.gold) == ("q-0/box.size", "box.size", "3")
    assert (answers(size), hue.id, hue.reply_is_right(1)) == (["3", "4"], "q-0/hue", True)
    assert read(size, hue) == read(size, hue, fields="box.size,hue") == [size, hue]


@pytest.mark.parametrize("mark", ["NA", "NaN", "<NA>", "#N/A", " "])
def test_a_missing_cell_is_no_reply(save, mark):
    wide = save("wide.csv", f"question,a,b,c\n?,{mark},1,{mark}\n")
    long = save("long.csv", f"question,agent,text\n?,a,{mark}\n?,b,1\n")
    columns = {"candidates": "a,b,c"}
    for (question,) in (read(wide, columns=columns), read(pd.read_csv(wide), columns=columns)):
        assert [candidate.agent for candidate in question.candidates] == ["b"]
    assert [candidate.agent for candidate in read(long)[0].candidates] == ["b"]


def test_na_is_a_reply_where_it_is_a_class(save):
    path = save("q.csv", "question,gold,a,b\nCanada?,NA,NA,\n")
    (question,) = read(path, columns={"candidates": "a,b"}, classes="EU,NA")
    assert (question.gold, answers(question)) == ("NA", ["NA"])


@pytest.mark.parametrize("reader", [read_questions, read_records])
def test_bare_replies_from_a_small_set_are_classes(reader):
    replies = ["Positive", "Negative", "unknown", "positive.", "Positive", "I don't know."]
    questions = list(reader(table(replies, golds=["POSITIVE", "Mixed"])))
    assert {(q.classes, q.classes_found) for q in questions} == {(MOODS, True)}
    assert [answers(q)[0] for q in questions[2:6]] == ["unknown", "Positive", "Positive", None]
    assert questions[0].gold == "Positive"
    assert questions[1].gold.casefold() == "mixed"
    assert list(reader(questions)) == questions


def test_a_reply_that_declines_is_a_class_if_it_can_be_right():
    replies = ["Yes", "No", "No response"]
    assert read(*table(replies, golds=replies))[0].classes == ("No", "No response", "Yes")


def test_a_gold_in_another_spelling_is_its_found_class():
    first, second, *_ = read(*table(["1.0", "0.5"], golds=[1, "1/2"]))
    assert (first.classes, first.gold, second.gold) == (("0.5", "1"), "1", "0.5")


def test_each_field_finds_its_own_classes():
    replies = [json.dumps({"size": s, "hue": h}) for s, h in [("big", "red"), ("small", "blue")]]
    size, hue, *_ = read(*table(replies), fields=["size", "hue"])
    assert (size.classes, hue.classes) == (("big", "small"), ("blue", "red"))


@pytest.mark.parametrize(
    "records",
    [
        table(MOODS, count=9),
        table([str(n) for n in range(20)]),
        table(["We add them up. The answer is 3.", "We take one away. The answer is 4."]),
        table([f"name {n}" for n in range(1_100)], count=1_200),
    ],
    ids=["few questions", "many answers", "prose", "open"],
)
def test_other_replies_have_no_classes_and_keep_their_order(records):
    questions = read(*records)
    assert [question.question for question in questions] == [r["question"] for r in records]
    assert not any(question.classes for question in questions)


def test_found_classes_part_no_equal_answers():
    half = read(*table(["1/2", "0.5", "2"]))[0]
    assert answers(half)[0] == answers(half)[1] is not None
