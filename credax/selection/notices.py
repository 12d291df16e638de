"""What a user should know about how a calibration meets their questions."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from credax.errors import CredaxWarning
from credax.selection.calibration.parameters import SCORER, Calibration, judge_key
from credax.selection.case import Case
from credax.selection.options import Options


def give_notices(
    cases: Sequence[Case], calibration: Calibration, options: Options, told: set[str]
) -> None:
    """Warn of each thing that is not yet in `told`, and add it there."""
    for message in _notices(cases, calibration, options):
        if message not in told:
            told.add(message)
            warnings.warn(message, CredaxWarning, stacklevel=3)


def _notices(cases: Sequence[Case], calibration: Calibration, options: Options) -> Iterator[str]:
    agents = [dict.fromkeys(reading.agent for reading in case.graph.readings) for case in cases]
    scorers = [
        [name for name, scores in case.scores.items() if any(s is not None for s in scores)]
        for case in cases
    ]
    # A calibration that names no agent is meant for any.
    for name in dict.fromkeys(name for names in agents for name in names):
        if calibration.reliability and name not in calibration.reliability:
            yield f"the calibration has not seen the agent {name!r}; it counts as an average one"
    for name in dict.fromkeys(name for names in scorers for name in names):
        if judge_key(SCORER, name) not in calibration.candidate.slopes:
            yield (
                f"the calibration has not seen the scorer {name!r}; its scores get a neutral "
                "weight until you fit one with `credax fit`"
            )
    if any((len(s) or len(a) - 1) < 2 for a, s in zip(agents, scorers, strict=True)):
        yield (
            "some answers have fewer than two judges, so there is no spread to measure: a narrow "
            "interval there is not certainty. Use two scorers, or three agents"
        )
    if options.per not in (None, calibration.per) and any(scorers):
        yield f"the calibration was fitted on scores per {calibration.per}, not per {options.per}"
    risk = calibration.review.risk
    if risk is not None and replace(options, per=None, method="auto") != Options():
        yield f"the {risk:.1%} risk holds only for the calibration's own settings, not these"
