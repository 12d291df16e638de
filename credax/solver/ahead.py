"""Nothing is compiled ahead any more."""


def compile_ahead() -> None:
    """Does nothing."""
