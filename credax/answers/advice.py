"""What a user can declare so that an unread reply is read."""

from collections.abc import Sequence
from dataclasses import replace

from credax.answers.comparing import read_together
from credax.answers.form import UNDECLARED, AnswerForm
from credax.answers.phrases.options import as_options
from credax.answers.replies.cleaning import clean_reply
from credax.answers.replies.conclusions import dangles
from credax.answers.replies.objects import json_objects
from credax.answers.replies.refusals import is_failed_call
from credax.answers.replies.turns import spoken_part

_WORDS_OF_A_CLASS = 5  # a longer reply is no name that the list of classes lacks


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
        as_set = read_together([reply], options, replace(form, kind="set"), question="")[0]
        if as_set.answer and ", " in as_set.answer:
            return "--kind set"
    if any(json_objects(text)):
        return "--answer-at"
    lacks_class = form.classes and not options and len(said.split()) <= _WORDS_OF_A_CLASS
    return "--classes" if lacks_class else "--answer-pattern"
