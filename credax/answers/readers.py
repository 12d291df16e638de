"""From a span to an answer, in one way for each form of question."""

import re
from collections.abc import Sequence
from functools import lru_cache

from credax.answers.form import AnswerForm
from credax.answers.numbers.numerals import is_number
from credax.answers.phrases.decoration import asserted, first_clause, plain
from credax.answers.phrases.literals import (
    closing_literal,
    is_code,
    is_ordinary,
    is_program,
    leading_literal,
    listed_literals,
)
from credax.answers.phrases.options import Classes, LetteredOptions
from credax.answers.phrases.values import Answer, opening_letter, read_value, with_currency
from credax.answers.replies.conclusions import concluded_class, concluded_value, is_prose
from credax.answers.replies.markers import CLOSING_LENGTH, Span
from credax.answers.replies.verdicts import polar_value, winner
from credax.answers.words import first_sentence

EMPTY_SET = "none"

_TIE = re.compile(r"\b(?:tied?|equal(?:ly)?|same|draw|both|neither)\b", re.IGNORECASE)
_EXCLAIMED = re.compile(r"^(\W*+[0-9][0-9,.]*+\**+)!++(?=$| [A-Z])")  # "42!" in prose is joy
_TERM_IN_MATHS = re.compile(r"(?:\$|\\\() ?(-?[0-9]++[a-zA-Z]) ?(?:\$|\\\))")  # $2m$ is no length
_BETWEEN_MEMBERS = re.compile(r"(?:;|,(?![0-9]{3}\b))\s*+(?:and )?| (?:and|&) ")
_NEXT_LINE = re.compile(r"(?:^|,?\n)\s*+(?:[-*•] |[0-9]++[.)] )?")
_NO_MEMBERS = re.compile(r"none(?: of (?:them|these|the \w++))?\.?|\[\]|\{\}|∅", re.IGNORECASE)
_LONGEST_MARK = 200  # characters of a reply that abstains


class Reader:
    """Reads the answers of an open question: numbers, formulas, texts or Python values.

    Each method gives None where it finds no answer.
    """

    def __init__(self, form: AnswerForm) -> None:
        self.form = form
        self._marks = {read_value(mark) or mark for mark in form.abstain}

    def abstains(self, text: str) -> bool:
        """Whether a text is one that the user said means "no answer"."""
        may_be_mark = bool(self._marks) and len(text) <= _LONGEST_MARK
        return may_be_mark and (read_value(text) or text) in self._marks

    def known(self, text: str) -> Answer | None:
        """The number, class or option that is all of a text, whatever it would mean elsewhere."""
        return self.whole(text) if is_number(text) else None

    def whole(self, text: str) -> Answer | None:
        """The answer that is all of a text, such as a gold."""
        side = winner(text) if self.form.kind in ("auto", "text") else None
        return Answer(side) if side else read_value(text, self.form.kind)

    def announced(self, span: Span) -> Answer | None:
        """The answer with which a span opens. An explanation may follow it."""
        text, kind = span.text, self.form.kind
        if number := self.known(text):
            return number
        lines = text if span.delimited else span.rest.lstrip(": ")  # a value may run over several
        written = leading_literal(text, span.delimited) or leading_literal(lines, delimited=False)
        if literal := self._literal(written, text if span.labelled else ""):
            return literal
        if kind in ("literal", "exact") and not span.delimited:
            is_said = is_prose(text) and text[0] not in "'\""
            return self.concluded(text) if is_said else self.whole(first_sentence(plain(text)))
        if kind in ("auto", "maths", "text") and (polar := polar_value(plain(text))):
            return Answer(polar)
        if term := _TERM_IN_MATHS.match(text):
            return self.whole(term[1])
        is_block = "\n" in text and not span.is_field
        if is_program(text):
            return self.whole(text.removesuffix("."))
        if span.delimited or is_block or winner(text) or not re.search(r"\w", text):
            return self.whole(text)
        return self._in_phrase(text if span.labelled else _EXCLAIMED.sub(r"\1.", text))

    def concluded(self, text: str) -> Answer | None:
        """A guess at the answer of finished prose."""
        literal = self._literal(closing_literal(text[-CLOSING_LENGTH:]))
        return literal or (None if self.form.kind == "literal" else concluded_value(text))

    def listed(self, phrase: str) -> list[str]:
        """The classes or options that a phrase opens by listing."""
        return []

    def _in_phrase(self, text: str) -> Answer | None:
        """The first clause of a phrase, or the amount that it is about if it is a sentence."""
        phrase = asserted(text)
        clause = first_clause(phrase)
        if letter := opening_letter(clause):
            return letter
        sentence = clause + "." * (phrase.startswith(f"{clause}.") and not clause.istitle())
        if text.startswith("that "):
            sentence = sentence[:1].upper() + sentence[1:]
        if is_prose(sentence) and not re.match(r"[-\\$€£(]*+[0-9]", clause):
            stated = self.concluded(first_sentence(text) + ".")
            if stated or clause[0].isupper():
                return stated
        answer = read_value(clause, self.form.kind, delimited=False)
        return answer and with_currency(answer, text)

    def _literal(self, written: str | None, labelled: str = "") -> Answer | None:
        """Prose quotes names too, so under "auto" 'Paris' is code only if it is all `labelled`."""
        if written is None or self.form.kind not in ("auto", "literal"):
            return None
        is_name = written[0] == "'" and is_ordinary(written[1:-1])
        is_string = written == labelled and any(map(str.isalpha, written))
        if self.form.kind == "literal" or (is_code(written) and (is_string or not is_name)):
            return read_value(written, "literal")
        return None


