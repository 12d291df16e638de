"""Reading questions and recorded answers from the files that people have."""

from credax.runs.inputs.columns import parse_columns
from credax.runs.inputs.question import Question
from credax.runs.inputs.reading import Sources, each_source, read_questions

__all__ = ["Question", "Sources", "each_source", "parse_columns", "read_questions"]
