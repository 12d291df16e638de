"""The answers to one question, read together so that equal ones meet."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from credax.answers.equality.grouping import are_same, fullest_answers
from credax.answers.form import UNDECLARED, AnswerForm, Found, check_kind
from credax.answers.numbers.numerals import is_number
from credax.answers.phrases.formulas import spell_formula, without_layout
from credax.answers.phrases.literals import is_about_code, is_code, is_ordinary
from credax.answers.phrases.options import LetteredOptions, as_options
from credax.answers.phrases.values import Answer, read_value
from credax.answers.readers import Finding, find_answer, reader_for
from credax.answers.replies.announcements import polar_value, ruling
from credax.answers.replies.cleaning import Cleaned, clean_reply, spoken_part
from credax.answers.replies.conclusions import concluded_value, dangles
from credax.answers.replies.free_text import answers_in_sentences
from credax.answers.replies.objects import json_objects
from credax.answers.replies.refusals import is_failed_call
from credax.errors import CredaxError

Reply = Cleaned | str | None
"""A reply to be read, or else the answer that the user gave for it, which None is too."""

# Under "auto", all replies are read as Python values if more than this share can only be code.
_CODE_SHARE = 1 / 4
_ENDS_IN_CODE = re.compile(r"""(?:(?<!\w)['"\[{]|\(.*,).{0,200}$""")
CALCULATION = re.compile(r"[0-9] ?= ?\$?-?[0-9]|\\(?:frac|sqrt)|<<")
_NAME = re.compile(r"^(?!(?:yes|no|true|false)$)[^\\=^(]*?[^\W\d_]{3}(?!\()")
_ASKS_TO_CALCULATE = re.compile(
    r"""
      \b(?:how\ m(?:any|uch) | calculate | compute | evaluate | solve | simplify)\b
    | [0-9]\ ?[+*×÷^=]\ ?[0-9] | [0-9]\ [-/x]\ [0-9]    # 3 + 10, but not 1914-18
    | \\[a-z(\[] | \$[^$\n]{1,80}\$(?![0-9])    # \frac, $x^2$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ASKS_FOR_VERDICT = re.compile(
    r"""
      (?: ^ | [.:!?,]\s | \n )
      (?: (?:is|are|was|were|does|do|did|has|have|can|will|would|should) \ (?!you\b)
          (?:(?![.,]\ (?:what|which|who|how)\b)[^?\n])*+ \?      # "Is the student right?"
        | (?:please\ )? (?:grade|judge|verify)\b (?!\ your) )
    | (?: ^ | [.!?]\s | \n ) (?:(?!\b(?:what|which)\b|[.!?]\s).)*? \b(?:correct|right|true)\?
    | \b(?:check|evaluate|assess|review|student['’]s|proposed) (?:\ (?!your)\S++){0,2}
      \ (?:answer|solution|response|proof)\b
    | (?<!\bof\ |\bon\ ) (?<!,\ ) (?<!matter\ ) \bwhether\b | \btruth\ value\b
    | \b(?:determine|decide|check|find\ out|tell\ me|say|state)\ if\b
    | \b(?:yes|true|correct|right) \W++ (?:or\W++)? (?:no|false|incorrect|wrong)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ASKS_FOR_VALUE = re.compile(r"(?i)\b(?:how m(?:any|uch)|what|find|calculate|compute|solve)\b")
_QUESTION_LENGTH = 2000

_WORDS_OF_A_CLASS = 5  # a longer reply is no name that the list of classes lacks


class Compared(NamedTuple):
    """What each reply gives by itself, and how it is shown.

    `fullest` has the answer that each shown one stands for: "3 days" where "3" is shown.
    """

    findings: list[Finding]
    found: list[Found]
    fullest: dict[str, Answer]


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


def same_answer(a: str | float | None, b: str | float | None, kind: str = "auto") -> bool:
    r"""Whether two answers are the same. No text is run as code, and no text makes this raise.

    Args:
        a: An answer alone, in any spelling; for a whole reply, call `extract_answer` first.
            None stands for no answer, and is the same as nothing.
        b: The other answer.
        kind: "maths" compares formulas by value, "literal" Python or JSON values with their case
            and spaces, and "text" words. "auto" tells the three apart by their look. "set"
            compares lists in no order, and "exact" spellings.

    >>> same_answer(r"\frac{1}{\sqrt 2}", "sqrt(2)/2")
    True
    >>> same_answer("3 days", "3"), same_answer("3 days", "3 weeks")
    (True, False)
    """
    check_kind(kind)
    if a is None or b is None:
        return False
    if not isinstance(a, str | int | float) or not isinstance(b, str | int | float):
        raise CredaxError("an answer must be text or a number: pass repr(value) for a Python value")
    return are_same(as_answer(str(a), kind), as_answer(str(b), kind), kind)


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


def as_answer(text: str, kind: str) -> Answer:
    """A text that is all answer, such as a gold. What cannot be read stays as it is."""
    return reader_for(None, AnswerForm(kind)).whole(text) or Answer(text.strip())


def compare(
    replies: Sequence[Reply], options: LetteredOptions | None, form: AnswerForm, question: str
) -> Compared:
    """Each reply's answer and its source, with one spelling for answers that are the same."""
    check_kind(form.kind)
    if form.kind == "auto" and not (options or form.classes) and _ask_for_code(replies, question):
        form = replace(form, kind="literal")
    reader = reader_for(options, form)
    findings = [find_answer(reply, reader, question) for reply in replies]
    kind = "exact" if options or form.classes else form.kind
    if kind == "auto" and _look_like_code(findings) and not is_about_code(question):
        return compare(replies, options, replace(form, kind="literal"), question)
    if kind in ("auto", "maths", "text"):
        findings = _with_verdicts_if_wanted(findings, replies, question)
    if kind in ("auto", "maths"):
        findings = [_with_asked_value(finding, question) for finding in findings]
    if kind == "text" or (kind == "auto" and _look_like_free_text(findings, question)):
        findings = _with_sentences_read(findings, question)
    if not (options or form.classes):
        findings = [_as_given(*pair, kind) for pair in zip(findings, replies, strict=True)]
    counts = Counter(finding.answer for finding in findings if finding.answer)
    fullest = fullest_answers(counts, kind, question)
    shown = _spellings(counts, fullest)
    return Compared(
        findings=findings,
        found=[Found(answer and shown[fullest[answer]], source) for answer, source, _ in findings],
        fullest={spelling: answer for answer, spelling in shown.items()},
    )


def _as_given(finding: Finding, reply: Reply, kind: str) -> Finding:
    """An answer that the user gave keeps their spelling."""
    if not isinstance(reply, str) or finding.source == "declined":
        return finding
    written = reply if kind in ("literal", "exact") else reply.strip()
    return Finding((finding.answer or Answer(written))._replace(written=written), "given")


def _spellings(counts: Counter[Answer], fullest: dict[Answer, Answer]) -> dict[Answer, str]:
    """Each group's commonest spelling, with its unit only if another group has the same value."""
    spellings: dict[Answer, Counter[str]] = defaultdict(Counter)
    for answer, count in counts.items():
        # "verdi" is not shown for "giuseppe verdi", nor 40 for 40_9.
        parts = re.split("[ _]", fullest[answer].value)
        if not (parts[1:] and answer.value in parts):
            spellings[fullest[answer]][answer.written or answer.value] += count
    short = {
        top: min(times, key=lambda each: (not is_number(each), -times[each], len(each), each))
        for top, times in spellings.items()
    }
    sharing = Counter(short.values())
    return {top: top.whole if sharing[each] > 1 else each for top, each in short.items()}


def _with_asked_value(finding: Finding, question: str) -> Finding:
    """The answer a+b=7 is no equation but the value 7, if the question asks for a + b."""
    if finding.answer is None or "=" not in finding.answer.value:
        return finding
    quantity, _, value = finding.answer.value.partition("=")
    asked = spell_formula(without_layout(question[-_QUESTION_LENGTH:]))
    if re.search(rf"(?<![-+*/^=0-9]){re.escape(quantity)}[.?,]?(?:\$|\\[)\]]|[.?]|$)", asked):
        return finding._replace(answer=read_value(value) or finding.answer)
    return finding


def _with_verdicts_if_wanted(
    findings: list[Finding], replies: Sequence[Reply], question: str
) -> list[Finding]:
    """A reply such as "No. The total is 5." gives its verdict or its value, as the question wants.

    Where the question does not show which, verdicts are wanted if they differ.
    """
    texts = {
        at: spoken_part(reply.text)
        for at, (reply, finding) in enumerate(zip(replies, findings, strict=True))
        if isinstance(reply, Cleaned)
        and not reply.field
        and finding.source in ("announced", "guess")
    }
    question = f"{question[:_QUESTION_LENGTH]}\n{question[-_QUESTION_LENGTH:]}"
    is_asked = texts and _ASKS_FOR_VERDICT.search(question)
    verdicts = {at: (ruling if is_asked else polar_value)(text) for at, text in texts.items()}
    if not any(verdicts.values()):
        return findings
    given = [polar_value(each.answer.value) if each.answer else None for each in findings]
    wants_value = not is_asked and _ASKS_FOR_VALUE.search(question)
    wants_verdict = is_asked or (not wants_value and len({*given, *verdicts.values()} - {None}) > 1)
    wanted = list(findings)
    for at, verdict in verdicts.items():
        if verdict and wants_verdict and not given[at]:
            wanted[at] = Finding(Answer(verdict), "guess")
        elif verdict and wants_value and given[at]:
            value = concluded_value(re.sub(r"^\S++\s*+", "", texts[at]))
            wanted[at] = Finding(value, "guess") if value else findings[at]
    return wanted


def _with_sentences_read(findings: list[Finding], question: str) -> list[Finding]:
    short = [each.answer for each in findings if each.answer and not each.prose]
    passages = [each.prose for each in findings if each.prose]
    guesses = iter(answers_in_sentences(passages, short, question) if passages else ())

    def guessed(finding: Finding) -> Finding:
        answer = next(guesses)
        return Finding(answer, "guess" if answer else "unread", finding.prose)

    return [guessed(each) if each.prose else each for each in findings]


def _look_like_free_text(findings: Sequence[Finding], question: str) -> bool:
    """Whether several replies answer in words, and none by a calculation."""
    passages = [each.prose for each in findings if each.prose]
    if not passages or len(findings) < 2 or any(map(CALCULATION.search, passages)):
        return False
    values = [each.answer.value for each in findings if each.answer]
    if not values:
        return not _ASKS_TO_CALCULATE.search(question[-_QUESTION_LENGTH:])
    return any(_NAME.search(value) and not is_code(value) for value in values)


def _ask_for_code(replies: Sequence[Reply], question: str) -> bool:
    """Whether a question shows a program, and some reply ends on a value that it may give."""
    return is_about_code(question) and any(
        reply.field is not None or _ENDS_IN_CODE.search(reply.text[-_QUESTION_LENGTH:])
        for reply in replies
        if isinstance(reply, Cleaned)
    )


def _look_like_code(findings: Sequence[Finding]) -> bool:
    """Whether all replies are best read as Python values, the unquoted ones too."""
    read = [each.answer.value for each in findings if each.answer and each.source != "given"]
    values = list(filter(is_code, read))
    differ_in_case = len({value.lower() for value in values}) < len(set(values))
    odd = [value for value in values if value[0] == "'" and not is_ordinary(value[1:-1])]
    return differ_in_case or len(odd) > _CODE_SHARE * len(findings)
