"""From one saved record, in any of the known layouts, to a question."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from credax.claims import normalise_gold
from credax.claims.graph import Candidate
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import harness, values
from credax.inputs.columns import Layout, find_layout, list_keys
from credax.inputs.question import Question
from credax.inputs.rows import Row, excerpt

_MMLU_KEYS = {"question", "subject", "choices", "answer"}
_TOTALS = ("total", "totals", "subtotal", "grand total")
_CACHED_LAYOUTS = 256


class Entry(NamedTuple):
    """What a row says. Where it gives no id or agent, that name is "".

    `sample` is None for a whole question, and set for one agent's part of a question that has to
    be joined with other rows. `repeats` allows the same part to come again.
    """

    question: Question
    split: str | None
    sample: str | None
    repeats: bool


class RecordReader:
    """Reads rows with the user's `columns`, and gives each notice once."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self._columns = columns
        self._layouts: dict[tuple[Any, ...], Layout] = {}
        self._noted: set[str] = set()

    def read(self, row: Row) -> Entry:
        try:
            return self._harness_entry(row) if harness.is_sample(row.data) else self._entry(row)
        except CredaxError as error:
            raise CredaxError(f"{row.place}: {error}") from None

    def _entry(self, row: Row) -> Entry:
        is_parquet = row.origin.path is not None and row.origin.path.suffix.lower() == ".parquet"
        fields = self._fields(row.data, published=is_parquet and row.data.keys() == _MMLU_KEYS)
        if "text" in fields:
            texts = (
                values.unpacked(fields["text"]) if _is_list(fields["text"]) else [fields["text"]]
            )
            agent = values.as_name(fields.get("agent"), "agent")
            if "agent" in fields and not agent:
                raise CredaxError("the agent is empty")
            turn = values.as_count(fields.get("round"), "round")
            candidates = [Candidate(agent, values.as_text(text, "reply"), turn) for text in texts]
            sample = values.as_name(fields.get("sample"), "sample")
        else:
            candidates, sample = self._candidates(fields.get("candidates")), None
        if "gold" not in fields and "gold_index" not in fields:
            self._note_unused(row)
        split = values.as_name(fields["split"], "split") if "split" in fields else None
        return Entry(_question(fields, candidates, row), split, sample, repeats=False)

    def _harness_entry(self, row: Row) -> Entry:
        fields = self._fields(row.data["doc"], published=True)
        fields, texts = harness.read_sample(row, fields, named_gold="gold" in self._columns)
        if harness.is_ranking(row.data):
            self._note(
                "ranking",
                f"{row.origin.name} holds log-likelihoods and no reasoning: "
                "each model's likeliest option is taken as its reply",
            )
        candidates = [Candidate("", values.as_text(text, "reply")) for text in texts]
        return Entry(_question(fields, candidates, row), None, "", repeats=True)

    def _layout(self, data: Mapping[str, Any], columns: Mapping[str, str]) -> Layout:
        key = (bool(columns), *data)
        if key not in self._layouts:
            if len(self._layouts) >= _CACHED_LAYOUTS:
                self._layouts.clear()
            self._layouts[key] = find_layout([k for k in data if isinstance(k, str)], columns)
        return self._layouts[key]

    def _fields(self, data: Mapping[str, Any], published: bool) -> dict[str, Any]:
        layout = self._layout(data, self._columns)
        if "question" not in layout:
            raise CredaxError(
                f"no question among {list_keys(data)}; name it with --column question=NAME"
            )
        fields = {
            field: data[keys[0]] if len(keys) == 1 else [data[key] for key in keys]
            for field, keys in layout.items()
        }
        if "candidates" in self._columns:
            keys = layout["candidates"]
            if len(keys) > 1 or not _is_list(values.unpacked(data[keys[0]]), of_records=True):
                fields["candidates"] = {key: data[key] for key in keys}
        if isinstance(nested := fields["question"], Mapping) and "stem" in nested:  # ARC
            fields |= {"question": nested["stem"], "choices": nested.get("choices")}
        if (
            data.keys() >= _MMLU_KEYS
            and type(data["answer"]) is int
            and "gold" not in self._columns
            and "gold_index" not in fields
            and (published or _is_index(data["answer"], values.as_options(fields.get("choices"))))
        ):
            fields["gold_index"] = data["answer"]
        return fields

    def _candidates(self, value: Any) -> list[Candidate]:
        value = values.unpacked(value)
        if values.is_blank(value):
            return []
        if isinstance(value, Mapping) and not {"agent", "text"} & value.keys():
            value = [
                {"agent": agent, "text": text}
                for agent, texts in value.items()
                for text in (texts if _is_list(texts) else [texts])
            ]
        if not _is_list(value):
            raise CredaxError(
                f'the candidates must be a list of {{"agent", "text"}}, not {excerpt(value)}'
            )
        return [self._candidate(item, number) for number, item in enumerate(value, 1)]

    def _candidate(self, item: Any, number: int) -> Candidate:
        if isinstance(item, Candidate):
            item = vars(item)
        elif isinstance(item, str):
            item = {"agent": f"agent{number}", "text": item}
        elif not isinstance(item, Mapping):
            raise CredaxError(f"candidate {number} must be an object or text, not {excerpt(item)}")
        fields = {field: item[keys[0]] for field, keys in self._layout(item, {}).items()}
        agent = values.as_name(fields.get("agent"), "agent")
        if not agent or "text" not in fields:
            raise CredaxError(
                f"candidate {number} needs an 'agent' that is not empty and a 'text'; "
                f"it has {list_keys(item)}"
            )
        text = values.as_text(fields["text"], f"text of candidate {number}")
        return Candidate(agent, text, values.as_count(fields.get("round"), "round"))

    def _note_unused(self, row: Row) -> None:
        used = {key for keys in self._layout(row.data, self._columns).values() for key in keys}
        if unused := [key for key in row.data if key not in used]:
            self._note(
                "unused",
                f"{row.place} has no gold, and {list_keys(unused)} went unused. "
                "If the right answer is there, say --column gold=NAME",
            )

    def _note(self, kind: str, message: str) -> None:
        if kind not in self._noted:
            self._noted.add(kind)
            warnings.warn(message, CredaxWarning, stacklevel=2)


