"""Model calls that are made once: each is looked up in the journal, and stored when it returns.

Several agents are asked at the same time, and all are stopped without losing a paid call.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Any

from credax.inputs import Question
from credax.lm import Agent, Failure, Rating, Reply, Request, Sampling, ScoreRequest, TokenScores
from credax.lm.agent import OVERSIGHT, Halted, Oversight, Result, Scored
from credax.plumbing.progress import Progress
from credax.runs.store.journal import Journal, Stored, call_key
from credax.runs.store.jsonl import digest
from credax.runs.store.resuming import Earlier, Served, earlier
from credax.runs.store.schema import History
from credax.selection import Case

# For each kind of call, what the progress bar says of its agent, and what a failure does.
_WORDS = {
    "reply": ("writes", "gave no answer in round {round}"),
    "score": ("scores", "could not score"),
    "verdict": ("verifies", "gave no verdict"),
    "reward": ("rates", "gave no reward"),
    "extraction": ("extracts", "could not extract claims"),
    "judge": ("chooses", "could not judge"),
}
# The kinds whose finished results outlive a change of settings. The others are asked again.
_LASTING = ("reply", "verdict")
# Seconds that Ctrl-C waits for the calls under way. A longer wait saves slower replies.
GRACE = 10.0


@dataclass(eq=False)
class Work:
    """One question on its way through the stages, which fill in the rest.

    Attributes:
        index: Its position in the input.
        heard: The positions of the replies that count; None for all.
        usage: Its calls and tokens, stored or new.
    """

    index: int
    question: Question
    heard: tuple[int, ...] | None = None
    case: Case | None = None
    usage: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)

    def fail(self, failure: Failure) -> None:
        if failure not in self.failures:
            self.failures.append(failure)


@dataclass(eq=False)
class Call:
    """One request to an agent. A request for scores has one text.

    Attributes:
        labels: They are filed with the result, for those who read the journal.
        result: What `Calls.make` got for it; None if it failed.
    """

    work: Work
    agent: Agent
    kind: str
    request: Any
    sampling: Sampling | None = None
    labels: Mapping[str, Any] = field(default_factory=dict)
    key: str = ""
    result: Any = None


@dataclass
class Calls:
    """The model calls of one batch. Once `halt` is set, no agent starts another.

    Attributes:
        passing: By kind and key, the transient failures of this command. No journal holds them,
            and only a resume repeats them.
        made: How many calls were new.
    """

    journal: Journal
    progress: Progress
    passing: dict[tuple[str, str], Stored] = field(default_factory=dict)
    history: History = field(default_factory=History)
    halt: threading.Event = field(default_factory=threading.Event)
    made: int = 0

    def __post_init__(self) -> None:
        self._filed: dict[tuple[int, str], dict[str, Stored]] = {}
        # Questions may need the same call, as those do that each take a field of one reply.
        self._of_any_question: dict[tuple[str, str], Stored] = {}
        self._counted: set[str] = set()
        self._lock, self._closed = threading.RLock(), False

    def make(self, calls: Iterable[Call]) -> None:
        """Give each call its result, or hold its failure against its question."""
        groups = defaultdict(list)
        for call in calls:
            groups[call.agent.name, call.kind, call.sampling].append(call)
        # An agent on a server has a thread of its own. Local ones share a device, and take turns.
        with crew(self.halt, self.progress) as start:
            local, served = [], []
            for group in groups.values():
                if isinstance(group[0].agent, Served):
                    queued = threading.Event()
                    served.append(start(partial(self._fetch_overseen, group, queued)))
                    queued.wait()  # agents that share a server get in line in the panel's order
                else:
                    local.append(group)
            for group in local:
                self._fetch(group)
            for future in served:
                future.result()
        for group in groups.values():
            for call in group:
                self._deliver(call)

    def close(self) -> None:
        """Close the journal, and keep threads that are left behind from writing to it."""
        with self._lock:
            self._closed = True
            self.journal.close()

    def _fetch_overseen(self, calls: Sequence[Call], queued: threading.Event) -> None:
        OVERSIGHT.set(Oversight(self.halt, queued))
        try:
            self._fetch(calls)
        finally:
            queued.set()

    def _fetch(self, calls: Sequence[Call]) -> None:
        """File a result for each of one agent's like calls. Each new key is asked for once."""
        agent, kind, sampling = calls[0].agent, calls[0].kind, calls[0].sampling
        today = agent.identity.to_json()
        before = earlier(self.history, agent, isinstance(calls[0].request, ScoreRequest), sampling)
        by_key = defaultdict(list)
        for call in calls:
            call.key = call_key(kind, agent.name, today, call.request, sampling)
            if call.key in self._results(call):
                continue
            if stored := self._found_elsewhere(call, before):
                self._file(call, stored)
            else:
                by_key[call.key].append(call)
        missing, is_served = list(by_key.values()), isinstance(agent, Served)
        advance = self.progress.task(f"{agent.name} {_WORDS[kind][0]}", len(missing))

        def store(position: int, result: Any) -> None:
            with self._lock:
                for call in missing[position]:
                    self._file(call, result.to_json())
                self.made += 1
            advance()
            # A server heeds a halt by itself, and delivers the calls under way, which are paid for.
            if self.halt.is_set() and not is_served:
                raise Halted

        if not (requests := [first.request for first, *_ in missing]):
            return
        if sampling:
            agent.generate(requests, sampling, store)
        elif isinstance(requests[0], Request):
            getattr(agent, f"{kind}s")(requests, store)
        else:
            _score(agent, requests, store, apart=is_served)

    def _results(self, call: Call) -> dict[str, Stored]:
        """By key, the results of this kind that are filed under the call's question."""
        place = call.work.index, call.kind
        with self._lock:
            if place not in self._filed:
                self._filed[place] = {e["key"]: e["result"] for e in self.journal.entries(*place)}
                for key, stored in self._filed[place].items():
                    self._of_any_question[call.kind, key] = stored
            return self._filed[place]

    def _found_elsewhere(self, call: Call, before: Sequence[Earlier]) -> Stored | None:
        """Another question's result, or one from earlier settings that today's need not replace."""
        name = call.kind, call.key
        if stored := self._of_any_question.get(name) or self.passing.get(name):
            return stored
        for old in before:
            key = call_key(call.kind, call.agent.name, old.identity, call.request, old.sampling)
            if stored := self._results(call).get(key):
                finished = "failure" not in stored and stored.get("finish") != "length"
                if old.alike or (finished and call.kind in _LASTING):
                    return stored
        return None

    def _file(self, call: Call, result: Stored) -> None:
        entry = {"key": call.key, "agent": call.agent.name, **call.labels}
        if isinstance(call.request, ScoreRequest):
            text, revision = digest(call.request.texts[0]), call.agent.identity.revision
            entry |= {"text": text, "revision": revision}
        with self._lock:
            if self._closed:
                raise Halted
            self._results(call)[call.key] = self._of_any_question[call.kind, call.key] = result
            if result.get("transient"):
                self.passing[call.kind, call.key] = result
            else:
                self.journal.add(call.work.index, call.kind, entry | {"result": result})

    def _deliver(self, call: Call) -> None:
        """Read the call's stored result. One that serves several questions counts for the first."""
        if "failure" in (stored := self._results(call)[call.key]):
            failure = Failure.from_json(stored)
            # The rules stand in for an extraction that cannot be had.
            if failure.transient or call.kind != "extraction":
                what = _WORDS[call.kind][1].format_map(call.labels)
                reason = f"{call.agent.name} {what}: {failure.reason}"
                call.work.fail(replace(failure, reason=reason))
            return
        if call.sampling:
            call.result = reply = Reply.from_json(stored)
            usage = {
                "replies": 1,
                "prompt_tokens": reply.prompt_tokens,
                "completion_tokens": reply.completion_tokens,
                "cut_off": int(reply.finish == "length"),
            }
        elif isinstance(call.request, Request):
            call.result = rating = Rating.from_json(stored)
            usage = {f"{call.kind}s": 1, "rated_tokens": rating.prompt_tokens}
        else:
            call.result = TokenScores.from_json(stored)
            usage = {"scores": 1, "scored_tokens": len(call.result)}
        if call.key not in self._counted:
            self._counted.add(call.key)
            call.work.usage.update(usage)


