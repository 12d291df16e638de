"""An agent behind an OpenAI-compatible server."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from credax.errors import CredaxError
from credax.lm.agent import OnRating, OnReply, OnScored, Scored, by_request, in_order
from credax.lm.checkpoint import Checkpoint
from credax.lm.records import Failure, Identity, Rating, Reply, Request, Sampling, ScoreRequest
from credax.lm.remote import chat
from credax.lm.remote.caller import Call, Caller
from credax.lm.remote.likelihood import likelihood
from credax.lm.remote.server import Server
from credax.lm.tokenizer import Tokenizer

_PROBE = Request([{"role": "user", "content": "What is 4 divided by 2?"}])
# Most vocabularies split "∴" over several tokens, which each server spells in its own way.
_PROBE_TEXT = "4 ÷ 2 = 2, ∴ the answer is 2."


class RemoteAgent(Server):
    """A model on a server, which writes, scores and gives verdicts."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._writing = chat.writer(self, "a reply")
        self._verifying = chat.verifier(self)
        self._scoring = Caller(self, "a likelihood")

    @property
    def identity(self) -> Identity:
        """Leaves out the url, so that a run can resume after its server has moved."""
        return self._identity(tokenizer=self.tokenizer, extra=self.extra, omit=self.omit)

    @property
    def chat_identity(self) -> Identity:
        """What replies and verdicts depend on."""
        return self._identity(extra=self.extra, omit=self.omit)

    @property
    def scoring_identity(self) -> Identity:
        """What likelihoods depend on."""
        template = self.tokenizer and self.extra.get("chat_template_kwargs")
        return self._identity(tokenizer=self.tokenizer, template=template)

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        calls = [chat.call(partial(chat.reply, sampling), request) for request in requests]
        return in_order(self._writing.each(calls), on_result)

    def verdicts(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        """Each from the log-probabilities of the first token of a reply."""
        calls = [chat.call(chat.verdict, request) for request in requests]
        return in_order(self._verifying.each(calls), on_result)

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        texts = [(r, text) for r, each in enumerate(requests) for text in dict.fromkeys(each.texts)]
        # The tokenizer is loaded on this thread, as the event loop's would hold up every server.
        job = partial(likelihood, self._tokenizer)
        control = partial(job, _PROBE, _PROBE_TEXT)
        calls = [Call(partial(job, requests[r], text), control) for r, text in texts]
        scored = ((texts[i], scores) for i, scores in self._scoring.each(calls))
        return in_order(by_request([each.texts for each in requests], scored), on_result)

    def scoring_obstacle(self) -> str | None:
        """Why the server cannot score, or None. Some answer 200 and leave the numbers out."""
        probe = partial(likelihood, self._tokenizer, _PROBE, _PROBE_TEXT)
        # A server that refuses a chat too has some other fault, such as a wrong model name.
        control = partial(chat.reply, Sampling(), _PROBE)
        [(_, result)] = chat.writer(self, "a first check").each([Call(probe, control)])
        if not isinstance(result, Failure):
            return None
        if result.transient:
            raise CredaxError(
                f"cannot tell whether agent {self.name!r} can score: {result.reason}. "
                "Try again, or set `score = false` for it in the panel file"
            )
        return result.reason

    def _identity(self, **settings: Any) -> Identity:
        return Identity.of(self.model, self.revision or "unpinned", "server", **settings)

    @cached_property
    def _tokenizer(self) -> Tokenizer | None:
        if self.tokenizer is None:
            return None
        return Tokenizer(Checkpoint.find(self.tokenizer), self.extra.get("chat_template_kwargs"))
