"""One question, one reply and one agent's replies, each read on its own."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain

from credax.answers import Found, as_options
from credax.answers.numbers.numerals import numbers_in, spelled_numbers_in
from credax.answers.words import content_words
from credax.claims.extraction import read_extraction
from credax.claims.graph import Candidate, StatedClaim
from credax.claims.statements import read_statements, statements_at

# Agreement and features look at this much of a question, and of the end of a reply.
_COMPARED_LENGTH = 50_000


class Givens:
    """What a question gives. `digits` are those of its `numbers` that it does not spell out."""

    def __init__(self, question: str, choices: Sequence[str] | None) -> None:
        self.text = question[-_COMPARED_LENGTH:]
        self.options = as_options(choices)
        self.digits = frozenset(numbers_in(self.text))
        self.numbers = self.digits.union(spelled_numbers_in(self.text))
        self.words = content_words(self.text)


class ParsedReply:
    """What a candidate says in its clean `text`. `results` are the numbers that it derives.

    `edges` relate its statements if a model's `output` gave those, and are None if the rules did.
    """

    def __init__(
        self, givens: Givens, candidate: Candidate, text: str, found: Found, output: str | None
    ) -> None:
        self.candidate, self.text = candidate, text
        self.answer, self.source = found
        self.statements = read_statements(text, givens.numbers, bool(givens.options), givens.text)
        failed = [(each.start, each.end) for each in self.statements if each.arithmetic is False]
        extraction = read_extraction(output, text, required=failed)
        if extraction:
            self.statements = statements_at(text, extraction.spans, givens.text)
        self.edges = extraction.edges if extraction else None
        self.fails = any(each.arithmetic is False for each in self.statements)
        self.results = frozenset(each.result for each in self.statements) - {None}
        self.numbers = frozenset(numbers_in(text[-_COMPARED_LENGTH:]))
        self.words = content_words(text[-_COMPARED_LENGTH:])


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

    def _held(self, counts: dict[object, int], items: Collection[object]) -> float:
        """How many of the items a reply of this agent holds on average."""
        return sum(counts.get(item, 0) for item in items) / self._count


def _counts(groups: Iterable[Iterable[object]]) -> dict[object, int]:
    """In how many groups each item stands. A `Counter` takes longer to make than to fill."""
    counts: dict[object, int] = {}
    for item in chain.from_iterable(groups):
        counts[item] = counts.get(item, 0) + 1
    return counts
