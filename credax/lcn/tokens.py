"""Reading a file word by word, for the formats that ignore line ends. Errors give the line."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from credax.errors import CredaxError, notify
from credax.lcn import graph
from credax.lcn.formula import listed, quote
from credax.lcn.sentences import ROUNDING, distribution
from credax.lcn.text import LINE_END, NUMBER

Result = TypeVar("Result")

# The entries of all the tables in a file. Each becomes a sentence.
MAX_ENTRIES = 1_000_000
# Rounding to two decimals moves each number by up to the first. A row may miss 1 by the second.
_HALF_A_PERCENT, _MOST_MISSED = 0.005001, 0.05


class Tokens:
    """A cursor. `word` is the next token, or "" at the end, and `at` is its offset in the text."""

    def __init__(self, text: str, source: str, token: re.Pattern[str]) -> None:
        """`token` matches any space and comments, and then a token as its first group."""
        self._text, self._source, self._token = text, source, token
        self._told_of_rounding = False
        self._move_to(0)

    def _move_to(self, offset: int) -> None:
        found = self._token.match(self._text, offset)
        assert found
        self.word: str = found[1]
        self.at: int = found.start(1) if self.word else len(self._text.rstrip())
        self._end = found.end()

    def take(self) -> str:
        word = self.word
        self._move_to(self._end)
        return word

    def accept(self, word: str) -> bool:
        """Pass over `word`, in any case, if it comes next."""
        return self.word.lower() == word and bool(self.take())

    def expect(self, word: str) -> None:
        if not self.accept(word):
            self.expected(repr(word))

    def take_matching(self, pattern: re.Pattern[str]) -> str | None:
        """Pass over what `pattern` matches here, whichever tokens it is made of."""
        if found := pattern.match(self._text, self.at):
            self._move_to(found.end())
        return found[0] if found else None

    def number(self, wanted: str = "a probability") -> float:
        if not NUMBER.fullmatch(self.word):
            self.expected(wanted)
        return float(self.take())

    def count(self, wanted: str, least: int, most: int) -> int:
        digits = self.word.isascii() and self.word.isdigit() and len(self.word) < 20
        if not (digits and least <= int(self.word) <= most):
            self.expected(f"{wanted} ({least:,}{f' to {most:,}' * (most > least)})")
        return int(self.take())

    def checked(self, at: int, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(*arguments)`, whose complaint is about the text at the offset `at`."""
        try:
            return function(*arguments)
        except CredaxError as error:
            self.refuse(str(error), at)

    def row(self, at: int, numbers: Sequence[float]) -> tuple[float, ...]:
        """The distribution written at the offset `at`. Rounding to two decimals earns a notice."""
        if abs(sum(numbers) - 1) <= ROUNDING or any(each != round(each, 2) for each in numbers):
            return self.checked(at, distribution, numbers)
        allowed = min(_HALF_A_PERCENT * len(numbers), _MOST_MISSED)
        rescaled = self.checked(at, distribution, numbers, allowed)
        if not self._told_of_rounding:
            self._told_of_rounding = True
            self.notice(
                f"the probabilities sum to {sum(numbers):g}. This row, and any other that was "
                "rounded to two decimals, is rescaled to sum to 1",
                at,
            )
        return rescaled

    def refuse_cycles(self, parents: Mapping[str, Sequence[str]], at: Mapping[str, int]) -> None:
        """Tables describe a network only if no variable is its own ancestor."""
        if cycle := sorted(graph.cycle(parents), key=at.__getitem__):
            self.refuse(f"the parents of {listed(cycle)} form a cycle", at[cycle[-1]])

    def expected(self, wanted: str) -> NoReturn:
        self.refuse(f"expected {wanted}, found {quote(self.word) if self.word else 'the end'}")

    def refuse(self, cause: str, at: int | None = None) -> NoReturn:
        raise CredaxError(f"{self._place(at)}: {cause}") from None

    def notice(self, text: str, at: int) -> None:
        notify(f"{self._place(at)}: {text}")

    def _place(self, at: int | None) -> str:
        line = len(LINE_END.findall(self._text, 0, self.at if at is None else at)) + 1
        return f"{self._source}, line {line}"
