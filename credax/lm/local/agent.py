"""An agent that runs a checkpoint on this host's devices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Annotated, Any

import jax
import numpy as np
from pydantic import Field

from credax.errors import CredaxError
from credax.lm.agent import OnRating, OnReply, OnScored, Scored, by_request, in_order
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.decoding import generate_tokens
from credax.lm.local.devices import Devices
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.packing import Tokens
from credax.lm.local.pictures import Pictures
from credax.lm.local.sampling import NOT_FINITE
from credax.lm.local.scoring import Statistics, rate_tokens, score_tokens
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
)
from credax.lm.tokenizer import Tokenizer
from credax.lm.verdicts import NO, YES, probability_of_yes

DTYPES = ("float32", "bfloat16", "float16")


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

    @cached_property
    def identity(self) -> Identity:
        # An unsupported model, or one in the wrong role, is refused before a run starts.
        self._check_role(self._config.reward if self.reward is None else self.reward)
        dtype = self.dtype
        if dtype is None or dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        settings = {"stop": self.stop, "template": self.template, "image_size": self.image_size}
        return Identity.of(self.model, self._checkpoint.revision, dtype, **settings)

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]:
        self._start_batch()
        chats = [self._tokens(self._tokenizer.prompt, each, may_think=True) for each in requests]
        failed, ready, prompts = self._readable(chats, [0], "the prompt and one token of reply")
        seeds = [requests[r].seed for r in ready]
        written = self._run(generate_tokens, prompts, seeds, sampling, self._stops)
        replies = ((ready[i], self._reply(prompts[i], tokens)) for i, tokens in written)
        return in_order(chain(failed, replies), on_result)

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]:
        self._start_batch()
        failed, pairs, places = [], [], []
        for r, request in enumerate(requests):
            # A text that ends a thought goes on from the one that the template may have opened.
            ends_thought = {text: self._tokenizer.ends_a_thought(text) for text in request.texts}
            prompts = {
                may_think: self._tokens(self._tokenizer.prompt, request, may_think=may_think)
                for may_think in set(ends_thought.values())
            }
            for text, may_think in ends_thought.items():
                prompt = prompts[may_think]
                tokens, offsets = self._tokenizer.text(text)
                failure = self._fault(prompt, tokens, "the prompt and the text")
                if failure or not tokens:
                    failed.append((r, text, failure or Failure("the text is empty")))
                else:
                    pairs.append((prompt, tokens))
                    places.append((r, text, offsets))

        def scored() -> Iterator[tuple[int, str, TokenScores | Failure]]:
            for i, statistics in self._run(score_tokens, pairs):
                r, text, offsets = places[i]
                yield r, text, self._scores(text, statistics, offsets)

        return in_order(by_request(requests, chain(failed, scored())), on_result)

    def verdicts(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        """Scores each spelling of "yes" and "no". One of a single token adds nothing to read."""
        self._start_batch()
        yes, no = self._spellings(YES), self._spellings(NO)
        spellings = yes + no
        chats = [self._tokens(self._tokenizer.prompt, r, enable_thinking=False) for r in requests]
        longest = max(spellings, key=len)
        failed, ready, prompts = self._readable(chats, longest, "the prompt and the verdict")
        pairs = [(prompt, spelling) for prompt in prompts for spelling in spellings]

        def rated() -> Iterator[tuple[int, Rating | Failure]]:
            found: list[dict[int, float]] = [{} for _ in ready]
            for i, statistics in self._run(score_tokens, pairs):
                asked, spelling = divmod(i, len(spellings))
                found[asked][spelling] = statistics[:, 0].sum(dtype=np.float64)
                if len(found[asked]) == len(spellings):
                    totals = [found[asked][s] for s in range(len(spellings))]
                    probability = probability_of_yes(totals[: len(yes)], totals[len(yes) :])
                    yield ready[asked], self._rating(probability, prompts[asked])

        return in_order(chain(failed, rated()), on_result)

    def rewards(
        self, requests: Sequence[Request], on_result: OnRating | None = None
    ) -> list[Rating | Failure]:
        self._start_batch(reward=True)
        answered = [self._tokens(self._tokenizer.answered, request) for request in requests]
        failed, ready, chats = self._readable(answered, [], "the prompt and the text")
        for chat in chats:
            # The head was trained on the last token that is not padding, which may end a turn.
            while len(chat) > 1 and chat[-1] == self._config.pad_token:
                chat.pop()
        rewards = self._run(rate_tokens, chats)
        rated = ((ready[i], self._rating(reward, chats[i])) for i, reward in rewards)
        return in_order(chain(failed, rated), on_result)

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
        vision = self._config.vision
        return Pictures(self._checkpoint, vision, self.image_size) if vision else None

    @cached_property
    def _stops(self) -> set[int]:
        stops = self._checkpoint.stop_ids | self._tokenizer.stop_ids
        for token in self.stop:
            if (found := self._tokenizer.token_id(token)) is None:
                raise CredaxError(f"stop token {token!r} is not in the vocabulary of {self.model}")
            stops.add(found)
        return stops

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

    def _tokens(
        self,
        render: Callable[..., list[int]],
        request: Request | ScoreRequest,
        **options: Any,
    ) -> list[int] | Failure:
        """The request's chat and images, as one of the tokenizer's methods writes them."""
        images = []
        if request.images:
            if self._pictures is None:
                return Failure.text_only(self.name)
            with self._loaded() as (decoder, _):
                assert decoder.vision is not None
                try:
                    images = [
                        self._pictures.tokens(each, decoder.vision) for each in request.images
                    ]
                except CredaxError as error:
                    # The file may be back when the run resumes.
                    return Failure(str(error), transient=True)
        try:
            tokens = render(request.messages, images=images, **options)
        except CredaxError as error:
            return Failure(str(error))
        return tokens or Failure("the prompt is empty")

    def _spellings(self, word: Sequence[str]) -> list[Tokens]:
        """Without repeats: a tokenizer that adds a leading space gives two spellings alike."""
        return list(dict.fromkeys(tuple(self._tokenizer.text(each)[0]) for each in word))

    def _run(self, work: Callable[..., Iterator[Any]], items: Sequence[Any], *more: Any) -> Any:
        """The results of `work` on the loaded model. Without `items`, none is loaded."""
        if items:
            with self._loaded() as (decoder, devices):
                pictured = self._pictures and self._pictures.embeddings
                yield from work(decoder, devices, items, *more, spare_memory(), pictured)

    def _readable(
        self, chats: Sequence[list[int] | Failure], after: Tokens, what: str
    ) -> tuple[list[tuple[int, Failure]], list[int], list[list[int]]]:
        """The positions of the chats that fail, each with its cause; the others'; and those."""
        faults = [self._fault(chat, after, what) for chat in chats]
        ready = {r: c for r, c in enumerate(chats) if isinstance(c, list) and not faults[r]}
        return [(r, f) for r, f in enumerate(faults) if f], list(ready), list(ready.values())

    def _fault(self, chat: Tokens | Failure, after: Tokens, what: str) -> Failure | None:
        """Why the model cannot read `chat` and the tokens `after` it, which are `what`."""
        if isinstance(chat, Failure):
            return chat
        tokens = [*chat, *after]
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
        entropy, gini, self_certainty = statistics[:, 1:].mean(axis=0, dtype=np.float64).tolist()
        return TokenScores.of(text, statistics[:, 0], offsets, entropy, gini, self_certainty)

    def _rating(self, value: float, read: Tokens) -> Rating | Failure:
        return Rating(value, len(read)) if np.isfinite(value) else self._not_finite()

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
