"""A many-valued network as a Boolean one that has the same set of distributions.

A variable becomes the bits of its value's position. Each bit has the earlier bits and all the bits
of the variable's parents as its own parents, so the Markov condition on bits is the one on
variables. Codes past the last value get probability 0. A sentence keeps its interval and speaks of
whole codes, never of single bits. A list of vertices gets free bits that choose among them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import fsum
from typing import Any

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, Network, Sentence, VertexList, graph
from credax.lcn.formula import conjunction, signed, variables_of
from credax.solver.compiler.elimination import MAX_WIDTH, TooWide
from credax.solver.result import ManyValuedWitness, Witness, WitnessTable

# The rows that the encoding may have to write, each as a sentence.
MAX_ROWS = 1 << MAX_WIDTH

Bits = tuple[str, ...]


class Encoding:
    """`boolean` starts with the sentences of `network`, in order. Its others have fixed intervals.

    `origins` has what each of them stands for, or None if it only serves the encoding.
    Raises `TooWide` before any row is written if there would be too many.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self._vertex_lists: dict[str, list[VertexList]] = defaultdict(list)
        for row in network.vertex_lists:
            self._vertex_lists[row.variable].append(row)
        self._bits: dict[str, Bits] = {name: (name,) for name in network.parents}
        self._choosers: dict[str, Bits] = dict.fromkeys(network.parents, ())
        for name, values in network.declared:
            longest = max((len(row.vertices) for row in self._vertex_lists[name]), default=1)
            self._bits[name] = _bit_names(name, max(len(values), 2))
            self._choosers[name] = _bit_names(f"the vertex of {name}", longest)
        self._rows = 0
        for name in network.parents:
            self._count_rows(len(self._family(name)) - 1, name)

        self._written: list[Sentence] = []
        self.origins: list[Sentence | VertexList | None] = []
        self._write_sentences()
        for name in network.parents:
            self._write_rows(name)
        self._write_missing_parents()
        self.boolean = Network(tuple(self._written))

    def formula(self, formula: Formula) -> Formula:
        if formula.operands:
            return Formula(formula.symbol, tuple(map(self.formula, formula.operands)))
        name, position = self.network.places[formula.symbol]
        return conjunction(_literals(self._bits[name], position)) or formula

    def witness(self, found: Witness) -> ManyValuedWitness:
        """The same member, as tables of the variables."""
        parents = self.network.parents
        local = all(
            set(found.tables[bit].given) <= set(family[:place])
            for family, own in ((self._family(x), self._own(x)) for x in parents)
            for place, bit in enumerate(own, len(family) - len(own))
        )
        if local and not graph.cycle(parents):
            tables = {x: WitnessTable(parents[x], self._table(found, x)) for x in parents}
        else:
            tables = dict(self._chain_rule(found))
        return ManyValuedWitness(tables, found.violation)

    def _own(self, name: str) -> Bits:
        return self._choosers[name] + self._bits[name]

    def _family(self, name: str) -> Bits:
        """The bits of the parents and then the variable's own. Each depends on those before it."""
        above = tuple(bit for parent in self.network.parents[name] for bit in self._bits[parent])
        return above + self._own(name)

    def _count_rows(self, bits: int, name: str) -> None:
        self._rows += 1 << bits
        if self._rows > MAX_ROWS:
            raise TooWide(
                f"the network is too large to encode in bits: with {name}, its tables have more "
                f"than {MAX_ROWS:,} rows",
                bits,
            )

    def _write(
        self, formula: Formula, given: Formula | None, *ends: float, origin: Any = None
    ) -> None:
        """Add a sentence with these two ends, or with one that is both."""
        label = origin.label if origin else str(formula)
        self._written.append(Sentence(label, formula, given, ends[0], ends[-1], coupled=False))
        self.origins.append(origin)

    def _write_sentences(self) -> None:
        """A variable on both sides of a bar would make its bits parents of one another. Such a
        sentence speaks of a new atom instead, which is true exactly when its formula is.
        """
        stand_ins = []
        for each in self.network.sentences:
            formula, given = self.formula(each.formula), each.given and self.formula(each.given)
            conditions = variables_of(each.given.atoms) if each.given else ()
            shared = [name for name in variables_of(each.formula.atoms) if name in conditions]
            if given and any(len(self._bits[name]) > 1 for name in shared):
                atom = Formula(f"the formula of sentence {len(self._written) + 1}")
                bits = tuple(dict.fromkeys(formula.atoms + given.atoms))
                self._count_rows(len(bits), each.label)
                stand_ins.append((atom, formula, bits))
                formula = atom
            self._write(formula, given, each.lower, each.upper, origin=each)
        for atom, formula, bits in stand_ins:
            for code, holds in enumerate(formula.truth(bits[::-1]).tolist()):
                self._write(atom, conjunction(_literals(bits, code)), float(holds))

    def _write_rows(self, name: str) -> None:
        """The rows of a variable's bits that its vertices, or its number of values, fix."""
        network, bits, choosers = self.network, self._bits[name], self._choosers[name]
        parents, size = network.parents[name], len(network.values[name])
        if size == 1 << len(bits) and not self._vertex_lists[name]:
            return
        listed = {
            tuple((network.setting(row.given) or {})[parent] for parent in parents): row
            for row in self._vertex_lists[name]
        }
        for setting in product(*(range(len(network.values[parent])) for parent in parents)):
            codes = zip(parents, setting, strict=True)
            above = [each for x, code in codes for each in _literals(self._bits[x], code)]
            row = listed.get(setting)
            for choice in range(1 << len(choosers)):
                vertex = row.vertices[choice % len(row.vertices)] if row else None
                for bit, earlier, chance in _fixed_bits(bits, size, vertex):
                    given = conjunction([*above, *_literals(choosers, choice), *earlier])
                    self._write(Formula(bit), given, chance, origin=row)

    def _write_missing_parents(self) -> None:
        """A sentence that says nothing gives a bit the parents that no other has given it."""
        known = Network(tuple(self._written)).parents
        for name in self.network.parents:
            family, own = self._family(name), self._own(name)
            for place, bit in enumerate(own, len(family) - len(own)):
                if bit not in known or len(known[bit]) < place:
                    self._write(Formula(bit), conjunction(_literals(family[:place], 0)), 0, 1)

    def _table(self, found: Witness, name: str) -> Float[np.ndarray, "*parents values"]:
        """The product of the tables of a variable's own bits, summed over its choosers."""
        variables = (*self.network.parents[name], name)
        groups = [*(self._bits[x] for x in variables), self._choosers[name]]
        shape = [*(len(self.network.values[x]) for x in variables), 1 << len(groups[-1])]
        truth = {
            bit: codes >> shift & 1
            for bits, codes in zip(groups, np.indices(shape), strict=True)
            for shift, bit in enumerate(reversed(bits))
        }
        mass = np.ones(shape)
        for bit in self._own(name):
            given, rows = found.tables[bit]
            chance = rows[sum(truth[other] << shift for shift, other in enumerate(given))]
            mass *= np.where(truth[bit], chance, 1 - chance)
        return _normalised(mass.sum(-1))

    def _chain_rule(self, found: Witness) -> Iterator[tuple[str, WitnessTable]]:
        """Each variable given all those before it, which describes a member with cycles too."""
        names, joint = list(self.network.parents), found.joint()
        worlds, place = np.arange(len(joint)), {bit: k for k, bit in enumerate(found.tables)}
        codes = [
            sum((worlds >> place[bit] & 1) << k for k, bit in enumerate(reversed(self._bits[x])))
            for x in names
        ]
        shape = [1 << len(self._bits[x]) for x in names]
        mass = np.bincount(np.ravel_multi_index(codes, shape), joint).reshape(shape)
        mass = mass[tuple(slice(len(self.network.values[x])) for x in names)]
        for number, name in enumerate(names):
            marginal = mass.sum(tuple(range(number + 1, len(names))))
            yield name, WitnessTable(tuple(names[:number]), _normalised(marginal))


