"""From a reply to its final answer, and whether two are the same. No claims, and no JAX."""

from credax.answers.comparing import extract_answer, option_to_read, same_answer
from credax.answers.form import KINDS, UNDECLARED, AnswerForm, Found, Source
from credax.answers.grading import normalise_gold
from credax.answers.phrases.literals import is_about_code
from credax.answers.phrases.options import as_options
from credax.answers.replies.cleaning import clean_text

__all__ = [
    "KINDS",
    "UNDECLARED",
    "AnswerForm",
    "Found",
    "Source",
    "as_options",
    "clean_text",
    "extract_answer",
    "is_about_code",
    "normalise_gold",
    "option_to_read",
    "same_answer",
]
