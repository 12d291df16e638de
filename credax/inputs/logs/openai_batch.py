"""OpenAI's batch files. The input has the questions, and the output the replies, in any order."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any

from credax.errors import CredaxError
from credax.inputs.logs import chats
from credax.inputs.rows import Origin, Row, excerpt, laid_out_as

_SCHEMA = """
CREATE TABLE requests (number INTEGER PRIMARY KEY, id, prompt, model, file, position, line, system);
CREATE INDEX requests_by_id ON requests (id);
CREATE INDEX requests_by_prompt ON requests (prompt);
CREATE TABLE results (id, model, file, position, line, request);
CREATE INDEX results_by_request ON results (request);
"""
# Requests with one prompt are samples of one question, which takes the id of the first.
_PAIRS = """
SELECT (SELECT id FROM requests WHERE prompt = own.prompt ORDER BY number LIMIT 1),
    own.line, own.file, results.line,
    coalesce(results.file, own.file), coalesce(results.position, own.position)
FROM requests AS own LEFT JOIN results ON request = number
ORDER BY number, results.rowid
"""
# A short system turn that all of a file's prompts share is an instruction to its model. It is left
# out, so that the questions of models with different instructions still join.
_INSTRUCTED = """
SELECT file FROM requests GROUP BY file
HAVING min(system) = max(system) AND length(min(system)) <= 300 AND min(prompt) != max(prompt)
"""
_REQUESTS = "SELECT number, prompt, model, file FROM requests WHERE id = ?"
_LAYOUT = "an OpenAI batch file"


def is_batch_line(data: Mapping[str, Any]) -> bool:
    """Whether a record is a request, a result or a failure."""
    is_result = isinstance(data.get("response", ""), Mapping | None)
    return "custom_id" in data and (is_result or isinstance(data.get("body"), Mapping))


class BatchJoin:
    """Collects requests and results in a database, and pairs them by `custom_id`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        database.executescript(_SCHEMA)
        self._run = database.execute
        self._files: list[Origin] = []

    def add(self, row: Row) -> None:
        if row.origin not in self._files:
            self._files.append(row.origin)
        name = json.dumps(row.data["custom_id"])
        with laid_out_as(_LAYOUT, row.place):
            kept = (self._files.index(row.origin), row.position, json.dumps(row.data))
            if "body" in row.data:
                body = row.data["body"]
                chat = _chat(body)
                prompt = json.dumps(chat, sort_keys=True)
                system = json.dumps([turn.get("content") for turn in chat if _is_system(turn)])
                digest = hashlib.blake2b(prompt.encode(), digest_size=16).digest()
                request = (name, digest, str(body.get("model") or ""), *kept, system)
                self._run("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", request)
            if "response" in row.data:
                result = (name, str(_body(row.data).get("model") or ""), *kept)
                self._run("INSERT INTO results VALUES (?, ?, ?, ?, ?, NULL)", result)

    def rows(self) -> Iterator[Row]:
        """A row for each result, and for each request without one, in the requests' order."""
        count = self._run("SELECT count(*) FROM results").fetchone()[0]
        for number in range(1, count + 1):
            request = self._request_of(number)
            self._run("UPDATE results SET request = ? WHERE rowid = ?", (request, number))
        instructed = {file for (file,) in self._run(_INSTRUCTED)}
        for sample, pair in enumerate(self._run(_PAIRS)):
            name, request, asked_in, result, file, position = pair
            row = Row(json.loads(request) | json.loads(result or "{}"), self._files[file], position)
            with laid_out_as(_LAYOUT, row.place):
                chat = _chat(row.data["body"])
                if asked_in in instructed:
                    chat = [turn for turn in chat if not _is_system(turn)]
                fields = chats.asked(chat) | {
                    "id": json.loads(name),
                    "sample": sample,
                    "text": _replies(_body(row.data)),
                }
                if model := _body(row.data).get("model") or row.data["body"].get("model"):
                    fields["agent"] = model
            yield row._replace(fields=fields)

    def _request_of(self, result: int) -> int:
        """Batches often share their ids, so the model and then the folder tell requests apart."""
        name, model, file, position = self._run(
            "SELECT id, model, file, position FROM results WHERE rowid = ?", (result,)
        ).fetchone()
        requests = self._run(_REQUESTS, (name,)).fetchall()
        place, custom_id = f"{self._files[file].name}, {position}", excerpt(json.loads(name))
        if not requests:
            raise CredaxError(
                f"{place}: no request has the custom_id {custom_id}. A batch's output holds no "
                "questions, so give its input file too"
            )
        folder = self._files[file].folder.absolute()
        by_fit: dict[tuple[int, bool], dict[bytes, int]] = {}
        for number, prompt, asked_model, asked_in in requests:
            # A result names the model's snapshot: gpt-4o-mini-2024-07-18 for gpt-4o-mini.
            shared = len(asked_model) if model.startswith(asked_model) else 0
            is_beside = self._files[asked_in].folder.absolute() == folder
            by_fit.setdefault((shared, is_beside), {}).setdefault(prompt, number)
        best, *rivals = by_fit[max(by_fit)].values()
        if rivals:
            raise CredaxError(
                f"{place}: different requests have the custom_id {custom_id}; "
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
