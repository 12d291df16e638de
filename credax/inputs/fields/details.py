"""Finding each reply's answer, scores and steps: in its own object, or elsewhere in its row."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from credax.claims.graph import Candidate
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
from credax.inputs.fields.replies import SCORE_READERS, Draft
from credax.inputs.rows import Notices, Row, excerpt


class DetailReader:
    """Completes drafts from the user's `columns`, and else from keys with the usual names."""

    def __init__(self, columns: Mapping[str, str], notices: Notices) -> None:
        self._named = {detail: columns[detail] for detail in DETAILS if detail in columns}
        self._paths = dotted_names(self._named)
        self._notices = notices
        # A JSON record may leave out a key as a gap, so a name is wrong only if no record has it.
        self._found: set[tuple[str, str]] = set()
        self._wanted: dict[tuple[str, str], str] = {}

    def candidates(
        self, drafts: list[Draft], cells: Mapping[str, Any], row: Row
    ) -> list[Candidate]:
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
        for (detail, name), sample in self._wanted.items():
            if (detail, name) not in self._found and name != NO_COLUMN:
                raise CredaxError(f"no column is named {name!r} for the {detail}; {sample}")

    def _read_named(
        self, detail: str, name: str, drafts: list[Draft], cells: Mapping[str, Any], row: Row
    ) -> None:
        """Read the user's column `name` in each reply's own object, or else in the row."""
        if (detail, name) not in self._wanted:
            keys = list_keys([*row.data, *drafts[0].cells])
            self._wanted[detail, name] = f"{row.place} has {keys}"
        agents = list(dict.fromkeys(draft.agent for draft in drafts))
        shares = [(d, d.cells[key], key) for d in drafts if (key := find_key(d.cells, name))]
        if not shares:
            for key, agent, scorer in _row_columns(name, cells, agents):
                own = [draft for draft in drafts if agent in (None, draft.agent)]
                dealt = _deal(cells[key], own, detail, key)
                shares += [(draft, value, scorer) for draft, value in zip(own, dealt, strict=True)]
        for draft, value, scorer in shares:
            self._found.add((detail, name))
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
    if isinstance(cell, Mapping) and detail in SCORE_READERS:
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
