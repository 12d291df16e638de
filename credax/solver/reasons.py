"""The reasons for a solution's bounds. They are made on demand, from what its search left."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan, prod
from typing import Literal, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from credax.errors import CredaxError
from credax.lcn import Network, Sentence
from credax.solver.compiler.structure.rows import Numbered, source_ends
from credax.solver.inner.inquiry import Finding

_MAX_JOINT_ATOMS = 22


class WitnessTable(NamedTuple):
    """P(atom) for each assignment to `given`, whose atom k is bit k of the row."""

    given: tuple[str, ...]
    rows: Float[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class Witness:
    """A member of the network that attains a bound: the product of one table per atom.

    `violation` is its largest residual, computed from the tables in float64.
    """

    tables: Mapping[str, WitnessTable]
    violation: float

    def joint(self) -> Float[np.ndarray, " worlds"]:
        """The probability of each world. Atom k of the network is bit k of the world's index."""
        if len(self.tables) > _MAX_JOINT_ATOMS:
            raise CredaxError(
                f"a joint table takes at most {_MAX_JOINT_ATOMS} atoms, not {len(self.tables)}; "
                "read `tables` instead"
            )
        worlds = np.arange(1 << len(self.tables))
        bit = {atom: position for position, atom in enumerate(self.tables)}
        joint = np.ones(len(worlds))
        for atom, (given, rows) in self.tables.items():
            row = sum((worlds >> bit[other] & 1) << k for k, other in enumerate(given))
            joint *= np.where(worlds >> bit[atom] & 1, rows[row], 1 - rows[row])
        return joint


class ManyValuedWitness(Witness):
    """A member of the network that attains a bound: the product of one table per variable.

    A table's `rows` have an axis for each variable of `given`, and a last one for its own values,
    all in the order of `network.values`.
    """

    def joint(self) -> Float[np.ndarray, "*variables"]:
        """The probability of each world, with an axis for each variable of the network."""
        sizes = {name: table.rows.shape[-1] for name, table in self.tables.items()}
        if prod(max(size, 2) for size in sizes.values()) > 2**_MAX_JOINT_ATOMS:
            raise CredaxError(
                f"a joint table takes at most {2**_MAX_JOINT_ATOMS:,} worlds; read `tables` instead"
            )
        grid = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
        joint = np.ones(tuple(sizes.values()))
        for name, (given, rows) in self.tables.items():
            joint *= rows[tuple(grid[each] for each in (*given, name))]
        return joint


class Sensitivity(NamedTuple):
    """The query's `bound` moves by `slope` per unit that the sentence's `end` rises."""

    sentence: Sentence
    bound: Literal["lower", "upper"]
    end: Literal["lower", "upper"]
    slope: float


class Reasons(Protocol):
    """What each kind of search offers to a `Solution`."""

    def witness(self, sense: int) -> Witness | None:
        """The member that attains the lower (0) or the upper (1) bound, which was found."""

    def slopes(self, sense: int) -> Float[np.ndarray, "end=2 sentences"]:
        """The derivatives of that bound by each end of the network's sentences."""


class BooleanReasons(NamedTuple):
    """The finding on the query's own part of a network, and then those on the other parts."""

    network: Network
    findings: tuple[Finding, ...]

    def witness(self, sense: int) -> Witness:
        """The own part's witness, with any member that each of the others has."""
        senses = [sense, *(int(isnan(other.bounds[0])) for other in self.findings[1:])]
        chosen = list(zip(self.findings, senses, strict=True))
        searched = {
            name: WitnessTable(*table)
            for finding, own in chosen
            for name, table in finding.tables(own).items()
            if name not in finding.part.stand_ins
        }
        # Any other atom may take any value within its boxes. The middle keeps evidence possible.
        whole = Numbered(self.network)
        middles = source_ends(self.network.lower, self.network.upper).mean(0)
        tables = {
            name: searched.get(name) or WitnessTable(parents, middles[whole.sources(atom)])
            for atom, (name, parents) in enumerate(self.network.parents.items())
        }
        return Witness(tables, max(finding.violation(own) for finding, own in chosen))

    def slopes(self, sense: int) -> np.ndarray:
        own, slopes = self.findings[0], np.zeros((2, len(self.network.sentences)))
        slopes[:, list(own.part.sentences)] = own.slopes(sense)[:, : len(own.part.sentences)]
        return slopes
