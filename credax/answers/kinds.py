"""The kinds of question, each with its own test of equal answers."""

from credax.errors import CredaxError

# Under "exact", answers are the same only if they are spelled the same.
KINDS = ("auto", "maths", "literal", "text", "exact")


def check_kind(kind: str) -> None:
    """Raise if `kind` is none of the kinds."""
    if kind not in KINDS:
        raise CredaxError(f"the kind must be one of {', '.join(KINDS)}, not {kind!r:.60}")
