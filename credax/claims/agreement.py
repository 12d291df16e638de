"""How far an agent's reasoning agrees with a reply or a claim, from 0 to 1."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean

from credax.claims.replies import Problem, Reply
from credax.claims.statements import Statement

_ANSWER_WEIGHT = 0.5


class Judge:
    """All that one agent wrote on a question. Each of its replies has an equal say."""

    def __init__(self, replies: Sequence[Reply]) -> None:
        self._count = len(replies)
        self._answers = Counter(reply.answer for reply in replies if reply.answer is not None)
        self._numbers = Counter(number for reply in replies for number in reply.numbers)
        self._words = Counter(word for reply in replies for word in reply.words)

    def on_reply(self, problem: Problem, reply: Reply) -> float:
        """Half for giving the same answer, and half for reaching the same results on the way."""
        same_answer = self._answers[reply.answer or ""] / self._count
        if reply.results:
            same_steps = self._share(self._numbers, map(abs, reply.results))
        elif own_words := reply.words - problem.words:
            same_steps = self._share(self._words, own_words)
        else:
            return same_answer
        return _ANSWER_WEIGHT * same_answer + (1 - _ANSWER_WEIGHT) * same_steps

    def on_claim(self, statement: Statement, made: int, denied: int) -> float:
        """Fully in the replies that make it, not at all in those that contradict it.

        The rest agree as far as they hold its result, or its words.
        """
        if statement.arithmetic is False:
            echo = 0.0
        elif statement.result is not None:
            echo = self._share(self._numbers, [abs(statement.result)])
        else:
            echo = self._share(self._words, statement.words) if statement.words else 0.0
        return (made + echo * max(0, self._count - made - denied)) / self._count

    def _share(self, counts: Counter, items: Iterable[Hashable]) -> float:
        return fmean([counts[item] for item in items]) / self._count
