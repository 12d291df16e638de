"""The reasons for a solution's bounds. They are made on demand, from what its search left."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from credax.lcn import Network, Sentence
from credax.solver.inner.inquiry import Finding
from credax.solver.inner.witness import Witness, witness_for

End = Literal["lower", "upper"]
ENDS: tuple[End, End] = "lower", "upper"

# Slopes below the solver's own tolerance are noise.
NEGLIGIBLE = 1e-4


class Sensitivity(NamedTuple):
    """The query's `bound` moves by `slope` per unit that the sentence's `end` rises."""

    sentence: Sentence
    bound: End
    end: End
    slope: float


class Reasons(Protocol):
    """What each kind of search offers to a `Solution`."""

    def witness(self, sense: int) -> Witness | None:
        """The member that attains the lower (0) or the upper (1) bound, which was found."""

    def sensitivities(self) -> list[Sensitivity]:
        """The slopes that are not negligible, in any order."""


class BooleanReasons(NamedTuple):
    """The search of the query's own part of a network, and then those of the other parts."""

    network: Network
    findings: tuple[Finding, ...]

    def witness(self, sense: int) -> Witness:
        return witness_for(self.network, self.findings, sense)

    def sensitivities(self) -> list[Sensitivity]:
        own = self.findings[0]
        sentences = [self.network.sentences[number] for number in own.part.sentences]
        found = []
        for sense in np.flatnonzero(~np.isnan(own.bounds)).tolist():
            by_end = own.slopes(sense)
            for end, number in np.argwhere(np.abs(by_end[:, : len(sentences)]) > NEGLIGIBLE):
                slope = float(by_end[end, number])
                found.append(Sensitivity(sentences[number], ENDS[sense], ENDS[end], slope))
        return found
