"""The journal of a run: every model call and outcome, appended as soon as it exists.

Entries are filed by blocks of questions, so a batch loads only its own, and by process, so no
file has two writers and any number of processes can take a run over from any other number.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from credax.lm import Request, Sampling, ScoreRequest
from credax.runs.store.jsonl import Writer, digest, encode, image_key, whole_lines

BLOCK = 256
Stored = dict[str, Any]
"""An entry, a result or a failure, as JSON."""

_HEAD = re.compile(rb'\{"question": (\d+), "kind": "(\w+)"')


class Journal:
    """The entries about the questions at positions `span` of the input."""

    def __init__(self, folder: Path, span: range, process: int = 0) -> None:
        self._folder, self._process = folder, process
        self._writers: dict[int, Writer] = {}
        self._lines: defaultdict[tuple[int, str], list[bytes]] = defaultdict(list)
        for block in range(span.start // BLOCK, (span.stop - 1) // BLOCK + 1):
            for path in sorted(self._block(block).glob("*.jsonl")):
                for line in whole_lines(path):
                    if (head := _HEAD.match(line)) and int(head[1]) in span:
                        self._lines[int(head[1]), head[2].decode()].append(line)

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def entries(self, question: int, kind: str) -> list[Stored]:
        """What was stored before this journal was opened."""
        entries = []
        for line in self._lines.get((question, kind), ()):
            # A line that a power cut damaged is work to do again, not a reason to stop.
            with suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def add(self, question: int, kind: str, fields: Mapping[str, Any]) -> None:
        block = question // BLOCK
        if block not in self._writers:
            self._block(block).mkdir(parents=True, exist_ok=True)
            self._writers[block] = Writer(self._block(block) / f"{self._process}.jsonl")
        self._writers[block].write(encode({"question": question, "kind": kind, **fields}))

    def _block(self, block: int) -> Path:
        return self._folder / f"{block:05d}"


def call_key(
    kind: str,
    agent: str,
    identity: Mapping[str, str],
    request: Request | ScoreRequest,
    sampling: Sampling | None = None,
) -> str:
    """A digest of all that a call's result depends on. A change here loses every stored call."""
    messages = [dict(message) for message in request.messages]
    rest: list[Any] = []
    if isinstance(request, ScoreRequest):
        rest = [*request.texts]
    elif sampling:
        rest = [request.seed, sampling.to_json()]
    elif kind == "reward":
        rest = [messages.pop()["content"]]
    return digest([agent, identity, messages, [*map(image_key, request.images)], *rest])
