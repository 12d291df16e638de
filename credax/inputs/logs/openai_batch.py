"""OpenAI's batch files. The input has the questions, and the output the replies, in any order."""

import hashlib
import json
import pickle
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any

from credax.errors import CredaxError
from credax.inputs.logs import chats
from credax.inputs.rows import Row, excerpt, laid_out_as

# Without its type, `request` could not be looked up by its index in a join with `number`.
SCHEMA = """
CREATE TABLE requests (number INTEGER PRIMARY KEY, id, prompt, system, file, row);
CREATE INDEX requests_by_id ON requests (id);
CREATE INDEX requests_by_prompt ON requests (prompt);
CREATE TABLE results (request INTEGER, row);
CREATE INDEX results_by_request ON results (request);
"""
# Requests with one prompt are samples of one question, which takes the id of the first.
_PAIRS = """
SELECT (SELECT id FROM requests WHERE prompt = own.prompt ORDER BY number LIMIT 1),
    own.row, coalesce(results.row, own.row)
FROM requests AS own LEFT JOIN results ON request = number
ORDER BY number, results.rowid
"""
# A short system turn that all of a file's prompts share is an instruction to its model. It is left
# out, so that the questions of models with different instructions still join.
_INSTRUCTED = """
SELECT file FROM requests GROUP BY file
HAVING min(system) = max(system) AND length(min(system)) <= 300 AND min(prompt) != max(prompt)
"""
_REQUESTS = "SELECT number, prompt, row FROM requests WHERE id = ?"
_LAYOUT = "an OpenAI batch file"


def is_line(data: Mapping[str, Any]) -> bool:
    """Whether a record is a request, a result or a failure."""
    is_result = isinstance(data.get("response", ""), Mapping | None)
    return "custom_id" in data and (is_result or isinstance(data.get("body"), Mapping))


class BatchJoin:
    """Collects requests and results in a database, and pairs them by `custom_id`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def add(self, row: Row) -> None:
        if "body" in row.data:
            with laid_out_as(_LAYOUT, row.place):
                chat = _chat(row.data["body"])
                system = json.dumps([turn.get("content") for turn in chat if _is_system(turn)])
                digest = hashlib.sha256(json.dumps(chat, sort_keys=True).encode()).digest()
                name, file = json.dumps(row.data["custom_id"]), ascii(row.origin.name)
                request = (name, digest, system, file, pickle.dumps(row))
            self._run("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?)", request)
        if "response" in row.data:
            self._run("INSERT INTO results VALUES (NULL, ?)", (pickle.dumps(row),))

    def rows(self) -> Iterator[Row]:
        """A row for each result, and for each request without one, in the requests' order."""
        for number, stored in self._run("SELECT rowid, row FROM results NOT INDEXED"):
            asked_by = self._request_of(pickle.loads(stored))
            self._run("UPDATE results SET request = ? WHERE rowid = ?", (asked_by, number))
        instructed = {file for (file,) in self._run(_INSTRUCTED)}
        for sample, (name, *pair) in enumerate(self._run(_PAIRS)):
            request, result = map(pickle.loads, pair)
            line = {**request.data, **result.data}
            with laid_out_as(_LAYOUT, result.place):
                chat = _chat(line["body"])
                if ascii(request.origin.name) in instructed:
                    chat = [turn for turn in chat if not _is_system(turn)]
                fields = {"id": json.loads(name), "sample": sample, "text": _replies(_body(line))}
                if model := _body(line).get("model") or line["body"].get("model"):
                    fields["agent"] = model
                fields |= chats.asked(chat)
            yield result._replace(data=line, fields=fields)

    def _request_of(self, result: Row) -> int:
        """Batches often share their ids, so the model and then the folder tell requests apart."""
        with laid_out_as(_LAYOUT, result.place):
            name, model = result.data["custom_id"], str(_body(result.data).get("model") or "")
            requests = self._run(_REQUESTS, (json.dumps(name),)).fetchall()
        if not requests:
            raise CredaxError(
                f"{result.place}: no request has the custom_id {excerpt(name)}. A batch's output "
                "holds no questions, so give its input file too"
            )
        by_fit: dict[tuple[int, bool], dict[bytes, int]] = {}
        for number, prompt, stored in requests:
            request = pickle.loads(stored)
            # A result names the model's snapshot: gpt-4o-mini-2024-07-18 for gpt-4o-mini.
            asked_model = str(request.data["body"].get("model") or "")
            shared = len(asked_model) if model.startswith(asked_model) else 0
            is_beside = request.origin.folder.absolute() == result.origin.folder.absolute()
            by_fit.setdefault((shared, is_beside), {}).setdefault(prompt, number)
        best, *rivals = by_fit[max(by_fit)].values()
        if rivals:
            raise CredaxError(
                f"{result.place}: different requests have the custom_id {excerpt(name)}; "
                "read one batch at a time"
            )
        return best


def _chat(body: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The turns of a request for a chat completion, a response or a plain completion."""
    chat = chats.as_chat(body.get("messages") or body.get("input") or body["prompt"])
    return [{"role": "system", "content": body.get("instructions")}, *chat]


def _is_system(turn: Mapping[str, Any]) -> bool:
    return turn.get("role") in ("system", "developer")


def _body(line: Mapping[str, Any]) -> Mapping[str, Any]:
    return (line.get("response") or {}).get("body") or {}


def _replies(body: Mapping[str, Any]) -> list[str]:
    """The texts of a result, of which a failed request has none."""
    if "output" in body:
        messages = [
            item
            for item in body["output"]
            if item.get("type") == "message" and item.get("phase") != "commentary"
        ]
        text = "\n".join(chats.content_text(message["content"]) for message in messages)
        return [chats.as_reply(text, (body.get("incomplete_details") or {}).get("reason"))]
    replies = []
    for choice in body.get("choices", ()):
        content = choice["message"].get("content") if "message" in choice else choice["text"]
        replies.append(chats.as_reply(chats.content_text(content), choice.get("finish_reason")))
    return replies
