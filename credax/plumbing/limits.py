"""Sizes past which input is refused, all well above real use."""

from credax.errors import CredaxError

MAX_CHARACTERS = 2_000_000  # of one reply
MAX_QUESTION_CHARACTERS = 10_000_000  # of all replies to one question
MAX_CANDIDATES = 1_000  # of one question
MAX_AGENTS = 100  # of one question
MAX_CLAIMS = 5_000  # of one reply
MAX_SENTENCES = 20_000  # distinct ones, of one reply
MAX_EQUALS_SIGNS = 20_000  # in those sentences
MAX_QUESTION_CLAIMS = 100_000  # of all replies to one question
MAX_CHOICES = 26  # one for each letter

# An expression past these is kept as text and not evaluated.
MAX_NESTING = 30
MAX_DIGITS = 300

# An answer past these is compared by its spelling.
MAX_FORMULA_CHARACTERS = 2_000
MAX_FORMULA_TOKENS = 300
MAX_FORMULA_DIGITS = 100  # of any value in a formula, before the point or in zeros after it
MAX_LITERAL_CHARACTERS = 20_000


def refuse_past(limit: int, count: int, what: str, remedy: str) -> None:
    """Raise if there are more than `limit` of `what`."""
    if count > limit:
        raise CredaxError(f"{count:,} {what}, and the limit is {limit:,}: {remedy}")
