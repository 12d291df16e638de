"""The final answer of a reply, gold answers in the same form, and advice on an unread reply."""

import re
from collections.abc import Sequence
from dataclasses import replace
from textwrap import shorten

from credax.answers.comparing import compare
from credax.answers.form import UNDECLARED, AnswerForm
from credax.answers.numbers.numerals import has_decimal_comma
from credax.answers.phrases.literals import is_code, spell_literal
from credax.answers.phrases.options import LetteredOptions, as_options
from credax.answers.readers import reader_for
from credax.answers.replies.cleaning import clean_reply, clean_text
from credax.answers.replies.conclusions import dangles
from credax.answers.replies.markers import marked_spans
from credax.answers.replies.objects import json_objects
from credax.answers.replies.refusals import is_failed_call, is_refusal
from credax.answers.replies.turns import spoken_part
from credax.answers.replies.verdicts import polar_value
from credax.errors import CredaxError

_WORDS_OF_A_CLASS = 5  # a longer reply is no name that the list of classes lacks


def extract_answer(
    text: str,
    choices: Sequence[str] | None = None,
    kind: str = "auto",
    *,
    classes: Sequence[str] | None = None,
    answer_at: str | None = None,
    answer_pattern: str | None = None,
    abstain: Sequence[str] | str | None = None,
) -> str | None:
    """The final answer that a reply gives, or None if it gives none that can be read.

    A number has one spelling ("1200", "0.5", "1/3") and is shown without its unit. A formula, a
    program or a Python value stays whole, and a text is put in lower case.

    Args:
        text: The reply, as the model wrote it.
        choices: The options' texts, if there are any. The answer is then an option's letter.
        kind: The question's kind, as for `same_answer`.
        classes: The names of all possible answers. The answer is then one of them.
        answer_at: A dotted path to the answer in a JSON reply.
        answer_pattern: A regular expression whose first group, in its last match, is the answer.
        abstain: The replies that mean "no answer".

    >>> extract_answer("Agent 2 says the answer is 9. My answer is $1,200.00.")
    '1200'
    >>> extract_answer("The answer is Venus.", ["Mercury", "Venus"])
    'B'
    >>> extract_answer('{"tag": "not spam"}', classes=["Spam", "Not spam"], answer_at="tag")
    'Not spam'
    """
    form = AnswerForm.checked(kind, classes, answer_at, answer_pattern, abstain)
    return compare([clean_reply(text)], as_options(choices), form, question="").found[0].answer


def normalise_gold(
    value: object, choices: Sequence[str] | None = None, form: AnswerForm = UNDECLARED
) -> str:
    """A gold answer in credax's spelling, with any unit or variable that it has.

    With `choices`, it may be an option's letter, in either case, or an option's text. Under the
    kind "set" it may be a list.

    Raises:
        CredaxError: If it is no answer, may be read in two ways, or names no option or class.
    """
    written, options = str(value), as_options(choices)
    if options or form.classes:
        return _named_gold(written.strip(), options, form)
    if form.kind == "exact":
        return written
    if form.kind == "literal" or (form.kind == "auto" and is_code(written.strip())):
        return spell_literal(written)
    text = clean_text(written)
    if not text:
        raise CredaxError("the gold answer is empty: leave it out if it is unknown")
    is_list = form.kind in ("maths", "set") and re.fullmatch("[-0-9,]+", text)
    if has_decimal_comma(text) and not is_list:
        raise CredaxError(
            f"the gold answer {text[:80]!r} may hold a decimal comma or two numbers: "
            "write a decimal point, or a space after the comma"
        )
    marked = next(marked_spans(text), None)
    opens_with_verdict = form.kind != "set" and polar_value(text)
    answer = reader_for(None, form).whole((marked and marked.text) or opens_with_verdict or text)
    if is_refusal(text) or not (answer or re.search(r"\w", text)):
        raise CredaxError(f"the gold {text[:80]!r} is not an answer: leave it out if it is unknown")
    return answer.whole if answer else text


def _named_gold(text: str, options: LetteredOptions | None, form: AnswerForm) -> str:
    """The letter or class that a gold names, or the set of them."""
    reader = reader_for(options, form)
    if answer := reader.whole(text) if form.kind == "set" else reader.known(text):
        return answer.value
    if options is None:
        listed = shorten(", ".join(form.classes), width=200, placeholder=" ...")
        raise CredaxError(f"the gold answer {text[:80]!r} is not one of the classes: {listed}")
    fits = options.with_text(text)
    cause = f"fits the options {' and '.join(fits)}" if fits else "is not one of the options"
    raise CredaxError(
        f"the gold answer {text[:80]!r} {cause}: give a letter from A to {max(options.texts)}"
    )


def option_to_read(
    text: str, choices: Sequence[str] | None = None, form: AnswerForm = UNDECLARED
) -> str | None:
    """The flag that may read an unread reply. None if it plainly breaks off, or is an error."""
    reply, options = clean_reply(text), as_options(choices)
    said = spoken_part(reply.text)
    if not said or dangles(said) or is_failed_call(said, question="", wants_code=False):
        return None
    if form.answer_at or form.answer_pattern:
        return "--answer-at" if form.answer_at else "--answer-pattern"
    if options or form.classes:
        as_set = compare([reply], options, replace(form, kind="set"), question="").found[0]
        if as_set.answer and ", " in as_set.answer:
            return "--kind set"
    if any(json_objects(text)):
        return "--answer-at"
    lacks_class = form.classes and not options and len(said.split()) <= _WORDS_OF_A_CLASS
    return "--classes" if lacks_class else "--answer-pattern"
