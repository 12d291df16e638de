"""The final answer of a reply, and gold answers in the same form."""

import re
from collections.abc import Sequence

from credax.answers.form import UNDECLARED, AnswerForm, check_kind
from credax.answers.numbers.numerals import has_decimal_comma, is_number
from credax.answers.phrases.literals import is_code, spell_literal
from credax.answers.phrases.options import LONGEST_OPTION, LetteredOptions, as_options
from credax.answers.phrases.spelling import spell_answer
from credax.answers.phrases.values import (
    asserted,
    declines,
    first_clause,
    is_comment,
    read_value,
    without_exclamation,
)
from credax.answers.replies.cleaning import Cleaned, clean_reply, clean_text
from credax.answers.replies.code import announced_code, is_about_code, read_literal
from credax.answers.replies.conclusions import (
    CLOSING_LENGTH,
    concluded_option,
    concluded_value,
    is_sentence,
)
from credax.answers.replies.free_text import short_answers
from credax.answers.replies.languages import foreign_answer, is_foreign, misleads, with_ascii_digits
from credax.answers.replies.markers import Marker, has_marker, markers
from credax.answers.replies.refusals import is_failed_call, is_refusal
from credax.answers.replies.turns import spoken_part
from credax.answers.replies.working import goes_on
from credax.answers.words import first_sentence
from credax.errors import CredaxError

