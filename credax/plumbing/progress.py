"""Progress on standard error: a bar in a terminal or notebook, occasional lines in a log."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta
from itertools import count
from typing import Self

from rich import progress as bars
from rich.console import Console

_LOG_SECONDS = 30.0


class Progress:
    """Counts up to `total`, with a note on the step in hand."""

    def __init__(self, title: str, total: int, enabled: bool = True) -> None:
        console = Console(stderr=True)
        drawn = enabled and (console.is_terminal or console.is_jupyter)
        self._logged = enabled and not drawn
        self._title, self._total, self._done, self._note = title, total, 0, ""
        self._started = self._last_line = time.monotonic()
        self._last_state: tuple[int, str] | None = None
        self._bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=24),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
            bars.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            disable=not drawn,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
            speed_estimate_period=3600,
        )
        self._task = self._bar.add_task(title, total=total, note="")

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._note = ""
        if self._last_state != (self._done, ""):
            self._log()

    def advance(self, steps: int = 1) -> None:
        self._done += steps
        self._bar.advance(self._task, steps)
        self.note("")

    def note(self, text: str) -> None:
        self._note = text
        self._bar.update(self._task, note=text)
        if time.monotonic() - self._last_line > _LOG_SECONDS:
            self._log()

    def task(self, label: str, total: int) -> Callable[[], None]:
        """Note a step that has `total` parts. Call the result as each one ends."""
        done = count()

        def step() -> None:
            self.note(f"{label} {next(done)}/{total}")

        if total:
            step()
        return step

    def _log(self) -> None:
        self._last_line, self._last_state = time.monotonic(), (self._done, self._note)
        if self._logged:
            elapsed = timedelta(seconds=round(self._last_line - self._started))
            line = f"{self._title} {self._done}/{self._total} {elapsed} {self._note}"
            print(line.rstrip(), file=sys.stderr, flush=True)
