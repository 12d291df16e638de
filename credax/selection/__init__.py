"""From claim graphs and scores to bounds, decisions and fitted calibrations."""

from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.deciding import decide
from credax.selection.decision import AnswerInterval, Decision
from credax.selection.options import Options

__all__ = ["AnswerInterval", "Calibration", "Case", "Decision", "Options", "decide"]
