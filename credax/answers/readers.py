"""From a span to an answer, in one way for each form of question."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from credax.answers.form import AnswerForm
from credax.answers.phrases.classes import Classes
from credax.answers.phrases.decoration import asserted, first_clause, plain
from credax.answers.phrases.literals import is_code, is_ordinary, listed_literals
from credax.answers.phrases.options import LetteredOptions
from credax.answers.phrases.values import Answer, read_value, with_currency
from credax.answers.replies.code import announced_literal, concluded_literal
from credax.answers.replies.conclusions import concluded_class, concluded_value, is_prose
from credax.answers.replies.spans import COMPARISON, Span, polar_value
from credax.answers.words import first_sentence

EMPTY_SET = "none"

_TIE = re.compile(r"\b(?:tied?|equal(?:ly)?|same|draw|both|neither)\b", re.IGNORECASE)
_EXCLAIMED = re.compile(r"(?<![-+*/^×] )((?:^|(?<= ))\**+\$?[0-9][0-9,.]*+\**+)!++(?=$| [A-Z])")
_TERM_IN_MATHS = re.compile(r"(?:\$|\\\() ?(-?[0-9]++[a-zA-Z]) ?(?:\$|\\\))")  # $2m$ is no length
_BETWEEN_MEMBERS = re.compile(r"(?:[;\n]|,(?![0-9]{3}\b))\s*+(?:and )?| (?:and|&) ")
_NO_MEMBERS = re.compile(r"none(?: of (?:them|these|the \w++))?\.?|\[\]|\{\}|∅", re.IGNORECASE)
_LETTERS = re.compile(r"[A-Z]{2,26}|[A-Z](?: [A-Z])++")


class Reader(Protocol):
    """Reads the answers of one form of question. Each method gives None where it finds none."""

    def known(self, text: str) -> Answer | None:
        """The class or option that is all of a text, whatever its words would mean elsewhere."""

    def whole(self, text: str) -> Answer | None:
        """The answer that is all of a text, such as a gold."""

    def announced(self, span: Span) -> Answer | None:
        """The answer with which a span opens. An explanation may follow it."""

    def concluded(self, text: str) -> Answer | None:
        """A guess at the answer of finished prose."""

    def offers_several(self, phrase: str) -> bool:
        """Whether a phrase that gave no answer puts forward more than one."""


class ValueReader:
    """For an open question: any number, formula, text or Python value may be the answer."""

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def known(self, text: str) -> Answer | None:
        return None

    def whole(self, text: str) -> Answer | None:
        if self.kind in ("auto", "text") and (winner := _winner(text)):
            return Answer(winner)
        return read_value(text, self.kind)

    def announced(self, span: Span) -> Answer | None:
        text = span.text
        if self.kind == "literal" and span.is_field:
            return self.whole(text)
        if literal := self._literal(span):
            return read_value(literal, "literal")
        if self.kind in ("literal", "exact"):
            if is_prose(text) and not span.delimited:
                return self.concluded(text)
            return self.whole(text.strip("*` ") if span.delimited else first_sentence(plain(text)))
        if polar := polar_value(plain(text)):
            return Answer(polar.lower())
        if term := _TERM_IN_MATHS.match(text):
            return self.whole(term[1])
        if span.delimited or COMPARISON.fullmatch(text) or not re.search(r"\w", text):
            return self.whole(text)
        phrase = asserted(text if span.labelled else _EXCLAIMED.sub(r"\1.", text))
        clause = first_clause(phrase)
        is_amount = re.match(r"[-\\$€£(]*+[0-9]", clause)
        if (not is_amount and is_prose(clause + "." * phrase.startswith(f"{clause}."))) or (
            text.startswith("that ") and len(clause.split()) > 3
        ):
            stated = self.concluded(first_sentence(text) + ".")
            if stated or clause[0].isupper():
                return stated
        answer = read_value(clause, self.kind, delimited=False)
        return answer and with_currency(answer, text)

    def concluded(self, text: str) -> Answer | None:
        literal = concluded_literal(text) if self.kind in ("auto", "literal") else None
        if literal and (self.kind == "literal" or _is_only_code(literal)):
            return read_value(literal, "literal")
        return None if self.kind == "literal" else concluded_value(text)

    def offers_several(self, phrase: str) -> bool:
        return re.match(r"[-$0-9]", phrase) is not None

    def _literal(self, span: Span) -> str | None:
        """Prose quotes a name too, so under "auto" only a label makes 'Paris' a Python string."""
        literal = announced_literal(span) if self.kind in ("auto", "literal") else None
        if literal is None or self.kind == "literal" or "assert " in span.text[:30]:
            return literal
        is_labelled_string = (
            span.labelled and literal == span.text and re.match("'.*[a-zA-Z]", literal)
        )
        return literal if is_labelled_string or _is_only_code(literal) else None


def _is_only_code(literal: str) -> bool:
    return is_code(literal) and not (literal[0] == "'" and is_ordinary(literal[1:-1]))


def _winner(text: str) -> str | None:
    """The side that a judge's `A>B` prefers, or "tie"."""
    comparison = COMPARISON.fullmatch(text.strip("[]"))
    if comparison is None:
        return None
    left, relation, right = comparison.groups()
    return {">": left, "≫": left, "<": right}.get(relation[0], "tie")


