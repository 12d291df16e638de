"""The results of a batch's model calls: read from the journal, and stored as they arrive."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from credax.lm import Failure
from credax.lm.agent import Halted
from credax.plumbing.progress import Progress
from credax.runs.store.journal import Journal
from credax.runs.store.schema import History

Labels = Mapping[str, Any]
Stored = dict[str, Any]
"""A result or a failure, as JSON."""
Passing = dict[tuple[int, str], dict[str, Stored]]
"""By question, kind and key, the transient failures of this command, which no journal holds."""


class Calls:
    """The model calls of one batch. Questions are known by their position in the input.

    `usage` counts each question's calls and tokens, stored or new, `made` the new calls alone,
    and `failures` holds what went wrong for each question. Any thread may read, store and count
    results. Once `halt` is set, no agent starts another call.
    """

    def __init__(
        self,
        journal: Journal,
        progress: Progress,
        passing: Passing,
        history: History | None = None,
        halt: threading.Event | None = None,
    ) -> None:
        self.progress, self.history = progress, history or History()
        self.usage: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.failures: defaultdict[int, list[Failure]] = defaultdict(list)
        self.made = 0
        self.halt = halt or threading.Event()
        self._journal, self._passing = journal, passing
        self._results: dict[tuple[int, str], dict[str, Stored]] = {}
        self._of_any_question: dict[str, Stored] = {}
        self._counted: set[str] = set()
        self._lock = threading.RLock()
        self._closed = False

    def fail(self, question: int, failure: Failure) -> None:
        if failure not in self.failures[question]:
            self.failures[question].append(failure)

    def count(self, question: int, key: str, amounts: Mapping[str, int]) -> None:
        """A call that serves several questions counts for the first."""
        with self._lock:
            if key not in self._counted:
                self._counted.add(key)
                self.usage[question].update(amounts)

    def results(self, question: int, kind: str) -> dict[str, Stored]:
        """The results known for a question, by key. Only a resume repeats a transient failure."""
        with self._lock:
            if (question, kind) not in self._results:
                entries = self._journal.entries(question, kind)
                stored = {entry["key"]: entry["result"] for entry in entries}
                self._results[question, kind] = stored | self._passing.get((question, kind), {})
                self._of_any_question |= self._results[question, kind]
            return self._results[question, kind]

    def of_any_question(self, key: str) -> Stored | None:
        """Questions may need the same call, as those do that each take a field of one reply."""
        return self._of_any_question.get(key)

    def store(
        self, question: int, kind: str, key: str, labels: Labels, result: Stored, new: bool = True
    ) -> None:
        """File a result under `key`. One that is not `new` was on file elsewhere."""
        with self._lock:
            if self._closed:
                raise Halted
            self.made += new
            self.results(question, kind)[key] = self._of_any_question[key] = result
            if result.get("transient"):
                self._passing.setdefault((question, kind), {})[key] = result
            else:
                self._journal.add(question, kind, {"key": key, **labels, "result": result})

    def close(self) -> None:
        """Keep threads that are left behind from writing to the journal."""
        with self._lock:
            self._closed = True
