"""Free text is graded by what it gives, and maths and code stay strict."""

import pytest

from credax.inputs import read_records

CAPITAL = "What is the capital of Australia?"


def answers_and_question(question, gold, *replies, kind="auto"):
    (read,) = read_records({"question": question, "gold": gold, "candidates": list(replies)}, kind)
    return [found.answer for found in read.found], read


@pytest.mark.parametrize(
    ("question", "gold", "reply", "right"),
    [
        ("Which composer wrote Aida?", "Verdi", "Giuseppe Verdi", True),
        ("Who wrote Aida?", "Giuseppe Verdi", "Verdi", True),
        ("Who wrote Aida?", "Giuseppe Verdi", "Giuseppe Tartini", False),
        ("Who spoke in Berlin?", "John Kennedy", "John F. Kennedy", True),
        ("Which lake is deepest?", "Lake Baikal", "Baikal", True),
        ("Name a moon of Mars.", "Phobos or Deimos", "Deimos", True),
        ("Who was Eric Blair?", "(George) Orwell", "Orwell", True),
        ("Where is Leeds?", "Yorkshire", "Leeds lies on the Aire in Yorkshire.", True),
        (CAPITAL, "Sydney", "The capital is not Sydney but Canberra.", False),
        (CAPITAL, "Sydney", "Canberra is the capital, a long way from Sydney.", False),
        (CAPITAL, "Sydney", "Canberra is the capital. Sydney is larger.", False),
        (CAPITAL, "Canberra", "It could be Sydney or Canberra.", False),
        (CAPITAL, "Canberra", "The government sits in Sydney or in Canberra.", False),
        (CAPITAL, "Canberra", "Sydney or Canberra", False),
        (CAPITAL, "Canberra", "not Canberra", False),
        (CAPITAL, "Canberra", "The capital of Australia is Canberra. It was chosen in", True),
        ("Where is Pago Pago?", "Samoa", "Pago Pago lies in American Samoa.", False),
        ("Who wrote Aida?", "Giuseppe Verdi", "It was by Giuseppe Fortunino Verdi.", True),
        ("Who wrote Aida?", "Giuseppe Verdi", "In 1871 Verdi wrote it for Cairo.", True),
        ("Who wrote Emma?", "Jane Austen", "It was written by Paul Austen.", False),
        ("How many moons has Mars?", "2", "Mars has two moons. One was found in 1877.", True),
        ("Which prime is last of those less than 9?", "7", "The last less than 9 is 7.", True),
        ("How many are left?", "3", "She had 3 bags. So 14 are left.", False),
        ("Which state?", "Virginia", "West Virginia", False),
        ("What is in soot?", "carbon", "carbon monoxide", False),
        ("Which king?", "Henry", "Henry VIII", False),
        ("Which two colours?", "red and white", "white", False),
    ],
)
def test_free_text(question, gold, reply, right):
    answers, read = answers_and_question(question, gold, reply, "Somewhere Else")
    assert read.is_right(answers[0]) == read.reply_is_right(0) == right


@pytest.mark.parametrize("reply", ['The second commonest word is "of".', "Second commonest: of"])
def test_a_gold_that_any_sentence_may_hold_counts_only_where_it_is_stated(reply):
    _, read = answers_and_question("Which word is second?", "of", reply, "It is one of these: to.")
    assert [read.reply_is_right(0), read.reply_is_right(1)] == [True, False]


def test_a_reply_is_graded_by_its_own_sentence_and_a_pick_by_most_of_its_replies():
    place = "Leeds lies on the Aire"
    replies = [f"{place} in Yorkshire.", f"{place} in Kent.", f"{place} in Essex.", "Aire"]
    answers, read = answers_and_question("Where is Leeds?", "Yorkshire", *replies)
    assert set(answers) == {"aire"}
    assert [read.reply_is_right(n) for n in range(4)] == [True, False, False, False]
    assert not read.is_right("aire")


@pytest.mark.parametrize(
    ("gold", "answer", "kind"),
    [
        ("even", "always even", "maths"),
        ("cat", "big cat", "literal"),
        ("'cat'", "big cat", "auto"),
        ("sin x", "2 sin x", "auto"),
        ("12", "Apollo 12", "auto"),
    ],
)
def test_maths_and_literals_are_not_loosened(gold, answer, kind):
    _, read = answers_and_question("What is it?", gold, kind=kind)
    assert not read.is_right(answer)


@pytest.mark.parametrize(
    ("question", "replies", "groups"),
    [
        ("Who wrote Aida?", ["Verdi", "Giuseppe Verdi"], 1),
        ("Who wrote it?", ["Bronte", "Anne Bronte", "Emily Bronte"], 3),
        ("Which lake is deepest?", ["Baikal", "Lake Baikal"], 1),
        ("Which animal barks?", ["lion", "sea lion"], 2),
        ("Where is Lima? Peru, Chile or Cuba?", ["Peru", "Lima is a city in Peru."], 1),
    ],
)
def test_names_that_differ_in_words_which_tell_nothing_meet(question, replies, groups):
    answers, _ = answers_and_question(question, None, *replies)
    assert len(set(answers)) == groups
