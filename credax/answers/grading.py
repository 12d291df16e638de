"""A question's gold, and whether an answer or a reply in free text gives it."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from textwrap import shorten

from credax.answers.comparing import CALCULATION, as_answer
from credax.answers.equality.grouping import are_same
from credax.answers.equality.keys import Asked, Words, asked_for, name_words, shorter_names
from credax.answers.form import UNDECLARED, AnswerForm
from credax.answers.numbers.numerals import DIGITS, has_decimal_comma, in_digits, numbers_in
from credax.answers.numbers.units import opening_measure
from credax.answers.phrases.decoration import first_clause
from credax.answers.phrases.literals import is_about_code, is_code, spell_literal
from credax.answers.phrases.options import LetteredOptions, as_options
from credax.answers.phrases.values import Answer
from credax.answers.readers import reader_for
from credax.answers.replies.announcements import polar_value
from credax.answers.replies.cleaning import clean_text
from credax.answers.replies.free_text import (
    answering_sentence,
    main_clauses,
    names,
    paraphrases,
    predicate,
)
from credax.answers.replies.markers import marked_spans
from credax.answers.replies.refusals import is_refusal
from credax.answers.words import content_words
from credax.errors import CredaxError

_FORMULA = re.compile(
    r"""
      [\\=^<>+*|{\[√] | \w\(                                       # x^2, f(x)
    | [0-9] \ ?[-/]\ ? [0-9a-z]\b                                   # 1/2, 3 - x
    | \b(?: (?:arc)?(?:sin|cos|tan|cot)h? | log | ln | exp | sqrt | pi | infinity )\b
    """,
    re.VERBOSE,
)
_YEAR = re.compile(r"[12][0-9]{3}s?")
_VERDICTS = ("yes", "no", "true", "false", "none")
_ASIDE = re.compile(r" ?\((?P<accepted>(?:also )?accept |or )?(?P<words>[^()]*+)\)")
# "Cher, in 1998, with the song Believe" and "In Mississippi, as Thomas Williams"
_EXPLAINED = re.compile(r"(?:in |on |at )?([^,.]++)[,.] (?:in|on|at|as|he|she|it) .++")
_LONGEST = 300  # characters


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


class Gold:
    """The right answers to one open question.

    Args:
        golds: The gold and its aliases.
        question: It tells which words of a name may be left out, as "Lake" may if it asks for one.
        kind: The question's kind.
    """

    def __init__(self, golds: Sequence[str], question: str, kind: str) -> None:
        self._question, self._kind = question, kind
        self._is_text = kind == "text" or (kind == "auto" and not is_about_code(question))
        self._texts = {form for gold in golds if self._is_text for form in _forms(gold)}
        self._answers = {as_answer(gold, kind) for gold in {*golds, *self._texts}}
        self._is_same = dict.fromkeys(self._answers, True)

    def is_same_as(self, answer: Answer) -> bool:
        """Whether an answer would form a group with the gold or with an alias."""
        if answer not in self._is_same:
            fits = (are_same(answer, gold, self._kind, self._question) for gold in self._answers)
            self._is_same[answer] = any(fits)
        return self._is_same[answer]

    def is_given_in(self, prose: str) -> bool:
        """Whether sentences give the gold, and neither deny it nor state another answer."""
        if not self._is_text or CALCULATION.search(prose):
            return False
        clauses = list(main_clauses(prose, self._question))
        if not any(map(self._is_named, clauses)):
            is_paraphrase = any(paraphrases(" ".join(clauses), name) for name in self._names)
            return is_paraphrase or any(map(self._is_stated, clauses[:1]))
        sentence = answering_sentence(prose, self._question)
        if sentence is None or not sentence.is_stated or self._is_named(sentence.span):
            return True
        # "The capital is Canberra" answers only a question that asks for a capital.
        asked = asked_for(self._question)
        return not asked.person and content_words(sentence.text).isdisjoint(asked.category)

    def _is_named(self, clause: str) -> bool:
        return any(names(clause, name, asked) for name, asked in self._names.items())

    def _is_stated(self, clause: str) -> bool:
        """Whether a clause gives a gold that cannot be searched for, such as 97, "of" or K2."""
        stated = as_answer(predicate(clause), self._kind)
        return self.is_same_as(stated) or self._is_first_number(clause)

    def _is_first_number(self, clause: str) -> bool:
        """Whether the gold is the first amount that a clause adds to the question's."""
        clause, known = in_digits(clause), numbers_in(self._question)
        for amount in re.finditer(DIGITS, clause):
            if numbers_in(amount[0])[0] not in known and not _YEAR.fullmatch(amount[0]):
                sign = "-" * clause.endswith(" -", 0, amount.start())
                written = f"{sign}{amount[0]} {opening_measure(clause[amount.end() :])}"
                return self.is_same_as(as_answer(written, self._kind))
        return False

    @cached_property
    def _names(self) -> dict[Words, Asked]:
        """The names to look for. A gold that the question names must be given alone.

        A whole name of a person may have more words before it, and a surname may not.
        """
        asked = asked_for(self._question)
        strictly = asked._replace(person=False)
        shorter = (" ".join(each) for text in self._texts for each in shorter_names(text, asked))
        found = dict.fromkeys(map(name_words, filter(_is_words, shorter)), strictly)
        found |= dict.fromkeys(map(name_words, self._texts), asked)
        known = set(name_words(self._question))
        return {name: how for name, how in found.items() if not known.issuperset(name)}


def _is_words(text: str) -> bool:
    is_plain = len(text) <= _LONGEST and not _FORMULA.search(text) and not is_code(text)
    return is_plain and text not in _VERDICTS and bool(content_words(text) or _YEAR.fullmatch(text))


def _forms(gold: str) -> Iterator[str]:
    """What a gold in words allows: "(John) Lennon or Starr", "X (accept Y)", "X, who ..."."""
    if _is_words(gold):
        yield gold
        yield from (aside["words"] for aside in _ASIDE.finditer(gold) if aside["accepted"])
        yield from filter(_is_words, first_clause(_ASIDE.sub("", gold)).split(" or "))
        if explained := _EXPLAINED.fullmatch(gold):
            yield from filter(_is_words, [explained[1]])
