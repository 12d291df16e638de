"""The error and the warning that credax addresses to its user."""


class CredaxError(ValueError):
    """A mistake the user can mend. The message names the cause and, where known, file and line."""


class CredaxWarning(UserWarning):
    """A notice that does not stop the work. The command line prints each one once."""