def _bit_names(name: str, codes: int) -> Bits:
    """Enough bits for this many codes, the highest first. No atom of a user has such a name."""
    return tuple(f"bit {k} of {name}" for k in reversed(range((codes - 1).bit_length())))


def _literals(bits: Bits, code: int) -> list[Formula]:
    shifts = reversed(range(len(bits)))
    return [signed(bit, code >> shift & 1 == 1) for bit, shift in zip(bits, shifts, strict=True)]


def _fixed_bits(
    bits: Bits, size: int, vertex: Sequence[float] | None
) -> Iterator[tuple[str, list[Formula], float]]:
    """Each bit and setting of the earlier bits that has a known probability, and that probability.

    Without a `vertex`, all that is known is that the code stays below `size`.
    """
    for place, bit in enumerate(bits):
        span = 1 << len(bits) - place
        for start in range(0, size, span):
            middle, earlier = start + span // 2, _literals(bits[:place], start // span)
            if vertex:
                total = fsum(vertex[start : start + span])
                yield bit, earlier, total and fsum(vertex[middle : start + span]) / total
            elif middle >= size:
                yield bit, earlier, 0.0


def _normalised(mass: Float[np.ndarray, "... values"]) -> Float[np.ndarray, "... values"]:
    """Rows that sum to 1. One without mass, whose condition never holds, becomes uniform."""
    mass = np.where(mass.any(-1, keepdims=True), mass, 1)
    return mass / mass.sum(-1, keepdims=True)
