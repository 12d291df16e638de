"""Model calls that are made once: each is looked up in the journal, and stored when it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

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
from credax.runs.store.calls import Calls, Halted, Labels, Stored
from credax.runs.store.history import Earlier, Served, earlier
from credax.runs.store.jsonl import digest, image_key

AnyRequest = Request | ScoreRequest | VerdictRequest | RewardRequest
Asked = TypeVar("Asked", Request, VerdictRequest, RewardRequest)

# The kinds whose finished results outlive a change of settings. The others are asked again.
_LASTING = ("reply", "verdict")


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
        replies = [self._reply(i, stored) for i, stored in enumerate(found)]
        if on_result:
            for i, reply in enumerate(replies):
                on_result(i, reply)
        return replies

    def verdicts(self, requests: Sequence[VerdictRequest]) -> list[Rating | Failure]:
        assert isinstance(self.agent, Verifier)
        found = self._one_each("verifies", requests, self.agent.verdicts, lambda *_: [])
        return [self._rating(i, stored, "verdicts") for i, stored in enumerate(found)]

    def rewards(self, requests: Sequence[RewardRequest]) -> list[Rating | Failure]:
        assert isinstance(self.agent, RewardModel)
        ask = self.agent.rewards
        found = self._one_each("rates", requests, ask, lambda request, _: [request.text])
        return [self._rating(i, stored, "rewards") for i, stored in enumerate(found)]

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        today = self.identity.to_json()
        before = list(earlier(self.calls.history, self.agent, "scoring"))

        def labels(text: str) -> Labels:
            return {"text": digest(text), "revision": today["revision"]}

        keys = [{t: self._key(today, request, t) for t in request.texts} for request in requests]
        for i, request in enumerate(requests):
            for text, key in keys[i].items():
                old_keys = [(self._key(old.identity, request, text), old) for old in before]
                self._carry_over(i, key, old_keys, labels(text))
        missing = [
            (i, texts)
            for i, by_text in enumerate(keys)
            if (texts := [text for text, key in by_text.items() if key not in self._known(i)])
        ]
        step = self._task("scores", len(missing))

        def store(position: int, scored: Scored) -> None:
            i, texts = missing[position]
            for text, scores in zip(texts, scored, strict=True):
                self._store(i, keys[i][text], scores.to_json(), labels(text))
            step()

        if missing:
            self.agent.score([replace(requests[i], texts=texts) for i, texts in missing], store)
        results = []
        for i, request in enumerate(requests):
            by_text = {text: self._scores(i, self._known(i)[key]) for text, key in keys[i].items()}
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
    ) -> list[Stored]:
        """Each request's result. `settings` gives the rest of its key, under a limit of tokens."""
        today = self.identity.to_json()
        before = list(earlier(self.calls.history, self.agent, "chat", max_tokens))
        keys = [self._key(today, request, *settings(request, max_tokens)) for request in requests]
        for i, request in enumerate(requests):
            old_keys = [
                (self._key(old.identity, request, *settings(request, old.max_tokens)), old)
                for old in before
            ]
            self._carry_over(i, keys[i], old_keys, {})
        missing = [i for i, key in enumerate(keys) if key not in self._known(i)]
        step = self._task(verb, len(missing))

        def store(position: int, result: Reply | Rating | Failure) -> None:
            self._store(missing[position], keys[missing[position]], result.to_json(), {})
            step()

        if missing:
            ask([requests[i] for i in missing], store)
        return [self._known(i)[key] for i, key in enumerate(keys)]

    def _carry_over(
        self, i: int, key: str, old_keys: Sequence[tuple[str, Earlier]], labels: Labels
    ) -> None:
        """If `key` has no result, take over one from earlier settings that is still good."""
        known = self._known(i)
        for old_key, old in old_keys:
            if key not in known and (stored := known.get(old_key)):
                finished = "failure" not in stored and stored.get("finish") != "length"
                if old.alike or (finished and self.kind in _LASTING):
                    self._store(i, key, stored, labels, new=False)

    def _task(self, verb: str, total: int) -> Callable[[], None]:
        """What to call after each result: it shows progress, and heeds a halt."""
        advance = self.calls.progress.task(f"{self.name} {verb}", total)

        def step() -> None:
            advance()
            if self.calls.halted.is_set():
                if not isinstance(self.agent, Served):
                    raise Halted
                # Its calls under way are paid for, so they may still deliver.
                self.agent.halt()

        return step

    def _key(self, identity: dict[str, str], request: AnyRequest, *rest: Any) -> str:
        messages = [dict(message) for message in request.messages]
        images = [image_key(image) for image in request.images]
        return digest([self.name, identity, messages, images, *rest])

    def _known(self, i: int) -> dict[str, Stored]:
        return self.calls.results(self.questions[i], self.kind)

    def _store(self, i: int, key: str, result: Stored, more: Labels, new: bool = True) -> None:
        labels = {"agent": self.name, **(self.labels[i] if self.labels else {}), **more}
        self.calls.store(self.questions[i], self.kind, key, labels, result, new)

    def _reply(self, i: int, stored: Stored) -> Reply | Failure:
        if "failure" in stored:
            return Failure.from_json(stored)
        reply = Reply.from_json(stored)
        self.calls.count(
            self.questions[i],
            replies=1,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            cut_off=int(reply.finish == "length"),
        )
        return reply

    def _scores(self, i: int, stored: Stored) -> TokenScores | Failure:
        if "failure" in stored:
            return Failure.from_json(stored)
        scores = TokenScores.from_json(stored)
        self.calls.count(self.questions[i], scores=1, scored_tokens=len(scores))
        return scores

    def _rating(self, i: int, stored: Stored, counter: str) -> Rating | Failure:
        if "failure" in stored:
            return Failure.from_json(stored)
        rating = Rating.from_json(stored)
        self.calls.count(self.questions[i], rated_tokens=rating.prompt_tokens, **{counter: 1})
        return rating
