"""From one saved record, in any of the known layouts, to a question."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from credax.claims.graph import Candidate
from credax.errors import CredaxError
from credax.inputs.fields import values
from credax.inputs.fields.columns import (
    DETAILS,
    Layout,
    find_layout,
    list_keys,
    named_layout,
    plain_name,
)
from credax.inputs.fields.dates import note_dates
from credax.inputs.fields.decimal_marks import note_doubtful_marks
from credax.inputs.fields.gold import DoubtfulGoldError, GoldReader, NumberedGold
from credax.inputs.fields.paths import at_paths, dotted_names
from credax.inputs.fields.unused import UnusedFields
from credax.inputs.logs import harness
from credax.inputs.option_order import shuffled
from credax.inputs.question import Question
from credax.inputs.replies.details import DetailReader
from credax.inputs.replies.drafts import DraftCandidate, agent_drafts, nested_drafts
from credax.inputs.replies.lists import replies_in
from credax.inputs.rows import Notices, Row

_MMLU_KEYS = {"question", "subject", "choices", "answer"}
_TOTALS = ("total", "totals", "subtotal", "grand total")
_CACHED_LAYOUTS = 256
_DOUBTS_NAMED = 20  # doubtful golds that get a notice each


class Entry(NamedTuple):
    """What a row says. Where it gives no id or agent, that name is "".

    `sample` is None for a whole question, and set for one agent's part of a question that has to
    be joined with other rows. `repeats` allows the same part to come again.
    """

    question: Question
    split: str | None
    sample: str | None
    repeats: bool


def _cells(data: Mapping[str, Any], layout: Layout) -> dict[str, Any]:
    """Each field's cell, or the list of its cells if it has several."""
    return {
        field: data[keys[0]] if len(keys) == 1 else [data[key] for key in keys]
        for field, keys in layout.items()
    }


