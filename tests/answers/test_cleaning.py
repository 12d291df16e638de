import pytest

from credax.answers import clean_text

UNWRAPPED = "She has 12.\nFinal answer: 12"


@pytest.mark.parametrize(
    "text",
    [
        '{"reasoning": "She has 12.", "answer": "12"}',
        '{"answer": 12, "reasoning": "She has 12."}',
        '``` json\r\n{\r\n  "reasoning": "She has 12.",\r\n  "answer": "12"\r\n}\r\n```</s></s>',
        '{\n  "reasoning": "She has 12."\n  "answer": "12"\n}<|eot_id|>',
        '{\n  "reasoning": "She has 12.\n\n"answer": "12"\n}',
        '{"steps": ["She has 12."], "final_answer": "12",}',
        "{'reasoning': 'She has 12.', 'answer': '12'}",
        '{"reasoning": "She has 12.", "answer": "12"',
    ],
)
def test_json_becomes_prose_with_a_closing_answer(text):
    assert clean_text(text) == UNWRAPPED == clean_text(UNWRAPPED)


@pytest.mark.parametrize("comma", [",", ""])
def test_unescaped_latex_survives(comma):
    text = rf'{{"reasoning": "3 \times \frac{{1}}{{2}}\nSo \\(x\\)."{comma} "answer": "1.5"}}'
    assert clean_text(text) == "3 \\times \\frac{1}{2}\nSo \\(x\\).\nFinal answer: 1.5"


def test_text_around_an_object_and_its_other_fields_are_kept():
    text = 'Here:\n```json\n{"unit": "kg", "answer": "3"}\n```\nDone.'
    assert clean_text(text) == "Here:\nunit: kg\nFinal answer: 3\nDone."


@pytest.mark.parametrize(
    "text", ['Call f({"step": 2}) twice.', r"The set \{1, 2\} has 3*4=<<3*4=12>>12.", "a < s > b"]
)
def test_other_text_is_left_alone(text):
    assert clean_text(text) == text


def test_the_result_can_be_written_as_utf8():
    text = r'{"reasoning": "\ud83d\ude00 \ud83d" "answer": "1"}'
    assert clean_text(text).encode() == "😀 \ufffd\nFinal answer: 1".encode()