class _OpenSetReader(Reader):
    """For an open question whose answer is a list in no order."""

    def whole(self, text: str) -> Answer | None:
        if _NO_MEMBERS.fullmatch(text.strip()):
            return Answer(EMPTY_SET)
        line = _on_one_line(plain(text)).strip("\\{}[]. ")
        items = listed_literals(text) or _BETWEEN_MEMBERS.split(line)
        members = {member.whole for item in items if (member := read_value(item))}
        return Answer(", ".join(sorted(members))) if members else None

    def announced(self, span: Span) -> Answer | None:
        if span.delimited or "\n" in span.text or listed_literals(span.text) is not None:
            return self.whole(span.text)
        clause = first_clause(asserted(span.text))
        return None if is_prose(clause) else self.whole(clause)

    def concluded(self, text: str) -> Answer | None:
        return None  # prose does not show where its list is complete


class _ClassReader(Reader):
    """For a question with classes or options: one of them, or under the kind "set" several."""

    def __init__(self, form: AnswerForm, classes: Classes) -> None:
        super().__init__(form)
        self._classes, self._is_set = classes, form.kind == "set"

    def known(self, text: str) -> Answer | None:
        found = self._classes.with_text(text)
        if not found and self._is_set and _NO_MEMBERS.fullmatch(text):
            return Answer(EMPTY_SET)
        return Answer(found[0]) if len(found) == 1 else None

    def whole(self, text: str) -> Answer | None:
        return self.known(text) or self._answer(self._preferred(text) or self.listed(text))

    def announced(self, span: Span) -> Answer | None:
        phrase = asserted(span.text)
        answer = self.whole(phrase) or self.whole(span.text)
        if answer or self._is_set or not span.rest or self.listed(phrase):
            return answer
        mentioned = self._classes.mentioned(first_sentence(phrase))
        return Answer(mentioned) if mentioned else None

    def concluded(self, text: str) -> Answer | None:
        answer = None if self._is_set else concluded_class(text, self._classes)
        return Answer(answer) if answer else None

    def listed(self, phrase: str) -> list[str]:
        if (items := listed_literals(phrase)) is not None:
            named = [self._classes.opening(item) for item in items]
            return [answer for each in named for answer in each] if all(named) else []
        if not self._is_set:
            return self._classes.opening(phrase)
        said = first_clause(phrase) if "\n" not in phrase else _on_one_line(phrase)
        if isinstance(self._classes, LetteredOptions) and re.fullmatch("(?:[A-Z] ?){2,26}", said):
            said = ", ".join(said.replace(" ", ""))
        listed = self._classes.opening(said)
        # A member that is no class, or one that is only offered, leaves the set in doubt.
        for place in reversed(list(self._classes.places(said))):
            said = said[: place.start] + said[place.end :]
        is_whole = " or " not in said and len(_BETWEEN_MEMBERS.split(said)) <= len(listed)
        return listed if is_whole else []

    def _answer(self, named: Sequence[str]) -> Answer | None:
        members = sorted(set(named), key=self._classes.positions.__getitem__)
        return Answer(", ".join(members)) if members and (self._is_set or not members[1:]) else None

    def _preferred(self, text: str) -> list[str]:
        """The answers that a judge's `A>B` stands for: "A>B", "Assistant A" or else option A."""
        side = winner(text)
        if side is None:
            return []
        names_side = _TIE if side == "tie" else re.compile(rf"[ _(]{side}\b", re.IGNORECASE)
        texts = self._classes.texts.items()
        found = [answer for answer, own in texts if winner(own) == side or names_side.search(own)]
        return found or self._classes.with_text(side)


def _on_one_line(text: str) -> str:
    return _NEXT_LINE.sub(", ", text).removeprefix(", ")


@lru_cache(maxsize=64)
def reader_for(options: LetteredOptions | None, form: AnswerForm) -> Reader:
    """The reader for a question's options, or else for its classes or its kind."""
    if options or form.classes:
        return _ClassReader(form, options or Classes({name: name for name in form.classes}))
    return _OpenSetReader(form) if form.kind == "set" else Reader(form)
