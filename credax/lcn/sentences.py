"""What a network states: intervals on probabilities, and lists of vertices."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum

from credax.errors import CredaxError
from credax.lcn.formula import Formula
from credax.lcn.values import written_name

# The arrows that one sentence may draw. A coupled formula draws one between each two of its atoms.
MAX_ARROWS = 250_000
# A distribution whose sum is this near 1 was rounded, as in 0.333, 0.333, 0.333, and is rescaled.
ROUNDING = 0.005
_EXACT = 1e-12


@dataclass(frozen=True)
class Sentence:
    """`lower <= P(formula | given) <= upper`, read as linear bounds on P(formula and given).

    If `coupled`, the atoms of `formula` are parents of one another.
    """

    label: str
    formula: Formula
    given: Formula | None
    lower: float
    upper: float
    coupled: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.lower <= self.upper <= 1:
            raise CredaxError(
                f"sentence {self.label} needs 0 <= lower <= upper <= 1, "
                f"but has {self.lower} and {self.upper}"
            )
        own = len(self.formula.atoms)
        parents = (len(self.given.atoms) if self.given else 0) + (own - 1) * self.coupled
        if own * parents > MAX_ARROWS:
            raise CredaxError(
                f"sentence {self.label} gives {own:,} atoms {parents:,} parents each, "
                f"and a sentence may draw at most {MAX_ARROWS:,} arrows"
            )

    @property
    def atoms(self) -> tuple[str, ...]:
        given = self.given.atoms if self.given else ()
        return tuple(dict.fromkeys(self.formula.atoms + given))

    def __str__(self) -> str:
        given = f" | {self.given}" if self.given else ""
        flag = "" if self.coupled else " ; False"
        lower, upper = _number_text(self.lower), _number_text(self.upper)
        return f"{self.label}: {lower} <= P({self.formula}{given}) <= {upper}{flag}"


@dataclass(frozen=True)
class VertexList:
    """The distribution of `variable`, where `given` holds, is a mixture of `vertices`.

    A vertex has a probability for each value. `given` gives a value to each parent.
    """

    label: str
    variable: str
    given: Formula | None
    vertices: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        if not self.vertices:
            raise CredaxError(f"the list of vertices of {self.variable} is empty")
        object.__setattr__(self, "vertices", tuple(map(distribution, self.vertices)))

    def __str__(self) -> str:
        given = f" | {self.given}" if self.given else ""
        vertices = ", ".join(f"({', '.join(map(_number_text, each))})" for each in self.vertices)
        return f"{self.label}: P({written_name(self.variable)}{given}) in {{{vertices}}}"


def distribution(numbers: Sequence[float], rounding: float = ROUNDING) -> tuple[float, ...]:
    """`numbers`, which must sum to 1 but for `rounding`, rescaled so that they do."""
    if outside := [number for number in numbers if not 0 <= number <= 1]:
        raise CredaxError(f"{outside[0]:g} is not between 0 and 1")
    total = fsum(numbers)
    if abs(total - 1) > rounding:
        raise CredaxError(f"the probabilities sum to {total:g}, not to 1")
    scale = 1.0 if abs(total - 1) < _EXACT else total
    return tuple(abs(float(number)) / scale for number in numbers)


def _number_text(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(float(number)).removesuffix(".0")
