"""An agent that runs a checkpoint on this host's devices."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np

from credax.errors import CredaxError
from credax.lm.agent import OnRating, OnReply, OnScored, Scored
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.decoding import generate_tokens
from credax.lm.local.devices import Devices
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.sampling import NOT_FINITE
from credax.lm.local.scoring import Statistics, score_tokens
from credax.lm.local.weights import resident_decoder, spare_memory
from credax.lm.records import (
    Failure,
    Identity,
    Rating,
    Reply,
    Request,
    Sampling,
    ScoreRequest,
    TokenScores,
    VerdictRequest,
)
from credax.lm.tokenizer import Tokenizer
from credax.lm.verdicts import NO, YES, probability_of_yes

DTYPES = ("float32", "bfloat16", "float16")


@dataclass(eq=False)
class LocalAgent:
    """A checkpoint from a folder or the hub. The fields are those of a panel file."""

    name: str
    model: str
    revision: str | None = None
    dtype: str | None = None
    shard: bool | None = None
    stop: Sequence[str] = ()
    template: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.dtype not in (None, "auto", *DTYPES):
            raise CredaxError(f"dtype must be auto, {', '.join(DTYPES)}, not {self.dtype!r}")

    @cached_property
    def identity(self) -> Identity:
        _ = self._config  # An unsupported model is refused before a run starts.
        dtype = self.dtype
        if dtype is None or dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        return Identity.of(
            self.model, self._checkpoint.revision, dtype, stop=self.stop, template=self.template
        )

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        results: list[dict[int, TokenScores | Failure]] = [{} for _ in requests]
        pairs, places = [], []
        for r, request in enumerate(requests):
            prompt = self._prompt(request)
            for t, text in enumerate(request.texts):
                tokens, offsets = self._tokenizer.text(text)
                if isinstance(prompt, Failure):
                    results[r][t] = prompt
                elif not tokens:
                    results[r][t] = Failure("the text is empty")
                elif failure := self._unreadable([*prompt, *tokens], "the prompt and the text"):
                    results[r][t] = failure
                else:
                    pairs.append((prompt, tokens))
                    places.append((r, t, offsets))

        def in_order(r: int) -> Scored:
            return [result for _, result in sorted(results[r].items())]

        def report(r: int) -> None:
            if on_result and len(results[r]) == len(requests[r].texts):
                on_result(r, in_order(r))

        for r in range(len(requests)):
            report(r)
        if pairs:
            with self._loaded() as (decoder, devices):
                for i, statistics in score_tokens(decoder, devices, pairs):
                    r, t, offsets = places[i]
                    results[r][t] = self._scores(requests[r].texts[t], statistics, offsets)
                    report(r)
        return [in_order(r) for r in range(len(requests))]

    def verdicts(
        self, requests: Sequence[VerdictRequest], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        results: dict[int, Rating | Failure] = {}

        def report(r: int, scored: Scored) -> None:
            totals = [scores.total for scores in scored if isinstance(scores, TokenScores)]
            if failure := next((each for each in scored if isinstance(each, Failure)), None):
                results[r] = failure
            else:
                yes = probability_of_yes(totals[: len(YES)], totals[len(YES) :])
                results[r] = Rating(yes, len(self._tokenizer.prompt(requests[r].messages)))
            if on_result:
                on_result(r, results[r])

        self.score([ScoreRequest(r.messages, YES + NO, r.images) for r in requests], report)
        return [results[r] for r in range(len(requests))]

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        results: dict[int, Reply | Failure] = {}

        def report(r: int, result: Reply | Failure) -> None:
            results[r] = result
            if on_result:
                on_result(r, result)

        ready, prompts = [], []
        for r, request in enumerate(requests):
            prompt = self._prompt(request)
            if isinstance(prompt, Failure):
                report(r, prompt)
            elif failure := self._unreadable([*prompt, 0], "the prompt and one token of reply"):
                report(r, failure)
            else:
                ready.append(r)
                prompts.append(prompt)
        if ready:
            seeds, stops = [requests[r].seed for r in ready], self._stops
            with self._loaded() as (decoder, devices):
                for i, tokens in generate_tokens(
                    decoder, devices, prompts, seeds, sampling, stops, spare_memory()
                ):
                    report(ready[i], self._reply(prompts[i], tokens))
        return [results[r] for r in range(len(requests))]

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint.find(self.model, self.revision)

    @cached_property
    def _config(self) -> Config:
        settings = self._checkpoint.settings
        try:
            return Config.from_json(settings)
        except CredaxError as error:
            raise CredaxError(f"{self.model}: {error}") from None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        _ = self._config
        return Tokenizer(self._checkpoint, self.template)

    @cached_property
    def _stops(self) -> set[int]:
        stops = self._checkpoint.stop_ids | self._tokenizer.stop_ids
        for token in self.stop:
            if (found := self._tokenizer.token_id(token)) is None:
                raise CredaxError(f"stop token {token!r} is not in the vocabulary of {self.model}")
            stops.add(found)
        return stops

    @contextmanager
    def _loaded(self) -> Iterator[tuple[Decoder, Devices]]:
        try:
            yield resident_decoder(self._checkpoint, self._config, self.identity.dtype, self.shard)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise CredaxError(
                f"{self.model} ran out of device memory. Choose bfloat16, set `shard = true` on a "
                "host with several devices, or free the memory that other processes hold"
            ) from error

    def _prompt(self, request: Request | ScoreRequest | VerdictRequest) -> list[int] | Failure:
        if request.images:
            return Failure.text_only(self.name)
        tokenizer = self._tokenizer
        try:
            return tokenizer.prompt(request.messages) or Failure("the prompt is empty")
        except CredaxError as error:
            return Failure(str(error))

    def _unreadable(self, tokens: Sequence[int], what: str) -> Failure | None:
        if len(tokens) > self._config.context:
            return Failure(
                f"{what} take {len(tokens):,} tokens, and the context of {self.model} is "
                f"{self._config.context:,}. Shorten them, or choose a model with a longer context"
            )
        if max(tokens) >= self._config.vocab:
            return Failure(f"the tokenizer of {self.model} gives a token that its weights lack")
        return None

    def _scores(
        self, text: str, statistics: Statistics, offsets: Sequence[tuple[int, int]]
    ) -> TokenScores | Failure:
        if not np.isfinite(statistics).all():
            return self._not_finite()
        means = statistics[:, 1:].mean(axis=0, dtype=np.float64).tolist()
        return TokenScores.of(text, statistics[:, 0], offsets, *means)

    def _reply(self, prompt: Sequence[int], tokens: Sequence[int]) -> Reply | Failure:
        if tokens[-1] == NOT_FINITE:
            return self._not_finite()
        if tokens[-1] in self._stops:
            return Reply(self._tokenizer.decode(tokens[:-1]), len(prompt), len(tokens), "stop")
        return Reply(self._tokenizer.decode(tokens), len(prompt), len(tokens), "length")

    def _not_finite(self) -> Failure:
        return Failure(
            f"{self.model} gave logits that are not finite in {self.identity.dtype}; "
            "choose bfloat16 or float32, or check the weights"
        )
