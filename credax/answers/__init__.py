"""From a reply to its final answer. Nothing here knows of claims or of JAX."""

from credax.answers.cleaning import clean_text
from credax.answers.reading import extract_answer, normalise_gold

__all__ = ["clean_text", "extract_answer", "normalise_gold"]
