"""The answers to one question, read together so that equal ones meet."""

import re
from collections.abc import Sequence
from functools import lru_cache

from credax.answers.equality.grouping import are_same, group_answers
from credax.answers.form import AnswerForm, Found, check_kind
from credax.answers.phrases.formulas import spell_formula, without_layout
from credax.answers.phrases.literals import is_code, is_ordinary
from credax.answers.phrases.options import LetteredOptions
from credax.answers.phrases.values import read_value
from credax.answers.reading import given_option, holds_no_answer, read_reply
from credax.answers.replies.cleaning import Cleaned
from credax.answers.replies.code import announced_code, is_about_code
from credax.answers.replies.free_text import gives, short_answers
from credax.errors import CredaxError

# Under "auto", all replies are read as Python values if more than this share can only be code.
_CODE_SHARE = 1 / 4
_CALCULATION = re.compile(r"[0-9] ?= ?\$?-?[0-9]|\\(?:frac|sqrt)|<<")
_NAME = re.compile(r"^(?!(?:yes|no|true|false)$)[^\\=^(]*?[^\W\d_]{3}(?!\()")
_AXIS = re.compile(r"([xyz]) ?[=<>≤≥] ?-?[0-9.]++$")  # the lines x = 3 and y = 3 differ
_ASKS_TO_CALCULATE = re.compile(
    r"""
      \b(?:how\ m(?:any|uch) | calculate | compute | evaluate | solve | simplify)\b
    | [0-9]\ ?[+*×÷^=]\ ?[0-9] | [0-9]\ [-/x]\ [0-9]    # 3 + 10, but not 1914-18
    | \\[a-z(\[] | \$[^$\n]{1,80}\$(?![0-9])    # \frac, $x^2$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_QUESTION_LENGTH = 2000


def same_answer(a: str | float | None, b: str | float | None, kind: str = "auto") -> bool:
    r"""Whether two answers are the same. No text is run as code, and no text makes this raise.

    Args:
        a: An answer alone, in any spelling; for a whole reply, call `extract_answer` first.
            None stands for no answer, and is the same as nothing.
        b: The other answer.
        kind: "maths" compares formulas by value, "literal" Python or JSON values with their case
            and spaces, and "text" words. "auto" tells the three apart by their look.

    >>> same_answer(r"\frac{1}{\sqrt 2}", "sqrt(2)/2")
    True
    >>> same_answer("'ab '", "'ab'", kind="literal")
    False
    """
    check_kind(kind)
    if a is None or b is None:
        return False
    if not isinstance(a, str | int | float) or not isinstance(b, str | int | float):
        raise CredaxError("an answer must be text or a number: pass repr(value) for a Python value")
    return _are_same(str(a), str(b), kind)


@lru_cache(maxsize=2**14)
def _are_same(first: str, second: str, kind: str) -> bool:
    axes = [_AXIS.match(answer) for answer in (first, second)]
    if axes[0] and axes[1] and axes[0][1] != axes[1][1]:
        return False
    if are_same(first, second, kind):
        return True
    is_prose = kind in ("auto", "text") and not (is_code(first) or is_code(second))
    return is_prose and (gives(first, second) or gives(second, first))


def read_together(
    replies: Sequence[Cleaned | str | None],
    options: LetteredOptions | None,
    form: AnswerForm,
    question: str,
) -> list[Found]:
    """Each reply's answer, with one spelling for answers that are the same.

    A text in place of a reply is an answer that the user gave, and None is no answer.
    """
    answers = _answers(replies, options, form.kind, question)
    return [
        Found(answer, "announced" if answer is not None else "unread")
        if isinstance(reply, Cleaned)
        else Found(answer, "given" if answer is not None else "declined")
        for reply, answer in zip(replies, answers, strict=True)
    ]


def _answers(
    replies: Sequence[Cleaned | str | None],
    options: LetteredOptions | None,
    kind: str,
    question: str,
) -> list[str | None]:
    check_kind(kind)
    replies = [
        None
        if isinstance(each, Cleaned) and holds_no_answer(each, options, kind, question)
        else each
        for each in replies
    ]
    if options is not None:
        return [
            read_reply(reply, options, kind)
            if isinstance(reply, Cleaned)
            else reply and given_option(reply, options)
            for reply in replies
        ]
    if kind == "auto" and _look_like_code(replies, question):
        kind = "literal"
    answers = [_answer(reply, kind, question) for reply in replies]
    texts = [reply.text if isinstance(reply, Cleaned) else None for reply in replies]
    if kind == "text" or (kind == "auto" and _look_like_prose(texts, answers, question)):
        answers = short_answers(texts, answers, question)
    return group_answers(answers, kind)


def _answer(reply: Cleaned | str | None, kind: str, question: str) -> str | None:
    if not isinstance(reply, Cleaned):
        return reply if reply is None or kind in ("literal", "exact") else reply.strip()
    answer = read_reply(reply, None, kind)
    if answer and "=" in answer and kind != "literal":
        # "a+b=7" is no equation but the value 7, if the question asks for a + b.
        quantity, _, value = answer.partition("=")
        asked = spell_formula(without_layout(question[-_QUESTION_LENGTH:]))
        if re.search(rf"(?<![-+*/^=0-9]){re.escape(quantity)}[.?,]?(?:\$|\\[)\]]|[.?]|$)", asked):
            return read_value(value, delimited=True) or answer
    return answer


def _look_like_prose(
    texts: Sequence[str | None], answers: Sequence[str | None], question: str
) -> bool:
    """Whether several replies answer in words, and none by a calculation."""
    if len(answers) < 2 or any(text and _CALCULATION.search(text) for text in texts):
        return False
    if not any(answers):
        # Working that was cut off before its number gives no answer, whatever words it has.
        return not _ASKS_TO_CALCULATE.search(question[-_QUESTION_LENGTH:])
    return any(answer and _NAME.search(answer) and not is_code(answer) for answer in answers)


def _look_like_code(replies: Sequence[Cleaned | str | None], question: str) -> bool:
    """Whether all replies are best read as Python values, the unquoted ones too."""
    read = [reply for reply in replies if isinstance(reply, Cleaned)]
    values = [code for reply in read if (code := announced_code(reply, quoted_words=True))]
    if is_about_code(question):
        return bool(values) or any(reply.field is not None for reply in read)
    differ_in_case = len({value.lower() for value in values}) < len(set(values))
    odd = [value for value in values if not (value[0] == "'" and is_ordinary(value[1:-1]))]
    return differ_in_case or len(odd) > _CODE_SHARE * len(replies)
