"""From one record, in any of the known layouts, to a question."""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.declared import Declared, RecordDeclarations, by_field, is_whole, whole_gold
from credax.inputs.fields import gold as golds
from credax.inputs.fields import values
from credax.inputs.fields.columns import (
    at_paths,
    cells_of,
    dotted_names,
    find_layout,
    list_keys,
    named_layout,
)
from credax.inputs.fields.replies import ReplyReader
from credax.inputs.joining import Entry, as_if_shown_in_order
from credax.inputs.notices import UnusedFields, note_changed_cells
from credax.inputs.question import Question
from credax.inputs.rows import Notices, Row

_TOTALS = ("total", "totals", "subtotal", "grand total")
_DOUBTS_NAMED = 20  # doubtful golds that get a notice each


class RecordReader:
    """Reads rows with the user's `columns`, and with what is `declared` where they say nothing.

    `seed` orders the options of a row that lists the right one apart from the wrong ones.
    """

    def __init__(self, declared: Declared, columns: Mapping[str, str], seed: int = 0) -> None:
        self.columns = columns
        self._declared, self._seed = declared, seed
        self._paths = dotted_names(columns)
        self._doubts = 0
        self._notices = Notices()
        self._unused = UnusedFields(columns, self._notices)
        self._in_records = RecordDeclarations(declared, columns, self._notices)
        self.replies = ReplyReader(columns, self._notices)

    def read(self, row: Row) -> Entry:
        """What a row says. An error names the row's place."""
        if self._paths:
            row = row._replace(data={**row.data, **at_paths(row.data, self._paths)})
        try:
            return self._entry(row) if row.fields is None else self._log_entry(row, row.fields)
        except CredaxError as error:
            raise CredaxError(f"{row.place}: {error}") from None

    def finished(self, questions: Iterable[Question]) -> Iterator[Question]:
        """What to decide once a question has its id and all its replies: itself, or its fields."""
        classes = self._declared.form.classes
        for question in questions:
            # The input's classes come last, so that a join does not store them with each question.
            if classes and not (question.classes or question.choices):
                question = replace(question, classes=classes)
            parts = [question]
            if is_whole(question.fields, question.answer_at):
                parts = [self._with_gold(*part) for part in by_field(question)]
            elif golds.has_printed_list(question):
                parts = [self._with_gold(question, question.gold)]
            yield from map(self._declared.with_own_answers, parts)

    def _entry(self, row: Row) -> Entry:
        layout = find_layout(row.data, self.columns)
        if "question" not in layout:
            raise CredaxError(
                f"no question among {list_keys(row.data)}; name it with --column question=NAME"
            )
        fields = cells_of(row.data, layout)
        if "gold" in fields and "gold" not in self.columns and "gold_index" not in fields:
            fields |= golds.numbered_gold(row, layout["gold"][0])
        declared = self._in_records.of(fields, row)
        if "text" in fields or ("answer" in self.columns and "candidates" not in fields):
            drafts = self.replies.of_one_agent(fields, declared.form.kind, row)
            sample = values.as_name(fields.get("sample"), "sample")
        else:
            drafts = self.replies.of_all(layout.get("candidates", ()), declared.form.kind, row)
            sample = None
        if "wrong_options" in fields and not drafts:  # replies would have seen some other order
            fields = _with_options_shuffled(fields, self._seed)

        taken = {key for keys in layout.values() for key in keys}
        taken |= {path.partition(".")[0] for path in self._paths if path in row.data}
        rest = {key: cell for key, cell in row.data.items() if key not in taken}
        candidates = self.replies.completed(drafts, rest, row)
        self._unused.note(rest, fields, drafts, row)
        if row.separator:
            note_changed_cells(row, layout, self._notices)
        question = self._question(fields, declared, candidates, row)
        if row.separator or "candidates" in self.columns:
            question = _without_gaps(question, declared.form.classes)
        split = values.as_name(fields["split"], "split") if "split" in fields else None
        return Entry(row, question, sample, split)

    def _log_entry(self, row: Row, known: Mapping[str, Any]) -> Entry:
        """A row of another tool's log. The user's columns win over what its layout says."""
        fields = {**known, **cells_of(row.data, named_layout(list(row.data), self.columns))}
        declared = self._in_records.of(fields, row)
        drafts = self.replies.of_one_agent(fields, declared.form.kind, row)
        candidates = self.replies.completed(drafts, row.data, row)
        question = self._question(fields, declared, candidates, row)
        question = as_if_shown_in_order(question, known.get("shown") or ())
        return Entry(row, question, sample=values.as_name(fields.get("sample"), "sample"))

    def _question(
        self, fields: Mapping[str, Any], declared: Declared, candidates: list[Candidate], row: Row
    ) -> Question:
        text = values.as_text(fields["question"], "question").strip()
        name = values.as_name(fields.get("id"), "id")
        if not text or ("id" in fields and not name):
            raise CredaxError(
                f"the {'id' if text else 'question'} is empty; fill it in or remove the record"
            )
        if text.rstrip(":").casefold() in _TOTALS:
            raise CredaxError(f"{text!r} is a spreadsheet's sum and no question; remove the row")
        options, form = values.as_choices(fields.get("choices")), declared.form
        has_own_classes = form.classes != self._declared.form.classes and not options
        reader = golds.GoldReader(text, options, form, declared.has_own_rules)
        read = whole_gold if is_whole(declared.fields, form.answer_at) else reader.read_fields
        gold, aliases = self._unless_in_doubt(partial(read, fields), row.place)
        if aliases and (options or form.classes) and values.is_blank(fields.get("aliases")):
            self._notices.give(
                "several right",
                f"{row.place}: the gold is a list, and any one of its items counts as right. "
                "If they are right only together, say --kind set",
            )
        return Question(
            id=name,
            question=text,
            choices=tuple(options.values()) or None,
            gold=gold,
            aliases=aliases,
            group=values.as_name(fields.get("group"), "group") or None,
            candidates=tuple(candidates),
            images=tuple(values.as_images(fields.get("images"), row.origin.folder)),
            fields=declared.fields,
            **vars(form if has_own_classes else replace(form, classes=())),
        )

    def _with_gold(self, question: Question, written: Any) -> Question:
        """The question with a gold that could not be read together with its record."""
        read = partial(golds.read_gold, question, written, self._declared.has_own_rules)
        gold, aliases = self._unless_in_doubt(read, f"question {question.id}")
        return replace(question, gold=gold, aliases=aliases + question.aliases if gold else ())

    def _unless_in_doubt(self, read: Callable[[], golds.Golds], place: str) -> golds.Golds:
        """The gold and its aliases. One that is in doubt gets a notice, and is left out."""
        try:
            return read()
        except golds.DoubtfulGoldError as doubt:
            self._doubts += 1
            if self._doubts <= _DOUBTS_NAMED:
                message = f"{place}: {doubt}. The question is left unlabelled"
                self._notices.give(message, message)
            else:
                message = f"from {place} on, doubtful golds are left out without a notice each"
                self._notices.give("doubts", message)
            return None, ()