def _is_index(answer: int, options: Mapping[str, str]) -> bool:
    """Whether a number under MMLU's keys is a position, as there, or an option's text."""
    try:
        by_text = normalise_gold(answer, tuple(options.values()))
    except CredaxError:
        return True
    in_range = 0 <= answer < len(options)
    if options and in_range and by_text != (by_index := values.as_letter(answer, options)):
        raise CredaxError(
            f"the answer {answer} is option {by_text} by its text, but {by_index} as a position "
            "from 0; say which with --column gold=answer or --column gold_index=answer"
        )
    return False


def _is_list(value: Any, of_records: bool = False) -> bool:
    if not isinstance(value, list | tuple) and not getattr(value, "ndim", 0):
        return False
    return not of_records or all(isinstance(item, Mapping) for item in value)


def _question(fields: Mapping[str, Any], candidates: list[Candidate], row: Row) -> Question:
    text = values.as_text(fields["question"], "question").strip()
    name = values.as_name(fields.get("id"), "id")
    if not text or ("id" in fields and not name):
        raise CredaxError(
            f"the {'id' if text else 'question'} is empty; fill it in or remove the record"
        )
    if text.rstrip(":").casefold() in _TOTALS:
        raise CredaxError(f"{text!r} is a spreadsheet's sum and no question; remove the row")
    options = values.as_options(fields.get("choices"))
    if "gold_index" in fields:
        gold = values.as_letter(fields["gold_index"], options)
    else:
        gold = values.as_gold(fields.get("gold"), options)
    folder = row.origin.path.parent if row.origin.path else Path()
    return Question(
        id=name,
        question=text,
        choices=tuple(options.values()) or None,
        gold=gold,
        group=values.as_name(fields.get("group"), "group") or None,
        candidates=tuple(candidates),
        images=tuple(values.as_images(fields.get("images"), folder)),
    )
