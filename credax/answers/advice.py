"""What a user can declare so that an unread reply is read."""

from collections.abc import Sequence

from credax.answers.form import UNDECLARED, AnswerForm


def option_to_read(
    text: str, choices: Sequence[str] | None = None, form: AnswerForm = UNDECLARED
) -> str | None:
    """The flag that may read an unread reply, or None if the reply breaks off."""
    if form.answer_at or (text.lstrip().startswith(("{", "```json")) and not form.answer_pattern):
        return "--answer-at"
    return "--answer-pattern"