class RecordReader:
    """Reads rows with the user's `columns`. `kind` is that of a question which names none.

    With `verbatim`, a gold stays as it is written, for the user's own functions to read.
    `seed` orders the options of a row that lists the right one apart from the wrong ones.
    """

    def __init__(
        self, columns: Mapping[str, str], kind: str, verbatim: bool = False, seed: int = 0
    ) -> None:
        self._seed = seed
        self._paths = dotted_names(columns)
        self._verbatim = verbatim
        self._doubts = 0
        self.columns = columns
        self._kind = kind
        self._layouts: dict[tuple[Any, ...], Layout] = {}
        self._notices = Notices()
        self.details = DetailReader(columns, self._notices)
        self._unused = UnusedFields(columns, self._notices)

    def read(self, row: Row) -> Entry:
        """What a row says. An error names the row's place."""
        if self._paths:
            row = row._replace(data={**row.data, **at_paths(row.data, self._paths)})
        try:
            if row.fields is not None:
                return self._log_entry(row, row.fields)
            return self._harness_entry(row) if harness.is_sample(row.data) else self._entry(row)
        except CredaxError as error:
            raise CredaxError(f"{row.place}: {error}") from None

    def _entry(self, row: Row) -> Entry:
        is_parquet = row.origin.path is not None and row.origin.path.suffix.lower() == ".parquet"
        fields = self._fields(row.data, published=is_parquet and row.data.keys() == _MMLU_KEYS)
        kind = self._kind_of(fields, row)
        gives_answer = "answer" in self.columns and "candidates" not in fields
        if "text" in fields or gives_answer:
            drafts = self._row_drafts(fields, kind, row)
            sample = values.as_name(fields.get("sample"), "sample")
        else:
            drafts, sample = nested_drafts(self._nested(fields, kind, row)), None

        if "wrong_options" in fields and not drafts:  # replies would have seen some other order
            fields = self._with_options_shuffled(fields)

        rest = self._untaken(row)
        candidates = self.details.candidates(drafts, rest, row)
        if "gold" not in fields and "gold_index" not in fields:
            self._unused.note_no_gold(rest, candidates, row)
        if drafts or "wrong_options" not in fields:  # GPQA keeps its reviewers' answers too
            self._unused.note(rest, [draft.cells for draft in drafts], row)
        note_dates(row, self._layout(row.data), fields, self._notices)
        note_doubtful_marks(fields.get("gold"), row, self._notices)
        split = values.as_name(fields["split"], "split") if "split" in fields else None
        return Entry(self._question(fields, kind, candidates, row), split, sample, repeats=False)

    def _untaken(self, row: Row) -> dict[str, Any]:
        """The cells that no field has taken, and that no dotted path reaches into."""
        taken = {key for keys in self._layout(row.data).values() for key in keys}
        taken |= {path.partition(".")[0] for path in self._paths if path in row.data}
        return {key: cell for key, cell in row.data.items() if key not in taken}

    def _with_options_shuffled(self, fields: dict[str, Any]) -> dict[str, Any]:
        """GPQA has a column for the right option and one for each wrong one, and no letters."""
        listed = fields["wrong_options"]
        cells = listed if isinstance(listed, list) else [listed]
        wrong = [cell for cell in cells if not values.is_blank(cell)]
        if "choices" in fields or values.is_blank(fields.get("gold")) or not wrong:
            return fields
        question = " ".join(values.as_text(fields["question"], "question").split())
        choices, position = shuffled(fields["gold"], wrong, question, self._seed)
        return fields | {"choices": choices, "gold_index": position}

    def _log_entry(self, row: Row, known: Mapping[str, Any]) -> Entry:
        """A row of another tool's log. The user's columns win over what its layout says."""
        fields = {**known, **_cells(row.data, named_layout(list(row.data), self.columns))}
        if known.get("ranked"):
            self._note_ranking(row)
        kind = self._kind_of(fields, row)
        drafts = self._row_drafts(fields, kind, row)
        if not drafts:
            self._notices.give(
                f"no reply in {row.origin.name}",
                f"{row.place} has no reply, as after a failed call. "
                "The model is left out of each such question",
            )
        # The log's own scores are grades against the gold, so only named paths are read.
        named = {key: row.data[key] for key in row.data if key not in ("scores", "score")}
        candidates = self.details.candidates(drafts, named, row)
        sample = values.as_name(fields.get("sample"), "sample")
        question = self._question(fields, kind, candidates, row)
        return Entry(question, split=None, sample=sample, repeats=False)

    def _note_ranking(self, row: Row) -> None:
        self._notices.give(
            "ranking",
            f"{row.origin.name} holds log-likelihoods and no reasoning: "
            "each model's likeliest option is taken as its reply",
        )

    def _row_drafts(self, fields: Mapping[str, Any], kind: str, row: Row) -> list[DraftCandidate]:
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
        return [DraftCandidate(agent, None, turn)]

    def _nested(self, fields: Mapping[str, Any], kind: str, row: Row) -> Any:
        """A row's candidates: one cell that has them all, or a column for each agent."""
        if "candidates" not in self.columns:
            return fields.get("candidates")
        keys = self._layout(row.data)["candidates"]
        first = values.unpacked(row.data[keys[0]])
        if len(keys) == 1 and values.is_list(first) and all(isinstance(c, Mapping) for c in first):
            return first
        return {key: replies_in(row.data[key], kind, row, self._notices) for key in keys}

    def _kind_of(self, fields: Mapping[str, Any], row: Row) -> str:
        if values.is_blank(fields.get("kind")):
            return self._kind
        try:
            return values.as_kind(fields["kind"])
        except CredaxError as error:
            if "kind" in self.columns:
                raise
            # Data sets have columns of this name for their own ends.
            self._notices.give("kind", f"{row.place}: {error}; it is read as {self._kind}")
            return self._kind

    def _harness_entry(self, row: Row) -> Entry:
        doc = row.data["doc"]
        if self._paths:  # a path starts at the line or at its doc
            from_line = {path: row.data[path] for path in self._paths if path in row.data}
            doc = {**doc, **from_line, **at_paths(doc, self._paths)}
        fields = self._fields(doc, published=True)
        fields, texts = harness.read_sample(row, fields, named_gold="gold" in self.columns)
        if harness.is_ranking(row.data):
            self._note_ranking(row)
        named = {**doc, **row.data} if DETAILS.keys() & self.columns else {}
        candidates = self.details.candidates(agent_drafts("", texts), named, row)
        question = self._question(fields, self._kind_of(fields, row), candidates, row)
        return Entry(question, split=None, sample="", repeats=True)

    def _layout(self, data: Mapping[str, Any]) -> Layout:
        keys = tuple(data)
        if keys not in self._layouts:
            if len(self._layouts) >= _CACHED_LAYOUTS:
                self._layouts.clear()
            names = [key for key in keys if isinstance(key, str)]
            self._layouts[keys] = find_layout(names, self.columns)
        return self._layouts[keys]

    def _fields(self, data: Mapping[str, Any], published: bool) -> dict[str, Any]:
        layout = self._layout(data)
        if "question" not in layout:
            raise CredaxError(
                f"no question among {list_keys(data)}; name it with --column question=NAME"
            )
        fields = _cells(data, layout)
        if isinstance(nested := fields["question"], Mapping) and "stem" in nested:  # ARC
            fields |= {"question": nested["stem"], "choices": nested.get("choices")}
        if "gold" in fields and "gold" not in self.columns and "gold_index" not in fields:
            key = layout["gold"][0]
            is_mmlu = data.keys() >= _MMLU_KEYS and type(data["answer"]) is int
            if is_mmlu and published:
                fields["gold_index"] = data["answer"]
            elif is_mmlu or (plain_name(key) == "label" and str(data[key]).isdecimal()):
                fields["numbered"] = NumberedGold(key, data[key], is_position=is_mmlu)
        return fields

    def _question(
        self, fields: Mapping[str, Any], kind: str, candidates: list[Candidate], row: Row
    ) -> Question:
        text = values.as_text(fields["question"], "question").strip()
        name = values.as_name(fields.get("id"), "id")
        if not text or ("id" in fields and not name):
            raise CredaxError(
                f"the {'id' if text else 'question'} is empty; fill it in or remove the record"
            )
        if text.rstrip(":").casefold() in _TOTALS:
            raise CredaxError(f"{text!r} is a spreadsheet's sum and no question; remove the row")
        options = values.as_choices(fields.get("choices"))
        gold, aliases = self._gold(fields, GoldReader(text, options, kind, self._verbatim), row)
        folder = row.origin.path.parent if row.origin.path else Path()
        return Question(
            id=name,
            question=text,
            choices=tuple(options.values()) or None,
            gold=gold,
            group=values.as_name(fields.get("group"), "group") or None,
            candidates=tuple(candidates),
            images=tuple(values.as_images(fields.get("images"), folder)),
            kind=kind,
            aliases=aliases,
        )

    def _gold(
        self, fields: Mapping[str, Any], reader: GoldReader, row: Row
    ) -> tuple[str | None, tuple[str, ...]]:
        """The gold and its aliases. One that is in doubt gets a notice, and is left out."""
        try:
            if "gold_index" in fields:
                letter = values.as_letter(fields["gold_index"], reader.options)
                return letter, reader.read_aliases(fields.get("aliases")) if letter else ()
            if "numbered" in fields and reader.options:
                return reader.read_numbered(fields["numbered"]), ()
            return reader.read(fields.get("gold"), fields.get("aliases"))
        except DoubtfulGoldError as doubt:
            self._doubts += 1
            if self._doubts <= _DOUBTS_NAMED:
                message = f"{row.place}: {doubt}. The question is left unlabelled"
                self._notices.give(message, message)
            else:
                message = f"from {row.place} on, doubtful golds are left out without a notice each"
                self._notices.give("doubts", message)
            return None, ()
