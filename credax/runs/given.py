"""A fit to questions that are already read."""

import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.plumbing.progress import Progress
from credax.runs import chain
from credax.selection import Calibration, Case, Options
from credax.selection.calibration.fit import Example, examples, fit_examples
from credax.selection.calibration.optimiser import MAX_STEPS
from credax.selection.evidence.ballot import Ballot

Given = tuple[Question, Case | None, bool]
"""A question for a fit, with its stored case if any, and whether it was drawn at random."""


class Read(NamedTuple):
    """The labelled questions compiled, and the ballots of the others, which need no graph."""

    labelled: list[Example]
    unlabelled: list[Ballot]
    authors: set[str]
    skipped: Counter[str]

    @classmethod
    def of(cls, givens: Iterable[Given], start: Calibration, options: Options) -> "Read":
        read = cls([], [], set(), Counter())
        for question, case, random in givens:
            read.authors.update(candidate.agent for candidate in question.candidates)
            try:
                case = case or (None if question.gold is None else chain.read_case(question))
                answered = any(found.answer is not None for found in question.found)
            except CredaxError as error:
                read.skipped[f"cannot be read ({error})"] += 1
                continue
            if not (case.graph.answers if case else answered):
                read.skipped["have no candidate with a readable answer"] += 1
            elif case and question.gold is not None:
                right = list(filter(question.is_right, case.graph.answers))
                (example,) = examples([case], [right], start, options)
                read.labelled.append(example._replace(random=random))
            else:
                read.unlabelled.append(case.ballot() if case else chain.ballot(question))
        return read

    def fit(self, start: Calibration, options: Options, shown: bool, **more: Any) -> Calibration:
        """`fit_examples`, with a notice of what is left out and, if `shown`, its progress."""
        causes = "; ".join(f"{count} {cause}" for cause, count in self.skipped.items())
        if not (self.labelled or self.unlabelled):
            raise CredaxError(f"no question to fit on: {causes or 'the input is empty'}")
        if causes:
            warnings.warn(f"the fit leaves out some questions: {causes}", CredaxWarning, 3)
        with Progress("Fitting", MAX_STEPS, shown and bool(self.labelled)) as bar:

            def report(loss: float, expected: float) -> None:
                bar.advance()
                bar.note(f"loss {loss:.3f}, expected on new questions {expected:.3f}")

            more |= {"unlabelled": self.unlabelled, "progress": report}
            return fit_examples(self.labelled, start, options, **more)
