"""Finds a text's log-probabilities in a completion that echoes its prompt."""

import math
from collections.abc import Sequence
from typing import Any

from credax.lm.records import Failure, TokenScores

NO_ECHO = Failure("the server returns no log-probabilities for the prompt")
UNCOVERED = Failure("the server's log-probabilities do not cover the text")


def scores_by_count(
    reply: Any, prompt_tokens: int, text: str, offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    """For a prompt sent as token ids, the last of which spell `text`."""
    _, logprobs = _echoed(reply)
    if len(logprobs) < 2:
        return NO_ECHO
    if len(logprobs) != prompt_tokens + len(offsets):
        return UNCOVERED
    return _checked(text, logprobs[prompt_tokens:], offsets)


def scores_by_spelling(reply: Any, prompt: str, text: str) -> TokenScores | Failure:
    """For `prompt + text` sent as a string. Servers' own offsets are missing or shifted."""
    tokens, logprobs = _echoed(reply)
    if len(logprobs) < 2:
        return NO_ECHO
    whole = prompt + text
    spans: list[tuple[int, int]] = []
    cursor, fragments, room = len(whole), 0, 0
    # From the end, because the start may carry a token of the server's own.
    for token in reversed(tokens):
        if cursor <= len(prompt):
            break
        if not token or "\ufffd" in token or token.startswith("bytes:"):
            fragments, room = fragments + 1, room + len(token) + 1
            continue
        start = whole.rfind(token, max(cursor - len(token) - room, 0), cursor)
        if start < 0:
            return UNCOVERED
        # Pieces of characters share the gap between two tokens that are spelt in full.
        end = start + len(token)
        spans += [(min(end, cursor - 1), cursor)] * fragments
        if end > len(prompt):
            spans.append((start, end))
        cursor, fragments, room = start, 0, 0
    if cursor > len(prompt):
        return UNCOVERED
    offsets = [(max(start - len(prompt), 0), end - len(prompt)) for start, end in reversed(spans)]
    return _checked(text, logprobs[len(logprobs) - len(offsets) :], offsets)


def _echoed(reply: Any) -> tuple[list[str], list[float | None]]:
    """The prompt's tokens, without the one that the server had to generate."""
    block = reply["choices"][0].get("logprobs") or {}
    tokens, logprobs = block.get("tokens") or [], block.get("token_logprobs") or []
    generated = (reply.get("usage") or {}).get("completion_tokens", 1)
    count = max(len(logprobs) - generated, 0)
    return tokens[:count], logprobs[:count]


def _checked(
    text: str, logprobs: Sequence[float | None], offsets: Sequence[tuple[int, int]]
) -> TokenScores | Failure:
    values = [value for value in logprobs if value is not None and math.isfinite(value)]
    return TokenScores.of(text, values, offsets) if len(values) == len(offsets) else UNCOVERED
