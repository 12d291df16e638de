"""A text's log-probabilities from llama.cpp, which echoes no prompt.

A grammar makes it write the text's tokens, and it reports how likely each was without the grammar.
It aborts on a grammar that forces part of a character, so such a token is looked up among the
likeliest ones instead.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import Any

from credax.lm.records import Failure, TokenScores
from credax.lm.remote.echo import UNCOVERED, checked_scores
from credax.lm.remote.server import COMPLETIONS, Call

# Tokens listed where part of a character is looked up: first a few, and then a reply of 5 MB. A
# token in neither list gets the probability of the last, which is the most that it can have.
_FEW, _MANY = 200, 50_000

Step = Call[TokenScores] | TokenScores | Failure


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
            return checked_scores(self.text, self.logprobs, self._offsets())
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
