"""The replies of a record in any layout, each as the cells that were saved for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.fields import values
from credax.inputs.fields.columns import candidate_layout, list_keys
from credax.inputs.fields.scores import as_scores, as_step_scores
from credax.inputs.rows import CutOff, Notices, Row, excerpt

_OPENS_LIST = re.compile(r"""\s*+(?:[\[(]\s*+['"]|\[[-0-9. ]++,)""")  # ['a', ("a" or [1,
_PLAIN_KEYS = {"agent", "text"}
SCORE_READERS: dict[str, Any] = {"scores": as_scores, "step_scores": as_step_scores}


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
            if detail in SCORE_READERS:
                scores = SCORE_READERS[detail](value, column)
                self.details[detail] = self.details.get(detail, {}) | scores
            else:
                self.details[detail] = as_answer(value) if detail == "answer" else _as_steps(value)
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


def replies_in(cell: Any, kind: str, row: Row, notices: Notices) -> Any:
    """The replies of a table's cell that is a list of texts. Any other cell stays as it is."""
    if not isinstance(cell, str) or kind == "literal" or row.fields is not None:
        return cell
    listed: Any = values.unpacked(cell) if row.separator else None
    given = [item for item in listed if item is not None] if values.is_list(listed) else []
    if given and all(isinstance(item, str) for item in given):  # a failed call leaves None
        notices.give(
            "printed list",
            f"{row.place}: a list of texts in a cell is read as several replies. "
            "If the list is itself the answer, say --kind literal",
        )
        return listed
    if _OPENS_LIST.match(cell):
        notices.give(
            "unread list",
            f"{row.place}: {excerpt(cell)} is read as one reply. "
            'If it holds several, save them as a JSON list of texts: ["...", "..."]',
        )
    return cell


def agent_drafts(agent: str, texts: Any, turn: int = 0) -> list[Draft]:
    """One agent's reply, or each of a list of them."""
    listed = values.is_list(texts)
    drafts = []
    for reply in values.unpacked(texts) if listed else [texts]:
        text, details = str(values.as_text(reply, "reply")), {"cut_off": isinstance(reply, CutOff)}
        drafts.append(Draft(agent, text, turn, listed=listed, details=details))
    return drafts


def plain_candidates(candidates: Any) -> list[Candidate] | None:
    """The usual list of agents and texts, read without drafts. None if it has anything else."""
    if not isinstance(candidates, list):
        return None
    plain = []
    for item in candidates:
        if not isinstance(item, dict) or item.keys() != _PLAIN_KEYS:
            return None
        if not (agent := values.as_name(item["agent"], "agent")):
            return None
        plain.append(Candidate(agent, values.as_text(item["text"], "reply")))
    return plain


def nested_drafts(candidates: Any) -> list[Draft]:
    """From a list of objects or texts, or from an object that has each agent's replies."""
    candidates = values.unpacked(candidates)
    if values.is_blank(candidates):
        return []
    if isinstance(candidates, Mapping) and not {"agent", "text"} & candidates.keys():
        return _drafts_by_agent(candidates)
    if not values.is_list(candidates):
        raise CredaxError(
            f'the candidates must be a list of {{"agent", "text"}}, not {excerpt(candidates)}'
        )
    return [_draft(item, number) for number, item in enumerate(candidates, 1)]


def _drafts_by_agent(replies_by_agent: Mapping[Any, Any]) -> list[Draft]:
    drafts: list[Draft] = []
    for agent, replies in replies_by_agent.items():
        listed = values.is_list(replies)
        for reply in values.unpacked(replies) if listed else [replies]:
            cells = reply if isinstance(reply, Mapping) else {"text": reply}
            draft = _draft({**cells, "agent": agent}, len(drafts) + 1)
            draft.listed = listed
            drafts.append(draft)
    return drafts


def _draft(item: Any, number: int) -> Draft:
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
    return Draft(agent, text, turn, cells=item, details={"cut_off": item.get("cut_off") is True})


def as_answer(value: Any) -> Any:
    """A given answer as text, or None if it is blank. Its spaces may count, so they stay."""
    if value is NOT_GIVEN:
        return NOT_GIVEN
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | dict):
        value = repr(value)
    text = values.as_text(value, "answer")
    return text if text.strip() else None


def _as_steps(value: Any) -> tuple[str, ...]:
    steps = values.unpacked(value)
    if values.is_blank(steps):
        return ()
    if not values.is_list(steps):
        raise CredaxError(f"the steps must be a list of texts, not {excerpt(value)}")
    return tuple(values.as_text(step, "step") for step in steps)
