"""From one record, in any of the known layouts, to a question."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.declared import Declared, RecordDeclarations, by_field, is_whole, whole_gold
from credax.inputs.fields import gold as golds
from credax.inputs.fields import values
from credax.inputs.fields.columns import (
    Layout,
    at_paths,
    cells_of,
    dotted_names,
    find_layout,
    list_keys,
    named_layout,
)
from credax.inputs.fields.details import DetailReader
from credax.inputs.fields.replies import (
    Draft,
    agent_drafts,
    nested_drafts,
    plain_candidates,
    replies_in,
)
from credax.inputs.fields.spreadsheets import note_changed_cells
from credax.inputs.notices import UnusedFields
from credax.inputs.option_order import as_if_shown_in_order, with_options_shuffled
from credax.inputs.own_answers import with_own_answers
from credax.inputs.question import Question
from credax.inputs.rows import Notices, Row

_OWN_KEYS = {"id", "question", "choices", "gold", "group", "candidates"}
_TOTALS = ("total", "totals", "subtotal", "grand total")
_DOUBTS_NAMED = 20  # doubtful golds that get a notice each


class Entry(NamedTuple):
    """What a row says. Where it gives no id or agent, that name is "".

    `sample` is None for a whole question, and set for one agent's part of a question that has to
    be joined with other rows.
    """

    question: Question
    split: str | None
    sample: str | None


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
        self.details = DetailReader(columns, self._notices)

    def read(self, row: Row) -> Entry:
        """What a row says. An error names the row's place."""
        if self._paths:
            row = row._replace(data={**row.data, **at_paths(row.data, self._paths)})
        try:
            return self._entry(row) if row.fields is None else self._log_entry(row, row.fields)
        except CredaxError as error:
            raise CredaxError(f"{row.place}: {error}") from None

    def finish(self, question: Question) -> Iterator[Question]:
        """What to decide once a question has its id and all its replies: itself, or its fields."""
        declared = self._declared
        # The input's classes come last, so that a join does not store them with each question.
        if declared.form.classes and not (question.classes or question.choices):
            question = replace(question, classes=declared.form.classes)
        if is_whole(question.fields, question.answer_at):
            parts = [self._with_gold(*part) for part in by_field(question)]
        elif golds.has_printed_list(question):
            parts = [self._with_gold(question, question.gold)]
        else:
            parts = [question]
        for part in parts:
            yield with_own_answers(part, declared.read_answer, declared.same_answer)

    def _entry(self, row: Row) -> Entry:
        is_own = row.data.keys() <= _OWN_KEYS and isinstance(row.data.get("question"), str)
        if is_own and not self.columns:
            # Credax's own form needs no search for names, and is read at twice the speed.
            plain = plain_candidates(row.data.get("candidates"))
            if plain is not None:
                return Entry(self._question(row.data, self._declared, plain, row), None, None)
        layout = find_layout(row.data, self.columns)
        if "question" not in layout:
            raise CredaxError(
                f"no question among {list_keys(row.data)}; name it with --column question=NAME"
            )
        fields = cells_of(row.data, layout)
        if "gold" in fields and "gold" not in self.columns and "gold_index" not in fields:
            fields |= golds.numbered_gold(row, layout["gold"][0])
        declared = self._in_records.of(fields, row)
        gives_answer = "answer" in self.columns and "candidates" not in fields
        if "text" in fields or gives_answer:
            drafts = self._row_drafts(fields, declared.form.kind, row)
            sample = values.as_name(fields.get("sample"), "sample")
        else:
            drafts, sample = nested_drafts(self._nested(layout, declared.form.kind, row)), None
        if "wrong_options" in fields and not drafts:  # replies would have seen some other order
            fields = with_options_shuffled(fields, self._seed)

        rest = self._cells_left(row, layout)
        candidates = self.details.candidates(drafts, rest, row)
        self._unused.note(rest, fields, drafts, row)
        if row.separator:
            note_changed_cells(row, layout, self._notices)
        question = self._question(fields, declared, candidates, row)
        if row.separator or "candidates" in self.columns:
            question = _without_gaps(question, declared.form.classes)
        split = values.as_name(fields["split"], "split") if "split" in fields else None
        return Entry(question, split, sample)

    def _cells_left(self, row: Row, layout: Layout) -> dict[str, Any]:
        """Those that no field of the question has taken, and that no dotted path leads into."""
        taken = {key for keys in layout.values() for key in keys}
        taken |= {path.partition(".")[0] for path in self._paths if path in row.data}
        return {key: cell for key, cell in row.data.items() if key not in taken}

    def _log_entry(self, row: Row, known: Mapping[str, Any]) -> Entry:
        """A row of another tool's log. The user's columns win over what its layout says."""
        fields = {**known, **cells_of(row.data, named_layout(list(row.data), self.columns))}
        declared = self._in_records.of(fields, row)
        drafts = self._row_drafts(fields, declared.form.kind, row)
        candidates = self.details.candidates(drafts, row.data, row)
        question = self._question(fields, declared, candidates, row)
        if shown := known.get("shown"):
            question = as_if_shown_in_order(question, shown)
        return Entry(question, split=None, sample=values.as_name(fields.get("sample"), "sample"))

    def _row_drafts(self, fields: Mapping[str, Any], kind: str, row: Row) -> list[Draft]:
        """The replies of a row that holds one agent's part of a question."""
        agent = values.as_name(fields.get("agent"), "agent")
        if "agent" in fields and not agent:
            raise CredaxError("the agent is empty")
        turn = values.as_count(fields.get("round"), "round")
        if "text" in fields:
            return agent_drafts(agent, replies_in(fields["text"], kind, row, self._notices), turn)
        if not agent:
            raise CredaxError(
                "the field 'answer' is a reply's answer, and needs an agent or a text beside it. "
                f"For the right answer, say --column gold={self.columns['answer']}"
            )
        return [Draft(agent, None, turn)]

    def _nested(self, layout: Layout, kind: str, row: Row) -> Any:
        """A row's candidates: one cell that has them all, or a column for each agent."""
        keys = layout.get("candidates", ())
        if "candidates" not in self.columns:
            return row.data[keys[0]] if keys else None
        first = values.unpacked(row.data[keys[0]])
        if len(keys) == 1 and values.is_list(first) and all(isinstance(c, Mapping) for c in first):
            return first
        return {key: replies_in(row.data[key], kind, row, self._notices) for key in keys}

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
            kind=form.kind,
            classes=form.classes if has_own_classes else (),
            answer_at=form.answer_at,
            answer_pattern=form.answer_pattern,
            abstain=form.abstain,
            fields=declared.fields,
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
