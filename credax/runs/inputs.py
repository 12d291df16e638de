"""The path under which the first release documented `credax.inputs`."""

from credax.inputs import Question, Sources, each_source, parse_columns, read_questions

__all__ = ["Question", "Sources", "each_source", "parse_columns", "read_questions"]
