"""Model calls that are made once: each is looked up in the journal, and stored when it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from credax import lm
from credax.lm import Failure, Rating, Reply, Sampling, TokenScores
from credax.lm.agent import Halted, OnReply, OnScored, Scored, in_order
from credax.runs.store.calls import Calls, Labels, Stored
from credax.runs.store.history import Earlier, Served, earlier
from credax.runs.store.jsonl import digest, image_key

AnyRequest = lm.Request | lm.ScoreRequest | lm.VerdictRequest | lm.RewardRequest
Result = TypeVar("Result", Reply, Rating, TokenScores)

# The kinds whose finished results outlive a change of settings. The others are asked again.
_LASTING = ("reply", "verdict")


class _Entry(NamedTuple):
    """A result that the i-th request needs: its key, today and under earlier settings."""

    i: int
    key: str
    old_keys: Sequence[tuple[str, Earlier]]
    scored_text: str | None = None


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
        def settings(request: lm.Request, max_tokens: int | None) -> list[Any]:
            drawn = replace(sampling, max_tokens=max_tokens or sampling.max_tokens)
            return [request.seed, drawn.to_json()]

        def ask(missing: Sequence[lm.Request], store: OnReply) -> object:
            return self.agent.generate(missing, sampling, store)

        entries = self._one_each("writes", requests, ask, settings, sampling.max_tokens)
        return in_order(enumerate(self._result(entry, Reply) for entry in entries), on_result)

    def verdicts(self, requests: Sequence[lm.VerdictRequest]) -> list[Rating | Failure]:
        assert isinstance(self.agent, lm.Verifier)
        entries = self._one_each("verifies", requests, self.agent.verdicts, lambda *_: [])
        return [self._result(entry, Rating) for entry in entries]

    def rewards(self, requests: Sequence[lm.RewardRequest]) -> list[Rating | Failure]:
        assert isinstance(self.agent, lm.RewardModel)
        entries = self._one_each("rates", requests, self.agent.rewards, lambda r, _: [r.text])
        return [self._result(entry, Rating) for entry in entries]

    def score(
        self, requests: Sequence[lm.ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        today = self.identity.to_json()
        before = list(earlier(self.calls.history, self.agent, "scoring"))

        def entry(i: int, text: str) -> _Entry:
            old_keys = [(self._key(old.identity, requests[i], text), old) for old in before]
            return _Entry(i, self._key(today, requests[i], text), old_keys, text)

        def ask(missing: Sequence[_Entry], store: Callable[[int, Any], None]) -> None:
            # A local model reads a prompt once for all its texts. A server gets a call for each
            # text, whose result is stored without waiting for the others.
            apart = isinstance(self.agent, Served)
            places = range(len(missing))
            groups = [
                list(g) for _, g in groupby(places, lambda at: at if apart else missing[at].i)
            ]
            asked = [
                replace(requests[missing[g[0]].i], texts=[missing[at].scored_text for at in g])
                for g in groups
            ]
            self.agent.score(asked, lambda g, scored: list(map(store, groups[g], scored)))

        entries = [[entry(i, text) for text in request.texts] for i, request in enumerate(requests)]
        self._complete("scores", [each for row in entries for each in row], ask)
        results = ([self._result(each, TokenScores) for each in row] for row in entries)
        return in_order(enumerate(results), on_result)

    def _one_each(
        self,
        verb: str,
        requests: Sequence[Any],
        ask: Callable[[Any, Any], object],
        settings: Callable[[Any, int | None], list[Any]],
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
            entries.append(_Entry(i, key, old_keys))
        self._complete(verb, entries, lambda new, store: ask([requests[e.i] for e in new], store))
        return entries

    def _complete(
        self, verb: str, entries: Sequence[_Entry], ask: Callable[[list[_Entry], Any], object]
    ) -> None:
        """Give each entry a result: from the journal, or else from one call for each key."""
        by_key: dict[str, list[_Entry]] = {}
        for entry in (entry for entry in entries if entry.key not in self._known(entry)):
            if stored := self.calls.of_any_question(entry.key) or self._still_good(entry):
                self._store(entry, stored, new=False)
            else:
                by_key.setdefault(entry.key, []).append(entry)
        missing = list(by_key.values())
        advance = self.calls.progress.task(f"{self.name} {verb}", len(missing))

        def store(position: int, result: Reply | Rating | TokenScores | Failure) -> None:
            for count, entry in enumerate(missing[position]):
                self._store(entry, result.to_json(), new=count == 0)
            advance()
            # A server heeds a halt by itself, and delivers the calls under way, which are paid for.
            if self.calls.halt.is_set() and not isinstance(self.agent, Served):
                raise Halted

        if missing:
            ask([first for first, *_ in missing], store)

    def _still_good(self, entry: _Entry) -> Stored | None:
        """A result from earlier settings, if today's need not replace it."""
        for key, old in entry.old_keys:
            if stored := self._known(entry).get(key):
                finished = "failure" not in stored and stored.get("finish") != "length"
                if old.alike or (finished and self.kind in _LASTING):
                    return stored
        return None

    def _key(self, identity: dict[str, str], request: AnyRequest, *rest: Any) -> str:
        messages = [dict(message) for message in request.messages]
        images = [image_key(image) for image in request.images]
        return digest([self.name, identity, messages, images, *rest])

    def _known(self, entry: _Entry) -> dict[str, Stored]:
        return self.calls.results(self.questions[entry.i], self.kind)

    def _store(self, entry: _Entry, result: Stored, new: bool) -> None:
        labels = {"agent": self.name, **(self.labels[entry.i] if self.labels else {})}
        if entry.scored_text is not None:
            labels |= {"text": digest(entry.scored_text), "revision": self.identity.revision}
        self.calls.store(self.questions[entry.i], self.kind, entry.key, labels, result, new)

    def _result(self, entry: _Entry, kind: type[Result]) -> Result | Failure:
        """The entry's result, which joins its question's usage."""
        if "failure" in (stored := self._known(entry)[entry.key]):
            return Failure.from_json(stored)
        result = kind.from_json(stored)
        self.calls.count(self.questions[entry.i], entry.key, _usage(result, self.kind))
        return result


def _usage(result: Reply | Rating | TokenScores, kind: str) -> dict[str, int]:
    if isinstance(result, TokenScores):
        return {"scores": 1, "scored_tokens": len(result)}
    if isinstance(result, Rating):
        return {f"{kind}s": 1, "rated_tokens": result.prompt_tokens}
    tokens = {"prompt_tokens": result.prompt_tokens, "completion_tokens": result.completion_tokens}
    return {"replies": 1, **tokens, "cut_off": int(result.finish == "length")}
