"""An agent behind an OpenAI-compatible server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from credax._text import well_formed
from credax.errors import CredaxError
from credax.lm.agent import OnReply, OnScored, Scored
from credax.lm.checkpoint import Checkpoint
from credax.lm.images import with_images
from credax.lm.records import (
    Failure,
    Identity,
    Reply,
    Request,
    Sampling,
    ScoreRequest,
    TokenScores,
)
from credax.lm.remote.echo import scores_by_count, scores_by_spelling
from credax.lm.remote.server import Server
from credax.lm.tokenizer import Tokenizer, plain_chat

_PROBE = ScoreRequest([{"role": "user", "content": "What is 1 + 1?"}], ["The answer is 2."])
_Call = Callable[[], TokenScores | Failure]


@dataclass(eq=False)
class RemoteAgent:
    """A model on a server. The fields are those of a panel file."""

    name: str
    model: str
    url: str
    revision: str | None = None
    api_key_env: str | None = None
    tokenizer: str | None = None
    images: bool = False
    concurrency: int = 8
    timeout: float = 300.0
    retries: int = 5
    extra: Mapping[str, Any] = field(default_factory=dict)
    omit: Sequence[str] = ()

    def __post_init__(self) -> None:
        self._server = Server(
            self.url, self.api_key_env, self.concurrency, self.timeout, self.retries
        )

    @property
    def identity(self) -> Identity:
        """Leaves out the url, so that a run can resume after its server has moved."""
        settings = {"tokenizer": self.tokenizer, "extra": self.extra, "omit": self.omit}
        return Identity.of(self.model, self.revision or "unpinned", "server", **settings)

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        results = {}
        for r, result in self._server.each(partial(self._reply, sampling=sampling), requests):
            results[r] = result
            if on_result:
                on_result(r, result)
        return [results[r] for r in range(len(requests))]

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        # Prepared here, since a tokenizer is not to be shared between threads.
        calls = [
            (r, text, self._scoring_call(request, text))
            for r, request in enumerate(requests)
            for text in dict.fromkeys(request.texts)
        ]
        results: list[dict[str, TokenScores | Failure]] = [{} for _ in requests]

        def in_order(r: int) -> Scored:
            return [results[r][text] for text in requests[r].texts]

        def report(r: int) -> None:
            if on_result and results[r].keys() == set(requests[r].texts):
                on_result(r, in_order(r))

        for r in range(len(requests)):
            report(r)
        for i, result in self._server.each(lambda call: call[2](), calls):
            r, text, _ = calls[i]
            results[r][text] = result
            report(r)
        return [in_order(r) for r in range(len(requests))]

    def scoring_obstacle(self) -> str | None:
        """Why the server cannot score, or None. Some answer 200 and leave the numbers out."""
        result = self.score([_PROBE])[0][0]
        if not isinstance(result, Failure):
            return None
        if result.transient:
            raise CredaxError(
                f"cannot tell whether agent {self.name!r} can score: {result.reason}. "
                "Try again, or set `score = false` for it in the panel file"
            )
        return result.reason

    def _reply(self, request: Request, sampling: Sampling) -> Reply | Failure:
        if request.images and not self.images:
            return Failure.text_only(self.name)
        try:
            messages = with_images(request.messages, request.images)
        except CredaxError as error:
            return Failure(str(error), transient=True)
        body = {
            "model": self.model,
            "messages": messages,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "max_tokens": sampling.max_tokens,
            # The range that every server takes.
            "seed": request.seed % (2**31 - 1),
            **({"top_k": sampling.top_k} if sampling.top_k else {}),
        }
        body = {key: value for key, value in body.items() if key not in self.omit}
        return self._server.post("/chat/completions", {**body, **self.extra}, _read_reply)

    @cached_property
    def _tokenizer(self) -> Tokenizer | None:
        if self.tokenizer is None:
            return None
        return Tokenizer(Checkpoint.find(self.tokenizer), self.extra.get("chat_template_kwargs"))

    def _scoring_call(self, request: ScoreRequest, text: str) -> _Call:
        if request.images:
            return partial(Failure, "a server cannot score a question with images")
        if not text:
            return partial(Failure, "the text is empty")
        text = well_formed(text)
        prompt: str | list[int]
        if (tokenizer := self._tokenizer) is None:
            chat = well_formed(plain_chat(request.messages))
            prompt, read = chat + text, partial(scores_by_spelling, prompt=chat, text=text)
        else:
            try:
                before = tokenizer.prompt(request.messages)
            except CredaxError as error:
                return partial(Failure, str(error))
            tokens, offsets = tokenizer.text(text)
            prompt = before + tokens
            read = partial(scores_by_count, prompt_tokens=len(before), text=text, offsets=offsets)
        # Not every server takes max_tokens = 0.
        echo = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
        body = {"model": self.model, "prompt": prompt, **echo}
        return partial(self._server.post, "/completions", body, read)


def _read_reply(reply: Any) -> Reply | Failure:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    text, finish = choice["message"].get("content") or "", choice.get("finish_reason")
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    if finish == "content_filter" or choice["message"].get("refusal"):
        return Failure("the server declined to answer")
    if finish in ("abort", "error"):
        return Failure("the server broke off its reply", transient=True)
    if not text.strip():
        if finish == "length":
            return Failure("the reply reached max_tokens before any text; raise max_tokens")
        return Failure("the server sent an empty reply", transient=True)
    read, written = (int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
    return Reply(well_formed(text), read, written, "length" if finish == "length" else "stop")
