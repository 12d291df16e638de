"""The replies of a record in any layout, and where each has its answer, scores and steps.

Those may be in the reply's own object, or elsewhere in its row.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.fields import values
from credax.inputs.fields.columns import (
    DETAILS,
    NO_COLUMN,
    at_paths,
    candidate_layout,
    dotted_names,
    find_key,
    list_keys,
    plain_name,
)
from credax.inputs.rows import CutOff, Notices, Row, excerpt

_OPENS_LIST = re.compile(r"""\s*+(?:[\[(]\s*+['"]|\[[-0-9. ]++,)""")  # ['a', ("a" or [1,
_SCORE_READERS: dict[str, Any] = {"scores": values.as_scores, "step_scores": values.as_step_scores}


@dataclass(slots=True)
class Draft:
    """A candidate that is still being put together. `cells` is its own object, if it has one."""

    agent: str
    text: str | None
    round: int = 0
    cells: Mapping[str, Any] = field(default_factory=dict)
    listed: bool = False  # whether it was one of a list of its agent's replies
    details: dict[str, Any] = field(default_factory=dict)  # the other fields of its `Candidate`

    def give(self, detail: str, value: Any, column: str) -> None:
        """Check `value` and keep it as the answer, scores, steps or step scores."""
        try:
            if detail in _SCORE_READERS:
                scores = _SCORE_READERS[detail](value, column)
                self.details[detail] = self.details.get(detail, {}) | scores
            else:
                read = values.as_answer if detail == "answer" else values.as_steps
                self.details[detail] = read(value)
        except CredaxError as error:
            raise self._fault(str(error)) from None

    def finish(self) -> Candidate:
        """The candidate. Without a text of its own, it has its steps or its answer as one."""
        text, steps = self.text, self.details.get("steps", ())
        for scorer, scores in self.details.get("step_scores", {}).items():
            if len(scores) != len(steps):
                raise self._fault(
                    f"{excerpt(scorer)} has {len(scores)} step scores for {len(steps)} "
                    "steps; give 'steps' with one score for each, or null for a gap"
                )
        if text is None:
            if self.details.get("answer", NOT_GIVEN) is NOT_GIVEN and not steps:
                raise self._fault(f"it needs a 'text', and has {list_keys(self.cells)}")
            text = "\n".join(steps) or self.details.get("answer") or ""
        return Candidate(self.agent, text, self.round, **self.details)

    def _fault(self, cause: str) -> CredaxError:
        by = f" by {excerpt(self.agent)}" if self.agent else ""
        return CredaxError(f"a reply{by}: {cause}")


class ReplyReader:
    """Drafts replies, and completes them from the user's `columns` or keys with the usual names."""

    def __init__(self, columns: Mapping[str, str], notices: Notices) -> None:
        self._columns, self._notices = columns, notices
        self._named = {detail: columns[detail] for detail in DETAILS if detail in columns}
        self._paths = dotted_names(self._named)
        # A JSON record may leave out a key as a gap, so a name is wrong only if no record has it.
        self._complaints: dict[tuple[str, str], str | None] = {}

    def of_one_agent(self, fields: Mapping[str, Any], kind: str, row: Row) -> list[Draft]:
        """The replies of a row that holds one agent's part of a question."""
        agent = values.as_name(fields.get("agent"), "agent")
        if "agent" in fields and not agent:
            raise CredaxError("the agent is empty")
        turn = values.as_count(fields.get("round"), "round")
        if "text" in fields:
            texts, drafts = self._texts_in(fields["text"], kind, row), []
            listed = values.is_list(texts)
            for reply in values.unpacked(texts) if listed else [texts]:
                text, cut_off = str(values.as_text(reply, "reply")), isinstance(reply, CutOff)
                drafts.append(Draft(agent, text, turn, listed=listed, details={"cut_off": cut_off}))
            return drafts
        if not agent:
            raise CredaxError(
                "the field 'answer' is a reply's answer, and needs an agent or a text beside it. "
                f"For the right answer, say --column gold={self._columns['answer']}"
            )
        return [Draft(agent, None, turn)]

    def of_all(self, keys: tuple[str, ...], kind: str, row: Row) -> list[Draft]:
        """From one cell with a list or with each agent's replies, or from a column for each."""
        cell: Any = values.unpacked(row.data[keys[0]]) if keys else None
        has_objects = values.is_list(cell) and all(isinstance(item, Mapping) for item in cell)
        if "candidates" in self._columns and not (len(keys) == 1 and has_objects):
            cell = {key: self._texts_in(row.data[key], kind, row) for key in keys}
        if values.is_blank(cell):
            return []
        if isinstance(cell, Mapping) and not {"agent", "text"} & cell.keys():
            drafts: list[Draft] = []
            for agent, replies in cell.items():
                listed = values.is_list(replies)
                for reply in values.unpacked(replies) if listed else [replies]:
                    own = reply if isinstance(reply, Mapping) else {"text": reply}
                    drafts.append(_draft({**own, "agent": agent}, len(drafts) + 1, listed))
            return drafts
        if not values.is_list(cell):
            raise CredaxError(
                f'the candidates must be a list of {{"agent", "text"}}, not {excerpt(cell)}'
            )
        return [_draft(item, number) for number, item in enumerate(cell, 1)]

    def completed(self, drafts: list[Draft], cells: Mapping[str, Any], row: Row) -> list[Candidate]:
        """The finished candidates. `cells` are those of `row` that no other field has taken."""
        if not drafts:
            return []
        if self._paths:
            for draft in drafts:
                draft.cells = {**draft.cells, **at_paths(draft.cells, self._paths)}
        for detail, listed in self._named.items():
            for name in [listed] if listed in cells else listed.split(","):
                self._read_named(detail, name.strip(), drafts, cells, row)
        if cells and row.fields is None:  # a log's own scores are grades against the gold
            self._read_usual(drafts, cells, row)
        for draft in drafts:
            self._read_usual([draft], draft.cells, row, own=True)
        return [draft.finish() for draft in drafts]

    def check_names(self) -> None:
        """Raise if a name in `columns` was in none of the records."""
        for complaint in filter(None, self._complaints.values()):
            raise CredaxError(complaint)

    def _texts_in(self, cell: Any, kind: str, row: Row) -> Any:
        """The replies of a table's cell that is a list of texts. Any other cell stays as it is."""
        if not isinstance(cell, str) or kind == "literal" or row.fields is not None:
            return cell
        listed: Any = values.unpacked(cell) if row.separator else None
        given = [item for item in listed if item is not None] if values.is_list(listed) else []
        if given and all(isinstance(item, str) for item in given):  # a failed call leaves None
            self._notices.give(
                "printed list",
                f"{row.place}: a list of texts in a cell is read as several replies. "
                "If the list is itself the answer, say --kind literal",
            )
            return listed
        if _OPENS_LIST.match(cell):
            self._notices.give(
                "unread list",
                f"{row.place}: {excerpt(cell)} is read as one reply. "
                'If it holds several, save them as a JSON list of texts: ["...", "..."]',
            )
        return cell

    def _read_named(
        self, detail: str, name: str, drafts: list[Draft], cells: Mapping[str, Any], row: Row
    ) -> None:
        """Read the user's column `name` in each reply's own object, or else in the row."""
        if (detail, name) not in self._complaints and name != NO_COLUMN:
            sample = f"{row.place} has {list_keys([*row.data, *drafts[0].cells])}"
            self._complaints[detail, name] = (
                f"no column is named {name!r} for the {detail}; {sample}"
            )
        agents = list(dict.fromkeys(draft.agent for draft in drafts))
        shares = [(d, d.cells[key], key) for d in drafts if (key := find_key(d.cells, name))]
        if not shares:
            for key, agent, scorer in _row_columns(name, cells, agents):
                own = [draft for draft in drafts if agent in (None, draft.agent)]
                dealt = _deal(cells[key], own, detail, key)
                shares += [(draft, value, scorer) for draft, value in zip(own, dealt, strict=True)]
        for draft, value, scorer in shares:
            self._complaints[detail, name] = None
            draft.give(detail, value, scorer)

    def _read_usual(
        self, drafts: list[Draft], cells: Mapping[str, Any], row: Row, own: bool = False
    ) -> None:
        """Read keys such as "scores": a candidate's `own`, or a row's for all of its replies."""
        layout = candidate_layout(tuple(cells))
        has_step_scores = "step_scores" in layout or "step_scores" in self._named
        for detail in DETAILS:
            key = layout.get(detail)
            if key is None or detail in self._named:
                continue
            if detail == "answer" and not own:
                self._notices.give(
                    "answer",
                    f"{row.place}: {key!r} is not read, as it may hold the right answer. If it "
                    f"holds each reply's answer, say --column answer={key}",
                )
                continue
            if detail == "steps" and not own and not has_step_scores:
                continue  # as likely those of a reference solution
            # Other tools use these names too, for a letter grade, a count or a question's rating.
            is_bare = plain_name(key) == "score"
            beside_candidates = not own and bool(drafts[0].cells)
            doubtful = is_bare or beside_candidates or (detail == "steps" and not has_step_scores)
            dealt = None  # a cell that does not fit the replies is another tool's as well
            try:
                dealt = [cells[key]] if own else _deal(cells[key], drafts, detail, key)
                for draft, value in zip(drafts, dealt, strict=True):
                    draft.give(detail, value, key)
            except CredaxError as error:
                if dealt and not doubtful:
                    raise
                self._notices.give(key, f"{row.place}: {key!r} is not read: {error}")
            if is_bare and not own and drafts[0].details.get("scores", {}).get(key) in (0, 1):
                self._notices.give(
                    "grade",
                    f"{row.place}: {key!r} counts as evidence. If it is a grade against the "
                    f"right answer, leave it out with --column scores={NO_COLUMN}",
                )


def _draft(item: Any, number: int, listed: bool = False) -> Draft:
    if isinstance(item, str):
        return Draft(f"agent{number}", values.as_text(item, "reply"))
    if isinstance(item, Candidate):
        item = vars(item)
    if not isinstance(item, Mapping):
        raise CredaxError(f"candidate {number} must be an object or text, not {excerpt(item)}")
    fields = {name: item[key] for name, key in candidate_layout(tuple(item)).items()}
    agent = values.as_name(fields.get("agent"), "agent")
    if not agent or not {"text", "answer", "steps"} & fields.keys():
        raise CredaxError(
            f"candidate {number} needs an 'agent' that is not empty and a 'text'; "
            f"it has {list_keys(item)}"
        )
    text = values.as_text(fields["text"], f"reply {number}") if "text" in fields else None
    turn = values.as_count(fields.get("round"), "round")
    return Draft(agent, text, turn, item, listed, {"cut_off": item.get("cut_off") is True})


def _row_columns(
    name: str, cells: Mapping[str, Any], agents: list[str]
) -> Iterator[tuple[str, str | None, str]]:
    """The keys that `name` stands for, each with its agent (None for all) and its scorer.

    Beside the agents gpt and llama, "rm" stands for "gpt_rm" and "rm_llama", and the name
    "gpt_rm" for that column alone. Either way the scorer is "rm".
    """
    key = find_key(cells, name)
    if key is None:
        for agent in agents:
            if found := find_key(cells, f"{agent}_{name}") or find_key(cells, f"{name}_{agent}"):
                yield found, agent, name
        return
    longest_first = sorted(agents, key=len, reverse=True) if len(agents) > 1 else []
    for agent in longest_first:
        at_either_end = rf"^{re.escape(agent)}[\W_]+|[\W_]+{re.escape(agent)}$"
        scorer, matches = re.subn(at_either_end, "", key, count=1, flags=re.IGNORECASE)
        if matches:
            yield key, agent, scorer
            return
    yield key, None, key


def _deal(value: Any, drafts: list[Draft], detail: str, key: str) -> list[Any]:
    """Each reply's share of one cell: from a list in their order, by agent, or by scorer."""
    alone = len(drafts) == 1
    if alone and detail == "answer" and not drafts[0].listed:
        return [value]  # as written, even if it reads like a list
    cell = values.unpacked(value)
    if values.is_blank(cell):
        return [None] * len(drafts)
    if isinstance(cell, Mapping) and cell and cell.keys() <= {draft.agent for draft in drafts}:
        by_agent = {}
        for agent in dict.fromkeys(draft.agent for draft in drafts):
            own = [draft for draft in drafts if draft.agent == agent]
            by_agent[agent] = iter(_deal(cell.get(agent), own, detail, key))
        return [next(by_agent[draft.agent]) for draft in drafts]
    if isinstance(cell, Mapping) and detail in _SCORE_READERS:
        by_scorer = {name: _deal(each, drafts, detail, key) for name, each in cell.items()}
        return [{name: each[n] for name, each in by_scorer.items()} for n in range(len(drafts))]
    if values.is_list(cell) and len(cell) == len(drafts):
        is_one_step = alone and detail in ("steps", "step_scores") and not values.is_list(cell[0])
        if not is_one_step:
            return list(cell)
    if alone:
        return [value]
    raise CredaxError(
        f"{excerpt(key)} must give the {detail} of each of {len(drafts)} replies, as a list or by "
        f"agent, but is {excerpt(value)}. With a column for each agent, name them like AGENT_{key}"
    )
