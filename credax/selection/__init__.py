"""From claim graphs and scores to bounds, decisions and fitted calibrations."""

from credax.selection.calibration.parameters import Calibration as Calibration
from credax.selection.case import Case as Case
from credax.selection.deciding import decide as decide
from credax.selection.decision import AnswerInterval as AnswerInterval
from credax.selection.decision import Decision as Decision
from credax.selection.options import Options as Options
