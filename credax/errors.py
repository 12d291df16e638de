"""The error and the warning that credax addresses to its user."""

import sys
import warnings
from itertools import takewhile
from traceback import walk_stack


class CredaxError(ValueError):
    """A mistake the user can mend. The message names the cause and, where known, file and line."""


class CredaxWarning(UserWarning):
    """A notice that does not stop the work. The command line prints each one once."""


def notify(message: str) -> None:
    """Give a `CredaxWarning`, at the line of the user's program that called credax."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    own = list(takewhile(lambda name: name.startswith(("credax.", "contextlib")), modules))
    warnings.warn(message, CredaxWarning, stacklevel=len(own) + 1)