def _score(
    agent: Agent, requests: Sequence[ScoreRequest], store: Callable[[int, Any], None], apart: bool
) -> None:
    """Score each request's one text. A local model reads a prompt once for all its texts.

    A server gets them `apart`, so that each result is stored without waiting for the others.
    """
    chats = [replace(request, texts=()) for request in requests]
    runs = groupby(range(len(requests)), lambda at: at if apart else chats[at])
    groups = [list(places) for _, places in runs]

    def store_each(group: int, scored: Scored) -> None:
        for at, result in zip(groups[group], scored, strict=True):
            store(at, result)

    joined = [replace(chats[g[0]], texts=[requests[at].texts[0] for at in g]) for g in groups]
    agent.score(joined, store_each)


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """Do `job` on a daemon thread. An executor's threads would hold up Ctrl-C."""
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


@contextmanager
def crew(
    halt: threading.Event, progress: Progress
) -> Iterator[Callable[[Callable[[], Any]], Future[Any]]]:
    """Gives a function that starts jobs. An error in one of them, or in the block, sets `halt`.

    The block then ends when all jobs have, with the error that caused the halt. After Ctrl-C it
    waits only briefly.
    """
    open_or_failed: set[Future[Any]] = set()

    def start(job: Callable[[], Any]) -> Future[Any]:
        open_or_failed.add(future := in_background(job))
        future.add_done_callback(
            lambda f: halt.set() if f.exception() else open_or_failed.remove(f)
        )
        return future

    try:
        yield start
    except Exception as error:
        halt.set()
        errors = [future.exception() for future in open_or_failed.copy()]
        causes = [cause for cause in (error, *errors) if cause and not isinstance(cause, Halted)]
        if causes and causes[0] is not error:
            raise causes[0] from None
        raise
    except BaseException:
        halt.set()
        progress.note(f"waiting up to {GRACE:g} s for calls under way; Ctrl-C again leaves them")
        wait(open_or_failed.copy(), GRACE)
        raise
