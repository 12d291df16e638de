"""A text's log-probabilities from a server: in the echo of a prompt, or else by forcing.

llama.cpp echoes no prompt. A grammar makes it write the text's tokens, and it reports how likely
each was without the grammar. It aborts on a grammar that forces part of a character, so such a
token is looked up among the likeliest ones instead.
"""

import codecs
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, takewhile
from typing import Any

from credax.lm.records import Failure, Message, TokenScores
from credax.lm.remote.server import COMPLETIONS, Call
from credax.lm.tokenizer import Tokenizer, plain_chat
from credax.plumbing.text import well_formed

Step = Call[TokenScores] | TokenScores | Failure

NO_ECHO = Failure("the server returns no log-probabilities for the prompt")
UNCOVERED = Failure("the server's log-probabilities do not cover the text")
MISSPELT = Failure(f"{UNCOVERED.reason}; give the agent a `tokenizer` in the panel file")
IMPOSSIBLE = Failure("the server gives a token of the text no probability")

# What vLLM writes for the logarithm of zero.
_MINUS_INFINITY = -9999.0
# Tokens listed where part of a character is looked up: first a few, and then a reply of 5 MB. A
# token in neither list gets the probability of the last, which is the most that it can have.
_FEW, _MANY = 200, 50_000


def echo_call(
    model: str, messages: Sequence[Message], text: str, tokenizer: Tokenizer | None
) -> Call[TokenScores]:
    """A completion that echoes the chat and `text`: as a local agent's tokens, or as plain text."""
    prompt: str | list[int]
    if tokenizer is None:
        plain = well_formed(plain_chat(messages))
        prompt, read = plain + text, partial(scores_by_spelling, prompt=plain, text=text)
    else:
        before = tokenizer.prompt(messages, may_think=Tokenizer.ends_a_thought(text))
        tokens, offsets = tokenizer.text(text)
        prompt = before + tokens
        read = partial(_scores_by_count, prompt_tokens=len(before), text=text, offsets=offsets)
    # Not every server takes max_tokens = 0.
    echo = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    return Call(COMPLETIONS, {"model": model, "prompt": prompt, **echo}, read)


