"""What is asked of an agent and what it gives back. Nothing here needs JAX or transformers."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from credax.errors import CredaxError

Message = Mapping[str, str]
"""One turn of a chat: `role` (system, user or assistant) and `content`."""


@dataclass(frozen=True)
class _Record:
    """Its JSON has each field under the field's own name."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{field.name: data[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class Identity(_Record):
    """What an agent's output depends on. It never holds a key."""

    model: str
    revision: str
    dtype: str

    @classmethod
    def of(cls, model: str, revision: str, dtype: str, **settings: Any) -> "Identity":
        """Any `settings` in use change the output too, so their digest joins the revision."""
        if used := {name: value for name, value in settings.items() if value}:
            encoded = json.dumps(used, sort_keys=True, default=str).encode()
            revision += f"+{hashlib.sha256(encoded).hexdigest()[:12]}"
        return cls(model, revision, dtype)


@dataclass(frozen=True)
class Sampling(_Record):
    """How replies are drawn. Temperature 0 is greedy; `top_k` 0 keeps every token."""

    temperature: float = 0.7
    top_p: float = 0.9
    top_k: int = 0
    max_tokens: int = 1024

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise CredaxError(f"temperature must be 0 or more, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise CredaxError(f"top_p must be above 0 and at most 1, not {self.top_p}")
        if self.top_k < 0:
            raise CredaxError(f"top_k must be 0 (no limit) or more, not {self.top_k}")
        if self.max_tokens < 1:
            raise CredaxError(f"max_tokens must be 1 or more, not {self.max_tokens}")


@dataclass(frozen=True)
class Request:
    """A chat to continue or rate. `images` (paths, data or http URLs) join its first user turn."""

    messages: Sequence[Message]
    seed: int = 0
    images: Sequence[str] = ()


@dataclass(frozen=True)
class ScoreRequest:
    """Texts to score, each as the assistant's next turn in the same chat."""

    messages: Sequence[Message]
    texts: Sequence[str]
    images: Sequence[str] = ()


@dataclass(frozen=True)
class Failure:
    """Why one item has no result.

    A `transient` cause may be gone when the run is resumed. If it is `stubborn` too, it is just as
    likely to come again, so a debate does not wait for it.
    """

    reason: str
    transient: bool = False
    stubborn: bool = False

    @classmethod
    def text_only(cls, agent: str) -> "Failure":
        return cls(
            f"agent {agent!r} reads text only, and this question has images. Use a SmolVLM "
            "checkpoint, or a server that reads them, with `images = true` in the panel file"
        )

    def to_json(self) -> dict[str, Any]:
        return {"failure": self.reason, "transient": self.transient, "stubborn": self.stubborn}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Failure":
        return cls(data["failure"], data["transient"], data.get("stubborn", False))


EMPTY_TEXT = Failure("the text is empty")


@dataclass(frozen=True)
class Reply(_Record):
    """A generated turn. `finish` is "length" where a limit cut it off."""

    text: str
    prompt_tokens: int = 0
    completion_tokens: int = 0
    finish: Literal["stop", "length"] = "stop"


@dataclass(frozen=True)
class Rating(_Record):
    """One number for a whole reply, the higher the better, and the tokens read to find it.

    `value` is a verdict's probability of "yes" against "no", or a reward model's raw output.
    """

    value: float
    prompt_tokens: int = 0

    @classmethod
    @np.errstate(invalid="ignore")
    def of_verdict(cls, yes: ArrayLike, no: ArrayLike, prompt_tokens: int = 0) -> "Rating":
        """P(yes) / (P(yes) + P(no)), from the log-probabilities of each word's spellings.

        One of the two may be empty, as where a server lists only its likeliest tokens.
        """
        log_yes, log_no = (np.logaddexp.reduce(np.asarray(word, np.float64)) for word in (yes, no))
        return cls(float(np.exp(log_yes - np.logaddexp(log_yes, log_no))), prompt_tokens)


@dataclass(frozen=True, eq=False)
class TokenScores:
    """One scorer's reading of one text under teacher forcing.

    Token t covers `text[offsets[t, 0]:offsets[t, 1]]` and stands for `nbytes[t]` of its UTF-8
    bytes. The three statistics are means over the tokens, and None where a server withholds the
    full distribution.
    """

    logprobs: Float[np.ndarray, " tokens"]
    offsets: Int[np.ndarray, "tokens 2"]
    nbytes: Int[np.ndarray, " tokens"]
    entropy: float | None = None
    gini: float | None = None
    self_certainty: float | None = None

    @classmethod
    def of(
        cls, text: str, logprobs: ArrayLike, offsets: ArrayLike, *statistics: float | None
    ) -> "TokenScores":
        """Scores for `text`. A character split over several tokens counts its bytes once."""
        spans = np.asarray(offsets, np.int32).reshape(-1, 2)
        ends = np.maximum.accumulate(spans[:, 1]).tolist()
        pieces = (text[start:end] for start, end in pairwise([0, *ends]))
        nbytes = [len(piece.encode(errors="replace")) for piece in pieces]
        values = np.asarray(logprobs, np.float32)
        return cls(values, spans, np.asarray(nbytes, np.int32), *statistics)

    def __len__(self) -> int:
        return len(self.logprobs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TokenScores) and self.to_json() == other.to_json()

    @property
    def total(self) -> float:
        """The log-probability of the whole text."""
        return float(self.logprobs.sum(dtype=np.float64))

    def mean(self, start: int = 0, end: int | None = None, per: str = "token") -> float:
        """Mean log-probability of the tokens that overlap `text[start:end]`; NaN if none does."""
        if per not in ("token", "byte"):
            raise CredaxError(f"scores are per 'token' or per 'byte', not per {per!r}")
        inside = self.offsets[:, 1] > start if start else np.ones(len(self), bool)
        if end is not None:
            inside &= self.offsets[:, 0] < end
        count = inside.sum() if per == "token" else self.nbytes[inside].sum()
        return float(self.logprobs[inside].sum(dtype=np.float64) / count) if count else math.nan

    def to_json(self) -> dict[str, Any]:
        return {
            # The shortest decimals that read back as the same float32.
            "logprobs": [float(str(value)) for value in self.logprobs.astype(np.float32)],
            "offsets": self.offsets.ravel().tolist(),
            "nbytes": self.nbytes.tolist(),
            "entropy": self.entropy,
            "gini": self.gini,
            "self_certainty": self.self_certainty,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "TokenScores":
        return cls(
            np.asarray(data["logprobs"], np.float32),
            np.asarray(data["offsets"], np.int32).reshape(-1, 2),
            np.asarray(data["nbytes"], np.int32),
            data["entropy"],
            data["gini"],
            data["self_certainty"],
        )