class ClassReader:
    """For a question with classes or options, of which one is the answer."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes

    def known(self, text: str) -> Answer | None:
        return self._answer(self.classes.with_text(text))

    def whole(self, text: str) -> Answer | None:
        return self.known(text) or self._answer(self._preferred(text) or self._listed(text))

    def announced(self, span: Span) -> Answer | None:
        phrase = asserted(span.text)
        if self._listed(phrase):
            return self.whole(phrase)
        mentioned = self.classes.mentioned(first_sentence(phrase))
        return self.whole(span.text) or self._answer([mentioned] if mentioned else [])

    def concluded(self, text: str) -> Answer | None:
        answer = concluded_class(text, self.classes)
        return self._answer([answer] if answer else [])

    def offers_several(self, phrase: str) -> bool:
        return bool(self.classes.opening(phrase) or _winner(phrase))

    def _listed(self, phrase: str) -> list[str]:
        if (items := listed_literals(phrase)) is None:
            return self.classes.opening(phrase)
        named = [self.classes.opening(item) for item in items]
        return [answer for each in named for answer in each] if all(named) else []

    def _answer(self, named: Sequence[str]) -> Answer | None:
        return Answer(named[0]) if len(named) == 1 else None

    def _preferred(self, text: str) -> list[str]:
        """The answers that a judge's `A>B` stands for: "A>B", "Assistant A" or else option A."""
        winner = _winner(text)
        if winner is None:
            return []
        texts = self.classes.texts
        found = [
            answer
            for answer, own in texts.items()
            if _winner(own) == winner
            or (_TIE.search(own) if winner == "tie" else re.search(rf"(?i)[ _(]{winner}\b", own))
        ]
        return found or self.classes.with_text(winner)


class ClassSetReader(ClassReader):
    """For a question with classes or options, of which several are right together."""

    def known(self, text: str) -> Answer | None:
        found = self.classes.with_text(text)
        if not found and _NO_MEMBERS.fullmatch(text):
            return Answer(EMPTY_SET)
        return self._answer(found) if len(found) == 1 else None

    def announced(self, span: Span) -> Answer | None:
        return self.whole(span.text) or self.whole(asserted(span.text))

    def concluded(self, text: str) -> Answer | None:
        return None  # prose does not show where its list is complete

    def _listed(self, phrase: str) -> list[str]:
        clause = first_sentence(phrase)
        if isinstance(self.classes, LetteredOptions) and _LETTERS.fullmatch(clause):
            phrase = ", ".join(clause.replace(" ", ""))
        listed = super()._listed(phrase.replace("\n", ", "))
        # A member that is no class, or one that is only offered, leaves the set in doubt.
        said = first_clause(phrase)
        for place in reversed(list(self.classes.places(said))):
            said = said[: place.start] + said[place.end :]
        is_whole = " or " not in said and len(_BETWEEN_MEMBERS.split(said)) <= len(listed)
        return listed if is_whole else []

    def _answer(self, named: Sequence[str]) -> Answer | None:
        members = sorted(set(named), key=self.classes.positions.__getitem__)
        return Answer(", ".join(members)) if members else None


class ValueSetReader(ValueReader):
    """For an open question whose answer is a list in no order."""

    def whole(self, text: str) -> Answer | None:
        if _NO_MEMBERS.fullmatch(text.strip()):
            return Answer(EMPTY_SET)
        items = listed_literals(text) or _BETWEEN_MEMBERS.split(plain(text).strip("\\{}[]. "))
        members = {member.whole for item in items if (member := read_value(item))}
        return Answer(", ".join(sorted(members))) if members else None

    def announced(self, span: Span) -> Answer | None:
        is_whole = span.delimited or listed_literals(span.text) is not None
        clause = span.text if is_whole else first_clause(asserted(span.text))
        return None if not is_whole and is_prose(clause) else self.whole(clause)

    def concluded(self, text: str) -> Answer | None:
        return None


def reader_for(options: LetteredOptions | None, form: AnswerForm) -> Reader:
    """The reader for a question's options, or else for its classes or its kind."""
    return _reader(options, () if options else form.classes, form.kind)


@lru_cache(maxsize=64)
def _reader(options: LetteredOptions | None, names: tuple[str, ...], kind: str) -> Reader:
    classes = options or (Classes({name: name for name in names}) if names else None)
    if classes is None:
        return ValueSetReader(kind) if kind == "set" else ValueReader(kind)
    return ClassSetReader(classes) if kind == "set" else ClassReader(classes)
