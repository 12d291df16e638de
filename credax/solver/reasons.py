"""The reasons for a solution's bounds. They are made on demand, from what its search left."""

from typing import Literal, NamedTuple, Protocol

import numpy as np

from credax.lcn import Network, Sentence
from credax.solver.compiler.structure.rows import sentence_ends
from credax.solver.inner.host_driver import Inquiry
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
    inquiries: tuple[Inquiry, ...]

    def witness(self, sense: int) -> Witness:
        return witness_for(self.network, self.inquiries, sense)

    def sensitivities(self) -> list[Sensitivity]:
        own = self.inquiries[0]
        sentences = [self.network.sentences[number] for number in own.part.sentences]
        count = len(own.part.numbered.network.sentences)
        found = []
        for sense, extreme in enumerate(own.best):
            if not extreme.found:
                continue
            ends, slopes = sentence_ends(*extreme.slopes(), count)
            # A lower bound is one less the largest share of the query's negation.
            by_end = (2 * sense - 1) * np.bincount(ends, slopes, 2 * count).reshape(2, -1)
            for end, number in np.argwhere(np.abs(by_end[:, : len(sentences)]) > NEGLIGIBLE):
                slope = float(by_end[end, number])
                found.append(Sensitivity(sentences[number], ENDS[sense], ENDS[end], slope))
        return found
