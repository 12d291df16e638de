"""A model's verdict on a reply: how it is asked, and how its "yes" and "no" become a number."""

PROMPT = (
    "{question}\n\nA proposed answer:\n{answer}\n\n"
    "Is the proposed answer correct? Reply with Yes or No only."
)
"""The question comes first, so that the replies to it share their start."""