def _scores_by_count(
    reply: Any, prompt_tokens: int, text: str, offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    """For a prompt sent as token ids, the last of which spell `text`."""
    _, logprobs = _echoed(reply)
    if len(logprobs) < 2:
        return NO_ECHO
    if len(logprobs) != prompt_tokens + len(offsets):
        return UNCOVERED
    return _checked_scores(text, logprobs[prompt_tokens:], offsets)


def scores_by_spelling(reply: Any, prompt: str, text: str) -> TokenScores | Failure:
    """For `prompt + text` sent as a string. Servers' own offsets are missing or shifted."""
    tokens, logprobs = _echoed(reply)
    if len(logprobs) < 2:
        return NO_ECHO
    whole = prompt + text
    spans = _spans(_without_latin_1(tokens, whole), whole, len(prompt))
    if spans is None:
        return MISSPELT
    offsets = [(max(start - len(prompt), 0), end - len(prompt)) for start, end in spans]
    return _checked_scores(text, logprobs[len(logprobs) - len(offsets) :], offsets)


def _spans(tokens: Sequence[str], whole: str, first: int) -> list[tuple[int, int]] | None:
    """The characters of each of the last tokens, which spell `whole[first:]`; None if they do not.

    It reads from the end, because the start may carry a token of the server's own.
    """
    spans: list[tuple[int, int]] = []
    cursor, fragments, room = len(whole), 0, 0
    for token in reversed(tokens):
        if cursor <= first:
            # vLLM leaves a character's first tokens empty, and spells it all in its last.
            if token or not spans or whole[slice(*spans[-1])].isascii():
                break
            spans.append(spans[-1])
            continue
        if not token or "\ufffd" in token or token.startswith("bytes:"):
            fragments, room = fragments + 1, room + len(token) + 1
            continue
        start = whole.rfind(token, max(cursor - len(token) - room, 0), cursor)
        if start < 0:
            return None
        # Fragments share the gap between two tokens that are spelt in full, or else the later one.
        end = start + len(token)
        shared = spans[-1] if spans and end == cursor else (min(end, cursor - 1), cursor)
        spans += [shared] * fragments
        if end > first:
            spans.append((start, end))
        cursor, fragments, room = start, 0, 0
    return spans[::-1] if cursor <= first else None


def _without_latin_1(tokens: Sequence[str], whole: str) -> list[str]:
    """The tokens as vLLM spells them. SGLang writes the bytes of a split character as Latin-1.

    So `" Ã", "·"` becomes `" ", "÷"`, unless `whole` holds those very letters.
    """
    spelt: list[str] = []
    while len(spelt) < len(tokens):
        at = len(spelt)
        pieces = _split_characters(tokens, at)
        literal = "".join(tokens[at : at + len(pieces)])
        spelt += pieces if pieces and literal not in whole else [tokens[at]]
    return spelt


def _split_characters(tokens: Sequence[str], start: int) -> list[str]:
    """What the tokens from `start` spell as bytes, up to the first that ends with a character."""
    if tokens[start].isascii():
        return []
    decoder, pieces = codecs.getincrementaldecoder("utf-8")(), []
    for at in range(start, len(tokens)):
        try:
            pieces.append(decoder.decode(tokens[at].encode("latin-1")))
        except UnicodeError:
            break
        unfinished, _ = decoder.getstate()
        if not unfinished:
            return pieces
    return []


def _echoed(reply: Any) -> tuple[list[str], list[float | None]]:
    """The prompt's tokens, without the one that the server had to generate."""
    block = reply["choices"][0].get("logprobs") or {}
    tokens, logprobs = block.get("tokens") or [], block.get("token_logprobs") or []
    generated = (reply.get("usage") or {}).get("completion_tokens", 1)
    count = max(len(logprobs) - generated, 0)
    return tokens[:count], logprobs[:count]


def _checked_scores(
    text: str, logprobs: Sequence[float | None], offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    """The scores of `text`, if each of its tokens has a usable log-probability."""
    values = [value for value in logprobs if value is not None and math.isfinite(value)]
    if not values or len(values) != len(offsets):
        return UNCOVERED
    if any(value <= _MINUS_INFINITY for value in values):
        return IMPOSSIBLE
    return TokenScores.of(text, values, offsets)


def is_llama_cpp(completion: Any) -> bool:
    """It lists a completion's log-probabilities as a chat's, and with each token's id."""
    listed = (completion["choices"][0].get("logprobs") or {}).get("content") or [{}]
    return "id" in listed[0]


def forcing_call(model: str, chat: Mapping[str, Any], text: str) -> Call[TokenScores]:
    """The first call that scores `text` after `chat`, in the server's own template and tokens."""

    def tokenize(templated: Any) -> Step:
        body = {"model": model, "content": text, "with_pieces": True, "parse_special": False}
        prompt = templated["prompt"]
        return Call(
            "../tokenize", body, lambda r: _Forcing(model, prompt, text, r["tokens"]).step()
        )

    return Call("../apply-template", {"model": model, **chat}, tokenize)


@dataclass(frozen=True)
class _Forcing:
    """A text's `tokens`, each an `id` and a `piece`, with the `logprobs` of the first so many."""

    model: str
    prompt: str
    text: str
    tokens: Sequence[Mapping[str, Any]]
    logprobs: tuple[float, ...] = ()

    def step(self, listing: int = _FEW) -> Step:
        left = self.tokens[len(self.logprobs) :]
        if not left:
            return _checked_scores(self.text, self.logprobs, self._offsets())
        whole = [int(token["id"]) for token in takewhile(_is_whole, left)]

        def read(reply: Any) -> Step:
            written = reply["choices"][0]["logprobs"]["content"]
            if whole:
                if [token["id"] for token in written] != whole:
                    return UNCOVERED
                found = [token["logprob"] for token in written]
            else:
                listed = {top["id"]: top["logprob"] for top in written[0]["top_logprobs"]}
                if left[0]["id"] not in listed and listing < _MANY:
                    return self.step(_MANY)
                found = [listed.get(left[0]["id"], min(listed.values()))]
            return replace(self, logprobs=(*self.logprobs, *found)).step()

        body = {
            "model": self.model,
            "prompt": [self.prompt, *(token["id"] for token in self.tokens[: len(self.logprobs)])],
            "grammar": "root ::= " + (" ".join(f"<[{number}]>" for number in whole) or '"."'),
            "max_tokens": len(whole) or 1,
            "logprobs": 1 if whole else listing,
            "temperature": 0,
        }
        return Call(COMPLETIONS, body, read)

    def _offsets(self) -> list[tuple[int, int]]:
        """The characters that each token's bytes touch; none if they spell another text."""
        pieces = [token["piece"] for token in self.tokens]
        spelt = [piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces]
        encoded = self.text.encode()
        # Some vocabularies put a space before the first word.
        if b"".join(spelt) == b" " + encoded:
            spelt[0] = spelt[0][1:]
        if b"".join(spelt) != encoded:
            return []
        character = [at for at, each in enumerate(self.text) for _ in each.encode()]
        ends = list(accumulate(map(len, spelt)))
        return [
            (character[start], character[max(end - 1, start)] + 1)
            for start, end in zip([0, *ends], ends, strict=False)
        ]


def _is_whole(token: Mapping[str, Any]) -> bool:
    """A piece that is no whole text comes as a list of bytes."""
    piece = token["piece"]
    return isinstance(piece, str) and bool(piece) and "\0" not in piece