_SECOND_THOUGHT = re.compile(
    r"""
      \b(?: wait | actually | correction | on\ second\ thought | I\ made\ an?\ (?:mistake|error) )\b
      (?:   # "Wait, I forgot a bag: it should be 14"
            [^\n]{0,120}?
            \b(?: it(?:\ is|['’]s|\ should\ be|\ must\ be) | should\ be | make\ that | I\ meant? )\s
          | (?:[,:.!]|\ no\b){1,4} \ (?=\S{1,20}$) )                # "No wait, 14."
      ([^\n]{1,200})
    | \bthe\ correct\ (?:total|result|value|number|amount)\b        # "The correct total is 14"
      [^.\n=]{0,80}? \ (?:is|should\ be)\s
      ([^\n]{1,200})
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"""
      \b(?:wait|oops|actually|hold\ on)\b [^.\n]{0,40}?
      \b(?: I\ (?:forgot|missed|misread|overlooked)                     # "Wait, I forgot"
          | that(?:\ is|['’]s|\ was)\ (?:wrong|incorrect|not\ right) )  # "Oops, that's wrong"
    | \bI\ made\ an?\ (?:mistake|error)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_FACTORIAL = re.compile(r"[0-9]{1,2}!")
_TERM_IN_MATHS = re.compile(r"(?:\$|\\\() ?(-?[0-9]++[a-zA-Z]) ?(?:\$|\\\))")  # $2m$ is no length
_INFERS = re.compile(r"=|\b(?:so|therefore|thus|hence)\b", re.I)
_RULES_OUT = re.compile(r"not \W?(?:[0-9]|[A-Z]\b)")
_ADOPTS = re.compile(
    r"\b(?:I agree|(?:his|her|your) answer|if\b[^.\n]{1,120}, (?:then )?the answer)", re.I
)
_ONE_WORD = re.compile(r"\w+\.?")  # such as the class `ERROR` or `unsure`
_QUOTED = re.compile(r"'[^'\n]*'|\"[^\"\n]*\"")  # a program's string, whatever it says
_LAST_WORDS = 30  # characters


def extract_answer(
    text: str, choices: Sequence[str] | None = None, kind: str = "auto"
) -> str | None:
    """The final answer that a reply gives, or None if it gives none.

    A number has one spelling ("1200", "0.5", "1/3") and loses its unit or percent sign. A formula
    or a Python value stays whole, and a short text is put in lower case.

    Args:
        text: The reply, as the model wrote it.
        choices: The options' texts, if there are any. The answer is then an option's letter.
        kind: The question's kind, as for `same_answer`.

    >>> extract_answer("Agent 2 says the answer is 9. My answer is $1,200.00.")
    '1200'
    >>> extract_answer("The answer is Venus.", ["Mercury", "Venus"])
    'B'
    """
    check_kind(kind)
    reply, options = clean_reply(text), as_options(choices)
    if holds_no_answer(reply, options, kind, question=""):
        return None
    answer = read_reply(reply, options, kind)
    if kind == "text" and options is None:
        return short_answers([reply.text], [answer], question="")[0]
    return answer


def holds_no_answer(
    reply: Cleaned, options: LetteredOptions | None, kind: str, question: str
) -> bool:
    """Whether a whole reply is a refusal or a failed call's message, and no option's text."""
    text = spoken_part(reply.text)
    wants_code = kind == "literal" or is_about_code(question)
    is_label = kind == "exact" and _ONE_WORD.fullmatch(text)
    if is_label or (wants_code and _QUOTED.fullmatch(text)):
        return False
    if not (is_refusal(text, wants_code) or is_failed_call(text, question, wants_code)):
        return False
    return options is None or not options.with_text(text)


def read_reply(reply: Cleaned, options: LetteredOptions | None, kind: str) -> str | None:
    """`extract_answer` for a reply that is already clean."""
    if options is None and kind == "literal":
        return read_literal(reply)
    if options is None and kind not in ("maths", "text") and (code := announced_code(reply)):
        return code
    return read_answer(reply.text, options)


def read_answer(text: str, options: LetteredOptions | None) -> str | None:
    """The option, number, formula or short text that a clean reply gives.

    The last readable announcement that the author stands behind decides. Without one the closing
    sentences do, unless the author began to announce an answer and gave none.
    """
    text = _without_turn_label(with_ascii_digits(spoken_part(text)), options)
    borrowed, withheld = None, False
    for marker in markers(text):
        is_exact = marker.delimited or (marker.labelled and _FACTORIAL.match(marker.tail))
        phrase = asserted(marker.tail if is_exact else without_exclamation(marker.tail))
        phrase = _with_list_spaced(phrase, text)
        if marker.own and options is None and misleads(phrase, text):
            return None
        rest = text[marker.end : marker.end + CLOSING_LENGTH]
        answers = (
            _marked_options(phrase, options) if options else _marked_value(marker, phrase, rest)
        )
        answer = answers[0] if len(answers) == 1 else None
        if not marker.own:
            borrowed = borrowed or answer
        elif answers:
            later = text[marker.end :][-CLOSING_LENGTH:]
            return _second_thought(later, options) or _reworked(later, options) or answer
        elif not is_comment(phrase) and not _RULES_OUT.match(phrase):
            withheld = withheld or options is None or not phrase or declines(phrase)
    if withheld:
        return None
    if is_foreign(text):
        return foreign_answer(text, options)
    if options is None and misleads(text[-_LAST_WORDS:], text):
        return None
    concluded = concluded_option(text, options) if options else concluded_value(text)
    return concluded or (borrowed if borrowed and _ADOPTS.search(text[-CLOSING_LENGTH:]) else None)


def _without_turn_label(text: str, options: LetteredOptions | None) -> str:
    """The "A:" of a few-shot prompt opens a reply, and is no option unless its text follows."""
    if options is None or not text.startswith("A:") or re.search(r"^B:", text, re.M):
        return text
    rest = text.removeprefix("A:").strip()
    names_option = len(rest) < 2 or options.with_text(first_clause(rest)) or len(rest.split()) < 4
    return text if names_option else rest


def _with_list_spaced(phrase: str, text: str) -> str:
    """`1,2` may have a decimal comma, unless the reply has spoken of "1 and 2"."""
    pair = re.fullmatch(r"(-?[0-9]{1,9}),([0-9]{1,2})\.?", phrase)
    if pair:
        either = rf"(?<![-0-9])(?:{pair[1]}|{pair[2]})(?![0-9])"
        if re.search(
            rf"{either}\W{{0,3}} (?:and|or) [^0-9-]{{0,9}}{either}", text[-CLOSING_LENGTH:]
        ):
            return f"{pair[1]}, {pair[2]}"
    return phrase


def _marked_options(phrase: str, options: LetteredOptions) -> list[str]:
    named = options.opening(phrase)
    if named or declines(phrase) or is_comment(phrase):
        return named
    letter = options.mentioned(first_sentence(phrase))
    return [letter] if letter else []


def _marked_value(marker: Marker, phrase: str, rest: str) -> list[str]:
    if is_comment(phrase) and not marker.labelled:
        return []
    if marker.labelled and rest.strip() == phrase and is_number(phrase) and len(phrase) < 20:
        return [phrase]
    if term := _TERM_IN_MATHS.match(marker.tail):
        return [term[1]]
    value = None
    if not marker.delimited and not declines(phrase):
        # A sentence may follow the marker, or a whole worked solution.
        if goes_on(phrase, rest, marker.labelled):
            value = concluded_value(rest.strip())
        elif phrase[:1].isupper() and is_sentence(first_clause(phrase)):
            value = concluded_value(first_sentence(phrase) + ".")
    value = value or read_value(phrase, marker.delimited)
    return [value] if value else []


def _second_thought(rest: str, options: LetteredOptions | None) -> str | None:
    """The answer of a "wait, it should be ..." in the `rest` of a reply, after its marker."""
    thoughts = _SECOND_THOUGHT.findall(rest)
    phrase = asserted("".join(thoughts[-1])) if thoughts else ""
    if not phrase or is_comment(phrase):
        return None
    if options is not None:
        return next(iter(options.opening(phrase)), None)
    return read_value(phrase) if re.match(r"[-$]{0,2}[0-9]|[A-Z]\w", phrase) else None


def _reworked(rest: str, options: LetteredOptions | None) -> str | None:
    """What the `rest` of a reply concludes after a sentence such as "Wait, I forgot one"."""
    _, *after = _RETRACTION.split(rest)
    working = after[-1][len(first_sentence(after[-1])) + 1 :].strip() if after else ""
    if not _INFERS.search(working):
        return None
    return concluded_option(working, options) if options else concluded_value(working)


def normalise_gold(
    value: str | float | Sequence[str],
    choices: Sequence[str] | None = None,
    form: AnswerForm | str = UNDECLARED,
) -> str:
    """A gold answer in the form that `extract_answer` gives.

    With `choices`, it may be an option's letter, in either case, or an option's text.
    """
    kind = form if isinstance(form, str) else form.kind
    written, options = str(value), as_options(choices)
    if options is None and kind == "exact":
        return written
    if options is None and (kind == "literal" or (kind == "auto" and is_code(written.strip()))):
        return spell_literal(written)
    text = clean_text(written)
    if not text:
        raise CredaxError("the gold answer is empty: leave it out if it is unknown")
    if options is not None:
        return _gold_option(text, options)
    if has_decimal_comma(text) and (kind != "maths" or not re.fullmatch("[-0-9,]+", text)):
        raise CredaxError(
            f"the gold answer {text[:80]!r} may hold a decimal comma or two numbers: "
            "write a decimal point, or a space after the comma"
        )
    marked = read_answer(text, None) if has_marker(text) else None
    return marked or spell_answer(text, kind)


def given_option(answer: str, options: LetteredOptions) -> str | None:
    """The letter of the option that an answer names, if it names one."""
    try:
        return _gold_option(answer.strip(), options)
    except CredaxError:
        return read_answer(f"Answer: {answer}", options)


def _gold_option(text: str, options: LetteredOptions) -> str:
    letter = re.fullmatch(r"(?:option |choice )?[(\[]?([a-z])[)\].:]{0,2}", text, re.I)
    if letter and letter[1].upper() in options.texts:
        return letter[1].upper()
    matches = options.with_text(text[:LONGEST_OPTION])
    labelled = re.fullmatch(r"\(?([A-Za-z])[.):] (.++)", text[:LONGEST_OPTION])
    if not matches and labelled and labelled[1].upper() in options.with_text(labelled[2]):
        matches = [labelled[1].upper()]
    if len(matches) == 1:
        return matches[0]
    cause = f"fits the options {' and '.join(matches)}" if matches else "is not one of the options"
    raise CredaxError(
        f"the gold answer {text[:80]!r} {cause}: give a letter from A to {max(options.texts)}"
    )
