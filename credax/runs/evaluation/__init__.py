"""Measuring a run against its gold answers and against simpler ways to pick."""

from credax.runs.evaluation.evaluating import evaluate as evaluate
from credax.runs.evaluation.result import Evaluation as Evaluation
