"""Reading questions and recorded answers from the files that people have."""

from credax.inputs.declared import Declarations, Declared
from credax.inputs.fields.columns import parse_columns
from credax.inputs.fields.values import is_missing
from credax.inputs.question import Question
from credax.inputs.reading import Sources, each_source, read_questions, read_records

__all__ = [
    "Declarations",
    "Declared",
    "Question",
    "Sources",
    "each_source",
    "is_missing",
    "parse_columns",
    "read_questions",
    "read_records",
]
