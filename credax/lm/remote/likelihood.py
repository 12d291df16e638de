"""A text's log-probabilities from a server: in the echo of a prompt, or else by forcing.

llama.cpp echoes no prompt. A grammar makes it write the text's tokens, and it reports how likely
each was without the grammar. It aborts on a grammar that forces part of a character, so such a
token is looked up among the likeliest ones instead.
"""

import codecs
import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise, takewhile
from operator import itemgetter
from typing import Any

from credax.errors import CredaxError
from credax.lm.records import EMPTY_TEXT, Failure, Message, Request, ScoreRequest, TokenScores
from credax.lm.remote.connection import Fault
from credax.lm.remote.server import NO_THINKING, Session
from credax.lm.tokenizer import Tokenizer, plain_chat
from credax.plumbing.text import well_formed

_PATH = "completions"
# Not every server takes max_tokens = 0.
_ECHO = {"echo": True, "logprobs": 1, "max_tokens": 1, "temperature": 0}
_UNCOVERED = "the server's log-probabilities do not cover the text"
# A byte of UTF-8 that is not the first of its character, read as Latin-1.
_CONTINUATION = re.compile("[\x80-\xbf]")
# What vLLM writes for the logarithm of zero.
_MINUS_INFINITY = -9999.0
# Tokens listed where part of a character is looked up: first a few, and then a reply of 5 MB. A
# token in neither list gets the probability of the last, which is the most that it can have.
_LISTED = (200, 50_000)


async def likelihood(
    tokenizer: Tokenizer | None, request: Request | ScoreRequest, text: str, session: Session
) -> TokenScores | Failure:
    """The job for one text. It is echoed as a local agent's tokens, or else as plain text."""
    server, text = session.server, well_formed(text)
    if request.images:
        return Failure("a server cannot score a question with images")
    if not text:
        return EMPTY_TEXT
    if tokenizer is None:
        plain = well_formed(plain_chat(request.messages))
        prompt: Any = plain + text
        read = partial(scores_by_spelling, prompt=plain, text=text)
    else:
        try:
            before = tokenizer.prompt(request.messages, may_think=Tokenizer.ends_a_thought(text))
        except CredaxError as error:
            return Failure(str(error))
        tokens, offsets = tokenizer.text(text)
        prompt = before + tokens
        read = partial(_scores_by_count, prompt_tokens=len(before), text=text, offsets=offsets)

    def echoed(reply: Any) -> TokenScores | None:
        # llama.cpp lists a completion's log-probabilities as a chat's, and with each token's id.
        listed = (reply["choices"][0].get("logprobs") or {}).get("content") or [{}]
        server.is_llama_cpp |= "id" in listed[0]
        return None if server.is_llama_cpp else read(reply)

    echo = {"prompt": prompt, **_ECHO}
    scores = None if server.is_llama_cpp else await session.post(_PATH, echo, echoed)
    return scores or await _forced_scores(session, request.messages, text)


def _scores_by_count(
    reply: Any, prompt_tokens: int, text: str, offsets: Sequence[tuple[int, int]]
) -> TokenScores:
    """For a prompt sent as token ids, the last of which spell `text`."""
    _, logprobs = _echoed(reply)
    if len(logprobs) != prompt_tokens + len(offsets):
        raise Fault(_UNCOVERED, transient=False)
    return _checked_scores(text, logprobs[prompt_tokens:], offsets)


def scores_by_spelling(reply: Any, prompt: str, text: str) -> TokenScores:
    """For `prompt + text` sent as a string. Servers' own offsets are missing or shifted."""
    tokens, logprobs = _echoed(reply)
    whole = prompt + text
    spans = _spans(_without_latin_1(tokens, whole), whole, len(prompt))
    if spans is None:
        advice = "give the agent a `tokenizer` in the panel file"
        raise Fault(f"{_UNCOVERED}; {advice}", transient=False)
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
    decoder, spelt = codecs.getincrementaldecoder("utf-8")(), []
    for token, following in pairwise([*tokens, ""]):
        unfinished, _ = decoder.getstate()
        goes_on = _CONTINUATION.match(following) and token + following not in whole
        is_bytes = unfinished or goes_on
        try:
            spelt.append(decoder.decode(token.encode("latin-1")) if is_bytes else token)
        except UnicodeError:
            spelt.append(token)
            decoder.reset()
    return spelt


