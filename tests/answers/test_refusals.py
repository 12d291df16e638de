"""A refusal, a "don't know" and the message of a failed call are no answers."""

import pytest

from credax.answers import AnswerForm, extract_answer
from credax.claims import Candidate, candidate_answers

REFUSALS = [
    "Who knows?",
    "No idea!",
    "???",
    "Good question! I'm not certain.",
    "As an AI language model, I cannot do that",
    "I’m sorry, but I couldn’t find any information about a film from 1993.",
    "I can't assist with that request. If you are in crisis, please call 988.",
    "Could you please rephrase the question?",
    "<think>Austen, or Eliot?</think>Beats me.",
    "Answer: I don't know",
    '{"reasoning": "It is a novel of 1815.", "answer": "No clue"}',
]
FAILED_CALLS = [
    "Error: rate limit exceeded",
    "Error code: 429 - {'error': {'message': 'Rate limit reached'}}",
    "openai.RateLimitError: You exceeded your current quota",
    "HTTP 500 Internal Server Error",
    "Request timed out.",
    "This model's maximum context length is 4096 tokens.",
    "[invalid]",
]
ERRORS = [
    "[ERROR]",
    "API Error: 529",
    '{"error": {"message": "Overloaded"}}',
    "Traceback (most recent call last):\n  File 'ask.py', line 3\nKeyError: 'choices'",
]


def answers(*texts, question="Who wrote Emma?", kind="auto", choices=None):
    found = candidate_answers(
        choices, [Candidate("a", text) for text in texts], AnswerForm(kind), question
    )
    return [each.answer for each in found]


@pytest.mark.parametrize("text", REFUSALS + FAILED_CALLS + ERRORS)
def test_such_a_reply_has_no_answer_and_leaves_the_others_theirs(text):
    assert extract_answer(text) is None
    assert answers(text, text, "Austen") == [None, None, "austen"]
    assert answers(text, "Austen", kind="text") == [None, "austen"]


@pytest.mark.parametrize("text", FAILED_CALLS)
def test_a_failed_call_is_no_option_and_no_programs_output(text):
    assert extract_answer(text, ["429", "500", "4096"]) is None
    assert extract_answer(text, kind="literal") is None


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Standard error", "standard error"),
        ("Error: 0.5%", "error: 0.5%"),
        ("Sorry, the capital is Paris.", "paris"),
        ("I can't browse the web. The capital is Paris.", "paris"),
        ("Do you want the number? It is 14.", "14"),
        ("I did not find a mistake, so 14.", "14"),
        ("Error: I added twice. The answer is 14.", "14"),
        ("Something went wrong in my first attempt. She has 12 eggs.", "12"),
        ("Error: Agent 2 added the bags. So she has 12 eggs.", "12"),
        ("The first operation failed 3 times, then 9, making 3 + 9 = 12 failures.", "12"),
        ("I didn't find any mistakes and the total is 12.", "12"),
        ("I don't have to change my result of 12.", "12"),
        ("I do not have any corrections. If you add both bags you get 12.", "12"),
        ("I can't find a faster way than adding them up, which gives 12.", "12"),
    ],
)
def test_an_answer_in_such_words_stays(text, answer):
    assert extract_answer(text) == answer


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("What does the HTTP status 429 mean?", "Too Many Requests"),
        ("What does int('a') raise?", "ValueError"),
        ("Which log level suits a full disk?", "ERROR"),
        ("Is this a timeout or a crash?", "Timeout"),
        ("Which sitcom is set in a shop?", "Are You Being Served?"),
    ],
)
def test_the_question_or_a_titles_capitals_make_it_an_answer(question, text):
    assert answers(text, kind="text", question=question) == [text.lower()]


def test_a_reply_may_repeat_a_servers_phrase_from_the_question():
    question = "What is the maximum context length of GPT-2?"
    assert answers("The maximum context length is 1024 tokens.", question=question) == ["1024"]


@pytest.mark.parametrize("text", ["ERROR", "timeout", "unsure"])
def test_any_word_may_be_a_class(text):
    assert extract_answer(text) is None
    assert extract_answer(text, classes=["ERROR", "timeout", "unsure"]) == text


@pytest.mark.parametrize("text", ["'timeout'", "'Request failed'", "'not sure'", "'???'"])
def test_a_program_may_give_any_string(text):
    assert extract_answer(text, kind="literal") == text


def test_an_option_may_be_not_to_know():
    assert answers("Not sure", choices=["Yes", "Not sure"]) == ["B"]
