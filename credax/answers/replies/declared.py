"""The span that a user points to, by a path into JSON or by a pattern."""

import regex

from credax.answers.form import AnswerForm
from credax.answers.replies.cleaning import encodable
from credax.answers.replies.objects import field_text, json_objects
from credax.answers.replies.turns import without_template, without_thinking
from credax.errors import CredaxError

MAX_PATTERN_SECONDS = 2  # for one reply

_ABSENT = object()


def declared_span(reply: str, form: AnswerForm) -> str | None:
    """What the form's path or pattern finds in a reply as it was written, outside its thinking."""
    if form.answer_at:
        return _span_at(without_thinking(without_template(reply)), form.answer_at)
    return _span_by_pattern(
        without_thinking(reply.replace("\r\n", "\n")), form.answer_pattern or ""
    )


def _span_at(text: str, path: str) -> str | None:
    """The value at a dotted path in the reply's last JSON value that has one."""
    # A reply that is one list is read as the only field of an object.
    unfenced = text.strip().removeprefix("```json").strip("`\n ")
    if unfenced.startswith("[") and path[0] in "-0123456789":
        text, path = '{"list": ' + unfenced + "}", f"list.{path}"
    for each in reversed(list(json_objects(text))):
        if (found := _follow(each.fields, path)) is not _ABSENT:
            return encodable(field_text(found))
    return None


def _follow(value: object, path: str) -> object:
    if isinstance(value, dict) and path in value:
        return value[path]
    step, dot, rest = path.partition(".")
    if isinstance(value, list) and regex.fullmatch("-?[0-9]{1,9}", step):
        value = value[int(step)] if -len(value) <= int(step) < len(value) else _ABSENT
    else:
        value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
    return _follow(value, rest) if dot else value


def _span_by_pattern(text: str, pattern: str) -> str | None:
    """The first group of the pattern's last match."""
    try:
        matches = list(regex.finditer(pattern, text, timeout=MAX_PATTERN_SECONDS))
    except TimeoutError:
        raise CredaxError(
            f"the answer pattern {pattern!r:.80} took more than {MAX_PATTERN_SECONDS} seconds on "
            "one reply: a repeat inside a repeat, as in (a+)+, is the usual cause"
        ) from None
    # Of alternatives such as `A: (.*)|B: (.*)`, only one takes part in a match.
    groups = matches[-1].groups() if matches else ()
    return next((encodable(group) for group in groups if group is not None), None)
