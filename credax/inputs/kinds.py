"""The kinds of answer that a question may ask for."""

import unicodedata
from typing import Any

from credax.answers import KINDS
from credax.errors import CredaxError
from credax.inputs.rows import excerpt


def as_kind(value: Any) -> str:
    """One of `KINDS`, from its name in any case. "math" is "maths"."""
    name = unicodedata.normalize("NFKC", str(value)).strip().rstrip(".").casefold()
    kind = "maths" if name == "math" else name
    if kind not in KINDS:
        raise CredaxError(f"the kind must be one of {', '.join(KINDS)}, not {excerpt(value)}")
    return kind
