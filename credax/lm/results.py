"""An agent's results: reported as they come, and returned in the order of their requests."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from credax.lm.agent import OnScored, Scored
from credax.lm.records import Failure, ScoreRequest, TokenScores

Result = TypeVar("Result")


class InOrder(Generic[Result]):
    """One result for each request, which is named by its position."""

    def __init__(self, on_result: Callable[[int, Result], None] | None):
        self._on_result = on_result
        self._results: dict[int, Result] = {}

    def add(self, request: int, result: Result) -> None:
        self._results[request] = result
        if self._on_result:
            self._on_result(request, result)

    def all(self) -> list[Result]:
        return [self._results[request] for request in range(len(self._results))]


class ScoresInOrder:
    """One result for each distinct text. A request is reported once all its texts have theirs."""

    def __init__(self, requests: Sequence[ScoreRequest], on_result: OnScored | None):
        self._texts = [request.texts for request in requests]
        self._found: list[dict[str, TokenScores | Failure]] = [{} for _ in requests]
        self._complete = InOrder[Scored](on_result)
        for request, texts in enumerate(self._texts):
            if not texts:
                self._complete.add(request, [])

    def add(self, request: int, text: str, result: TokenScores | Failure) -> None:
        found = self._found[request]
        found[text] = result
        if not self._missing(request):
            self._complete.add(request, [found[each] for each in self._texts[request]])

    def break_off(self, failure: Failure) -> None:
        """Report what the requests under way have so far, with `failure` for their other texts."""
        for request, found in enumerate(self._found):
            for text in self._missing(request) if found else ():
                self.add(request, text, failure)

    def all(self) -> list[Scored]:
        return self._complete.all()

    def _missing(self, request: int) -> set[str]:
        return set(self._texts[request]) - self._found[request].keys()
