"""Model calls that are made once: each is looked up in the journal, and stored when it returns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from credax._progress import Progress
from credax.lm import Agent, Failure, Identity, Reply, Request, Sampling, ScoreRequest, TokenScores
from credax.lm.agent import OnReply, OnScored, Scored
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import digest, image_key

Labels = Mapping[str, Any]
Passing = dict[tuple[int, str], dict[str, Any]]
"""By question, kind and key, the transient failures of this command, which no journal holds."""


class Calls:
    """The model calls of one batch. Questions are known by their position in the input.

    `usage` counts each question's calls and tokens, stored or new, `made` the new calls alone,
    and `failures` holds what went wrong for each question.
    """

    def __init__(self, journal: Journal, progress: Progress, passing: Passing) -> None:
        self.progress = progress
        self.usage: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.failures: defaultdict[int, list[Failure]] = defaultdict(list)
        self.made = 0
        self._journal, self._passing = journal, passing
        self._results: dict[tuple[int, str], dict[str, Any]] = {}

    def agent(
        self,
        agent: Agent,
        questions: Sequence[int],
        kind: str,
        labels: Sequence[Labels] | None = None,
    ) -> Agent:
        """`agent`, for one list of requests: the i-th is about `questions[i]`.

        `kind` and `labels[i]` are filed with the result, for those who read the journal.
        """
        return _StoredAgent(agent, self, questions, kind, labels or [{}] * len(questions))

    def fail(self, question: int, failure: Failure) -> None:
        if failure not in self.failures[question]:
            self.failures[question].append(failure)

    def results(self, question: int, kind: str) -> dict[str, Any]:
        """The results known for a question, by key. Only a resume repeats a transient failure."""
        if (question, kind) not in self._results:
            entries = self._journal.entries(question, kind)
            stored = {entry["key"]: entry["result"] for entry in entries}
            self._results[question, kind] = stored | self._passing.get((question, kind), {})
        return self._results[question, kind]

    def store(
        self,
        question: int,
        kind: str,
        key: str,
        labels: Labels,
        result: Reply | TokenScores | Failure,
    ) -> None:
        self.made += 1
        stored = self.results(question, kind)[key] = result.to_json()
        if isinstance(result, Failure) and result.transient:
            self._passing.setdefault((question, kind), {})[key] = stored
        else:
            self._journal.add(question, kind, {"key": key, **labels, "result": stored})


@dataclass(frozen=True)
class _StoredAgent:
    agent: Agent
    calls: Calls
    questions: Sequence[int]
    kind: str
    labels: Sequence[Labels]

    @property
    def name(self) -> str:
        return self.agent.name

    @property
    def identity(self) -> Identity:
        return self.agent.identity

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        keys = [self._key(request, request.seed, sampling.to_json()) for request in requests]
        missing = [i for i, key in enumerate(keys) if key not in self._known(i)]
        step = self.calls.progress.task(f"{self.name} writes", len(missing))

        def store(position: int, reply: Reply | Failure) -> None:
            self._store(missing[position], keys[missing[position]], reply)
            step()

        if missing:
            self.agent.generate([requests[i] for i in missing], sampling, store)
        replies = [self._reply(i, key) for i, key in enumerate(keys)]
        for i, reply in enumerate(replies if on_result else ()):
            on_result(i, reply)  # type: ignore[misc]
        return replies

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        keys = [{text: self._key(request, text) for text in request.texts} for request in requests]
        missing = [
            (i, texts)
            for i, by_text in enumerate(keys)
            if (texts := [text for text, key in by_text.items() if key not in self._known(i)])
        ]
        step = self.calls.progress.task(f"{self.name} scores", len(missing))

        def store(position: int, scored: Scored) -> None:
            i, texts = missing[position]
            for text, scores in zip(texts, scored, strict=True):
                self._store(i, keys[i][text], scores, text=digest(text))
            step()

        if missing:
            self.agent.score([replace(requests[i], texts=texts) for i, texts in missing], store)
        results = []
        for i, request in enumerate(requests):
            by_text = {text: self._scores(i, key) for text, key in keys[i].items()}
            results.append([by_text[text] for text in request.texts])
            if on_result:
                on_result(i, results[-1])
        return results

    def _key(self, request: Request | ScoreRequest, *rest: Any) -> str:
        messages = [dict(message) for message in request.messages]
        images = [image_key(image) for image in request.images]
        return digest([self.name, self.identity.to_json(), messages, images, *rest])

    def _known(self, i: int) -> dict[str, Any]:
        return self.calls.results(self.questions[i], self.kind)

    def _store(self, i: int, key: str, result: Reply | TokenScores | Failure, **more: str) -> None:
        labels = {"agent": self.name, **self.labels[i], **more}
        self.calls.store(self.questions[i], self.kind, key, labels, result)

    def _reply(self, i: int, key: str) -> Reply | Failure:
        stored = self._known(i)[key]
        if "failure" in stored:
            return Failure.from_json(stored)
        reply = Reply.from_json(stored)
        self.calls.usage[self.questions[i]].update(
            replies=1,
            prompt_tokens=reply.prompt_tokens,
            completion_tokens=reply.completion_tokens,
            cut_off=int(reply.finish == "length"),
        )
        return reply

    def _scores(self, i: int, key: str) -> TokenScores | Failure:
        stored = self._known(i)[key]
        if "failure" in stored:
            return Failure.from_json(stored)
        scores = TokenScores.from_json(stored)
        self.calls.usage[self.questions[i]].update(scores=1, scored_tokens=len(scores))
        return scores
