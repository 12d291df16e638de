"""What a user should know about how a calibration meets their questions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from credax.errors import notify
from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.evidence.judges import SCORER, judge_key
from credax.selection.options import Options


def give_notices(
    cases: Sequence[Case], calibration: Calibration, options: Options, told: set[str]
) -> None:
    """Warn of each thing that is not yet in `told`, and add it there."""
    answered = [case for case in cases if case.graph.answers]
    for message in _notices(answered, calibration, options) if answered else ():
        if message not in told:
            told.add(message)
            notify(message)


def _notices(cases: Sequence[Case], calibration: Calibration, options: Options) -> Iterator[str]:
    # A calibration that names no agent, or that is yet to survey its panel, is meant for any.
    if calibration.reliability and not calibration.learns:
        known = set(calibration.agents)
        agents = (reading.agent for case in cases for reading in case.graph.readings)
        for name in dict.fromkeys(agent for agent in agents if agent not in known):
            yield f"the calibration has not seen the agent {name!r}; it counts as an average one"
    rows = (row for case in cases for row in case.scores.items())
    scorers = dict.fromkeys(name for name, row in rows if any(each is not None for each in row))
    for name in scorers:
        if judge_key(SCORER, name) not in calibration.candidate.slopes:
            yield (
                f"the calibration has not seen the scorer {name!r}; its scores get a neutral "
                "weight until you fit one with `credax fit`"
            )
    in_another_unit = bool(scorers) and options.per not in (None, calibration.per)
    if in_another_unit:
        yield f"the calibration was fitted on scores per {calibration.per}, not per {options.per}"

    review = calibration.review
    as_tested = replace(options, per=None) == Options(method=review.method, prune=review.prune)
    if review.risk is not None and (in_another_unit or not as_tested):
        yield f"the {review.risk:.1%} risk holds only for the calibration's own settings, not these"
