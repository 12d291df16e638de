"""Reading questions and recorded answers from the files that people have."""

from credax.inputs.fields.columns import parse_columns
from credax.inputs.own_answers import ReadAnswer, SameAnswer
from credax.inputs.question import Question
from credax.inputs.reading import Sources, each_source, read_questions, read_records

__all__ = [
    "Question",
    "ReadAnswer",
    "SameAnswer",
    "Sources",
    "each_source",
    "parse_columns",
    "read_questions",
    "read_records",
]
