"""How far an agent's reasoning agrees with a reply or a claim, from 0 to 1."""

from collections.abc import Collection, Hashable, Iterable, Sequence

from credax.claims.replies import Givens, ParsedReply
from credax.claims.statements import StatedClaim


class AgentText:
    """All that one agent wrote on a question. Each of its replies has an equal say."""

    def __init__(self, replies: Sequence[ParsedReply]) -> None:
        self._count = len(replies)
        self._answers = _counts([reply.answer] for reply in replies if reply.answer is not None)
        self._results = _counts(reply.results for reply in replies)
        self._numbers = _counts(reply.numbers for reply in replies)
        self._words = _counts(reply.words for reply in replies)
        self._mean_results = sum(self._results.values()) / self._count

    def on_reply(self, givens: Givens, reply: ParsedReply) -> float:
        """Half for the same answer, and half for the same results, or else words, on the way."""
        same_answer = self._answers.get(reply.answer, 0) / self._count
        if reply.results:
            shared = self._held(self._results, reply.results)
            same_steps = shared / (len(reply.results) + self._mean_results - shared)
        elif own_words := reply.words - givens.words:
            same_steps = self._held(self._words, own_words) / len(own_words)
        else:
            return same_answer
        return min(1.0, (same_answer + same_steps) / 2)

    def on_claim(self, statement: StatedClaim, made: int, denied: int) -> float:
        """Fully in the `made` replies that make it, not at all in the `denied` that contradict it.

        The rest agree as far as they hold its result, or else its words.
        """
        if statement.arithmetic is False:
            echo = 0.0
        elif statement.result is not None:
            echo = self._held(self._numbers, [abs(statement.result)])
        else:
            echo = self._held(self._words, statement.words) / max(len(statement.words), 1)
        return (made + echo * (self._count - made - denied)) / self._count

    def _held(self, counts: dict[Hashable, int], items: Collection[Hashable]) -> float:
        """How many of the items a reply of this agent holds on average."""
        return sum(counts.get(item, 0) for item in items) / self._count


def _counts(groups: Iterable[Iterable[Hashable]]) -> dict[Hashable, int]:
    """In how many groups each item stands. A `Counter` takes longer to make than to fill."""
    counts: dict[Hashable, int] = {}
    for group in groups:
        for item in group:
            counts[item] = counts.get(item, 0) + 1
    return counts
