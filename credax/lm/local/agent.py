"""An agent that runs a checkpoint on this host's devices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain
from typing import Annotated, Any

import jax
import numpy as np
from pydantic import Field

from credax.errors import CredaxError
from credax.lm.agent import Key, OnRating, OnReply, OnScored, Scored, by_request, in_order
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.decoding import NOT_FINITE, generate_tokens
from credax.lm.local.devices import Devices, Tokens
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.model.vision import Pictures
from credax.lm.local.scoring import Statistics, score_tokens
from credax.lm.local.weights import resident_decoder, spare_memory
from credax.lm.records import (
    EMPTY_TEXT,
    Failure,
    Identity,
    Rating,
    Reply,
    Request,
    Sampling,
    ScoreRequest,
    TokenScores,
)
from credax.lm.tokenizer import Tokenizer

DTYPES = ("float32", "bfloat16", "float16")
YES = ("Yes", "yes", " Yes", " yes")
NO = ("No", "no", " No", " no")


@dataclass(eq=False)
class LocalAgent:
    """A checkpoint from a folder or the hub. The fields are those of a panel file.

    `reward` says whether the checkpoint must be a reward model or must not; None takes either.
    """

    name: str
    model: Annotated[str, Field(min_length=1)]
    revision: str | None = None
    dtype: str | None = None
    shard: bool | None = None
    stop: Sequence[str] = ()
    template: Mapping[str, Any] = field(default_factory=dict)
    image_size: Annotated[int, Field(ge=1, le=2048)] | None = None
    reward: bool | None = None

    def __post_init__(self) -> None:
        if self.dtype not in (None, "auto", *DTYPES):
            raise CredaxError(f"dtype must be auto, {', '.join(DTYPES)}, not {self.dtype!r}")

    def check_settings(self) -> None:
        """Refuses an unsupported model, or one in the wrong role. A new run asks for this first."""
        self._check_role(self._config.reward if self.reward is None else self.reward)

    @cached_property
    def identity(self) -> Identity:
        """Needs no transformers, which is slow to import for a resume that makes no call."""
        dtype = self.dtype
        if dtype is None or dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        settings = {"stop": self.stop, "template": self.template, "image_size": self.image_size}
        return Identity.of(self.model, self._checkpoint.revision, dtype, **settings)

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        self._start_batch()
        prompts = [self._prompt(request, may_think=True) for request in requests]
        faults = [self._fault(p, [0], "the prompt and one token of reply") for p in prompts]
        ready = {r: p for r, p in enumerate(prompts) if isinstance(p, list) and not faults[r]}
        seeds = [requests[r].seed for r in ready]
        written = self._run(generate_tokens, ready, seeds, sampling, self._stops)
        replies = ((r, self._reply(ready[r], tokens)) for r, tokens in written)
        failed = [(r, fault) for r, fault in enumerate(faults) if fault]
        return in_order(chain(failed, replies), on_result)

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        self._start_batch()
        pairs, offsets = {}, {}
        for r, request in enumerate(requests):
            prompt = cache(partial(self._prompt, request))
            for text in request.texts:
                tokens, offsets[text] = self._tokenizer.text(text)
                # A text that ends a thought goes on from the one that the template may have opened.
                may_think = Tokenizer.ends_a_thought(text)
                pairs[r, text] = prompt(may_think=may_think) if tokens else EMPTY_TEXT, tokens
        read = self._statistics(pairs, "the prompt and the text")
        scores = (((r, text), _scores(text, found, offsets[text])) for (r, text), found in read)
        return in_order(by_request([each.texts for each in requests], scores), on_result)

    def verdicts(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        """Scores each spelling of "yes" and "no". One of a single token adds nothing to read."""
        self._start_batch()
        yes, no = self._spellings(YES), self._spellings(NO)
        prompts = [self._prompt(request, enable_thinking=False) for request in requests]
        pairs = {(r, word): (prompt, word) for r, prompt in enumerate(prompts) for word in yes + no}

        def rating(prompt: Any, words: list[Any]) -> Rating | Failure:
            if failures := [word for word in words if isinstance(word, Failure)]:
                return failures[0]
            totals = [statistics[:, 0].sum(dtype=np.float64) for statistics in words]
            return Rating.of_verdict(totals[: len(yes)], totals[len(yes) :], len(prompt))

        read = self._statistics(pairs, "the prompt and the verdict")
        spelt = by_request([yes + no] * len(requests), read)
        return in_order(((r, rating(prompts[r], words)) for r, words in spelt), on_result)

    def rewards(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        self._start_batch(reward=True)
        chats = [self._prompt(r, may_think=True, add_generation_prompt=False) for r in requests]
        for chat in chats:
            # The head was trained on the last token that is not padding, which may end a turn.
            while isinstance(chat, list) and len(chat) > 1 and chat[-1] == self._config.pad_token:
                chat.pop()

        def rating(chat: Any, score: Statistics | Failure) -> Rating | Failure:
            return score if isinstance(score, Failure) else Rating(score.item(), len(chat))

        pairs = {r: (chat, ()) for r, chat in enumerate(chats)}
        read = self._statistics(pairs, "the prompt and the text")
        return in_order(((r, rating(chats[r], score)) for r, score in read), on_result)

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
        return Tokenizer(self._checkpoint, self.template, reads_images=bool(self._config.vision))

    @cached_property
    def _pictures(self) -> Pictures | None:
        if (vision := self._config.vision) is None:
            return None
        return Pictures(self._checkpoint, self._tokenizer, vision.tile, self.image_size)

    @cached_property
    def _stops(self) -> set[int]:
        return self._tokenizer.stop_ids(self.stop)

    def _check_role(self, reward: bool) -> None:
        if self._config.reward and not reward:
            raise CredaxError(
                f"{self.model} is a reward model, not a causal language model: give agent "
                f'{self.name!r} `score = "reward"` in the panel file'
            )
        if reward and not self._config.reward:
            raise CredaxError(
                f"{self.model} has no score head, so it is no reward model: give agent "
                f'{self.name!r} `score = "verdict"` or `score = "likelihood"` in the panel file'
            )

    def _start_batch(self, reward: bool = False) -> None:
        self._check_role(reward)
        if self._pictures:
            self._pictures.start_batch()

    @contextmanager
    def _loaded(self) -> Iterator[tuple[Decoder, Devices]]:
        try:
            yield resident_decoder(self._checkpoint, self._config, self.identity.dtype, self.shard)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise CredaxError(
                f"{self.model} ran out of device memory. Choose bfloat16, or set `shard = true` on "
                "a host with several devices. If other programs hold part of the GPU, set "
                "XLA_CLIENT_MEM_FRACTION to the share that is free, such as 0.5"
            ) from error

    def _prompt(self, request: Request | ScoreRequest, **options: Any) -> list[int] | Failure:
        """The request's chat and images. The `options` are those of `Tokenizer.prompt`."""
        images = []
        if request.images:
            if self._pictures is None:
                return Failure.text_only(self.name)
            with self._loaded() as (decoder, _):
                assert decoder.vision is not None
                try:
                    images = [self._pictures.tokens(i, decoder.vision) for i in request.images]
                except CredaxError as error:
                    # The file may be back when the run resumes.
                    return Failure(str(error), transient=True)
        try:
            tokens = self._tokenizer.prompt(request.messages, images, **options)
        except CredaxError as error:
            return Failure(str(error))
        return tokens or Failure("the prompt is empty")

    def _spellings(self, word: Sequence[str]) -> list[Tokens]:
        """Without repeats: a tokenizer that adds a leading space gives two spellings alike."""
        return list(dict.fromkeys(tuple(self._tokenizer.text(each)[0]) for each in word))

    def _run(self, work: Callable[..., Any], items: Mapping[Key, Any], *more: Any) -> Any:
        """Each item's key and its result, from `work` on the model. Without any, none is loaded."""
        if keys := list(items):
            with self._loaded() as (decoder, devices):
                pictured = self._pictures and self._pictures.embeddings
                results = work(decoder, devices, [*items.values()], *more, spare_memory(), pictured)
                yield from ((keys[i], result) for i, result in results)

    def _fault(self, prompt: Tokens | Failure, text: Tokens, what: str) -> Failure | None:
        """Why the model cannot read the prompt and the text after it, which are `what`."""
        if isinstance(prompt, Failure):
            return prompt
        if (length := len(prompt) + len(text)) > self._config.context:
            return Failure(
                f"{what} take {length:,} tokens, and the context of {self.model} is "
                f"{self._config.context:,}. Shorten them, or choose a model with a longer context"
            )
        if max(chain(prompt, text)) >= self._config.vocab:
            return Failure(f"the tokenizer of {self.model} gives a token that its weights lack")
        return None

    def _statistics(
        self, pairs: Mapping[Key, tuple[Tokens | Failure, Tokens]], what: str
    ) -> Iterator[tuple[Key, Statistics | Failure]]:
        """What the model makes of each text after its prompt, as it comes."""
        faults = {key: fault for key, pair in pairs.items() if (fault := self._fault(*pair, what))}
        yield from faults.items()
        ready = {key: pair for key, pair in pairs.items() if key not in faults}
        for key, statistics in self._run(score_tokens, ready):
            yield key, statistics if np.isfinite(statistics).all() else self._not_finite()

    def _reply(self, prompt: Tokens, tokens: Tokens) -> Reply | Failure:
        if tokens[-1] == NOT_FINITE:
            return self._not_finite()
        stopped = tokens[-1] in self._stops
        return Reply(
            text=self._tokenizer.decode(tokens[:-1] if stopped else tokens),
            prompt_tokens=len(prompt),
            completion_tokens=len(tokens),
            finish="stop" if stopped else "length",
        )

    def _not_finite(self) -> Failure:
        return Failure(
            f"{self.model} gave logits that are not finite in {self.identity.dtype}; "
            "choose bfloat16 or float32, or check the weights"
        )


def _scores(
    text: str, statistics: Statistics | Failure, offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    if isinstance(statistics, Failure):
        return statistics
    means = statistics[:, 1:].mean(axis=0, dtype=np.float64).tolist()
    return TokenScores.of(text, statistics[:, 0], offsets, *means)
