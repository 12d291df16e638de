"""Propagation on `.lcn` networks whose sentences are table rows."""

from collections import defaultdict
from typing import Any

import jax
import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, graph
from credax.solver.compiler.structure.rows import (
    FREE,
    PADDING,
    SURE,
    Numbered,
    addressed,
    literal,
    source_ends,
)
from credax.solver.device.hardware import float64_hardware, hardware_for
from credax.solver.finding import Finding
from credax.solver.propagation.fixed_point import MAX_ITERATIONS
from credax.solver.propagation.two_u import lay_out, posterior
from credax.solver.result import Bounds, Status, are_intervals

MAX_PARENTS = 10
# Sentences on one row may miss each other by this much, from rounding in float32.
_ROUNDING = 1e-6


class NotRows(CredaxError):
    """A network that propagation cannot take, and the `reason`."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"propagation cannot take this network: {reason}. It needs a network without directed "
            "cycles in which each sentence is a table row, that is, bounds one atom given a value "
            "of each of its parents. Use the exact method instead."
        )
        self.reason = reason


class Propagation(Finding):
    """Bounds from messages, with no witness: exact on polytrees, and approximate on loops.

    A formula becomes one more atom. The network `is_tied` if only such atoms close a loop, and is
    then narrow enough to be solved exactly. Raises `NotRows` unless it is acyclic and made of rows.
    """

    def __init__(self, whole: Numbered, query: Formula, given: Formula | None) -> None:
        self._network, stated = whole.network, _sources_by_row(whole)
        # No atom bears on the answer but the asked ones and their ancestors.
        needed = sorted(graph.ancestors(whole.atoms_of(query, given), whole.parents))
        place = {atom: number for number, atom in enumerate(needed)}
        parents = [[place[parent] for parent in whole.parents[atom]] for atom in needed]
        rows = [
            [stated.get((atom, row), [FREE]) for row in range(1 << len(whole.parents[atom]))]
            for atom in needed
        ]

        def atom_for(formula: Formula) -> int:
            atoms = [place[atom] for atom in whole.atoms_of(formula)]
            if not formula.operands:
                return atoms[0]
            if len(atoms) > MAX_PARENTS:
                raise NotRows(f"the formula {formula} has more than {MAX_PARENTS} atoms")
            parents.append(atoms)
            rows.append([[SURE if holds else PADDING] for holds in formula.truth(formula.atoms)])
            return len(rows) - 1

        evidence = [(atom_for(part), value) for part, value in given.conjuncts()] if given else []
        self._layout, self._sources = lay_out(parents, rows, evidence, query=atom_for(query))
        self.is_tied = graph.has_loop(parents) and not graph.has_loop(parents[: len(needed)])
        # A message has time to cross the whole network.
        self.cap = MAX_ITERATIONS + len(parents)

    def run(self) -> None:
        """Find the bounds for the network's own intervals, in float64 where a device has it."""
        hardware = float64_hardware(hardware_for(1)) or hardware_for(1)
        with jax.enable_x64(hardware.has_float64), jax.default_device(hardware.devices[0]):
            found = self.for_intervals(None, self._network.lower, self._network.upper)
        self.bounds = float(found.lower), float(found.upper)
        self.converged = int(found.code) == Status.APPROXIMATE

    def for_intervals(self, _: None, lower: Any, upper: Any) -> Bounds:
        """The bounds as a function of the sentences' intervals, for `jit`, `vmap` and `grad`."""
        xp, valid, tables = lower.__array_namespace__(), are_intervals(lower, upper).all(), []
        for sources in self._sources:
            # A row's interval is the part that all of its sentences allow.
            floors, ceilings = source_ends(lower, upper)[:, sources]
            ends = xp.stack([floors.max(-1), ceilings.min(-1)], -1)
            valid &= (ends[..., 0] <= ends[..., 1] + _ROUNDING).all()
            tables.append(xp.where(ends[..., :1] > ends[..., 1:], ends[..., ::-1], ends))
        tables = [xp.where(valid, ends, 0.5) for ends in tables]
        bounds, code = posterior(self._layout, self.cap, tables)
        least, most = xp.where(valid, bounds, np.nan)
        return Bounds(least, most, xp.where(valid, code, Status.ERROR.value))

    def has_support(self) -> bool:
        """Messages give no bounds only where they rule the evidence out."""
        return False


def _sources_by_row(numbered: Numbered) -> dict[tuple[int, int], list[int]]:
    """By atom and position, the sources of the sentences on each row."""
    network, stated = numbered.network, defaultdict(list)
    for number, sentence in enumerate(network.sentences):
        name = sentence.formula.atoms[0]
        parents = network.parents[name]
        if literal(sentence.formula) is None:
            raise NotRows(f"sentence {sentence.label} bounds a formula, not one atom")
        if len(parents) > MAX_PARENTS:
            raise NotRows(f"{name} has {len(parents)} parents, and the limit is {MAX_PARENTS}")
        if sentence.given and name in sentence.given.atoms:
            raise NotRows(f"sentence {sentence.label} conditions {name} on itself")
        if not (row := addressed(sentence.formula, sentence.given, parents)):
            fault = f"does not fix one value for each parent of {name} ({', '.join(parents)})"
            raise NotRows(f"sentence {sentence.label} {fault}")
        stated[numbered.index[name], row[0]].append(2 * number + row[1])

    # Sentences that leave a row no value rule out its parents' values, which no message can say.
    lower, upper = source_ends(network.lower, network.upper).tolist()
    for own in stated.values():
        floor, ceiling = max(own, key=lower.__getitem__), min(own, key=upper.__getitem__)
        if lower[floor] > upper[ceiling] + 1e-12:
            first, second = (network.sentences[source // 2].label for source in (floor, ceiling))
            raise NotRows(f"sentences {first} and {second} contradict each other")
    if cycle := graph.cycle(network.parents):
        raise NotRows(f"it has the directed cycle {' -> '.join([*cycle, cycle[0]])}")
    return stated
