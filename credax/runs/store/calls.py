"""Model calls that are made once: each is looked up in the journal, and stored when it returns."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Literal, NamedTuple, TypeVar

from credax import lm
from credax.lm import Failure, Rating, Reply, Sampling, TokenScores
from credax.lm.agent import Halted, OnReply, OnScored, Scored, in_order
from credax.plumbing.progress import Progress
from credax.runs.store.history import Earlier, Served, earlier
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import digest, image_key
from credax.runs.store.schema import History

Labels = Mapping[str, Any]
Stored = dict[str, Any]
"""A result or a failure, as JSON."""
Passing = dict[tuple[int, str], dict[str, Stored]]
"""By question, kind and key, the transient failures of this command, which no journal holds."""
AnyRequest = lm.Request | lm.ScoreRequest
Result = TypeVar("Result", Reply, Rating, TokenScores)

# The kinds whose finished results outlive a change of settings. The others are asked again.
_LASTING = ("reply", "verdict")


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
        self.journal, self._passing = journal, passing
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
                entries = self.journal.entries(question, kind)
                stored = {entry["key"]: entry["result"] for entry in entries}
                self._results[question, kind] = stored | self._passing.get((question, kind), {})
                self._of_any_question |= self._results[question, kind]
            return self._results[question, kind]

    def of_any_question(self, key: str) -> Stored | None:
        """Questions may need the same call, as those do that each take a field of one reply."""
        return self._of_any_question.get(key)

    def store(
        self, question: int, kind: str, key: str, labels: Labels, result: Stored, new: bool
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
                self.journal.add(question, kind, {"key": key, **labels, "result": result})

    def close(self) -> None:
        """Close the journal, and keep threads that are left behind from writing to it."""
        with self._lock, self.journal:
            self._closed = True


class _Need(NamedTuple):
    """One call for the i-th request. A request for scores needs one for each of its texts."""

    i: int
    request: Any
    key: str


@dataclass(frozen=True)
class StoredAgent:
    """`agent`, for one list of requests: the i-th is about `questions[i]`.

    `kind` and `labels[i]` are filed with the result, for those who read the journal.
    """

    agent: lm.Agent
    calls: Calls
    questions: Sequence[int]
    kind: str
    labels: Sequence[Labels] = ()

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def identity(self) -> lm.Identity:
        return self.agent.identity

    def generate(
        self, requests: Sequence[lm.Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        def ask(missing: Sequence[lm.Request], store: OnReply) -> None:
            self.agent.generate(missing, sampling, store)

        replies = self._results(Reply, "writes", enumerate(requests), ask, sampling)
        return in_order(enumerate(replies), on_result)

    def rate(self, requests: Sequence[lm.Request]) -> list[Rating | Failure]:
        """The agent's verdicts or its rewards, as `kind` says."""
        verb = "verifies" if self.kind == "verdict" else "rates"
        ask = getattr(self.agent, f"{self.kind}s")
        return self._results(Rating, verb, enumerate(requests), ask)

    def score(
        self, requests: Sequence[lm.ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        def ask(missing: Sequence[lm.ScoreRequest], store: Callable[[int, Any], None]) -> None:
            # A local model reads a prompt once for all its texts. A server gets a call for each
            # text, whose result is stored without waiting for the others.
            apart = isinstance(self.agent, Served)
            chats = [replace(request, texts=()) for request in missing]
            runs = groupby(range(len(missing)), lambda at: at if apart else chats[at])
            groups = [list(places) for _, places in runs]
            asked = [replace(chats[g[0]], texts=[missing[at].texts[0] for at in g]) for g in groups]

            def store_each(group: int, scored: Scored) -> None:
                for at, result in zip(groups[group], scored, strict=True):
                    store(at, result)

            self.agent.score(asked, store_each)

        singly = [(i, replace(r, texts=[text])) for i, r in enumerate(requests) for text in r.texts]
        scores = iter(self._results(TokenScores, "scores", singly, ask))
        return in_order(enumerate([next(scores) for _ in r.texts] for r in requests), on_result)

    def fail(self, i: int, what: str, failure: Failure) -> None:
        """Hold the i-th request's failure against its question. `what` is like "gave no answer"."""
        reason = f"{self.name} {what}: {failure.reason}"
        self.calls.fail(self.questions[i], replace(failure, reason=reason))

    def _results(
        self,
        kind: type[Result],
        verb: str,
        requests: Iterable[tuple[int, AnyRequest]],
        ask: Callable[[Any, Any], object],
        sampling: Sampling | None = None,
    ) -> list[Result | Failure]:
        """Each request's result: from the journal, or else from one call for each key."""
        today = self.identity.to_json()
        needs = [_Need(i, request, self._key(request, today, sampling)) for i, request in requests]
        use: Literal["chat", "scoring"] = "scoring" if kind is TokenScores else "chat"
        before = list(earlier(self.calls.history, self.agent, use, sampling))
        by_key: dict[str, list[_Need]] = {}
        for need in (need for need in needs if need.key not in self._known(need)):
            if stored := self.calls.of_any_question(need.key) or self._still_good(need, before):
                self._store(need, stored, new=False)
            else:
                by_key.setdefault(need.key, []).append(need)
        missing = list(by_key.values())
        advance = self.calls.progress.task(f"{self.name} {verb}", len(missing))

        def store(position: int, result: Result | Failure) -> None:
            for count, need in enumerate(missing[position]):
                self._store(need, result.to_json(), new=count == 0)
            advance()
            # A server heeds a halt by itself, and delivers the calls under way, which are paid for.
            if self.calls.halt.is_set() and not isinstance(self.agent, Served):
                raise Halted

        if missing:
            ask([first.request for first, *_ in missing], store)
        return [self._result(need, kind) for need in needs]

    def _still_good(self, need: _Need, before: Sequence[Earlier]) -> Stored | None:
        """A result from earlier settings, if today's need not replace it."""
        for old in before:
            if stored := self._known(need).get(self._key(need.request, old.identity, old.sampling)):
                finished = "failure" not in stored and stored.get("finish") != "length"
                if old.alike or (finished and self.kind in _LASTING):
                    return stored
        return None

    def _key(self, request: AnyRequest, identity: dict[str, str], sampling: Sampling | None) -> str:
        """A digest of all that the result depends on. A change here loses every stored call."""
        messages = [dict(message) for message in request.messages]
        rest: list[Any] = []
        if isinstance(request, lm.ScoreRequest):
            rest = [*request.texts]
        elif sampling:
            rest = [request.seed, sampling.to_json()]
        elif self.kind == "reward":
            rest = [messages.pop()["content"]]
        return digest([self.name, identity, messages, [*map(image_key, request.images)], *rest])

    def _known(self, need: _Need) -> dict[str, Stored]:
        return self.calls.results(self.questions[need.i], self.kind)

    def _store(self, need: _Need, result: Stored, new: bool) -> None:
        labels = {"agent": self.name, **(self.labels[need.i] if self.labels else {})}
        if isinstance(need.request, lm.ScoreRequest):
            labels |= {"text": digest(need.request.texts[0]), "revision": self.identity.revision}
        self.calls.store(self.questions[need.i], self.kind, need.key, labels, result, new)

    def _result(self, need: _Need, kind: type[Result]) -> Result | Failure:
        """The stored result, which joins its question's usage."""
        if "failure" in (stored := self._known(need)[need.key]):
            return Failure.from_json(stored)
        result = kind.from_json(stored)
        self.calls.count(self.questions[need.i], need.key, _usage(result, self.kind))
        return result


def _usage(result: Reply | Rating | TokenScores, kind: str) -> dict[str, int]:
    if isinstance(result, TokenScores):
        return {"scores": 1, "scored_tokens": len(result)}
    if isinstance(result, Rating):
        return {f"{kind}s": 1, "rated_tokens": result.prompt_tokens}
    tokens = {"prompt_tokens": result.prompt_tokens, "completion_tokens": result.completion_tokens}
    return {"replies": 1, **tokens, "cut_off": int(result.finish == "length")}
