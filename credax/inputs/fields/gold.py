"""A question's right answers, from the forms in which people and tools write them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from string import ascii_uppercase
from typing import Any, NamedTuple

from credax.answers import AnswerForm, is_about_code, normalise_gold, same_answer
from credax.errors import CredaxError
from credax.inputs.fields.columns import plain_name
from credax.inputs.fields.values import (
    MAX_NAME_CHARACTERS,
    as_count,
    as_name,
    as_text,
    is_blank,
    is_list,
    is_spreadsheet_date,
    unpacked,
)
from credax.inputs.question import Question
from credax.inputs.rows import Row, SheetDate
from credax.plumbing.limits import MAX_LITERAL_CHARACTERS, refuse_past

_MMLU_KEYS = {"question", "subject", "choices", "answer"}
_EXPONENT = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?[eE][-+]?[0-9]{1,2}")
_NOT_A_VALUE = re.compile(r"#(n/a|[a-z/0]+[!?])|n/a|nan|null|(?-i:NA|<NA>)", re.IGNORECASE)
_ACCOUNTING = re.compile(
    r"""
      \( \$? (?: [0-9]{1,3}(?:,[0-9]{3})++ | [0-9]++ ) (?:\.[0-9]++)? \)    # ($1,200.50)
    | [0-9.,]++ -                                                           # 1,200-
    """,
    re.VERBOSE,
)
_SOLUTION_END = re.compile(r"(?:^|\s)####([^#\n]+)$")
_PRINTED_LIST = re.compile(r"""\[\s*+(?:['"]|[-0-9.]++\]$)""")

Golds = tuple[str | None, tuple[str, ...]]
"""A question's gold, and its other right answers."""


class DoubtfulGoldError(CredaxError):
    """A gold that can be read in two ways, or in none. Its question stays unlabelled."""


class NumberedGold(NamedTuple):
    """A number under a `key` that data sets use for an option's position, such as `label`.

    `is_position` tells whether it is known to count from 0 where it is no option's text.
    """

    key: str
    value: int | str
    is_position: bool


def numbered_gold(row: Row, key: str) -> dict[str, Any]:
    """The field for a gold under `key`, if data sets use that for an option's position."""
    data = row.data
    is_mmlu = data.keys() >= _MMLU_KEYS and type(data["answer"]) is int
    if is_mmlu and data.keys() == _MMLU_KEYS and row.origin.name.lower().endswith(".parquet"):
        return {"gold_index": data["answer"]}  # as it is published
    if is_mmlu or (plain_name(key) == "label" and str(data[key]).isdecimal()):
        return {"numbered": NumberedGold(key, data[key], is_position=is_mmlu)}
    return {}


@dataclass(frozen=True)
class GoldReader:
    """Reads the gold of one question, whose `options` are its choices by label.

    With `verbatim`, the user's own functions will read the gold, and it stays as it is written.
    """

    question: str
    options: Mapping[str, str]
    form: AnswerForm
    verbatim: bool = False

    def read_fields(self, fields: Mapping[str, Any]) -> Golds:
        """From a record's gold, or from the number that it has in a gold's place."""
        gold = fields.get("gold")
        if "gold_index" in fields:
            gold = self._at(fields["gold_index"])
        elif "numbered" in fields and self.options:
            gold = self._numbered(fields["numbered"])
        return self.read(gold, fields.get("aliases"))

    def read(self, gold: Any, aliases: Any = None) -> Golds:
        """The gold and the other right answers. An alias that is in doubt is left out.

        Raises:
            DoubtfulGoldError: If the gold is in doubt, or every item of a list of golds.
        """
        if aliases is None and isinstance(gold, str) and gold in self.options:
            return self._option(gold), ()
        gold, kind = gold.tolist() if hasattr(gold, "tolist") else gold, self.form.kind
        if isinstance(gold, dict) and "value" in gold and kind != "literal":  # TriviaQA
            gold = [gold["value"], *_listed(gold.get("aliases"))]
        has_several = self.options or self.form.classes or (is_list(gold) and kind != "literal")
        right, doubts = self._each(_listed(gold) if has_several and kind != "set" else [gold])
        if doubts and not right:
            raise doubts[0]
        distinct = tuple(dict.fromkeys(right + self._each(_listed(aliases))[0]))
        return (distinct[0], distinct[1:]) if distinct else (None, ())

    def _at(self, index: Any) -> str | None:
        """The label of the option at `index`, or the name of the class."""
        if is_blank(index):
            return None
        labels, position = list(self.options) or self.form.classes, as_count(index, "gold's index")
        if position >= len(labels):
            raise CredaxError(
                f"the gold's index counts from 0, and {position} is past the {len(labels)} choices"
            )
        return labels[position]

    def _numbered(self, gold: NumberedGold) -> Any:
        """The gold that a number stands for, if its text and its position do not disagree."""
        try:
            by_text = self._option(str(gold.value))
        except DoubtfulGoldError:
            if gold.is_position:
                return self._at(gold.value)
            raise
        in_range = 0 <= int(gold.value) < len(self.options) and str(gold.value) not in self.options
        if in_range and by_text != (by_position := ascii_uppercase[int(gold.value)]):
            raise DoubtfulGoldError(
                f"the {gold.key} {gold.value} is option {by_text} by its text, but {by_position} "
                f"as a position from 0; say which with --column gold={gold.key} "
                f"or --column gold_index={gold.key}"
            )
        return gold.value

    def _each(self, values: Iterable[Any]) -> tuple[list[str], list[DoubtfulGoldError]]:
        """The right answers among `values`, and the doubt about each of the others."""
        right: list[str | None] = []
        doubts = []
        for value in values:
            try:
                right.append(self._one(value))
            except DoubtfulGoldError as doubt:
                doubts.append(doubt)
        return list(filter(None, right)), doubts

    def _one(self, value: Any) -> str | None:
        """One right answer: a set, an option or a class, a literal, or else a value."""
        kind = self.form.kind
        is_container = isinstance(value, list | tuple | dict | set)
        text = repr(value) if is_container else as_text(value, "gold")
        if not text.strip() or text.strip() in self.form.abstain:
            return None
        if kind == "set" and not self.verbatim:
            return self._set(sorted(value, key=str) if isinstance(value, set) else unpacked(value))
        if self.options:
            return self._option(as_name(text, "gold"))
        if self.form.classes and not self.verbatim:
            return self._normalised(as_name(text, "gold"), self.form)
        if isinstance(value, SheetDate):
            raise _turned_into_date(text)
        if kind in ("literal", "exact") or _PRINTED_LIST.match(text):
            refuse_past(MAX_LITERAL_CHARACTERS, len(text), "characters in the gold", "shorten it")
            is_kept = self.verbatim or kind != "literal"
            return text if is_kept else normalise_gold(text, None, self.form)
        if solution := _SOLUTION_END.search(text.strip()[-MAX_NAME_CHARACTERS:]):
            text = solution[1]
        text = as_name(text, "gold")
        if self.verbatim:
            return text
        if isinstance(value, float) and math.isinf(value):
            raise DoubtfulGoldError(f"the gold {text!r} is not an answer")
        return self._value(text)

    def _set(self, gold: Any) -> str:
        if not is_list(gold):
            return self._normalised(as_name(gold, "gold"), self.form)
        items = [as_name(item, "gold") for item in gold]
        return self._normalised([*map(self._option, items)] if self.options else items, self.form)

    def _option(self, text: str) -> str:
        """The letter of the option that has this label, or else this text or value."""
        if text.upper() in self.options:
            return ascii_uppercase[list(self.options).index(text.upper())]
        texts = tuple(self.options.values())
        try:
            return normalise_gold(text, texts)
        except CredaxError as error:
            same = [index for index, option in enumerate(texts) if same_answer(text, option)]
            if len(same) == 1:
                return ascii_uppercase[same[0]]
            hint = "; for an option's number from 0, use --column gold_index=NAME"
            raise DoubtfulGoldError(f"{error}{hint if text.isdigit() else ''}") from None

    def _value(self, text: str) -> str:
        """An open answer, unless a spreadsheet may have changed it."""
        if _NOT_A_VALUE.fullmatch(text):
            raise DoubtfulGoldError(f"the gold {text!r} is not an answer")
        if is_spreadsheet_date(text):
            raise _turned_into_date(text)
        if self.form.kind != "maths" and _ACCOUNTING.fullmatch(text):
            raise DoubtfulGoldError(
                f"the gold {text!r} may be negative or not; write it like -3, 3 or (1, 200)"
            )
        if _EXPONENT.fullmatch(text):
            text = format(Decimal(text), "f")
        asks_for_list = self.form.kind == "auto" and "separated by comma" in self.question
        return self._normalised(text, AnswerForm("maths") if asks_for_list else self.form)

    def _normalised(self, gold: str | list[str], form: AnswerForm) -> str:
        try:
            return normalise_gold(gold, tuple(self.options.values()) or None, form)
        except CredaxError as error:
            raise DoubtfulGoldError(str(error)) from None


def _turned_into_date(text: str) -> DoubtfulGoldError:
    return DoubtfulGoldError(
        f"the gold {text!r} looks like a fraction or a range that a spreadsheet turned "
        "into a date; format the column as text and type it again"
    )


def _listed(value: Any) -> list[Any]:
    items = unpacked(value)
    return list(items) if is_list(items) else [value]


def read_gold(question: Question, written: Any, verbatim: bool = False) -> Golds:
    """The gold that `written` stands for in a question that has been read, and its aliases.

    Raises:
        DoubtfulGoldError: If it is no answer to this question, or can be read in two ways.
    """
    form = replace(question.form, classes=()) if question.classes_found else question.form
    options = dict(zip(ascii_uppercase, question.choices or (), strict=False))
    reader = GoldReader(question.question, options, form, verbatim)
    gold, aliases = reader.read(written)
    if has_printed_list(replace(question, gold=gold, classes=form.classes)):
        gold, aliases = reader.read(unpacked(gold))
    read = replace(question, gold=gold, aliases=aliases)
    read = with_classes(read, question.classes) if question.classes_found else read
    return read.gold, read.aliases


def with_classes(question: Question, found: tuple[str, ...]) -> Question:
    """The question with the classes that a run's replies show, and its golds spelt as those."""
    gold = question.gold and _as_class(question.gold, found)
    aliases = tuple(_as_class(alias, found) for alias in question.aliases)
    return replace(question, classes=found, classes_found=True, gold=gold, aliases=aliases)


@lru_cache(maxsize=4096)
def _as_class(gold: str, found: tuple[str, ...]) -> str:
    """One that no agent gave stays as it is."""
    spelt_alike = (name for name in found if name.casefold() == gold.casefold())
    return next(chain(spelt_alike, (name for name in found if same_answer(name, gold))), gold)


def has_printed_list(question: Question) -> bool:
    """Whether the gold is a text such as `['Paris', 'City of Light']` that lists right answers.

    The list is itself the answer if the question is about code, or if a reply gives a list.
    """
    gold = question.gold or ""
    if question.kind in ("literal", "exact", "set") or not _PRINTED_LIST.match(gold):
        return False
    gives_list = any((answer or "").startswith("[") for answer in answers_of(question))
    is_the_answer = question.kind == "auto" and (gives_list or is_about_code(question.question))
    return is_list(unpacked(gold)) and not is_the_answer


def answers_of(question: Question) -> list[str | None]:
    """Each reply's answer; none if one is past a limit, which fails its own question later.

    Raises:
        CredaxError: If the answer pattern is too slow, as it would be on other questions too.
    """
    try:
        return [found.answer for found in question.found]
    except CredaxError as error:
        if isinstance(error.__context__, TimeoutError):
            raise CredaxError(f"question {question.id}: {error}") from None
        return []
