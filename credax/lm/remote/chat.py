"""Chat requests for a reply or a verdict, and the reading of what comes back."""

import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from credax.errors import CredaxWarning
from credax.lm.agent import Result
from credax.lm.records import Failure, Rating, Reply, Sampling
from credax.lm.remote.caller import TOKEN_LIMITS
from credax.lm.remote.faults import LONGEST_QUOTE, Refusal
from credax.lm.remote.server import CHAT, Call
from credax.lm.verdicts import probability_of_yes
from credax.plumbing.text import well_formed

Messages = Sequence[Mapping[str, Any]]

# vLLM and SGLang fill in what a request leaves out from the model's generation_config.json.
# SGLang refuses a top_k of 0.
_PLAIN_SAMPLING = {
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
# `transformers serve` takes these settings only in this form. Unless it is told to sample, it
# decodes most checkpoints greedily at any temperature, and all samples of a question come alike.
_PLAIN_GENERATION = {
    "generation_config": json.dumps(
        {"do_sample": True, "top_k": 0, "min_p": None, "repetition_penalty": 1.0}
    )
}
NO_THINKING = {"enable_thinking": False}
_SEEDS = 2**31 - 1
"""The range that every server takes."""

_LISTED_TOKENS = (20, 5)
"""The most that OpenAI and vLLM list for one position, and the most that some of Azure lists."""
_LEAST_VERDICT = 1e-3
"""The probability that "yes" and "no" need between them, for their ratio to mean anything."""

# Mistral has a word of its own for the end of the context, and DeepSeek for an overload.
_CUT_OFF = ("length", "model_length")
_BROKEN_OFF = ("abort", "error", "insufficient_system_resource")

_CONTROL_TURN = "Is 2 more than 1? Reply with Yes or No only."
_FIELD_ADVICE = (
    "If it refuses a field, list that under `omit` in the panel file, and give any that it wants "
    "instead under `extra`"
)
_VERDICT_ADVICE = 'take "verdict" out of its `score` in the panel file, or use another server'
_ROUTING_ADVICE = "On OpenRouter, set `extra = { provider = { require_parameters = true } }`"


@dataclass
class ChatForm:
    """How one agent's chats are written. A `strict` server takes only OpenAI's fields."""

    agent: str
    model: str
    extra: Mapping[str, Any]
    omit: Sequence[str]
    strict: bool
    _has_listed_tokens: bool = False

    def reply(self, messages: Messages, sampling: Sampling, seed: int) -> Call[Reply]:
        fields = {
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "max_tokens": sampling.max_tokens,
            "seed": seed % _SEEDS,
            **({"top_k": sampling.top_k} if sampling.top_k else {}),
        }
        fields = {**self._kept(fields), **self.extra}
        if "logprobs" not in fields:
            # It is meant for verdicts, and refused on its own.
            fields.pop("top_logprobs", None)
        return self._call(messages, fields, self._read_reply, _FIELD_ADVICE)

    def verdict(self, messages: Messages) -> Call[Rating]:
        # Some servers report the probabilities that they sample from, so nothing may bend them.
        unbent = self._kept({"temperature": 1.0, "top_p": 1.0, "max_tokens": 1})
        one_token = {name: 1 for name in TOKEN_LIMITS if name in self.extra}
        fields = {"logprobs": True, **self.extra} | unbent | one_token
        lists = [] if "top_logprobs" in fields else [{"top_logprobs": n} for n in _LISTED_TOKENS]
        advice = f"{_FIELD_ADVICE}. If it has no `logprobs`, {_VERDICT_ADVICE}"
        return self._call(messages, fields, self._read_verdict, advice, lists)

    def _call(
        self,
        messages: Messages,
        fields: Mapping[str, Any],
        read: Callable[[Any], Result | Failure],
        advice: str,
        one_of: Sequence[Mapping[str, Any]] = (),
    ) -> Call[Result]:
        body = {"model": self.model, "messages": messages, **fields}
        # vLLM turns thinking on for a reasoning effort, unless it is told otherwise.
        defaults = {} if "reasoning_effort" in body else NO_THINKING
        template = {}
        if isinstance(variables := body.get("chat_template_kwargs"), Mapping):
            body["chat_template_kwargs"] = {**defaults, **variables}
        elif defaults:
            template = {"chat_template_kwargs": defaults}
        variants = [
            form | dict(more) for more in one_of or [{}] for form in self._variants(template)
        ]
        call = Call(CHAT, body, read, variants, advice=advice)
        # The same roles, since a chat template may refuse one of them.
        short = [{"role": message["role"], "content": _CONTROL_TURN} for message in messages]
        return replace(call, control=replace(call, body=body | {"messages": short}))

    def _variants(self, template: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The fields that make a server write as a local agent does, in each form worth trying."""
        if self.strict:
            return [{}]
        forms = [
            {**_PLAIN_SAMPLING, **template},
            _PLAIN_SAMPLING,
            {**_PLAIN_GENERATION, **template},
        ]
        kept = [self._kept(form) for form in forms]
        return [*(form for i, form in enumerate(kept) if form and form not in kept[:i]), {}]

    def _kept(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self.omit}

    def _choice(self, reply: Any) -> Any:
        if reply.get("system_fingerprint") == "fp_ollama":
            warnings.warn(
                f"agent {self.agent!r} reaches Ollama only under /v1, where it cuts long prompts "
                "and lets models think: use Ollama 0.13 or later, and let /api through any gateway",
                CredaxWarning,
                stacklevel=1,
            )
        return reply["choices"][0]

    def _read_reply(self, reply: Any) -> Reply | Failure:
        choice = self._choice(reply)
        if failure := _unanswered(choice):
            return failure
        message, cut_off = choice.get("message") or {}, choice.get("finish_reason") in _CUT_OFF
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        if not text.strip():
            if cut_off:
                return Failure(f"the reply reached its limit before any text; {self._more_room()}")
            # A server that waits in vain for the end of a thought takes the whole answer for one.
            text = message.get("reasoning") or message.get("reasoning_content") or ""
        if not text.strip():
            return Failure("the server sent an empty reply", transient=True)
        return Reply(
            text=well_formed(text),
            prompt_tokens=_count(reply, "prompt_tokens"),
            completion_tokens=_count(reply, "completion_tokens"),
            finish="length" if cut_off else "stop",
        )

    def _more_room(self) -> str:
        """Advice that names the limit in force."""
        for name in reversed(TOKEN_LIMITS):
            if name in self.extra:
                return f"raise {name} under `extra` in the panel file"
        if "max_tokens" in self.omit:
            return "give a higher max_completion_tokens under `extra` in the panel file"
        return "raise max_tokens"

    def _read_verdict(self, reply: Any) -> Rating | Failure:
        choice = self._choice(reply)
        if failure := _unanswered(choice):
            return failure
        if not choice.get("logprobs"):
            # A gateway may pass a call to any provider, so once one has listed them, ask again.
            return (Failure if self._has_listed_tokens else Refusal)(
                f"the server returns no log-probabilities with a chat. {_ROUTING_ADVICE}. "
                f"Otherwise {_VERDICT_ADVICE}",
                transient=True,
            )
        self._has_listed_tokens = True
        written = choice["logprobs"].get("content") or [{}]
        listed = [
            (top["token"], float(top["logprob"])) for top in written[0].get("top_logprobs") or ()
        ]
        if not listed:
            return Failure("the server lists no likely tokens for the start of its reply")
        return _verdict(listed, _count(reply, "prompt_tokens"))


def _verdict(listed: Sequence[tuple[str, float]], prompt_tokens: int) -> Rating | Failure:
    """From the likeliest first tokens of a reply, each with its log-probability."""
    yes = [logprob for token, logprob in listed if token.strip().lower() == "yes"]
    no = [logprob for token, logprob in listed if token.strip().lower() == "no"]
    if not sum(map(math.exp, yes + no)) >= _LEAST_VERDICT:
        likeliest, _ = max(listed, key=lambda entry: entry[1])
        return Failure(
            f'the reply starts with {likeliest!r}, not "Yes" or "No"; change the `verdict` prompt, '
            "or use a model that does not think first"
        )
    # A word that is not listed gets the most that it can have, so that sure verdicts still rank.
    probabilities = [math.exp(logprob) for _, logprob in listed]
    most = min(*probabilities, 1 - sum(probabilities))
    unlisted = [math.log(most)] if most > 0 else []
    return Rating(probability_of_yes(yes or unlisted, no or unlisted), prompt_tokens)


def _unanswered(choice: Mapping[str, Any]) -> Failure | None:
    finish, message = choice.get("finish_reason") or "", choice.get("message") or {}
    if finish in _BROKEN_OFF:
        return Failure(f"the server broke off its reply: {finish}", transient=True, stubborn=True)
    # Gemini adds its reason, as in "content_filter: PROHIBITED_CONTENT", and sends no message.
    filtered = finish.startswith("content_filter") or (not message and finish not in ("", "stop"))
    if reason := message.get("refusal") or (filtered and finish not in _CUT_OFF and finish):
        return Failure(f"the server declined to answer: {well_formed(reason)[:LONGEST_QUOTE]}")
    return None


def _count(reply: Mapping[str, Any], name: str) -> int:
    return int((reply.get("usage") or {}).get(name) or 0)
