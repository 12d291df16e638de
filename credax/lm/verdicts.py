"""A model's verdict on a reply: how it is asked, and how its "yes" and "no" become a number."""

from collections.abc import Sequence

import numpy as np

PROMPT = (
    "{question}\n\nA proposed answer:\n{answer}\n\n"
    "Is the proposed answer correct? Reply with Yes or No only."
)
"""The question comes first, so that the replies to it share their start."""

YES = ("Yes", "yes", " Yes", " yes")
NO = ("No", "no", " No", " no")


@np.errstate(invalid="ignore")
def probability_of_yes(yes: Sequence[float], no: Sequence[float]) -> float:
    """P(yes) / (P(yes) + P(no)), from the log-probabilities of each word's spellings.

    One of the two may be empty, as where a server lists only its likeliest tokens.
    """
    log_yes, log_no = (np.logaddexp.reduce(np.asarray(word, np.float64)) for word in (yes, no))
    return float(np.exp(log_yes - np.logaddexp(log_yes, log_no)))