def _echoed(reply: Any) -> tuple[list[str], list[float | None]]:
    """The prompt's tokens, without the one that the server had to generate."""
    block = reply["choices"][0].get("logprobs") or {}
    tokens, logprobs = block.get("tokens") or [], block.get("token_logprobs") or []
    generated = (reply.get("usage") or {}).get("completion_tokens", 1)
    count = len(logprobs) - generated
    if count < 2:
        raise Fault("the server returns no log-probabilities for the prompt", transient=False)
    return tokens[:count], logprobs[:count]


def _checked_scores(
    text: str, logprobs: Sequence[float | None], offsets: Sequence[tuple[int, int]]
) -> TokenScores:
    """The scores of `text`, if each of its tokens has a usable log-probability."""
    values = [value for value in logprobs if value is not None and math.isfinite(value)]
    if not values or len(values) != len(offsets):
        raise Fault(_UNCOVERED, transient=False)
    if any(value <= _MINUS_INFINITY for value in values):
        raise Fault("the server gives a token of the text no probability", transient=False)
    return TokenScores.of(text, values, offsets)


async def _forced_scores(session: Session, messages: Sequence[Message], text: str) -> TokenScores:
    """The scores of `text` after the chat, in llama.cpp's own template and tokens."""
    variables = NO_THINKING | session.server.extra.get("chat_template_kwargs", {})
    turns = [{**message, "content": well_formed(message["content"])} for message in messages]
    chat = {"messages": turns, "chat_template_kwargs": variables}
    prompt = await session.post("../apply-template", chat, itemgetter("prompt"))
    asked = {"content": text, "with_pieces": True, "parse_special": False}
    tokens, offsets = await session.post("../tokenize", asked, partial(_read_tokens, text))

    logprobs: list[float] = []
    while left := tokens[len(logprobs) :]:
        written = [number for number, _ in tokens[: len(logprobs)]]
        body = {"prompt": [prompt, *written], "temperature": 0}
        if whole := [number for number, _ in takewhile(itemgetter(1), left)]:
            grammar = "root ::= " + " ".join(f"<[{number}]>" for number in whole)
            body |= {"grammar": grammar, "max_tokens": len(whole), "logprobs": 1}
            logprobs += await session.post(_PATH, body, partial(_read_forced, whole))
            continue
        wanted, _ = left[0]
        for count in _LISTED:
            body |= {"grammar": 'root ::= "."', "max_tokens": 1, "logprobs": count}
            listed, least = await session.post(_PATH, body, _read_listed)
            if wanted in listed:
                break
        logprobs.append(listed.get(wanted, least))
    return _checked_scores(text, logprobs, offsets)


def _read_forced(numbers: list[int], reply: Any) -> list[float]:
    written = reply["choices"][0]["logprobs"]["content"]
    scored = [token for token in written if token["logprob"] is not None]
    if [token["id"] for token in scored] != numbers:
        raise Fault(_UNCOVERED, transient=False)
    return [float(token["logprob"]) for token in scored]


def _read_listed(reply: Any) -> tuple[dict[int, float], float]:
    """The likeliest first tokens with their log-probabilities, and the least of those."""
    first = reply["choices"][0]["logprobs"]["content"][0]
    listed = {top["id"]: float(top["logprob"]) for top in first["top_logprobs"]}
    return listed, min(listed.values())


def _read_tokens(text: str, reply: Any) -> tuple[list[tuple[int, bool]], list[tuple[int, int]]]:
    """Each token's id and whether it is whole characters; and the characters that each touches."""
    pieces = [token["piece"] for token in reply["tokens"]]
    spelt = [piece.encode() if isinstance(piece, str) else bytes(piece) for piece in pieces]
    # Some vocabularies put a space before the first word.
    if b"".join(spelt) == b" " + text.encode():
        spelt[0] = spelt[0][1:]
    if b"".join(spelt) != text.encode():
        raise Fault(_UNCOVERED, transient=False)
    character = [at for at, each in enumerate(text) for _ in each.encode()]
    offsets = [
        (character[start], character[max(end - 1, start)] + 1)
        for start, end in pairwise(accumulate(map(len, spelt), initial=0))
    ]
    return [(int(token["id"]), _is_whole(token)) for token in reply["tokens"]], offsets


def _is_whole(token: Mapping[str, Any]) -> bool:
    """A piece that is no whole text comes as a list of bytes."""
    piece = token["piece"]
    return isinstance(piece, str) and bool(piece) and "\0" not in piece
