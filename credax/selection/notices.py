"""What a user should know about how a calibration meets their questions."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

from credax.errors import CredaxWarning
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
            warnings.warn(message, CredaxWarning, stacklevel=3)


def _notices(cases: Sequence[Case], calibration: Calibration, options: Options) -> Iterator[str]:
    agents = [dict.fromkeys(reading.agent for reading in case.graph.readings) for case in cases]
    scorers = [
        [name for name, scores in case.scores.items() if any(s is not None for s in scores)]
        for case in cases
    ]
    # A calibration that names no agent, or that is yet to survey its panel, is meant for any.
    if calibration.reliability and not calibration.learns:
        known = {
            *calibration.reliability,
            *(calibration.survey.skills if calibration.survey else ()),
        }
        for name in dict.fromkeys(name for names in agents for name in names if name not in known):
            yield f"the calibration has not seen the agent {name!r}; it counts as an average one"
    for name in dict.fromkeys(name for names in scorers for name in names):
        if judge_key(SCORER, name) not in calibration.candidate.slopes:
            yield (
                f"the calibration has not seen the scorer {name!r}; its scores get a neutral "
                "weight until you fit one with `credax fit`"
            )
    if options.per not in (None, calibration.per) and any(scorers):
        yield f"the calibration was fitted on scores per {calibration.per}, not per {options.per}"

    if calibration.doubt is None:
        judges = [
            len(named) or len(authors) - 1 for authors, named in zip(agents, scorers, strict=True)
        ]
        if min(judges) < 2:
            yield (
                "some answers have fewer than two judges, so there is no spread to measure: a "
                "narrow interval there is not certainty. Use two scorers, or three agents"
            )
        if any(c.scores or c.step_scores for case in cases for c in case.candidates):
            yield (
                "a calibration of version 1 does not use given scores; `credax fit` writes one "
                "that does"
            )

    review = calibration.review
    tested = Options(method=review.method, prune=review.prune)
    per = None if options.per == calibration.per or not any(scorers) else options.per
    as_tested = replace(options, per=per) == tested
    if review.risk is not None and not as_tested:
        yield f"the {review.risk:.1%} risk holds only for the calibration's own settings, not these"
