"""Reading questions and recorded answers from the files that people have."""

from credax.runs.inputs.question import Question
from credax.runs.inputs.reading import Sources, read_questions

__all__ = ["Question", "Sources", "read_questions"]
