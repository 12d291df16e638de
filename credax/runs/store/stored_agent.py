"""Model calls that are made once: each is looked up in the journal, and stored when it returns."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from credax.lm import (
    Agent,
    Failure,
    Identity,
    Rating,
    Reply,
    Request,
    RewardModel,
    RewardRequest,
    Sampling,
    ScoreRequest,
    TokenScores,
    VerdictRequest,
    Verifier,
)
from credax.lm.agent import OnReply, OnScored, Scored
from credax.lm.oversight import Halted
from credax.runs.store.calls import Calls, Labels, Stored
from credax.runs.store.history import Earlier, Served, earlier
from credax.runs.store.jsonl import digest, image_key

AnyRequest = Request | ScoreRequest | VerdictRequest | RewardRequest
Asked = TypeVar("Asked", Request, VerdictRequest, RewardRequest)

# The kinds whose finished results outlive a change of settings. The others are asked again.
_LASTING = ("reply", "verdict")


class _Entry(NamedTuple):
    """Where a result for the i-th request is filed, and its keys under earlier settings."""

    i: int
    key: str
    old_keys: Sequence[tuple[str, Earlier]]
    labels: Labels


@dataclass(frozen=True)
class StoredAgent:
    """`agent`, for one list of requests: the i-th is about `questions[i]`.

    `kind` and `labels[i]` are filed with the result, for those who read the journal.
    """

    agent: Agent
    calls: Calls
    questions: Sequence[int]
    kind: str
    labels: Sequence[Labels] = ()

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def identity(self) -> Identity:
        return self.agent.identity

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        def settings(request: Request, max_tokens: int | None) -> list[Any]:
            drawn = replace(sampling, max_tokens=max_tokens or sampling.max_tokens)
            return [request.seed, drawn.to_json()]

        def ask(missing: Sequence[Request], store: OnReply) -> object:
            return self.agent.generate(missing, sampling, store)

        found = self._one_each("writes", requests, ask, settings, sampling.max_tokens)
        replies = [self._reply(entry) for entry in found]
        if on_result:
            for i, reply in enumerate(replies):
                on_result(i, reply)
        return replies

    def verdicts(self, requests: Sequence[VerdictRequest]) -> list[Rating | Failure]:
        assert isinstance(self.agent, Verifier)
        found = self._one_each("verifies", requests, self.agent.verdicts, lambda *_: [])
        return [self._rating(entry, "verdicts") for entry in found]

    def rewards(self, requests: Sequence[RewardRequest]) -> list[Rating | Failure]:
        assert isinstance(self.agent, RewardModel)
        ask = self.agent.rewards
        found = self._one_each("rates", requests, ask, lambda request, _: [request.text])
        return [self._rating(entry, "rewards") for entry in found]

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        today = self.identity.to_json()
        before = list(earlier(self.calls.history, self.agent, "scoring"))

        def entry(i: int, text: str) -> _Entry:
            old_keys = [(self._key(old.identity, requests[i], text), old) for old in before]
            labels = {"text": digest(text), "revision": today["revision"]}
            return _Entry(i, self._key(today, requests[i], text), old_keys, labels)

        entries = {(i, t): entry(i, t) for i, request in enumerate(requests) for t in request.texts}
        missing = self._missing(list(entries.values()))
        unscored: dict[int, list[str]] = defaultdict(list)
        for (i, text), each in entries.items():
            if each.key in missing and missing[each.key][0] is each:
                unscored[i].append(text)
        asked = list(unscored)
        step = self._task("scores", len(asked))

        def store(position: int, scored: Scored) -> None:
            i = asked[position]
            for text, scores in zip(unscored[i], scored, strict=True):
                self._store(missing[entries[i, text].key], scores.to_json())
            step()

        if asked:
            self.agent.score([replace(requests[i], texts=unscored[i]) for i in asked], store)
        results = []
        for i, request in enumerate(requests):
            by_text = {text: self._scores(entries[i, text]) for text in request.texts}
            results.append([by_text[text] for text in request.texts])
            if on_result:
                on_result(i, results[-1])
        return results

    def _one_each(
        self,
        verb: str,
        requests: Sequence[Asked],
        ask: Callable[[Sequence[Asked], Callable[[int, Any], None]], object],
        settings: Callable[[Asked, int | None], list[Any]],
        max_tokens: int | None = None,
    ) -> list[_Entry]:
        """File each request's result. `settings` gives the rest of its key, under a token limit."""
        today = self.identity.to_json()
        before = list(earlier(self.calls.history, self.agent, "chat", max_tokens))
        entries = []
        for i, request in enumerate(requests):
            key = self._key(today, request, *settings(request, max_tokens))
            old_keys = [
                (self._key(old.identity, request, *settings(request, old.max_tokens)), old)
                for old in before
            ]
            entries.append(_Entry(i, key, old_keys, {}))
        missing = list(self._missing(entries).values())
        step = self._task(verb, len(missing))

        def store(position: int, result: Reply | Rating | Failure) -> None:
            self._store(missing[position], result.to_json())
            step()

        if missing:
            ask([requests[first.i] for first, *_ in missing], store)
        return entries

    def _missing(self, entries: Sequence[_Entry]) -> Mapping[str, list[_Entry]]:
        """By key, the entries that need a call. The others get their results from the journal."""
        missing: dict[str, list[_Entry]] = {}
        for entry in entries:
            if entry.key in self._known(entry):
                continue
            if stored := self.calls.of_any_question(entry.key) or self._still_good(entry):
                self._store([entry], stored, new=False)
            else:
                missing.setdefault(entry.key, []).append(entry)
        return missing

    def _still_good(self, entry: _Entry) -> Stored | None:
        """A result from earlier settings, if today's need not replace it."""
        for key, old in entry.old_keys:
            if stored := self._known(entry).get(key):
                finished = "failure" not in stored and stored.get("finish") != "length"
                if old.alike or (finished and self.kind in _LASTING):
                    return stored
        return None

    def _task(self, verb: str, total: int) -> Callable[[], None]:
        """What to call after each result: it shows progress, and heeds a halt."""
        advance = self.calls.progress.task(f"{self.name} {verb}", total)

        def step() -> None:
            advance()
            # A server heeds it by itself, and delivers the calls under way, which are paid for.
            if self.calls.halt.is_set() and not isinstance(self.agent, Served):
                raise Halted

        return step

    def _key(self, identity: dict[str, str], request: AnyRequest, *rest: Any) -> str:
        messages = [dict(message) for message in request.messages]
        images = [image_key(image) for image in request.images]
        return digest([self.name, identity, messages, images, *rest])

    def _known(self, entry: _Entry) -> dict[str, Stored]:
        return self.calls.results(self.questions[entry.i], self.kind)

    def _store(self, entries: Sequence[_Entry], result: Stored, new: bool = True) -> None:
        """File the result of one call for each of the entries that it serves."""
        for entry in entries:
            labels = {"agent": self.name, **(self.labels[entry.i] if self.labels else {})}
            question, is_new = self.questions[entry.i], new and entry is entries[0]
            self.calls.store(
                question, self.kind, entry.key, {**labels, **entry.labels}, result, is_new
            )

    def _count(self, entry: _Entry, **amounts: int) -> None:
        self.calls.count(self.questions[entry.i], entry.key, **amounts)

    def _reply(self, entry: _Entry) -> Reply | Failure:
        if "failure" in (stored := self._known(entry)[entry.key]):
            return Failure.from_json(stored)
        reply = Reply.from_json(stored)
        self._count(
            entry,
            replies=1,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            cut_off=int(reply.finish == "length"),
        )
        return reply

    def _scores(self, entry: _Entry) -> TokenScores | Failure:
        if "failure" in (stored := self._known(entry)[entry.key]):
            return Failure.from_json(stored)
        scores = TokenScores.from_json(stored)
        self._count(entry, scores=1, scored_tokens=len(scores))
        return scores

    def _rating(self, entry: _Entry, counter: str) -> Rating | Failure:
        if "failure" in (stored := self._known(entry)[entry.key]):
            return Failure.from_json(stored)
        rating = Rating.from_json(stored)
        self._count(entry, rated_tokens=rating.prompt_tokens, **{counter: 1})
        return rating
