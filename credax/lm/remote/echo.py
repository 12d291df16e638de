"""Finds a text's log-probabilities in a completion that echoes its prompt."""

import codecs
import math
from collections.abc import Sequence
from typing import Any

from credax.lm.records import Failure, TokenScores

NO_ECHO = Failure("the server returns no log-probabilities for the prompt")
UNCOVERED = Failure("the server's log-probabilities do not cover the text")
MISSPELT = Failure(f"{UNCOVERED.reason}; give the agent a `tokenizer` in the panel file")
IMPOSSIBLE = Failure("the server gives a token of the text no probability")

# What vLLM writes for the logarithm of zero.
_MINUS_INFINITY = -9999.0


def scores_by_count(
    reply: Any, prompt_tokens: int, text: str, offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    """For a prompt sent as token ids, the last of which spell `text`."""
    _, logprobs = _echoed(reply)
    if len(logprobs) < 2:
        return NO_ECHO
    if len(logprobs) != prompt_tokens + len(offsets):
        return UNCOVERED
    return checked_scores(text, logprobs[prompt_tokens:], offsets)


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
    return checked_scores(text, logprobs[len(logprobs) - len(offsets) :], offsets)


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


def checked_scores(
    text: str, logprobs: Sequence[float | None], offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    """The scores of `text`, if each of its tokens has a usable log-probability."""
    values = [value for value in logprobs if value is not None and math.isfinite(value)]
    if not values or len(values) != len(offsets):
        return UNCOVERED
    if any(value <= _MINUS_INFINITY for value in values):
        return IMPOSSIBLE
    return TokenScores.of(text, values, offsets)
