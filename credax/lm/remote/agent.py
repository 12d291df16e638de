"""An agent behind an OpenAI-compatible server, and its chats for a reply or a verdict."""

import json
import math
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from credax.errors import CredaxError, notify
from credax.lm.agent import OnRating, OnReply, OnScored, Result, Scored, by_request, in_order
from credax.lm.checkpoint import Checkpoint
from credax.lm.records import Failure, Identity, Rating, Reply, Request, Sampling, ScoreRequest
from credax.lm.remote.caller import Call, Caller
from credax.lm.remote.connection import LONGEST_QUOTE, Fault, Refusal
from credax.lm.remote.likelihood import likelihood
from credax.lm.remote.server import CHAT, NO_THINKING, Server, Session
from credax.lm.tokenizer import Tokenizer
from credax.plumbing.images import IMAGE_URLS, data_url, image_bytes
from credax.plumbing.text import well_formed

_PROBE = Request([{"role": "user", "content": "What is 4 divided by 2?"}])
# Most vocabularies split "∴" over several tokens, which each server spells in its own way.
_PROBE_TEXT = "4 ÷ 2 = 2, ∴ the answer is 2."

# vLLM and SGLang fill in what a request leaves out from the model's generation_config.json.
# SGLang refuses a top_k of 0.
_PLAIN_SAMPLING: dict[str, Any] = {
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
# `transformers serve` takes these settings only in this form. Unless it is told to sample, it
# decodes most checkpoints greedily at any temperature, and all samples of a question come alike.
_PLAIN_GENERATION: dict[str, Any] = {
    "generation_config": json.dumps(
        {"do_sample": True, "top_k": 0, "min_p": None, "repetition_penalty": 1.0}
    )
}
_SEEDS = 2**31 - 1
"""The range that every server takes."""

_LISTED_TOKENS = (20, 5)
"""The most that OpenAI and vLLM list for one position, and the most that some of Azure lists."""
_LEAST_VERDICT = 1e-3
"""The probability that "yes" and "no" need between them, for their ratio to mean anything."""

# Mistral has a word of its own for the end of the context, and DeepSeek for an overload.
_CUT_OFF = ("length", "model_length")
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource")

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
# "... maximum context length is 4096 tokens. You requested ... 1024 tokens for the completion"
_NO_ROOM_FOR_THE_REPLY = re.compile("maximum context length.*(completion|output tokens)", re.DOTALL)

_CONTROL_TURN = "Is 2 more than 1? Reply with Yes or No only."
_FIELD_ADVICE = (
    "If it refuses a field, list that under `omit` in the panel file, and give any that it wants "
    "instead under `extra`"
)
_VERDICT_ADVICE = 'take "verdict" out of its `score` in the panel file, or use another server'
_ROUTING_ADVICE = "On OpenRouter, set `extra = { provider = { require_parameters = true } }`"


class RemoteAgent(Server):
    """A model on a server, which writes, scores and gives verdicts."""

    def __post_init__(self) -> None:
        super().__post_init__()
        forms = _variants(self)
        self._writing = Caller(self, "a reply", forms, _FIELD_ADVICE)
        if "top_logprobs" not in self.extra:
            forms = [form | {"top_logprobs": count} for count in _LISTED_TOKENS for form in forms]
        advice = f"{_FIELD_ADVICE}. If it has no `logprobs`, {_VERDICT_ADVICE}"
        self._verifying = Caller(self, "a verdict", forms, advice)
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
        calls = [_call(partial(_reply, sampling), request) for request in requests]
        return in_order(self._writing.each(calls), on_result)

    def verdicts(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        """Each from the log-probabilities of the first token of a reply."""
        calls = [_call(_verdict, request) for request in requests]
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
        control = partial(_reply, Sampling(), _PROBE)
        checking = Caller(self, "a first check", _variants(self), _FIELD_ADVICE)
        [(_, result)] = checking.each([Call(probe, control)])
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


def _call(job: Callable[[Request, Session], Awaitable[Any]], request: Request) -> Call:
    """Its control has the same roles, since a chat template may refuse one of them."""
    short = [{"role": message["role"], "content": _CONTROL_TURN} for message in request.messages]
    return Call(partial(job, request), control=partial(job, Request(short, request.seed)))


async def _reply(sampling: Sampling, request: Request, session: Session) -> Reply | Failure:
    fields = sampling.to_json() | {"seed": request.seed % _SEEDS}
    if not sampling.top_k:
        del fields["top_k"]
    fields = {**_without(fields, session.server.omit), **session.server.extra}
    if "logprobs" not in fields:
        # It is meant for verdicts, and refused on its own.
        fields.pop("top_logprobs", None)
    return await _ask(session, request, fields, _read_reply)


async def _verdict(request: Request, session: Session) -> Rating | Failure:
    extra, omit = session.server.extra, session.server.omit
    # Some servers report the probabilities that they sample from, so nothing may bend them.
    unbent = _without({"temperature": 1.0, "top_p": 1.0, "max_tokens": 1}, omit)
    one_token = {name: 1 for name in _TOKEN_LIMITS if name in extra}
    fields = {"logprobs": True, **extra} | unbent | one_token
    return await _ask(session, request, fields, _read_verdict)


def _variants(server: Server) -> list[dict[str, Any]]:
    """The fields that make a server write as a local agent does, in each form worth trying."""
    if server.address.is_openai:
        return [{}]
    # vLLM turns thinking on for a reasoning effort, unless it is told otherwise.
    is_told = server.extra.keys() & {"reasoning_effort", "chat_template_kwargs"}
    template = {} if is_told else {"chat_template_kwargs": NO_THINKING}
    forms = [{**_PLAIN_SAMPLING, **template}, _PLAIN_SAMPLING, {**_PLAIN_GENERATION, **template}]
    kept = [_without(form, server.omit) for form in forms]
    return [*(form for i, form in enumerate(kept) if form and form not in kept[:i]), {}]


def _without(fields: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}


async def _ask(
    session: Session, request: Request, fields: Mapping[str, Any], read: Callable[..., Result]
) -> Result | Failure:
    server = session.server
    if request.images and not server.images:
        # A resume asks again, as `images` may have been set, which is no part of a call's key.
        return replace(Failure.text_only(server.name), transient=True, stubborn=True)
    try:
        messages = _with_images(request)
    except CredaxError as error:
        # The file may be back when the run resumes.
        return Failure(str(error), transient=True)
    body = {**session.variant, "messages": messages, **fields}
    variables = fields.get("chat_template_kwargs")
    if isinstance(variables, Mapping) and "reasoning_effort" not in fields:
        body["chat_template_kwargs"] = {**NO_THINKING, **variables}
    try:
        return await session.post(CHAT, body, partial(read, server))
    except Refusal as refusal:
        if not (_NO_ROOM_FOR_THE_REPLY.search(refusal.reason) and body.keys() & _TOKEN_LIMITS):
            raise
    # Without a limit the reply ends with the context, which is sooner.
    return await session.post(CHAT, _without(body, _TOKEN_LIMITS), partial(read, server))


def _with_images(request: Request) -> list[dict[str, Any]]:
    """The chat as JSON, with the images at the head of its first user turn."""
    chat: list[dict[str, Any]] = [
        {**message, "content": well_formed(message["content"])} for message in request.messages
    ]
    if images := request.images:
        turn = next((message for message in chat if message["role"] == "user"), None)
        if turn is None:
            raise CredaxError("the chat has no user turn to carry its images")
        urls = [i if i.startswith(IMAGE_URLS) else data_url(image_bytes(i)) for i in images]
        parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        turn["content"] = [*parts, {"type": "text", "text": turn["content"]}]
    return chat


def _choice(server: Server, reply: Any) -> Any:
    """The first choice of a reply, unless the server has broken it off or declined."""
    if reply.get("system_fingerprint") == "fp_ollama":
        notify(
            f"agent {server.name!r} reaches Ollama only under /v1, where it cuts long prompts "
            "and lets models think: use Ollama 0.13 or later, and let /api through any gateway"
        )
    choice = reply["choices"][0]
    finish, message = choice.get("finish_reason") or "", choice.get("message") or {}
    if finish in _BROKEN_OFF:
        raise Fault(f"the server broke off its reply: {finish}", stubborn=True)
    # Gemini adds its reason, as in "content_filter: PROHIBITED_CONTENT", and sends no message.
    filtered = finish.startswith("content_filter") or (not message and finish not in ("", "stop"))
    if reason := message.get("refusal") or (filtered and finish not in _CUT_OFF and finish):
        quote = well_formed(reason)[:LONGEST_QUOTE]
        raise Fault(f"the server declined to answer: {quote}", transient=False)
    return choice


def _read_reply(server: Server, reply: Any) -> Reply:
    choice = _choice(server, reply)
    message, cut_off = choice.get("message") or {}, choice.get("finish_reason") in _CUT_OFF
    text = message.get("content") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    if not text.strip():
        if cut_off:
            reason = f"the reply reached its limit before any text; {_more_room(server)}"
            raise Fault(reason, transient=False)
        # A server that waits in vain for the end of a thought takes the whole answer for one.
        text = message.get("reasoning") or message.get("reasoning_content") or ""
    if not text.strip():
        raise Fault("the server sent an empty reply")
    return Reply(
        text=well_formed(text),
        prompt_tokens=_count(reply, "prompt_tokens"),
        completion_tokens=_count(reply, "completion_tokens"),
        finish="length" if cut_off else "stop",
    )


def _more_room(server: Server) -> str:
    """Advice that names the limit in force."""
    for name in reversed(_TOKEN_LIMITS):
        if name in server.extra:
            return f"raise {name} under `extra` in the panel file"
    if "max_tokens" in server.omit:
        return "give a higher max_completion_tokens under `extra` in the panel file"
    return "raise max_tokens"


def _read_verdict(server: Server, reply: Any) -> Rating:
    """From the likeliest first tokens of a reply, each with its log-probability."""
    logprobs = _choice(server, reply).get("logprobs")
    if not logprobs:
        # A gateway may pass a call to any provider, so once one has listed them, ask again.
        raise (Fault if server.lists_tokens else Refusal)(
            f"the server returns no log-probabilities with a chat. {_ROUTING_ADVICE}. "
            f"Otherwise {_VERDICT_ADVICE}"
        )
    server.lists_tokens = True
    first = (logprobs.get("content") or [{}])[0]
    listed = [(top["token"], float(top["logprob"])) for top in first.get("top_logprobs") or ()]
    if not listed:
        raise Fault("the server lists no likely tokens for the start of its reply", transient=False)
    yes = [logprob for token, logprob in listed if token.strip().lower() == "yes"]
    no = [logprob for token, logprob in listed if token.strip().lower() == "no"]
    if not sum(map(math.exp, yes + no)) >= _LEAST_VERDICT:
        likeliest, _ = max(listed, key=lambda entry: entry[1])
        raise Fault(
            f'the reply starts with {likeliest!r}, not "Yes" or "No"; change the `verdict` prompt, '
            "or use a model that does not think first",
            transient=False,
        )
    # A word that is not listed gets the most that it can have, so that sure verdicts still rank.
    probabilities = [math.exp(logprob) for _, logprob in listed]
    most = min(*probabilities, 1 - sum(probabilities))
    unlisted = [math.log(most)] if most > 0 else []
    return Rating.of_verdict(yes or unlisted, no or unlisted, _count(reply, "prompt_tokens"))


def _count(reply: Mapping[str, Any], name: str) -> int:
    return int((reply.get("usage") or {}).get(name) or 0)
