"""The answers to one question, read together so that equal ones meet."""

from collections.abc import Sequence

from credax.answers.cleaning import Cleaned
from credax.answers.code import announced_code
from credax.answers.equality.grouping import are_same, group_answers
from credax.answers.kinds import check_kind
from credax.answers.options import Options
from credax.answers.reading import given_option, read_reply
from credax.errors import CredaxError

# Under "auto", all replies are read as Python values if this share of them is quoted as code.
_CODE_SHARE = 1 / 4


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
    return are_same(str(a), str(b), kind)


def read_together(
    replies: Sequence[Cleaned | str | None], options: Options | None, kind: str, question: str
) -> list[str | None]:
    """Each reply's answer, with one spelling for answers that are the same.

    A text in place of a reply is an answer that the user gave, and None is no answer.
    """
    check_kind(kind)
    if options is not None:
        return [
            read_reply(reply, options, kind)
            if isinstance(reply, Cleaned)
            else reply and given_option(reply, options)
            for reply in replies
        ]
    if kind == "auto" and _look_like_code(replies):
        kind = "literal"
    answers = [read_reply(r, None, kind) if isinstance(r, Cleaned) else r for r in replies]
    return group_answers(answers, kind)


def _look_like_code(replies: Sequence[Cleaned | str | None]) -> bool:
    quoted = sum(isinstance(reply, Cleaned) and bool(announced_code(reply)) for reply in replies)
    return quoted > 0 and quoted >= _CODE_SHARE * len(replies)
