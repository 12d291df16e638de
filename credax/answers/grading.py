"""Whether an answer, or a reply in free text, gives a question's gold."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from credax.answers.comparing import CALCULATION, as_answer
from credax.answers.equality.grouping import are_same
from credax.answers.equality.names import Asked, Words, asked_for, name_words, shorter_names
from credax.answers.numbers.numerals import DIGITS, in_digits, numbers_in
from credax.answers.numbers.units import opening_measure
from credax.answers.phrases.decoration import first_clause
from credax.answers.phrases.literals import is_about_code, is_code
from credax.answers.phrases.values import Answer
from credax.answers.replies.free_text import (
    answering_sentence,
    main_clauses,
    names,
    paraphrases,
    predicate,
)
from credax.answers.words import content_words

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