def _with_options_shuffled(fields: dict[str, Any], seed: int) -> dict[str, Any]:
    """Options for a row that has a column for the right one and for each wrong one, as in GPQA.

    Their order follows from the seed and this question alone.
    """
    listed = fields["wrong_options"]
    cells = listed if isinstance(listed, list) else [listed]
    options = [fields.get("gold"), *(cell for cell in cells if not values.is_blank(cell))]
    if "choices" in fields or values.is_blank(options[0]) or len(options) < 2:
        return fields
    question = " ".join(values.as_text(fields["question"], "question").split())
    order = list(range(len(options)))
    random.Random(f"{seed} {question}").shuffle(order)
    return fields | {"choices": [options[index] for index in order], "gold_index": order.index(0)}


def _without_gaps(question: Question, classes: tuple[str, ...]) -> Question:
    """A table's cell that is empty or NA is no reply, unless NA is one of the possible answers."""

    def is_gap(candidate: Candidate) -> bool:
        text = candidate.text
        if not values.is_missing(text) or candidate.answer not in (NOT_GIVEN, None, text):
            return False
        may_be_meant = question.kind == "literal" or text.strip() in (question.choices or classes)
        return not (text.strip() and may_be_meant)

    kept = tuple(candidate for candidate in question.candidates if not is_gap(candidate))
    return question if len(kept) == len(question.candidates) else replace(question, candidates=kept)
