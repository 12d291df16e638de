"""The kinds of answer that a question may ask for."""

from typing import Any

from credax.errors import CredaxError
from credax.inputs.rows import excerpt

KINDS = ("auto", "maths", "literal", "text")


def as_kind(value: Any) -> str:
    """One of `KINDS`, from its name in any case. "math" is "maths"."""
    name = value.strip().casefold() if isinstance(value, str) else None
    kind = "maths" if name == "math" else name
    if kind is None or kind not in KINDS:
        raise CredaxError(f"the kind must be one of {', '.join(KINDS)}, not {excerpt(value)}")
    return kind
