"""An agent behind an OpenAI-compatible server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from credax.errors import CredaxError
from credax.lm.agent import (
    OnRating,
    OnReply,
    OnScored,
    Scored,
    by_request,
    in_order,
)
from credax.lm.checkpoint import Checkpoint
from credax.lm.images import with_images
from credax.lm.records import (
    Failure,
    Identity,
    Message,
    Rating,
    Reply,
    Request,
    Sampling,
    ScoreRequest,
    TokenScores,
)
from credax.lm.remote.caller import Caller
from credax.lm.remote.chat import NO_THINKING, ChatForm, Messages
from credax.lm.remote.connection import Address
from credax.lm.remote.likelihood import Step, echo_call, forcing_call, is_llama_cpp
from credax.lm.remote.server import Call, Server
from credax.lm.tokenizer import Tokenizer
from credax.plumbing.text import well_formed

_PROBE_CHAT: list[Message] = [{"role": "user", "content": "What is 4 divided by 2?"}]
# Most vocabularies split "∴" over several tokens, which each server spells in its own way.
_PROBE_TEXT = "4 ÷ 2 = 2, ∴ the answer is 2."


@dataclass(eq=False)
class RemoteAgent:
    """A model on a server. The fields are those of a panel file."""

    name: str
    model: Annotated[str, Field(min_length=1)]
    url: str
    revision: str | None = None
    api_key_env: str | None = None
    tokenizer: str | None = None
    images: bool = False
    concurrency: PositiveInt = 8
    timeout: PositiveFloat = 300.0
    retries: NonNegativeInt = 5
    extra: Mapping[str, Any] = field(default_factory=dict)
    omit: Sequence[str] = ()

    def __post_init__(self) -> None:
        address = Address(self.url, self.api_key_env)
        self._server = Server(address, self.concurrency, self.timeout, self.retries)
        self._writing = Caller(self.name, "a reply", self._server)
        self._verifying = Caller(self.name, "a verdict", self._server)
        self._scoring = Caller(self.name, "a likelihood", self._server)
        self._form = ChatForm(self.name, self.model, self.extra, self.omit, address.is_openai)
        self._is_llama_cpp = False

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
        def call(request: Request) -> Call[Reply] | Failure:
            chat = self._chat(request)
            return (
                chat
                if isinstance(chat, Failure)
                else self._form.reply(chat, sampling, request.seed)
            )

        return in_order(self._writing.each(call, requests), on_result)

    def verdicts(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        """Each from the log-probabilities of the first token of a reply."""

        def call(request: Request) -> Call[Rating] | Failure:
            chat = self._chat(request)
            return chat if isinstance(chat, Failure) else self._form.verdict(chat)

        return in_order(self._verifying.each(call, requests), on_result)

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        texts = [(r, text) for r, each in enumerate(requests) for text in dict.fromkeys(each.texts)]
        # Loaded here, as that would hold up every server. The event loop's thread alone uses it.
        _ = self._tokenizer

        def call(item: tuple[int, str]) -> Call[TokenScores] | Failure:
            request, text = requests[item[0]], well_formed(item[1])
            if request.images:
                return Failure("a server cannot score a question with images")
            if not text:
                return Failure("the text is empty")
            control = self._likelihood(_PROBE_CHAT, _PROBE_TEXT)
            try:
                return replace(self._likelihood(request.messages, text), control=control)
            except CredaxError as error:
                return Failure(str(error))

        scored = ((*texts[i], each) for i, each in self._scoring.each(call, texts))
        return in_order(by_request(requests, scored), on_result)

    def scoring_obstacle(self) -> str | None:
        """Why the server cannot score, or None. Some answer 200 and leave the numbers out."""
        # A server that refuses a chat too has some other fault, such as a wrong model name.
        chat = self._form.reply(_PROBE_CHAT, Sampling(), seed=0)
        probe = replace(self._likelihood(_PROBE_CHAT, _PROBE_TEXT), control=chat)
        [(_, result)] = Caller(self.name, "a first check", self._server).each(lambda c: c, [probe])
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

    def _chat(self, request: Request) -> Messages | Failure:
        if request.images and not self.images:
            # A resume asks again, as `images` may have been set, which is no part of a call's key.
            return replace(Failure.text_only(self.name), transient=True, stubborn=True)
        try:
            return with_images(request.messages, request.images)
        except CredaxError as error:
            # The file may be back when the run resumes.
            return Failure(str(error), transient=True)

    @cached_property
    def _tokenizer(self) -> Tokenizer | None:
        if self.tokenizer is None:
            return None
        return Tokenizer(Checkpoint.find(self.tokenizer), self.extra.get("chat_template_kwargs"))

    def _likelihood(self, messages: Sequence[Message], text: str) -> Call[TokenScores]:
        """A call for the prompt's echo, unless the server has turned out to be llama.cpp."""
        variables = NO_THINKING | self.extra.get("chat_template_kwargs", {})
        chat = {"messages": with_images(messages, ()), "chat_template_kwargs": variables}
        forcing = forcing_call(self.model, chat, text)
        if self._is_llama_cpp:
            return forcing
        echo = echo_call(self.model, messages, text, self._tokenizer)

        def read(reply: Any) -> Step:
            self._is_llama_cpp = self._is_llama_cpp or is_llama_cpp(reply)
            return forcing if self._is_llama_cpp else echo.read(reply)

        return replace(echo, read=read)
