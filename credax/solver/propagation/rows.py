"""Reading a network's sentences as the rows of conditional tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np
from jaxtyping import Int

from credax.errors import CredaxError
from credax.lcn import Formula, Network, Sentence
from credax.solver.compiler.from_tables import ALWAYS, NEVER, Tables

MAX_PARENTS = 10


@dataclass(frozen=True, eq=False)
class Rows:
    """The tables that one query needs. Sentence `sentence[i]` bounds the slot `slot[i]`.

    Where `negated[i]` it speaks of the atom's negation. A slot with no sentence is [0, 1].
    The tables' first `atoms` atoms are the network's, and the rest stand for formulas.
    """

    tables: Tables
    atoms: int
    sentence: Int[np.ndarray, " stated"]
    slot: Int[np.ndarray, " stated"]
    negated: np.ndarray


def read_rows(network: Network, query: Formula, given: Formula | None) -> Rows:
    """Raises `CredaxError`, with the reason, unless the network is acyclic and made of rows."""
    asked = (*query.atoms, *(given.atoms if given else ()))
    for name in asked:
        if name not in network.parents:
            raise CredaxError(f"the network has no atom {name!r}")
    for sentence in network.sentences:
        if len(sentence.formula.atoms) > 1 or sentence.formula.truth(sentence.atoms[:1]).sum() != 1:
            raise refusal(f"sentence {sentence.label} bounds a formula, not one atom")
    stated = [_row(network, sentence) for sentence in network.sentences]
    _check_agreement(network.sentences, stated)

    index = {name: atom for atom, name in enumerate(_ancestors(network.parents, asked))}
    parents = [tuple(index[parent] for parent in network.parents[name]) for name in index]
    first = np.cumsum([0, *(1 << len(each) for each in parents)]).tolist()
    rows = [tuple(range(first[atom], first[atom + 1])) for atom in index.values()]

    def atom_for(formula: Formula) -> int:
        if not formula.operands:
            return index[formula.symbol]
        if len(formula.atoms) > MAX_PARENTS:
            raise refusal(f"the formula {formula} has more than {MAX_PARENTS} atoms")
        parents.append(tuple(index[name] for name in formula.atoms))
        rows.append(tuple(ALWAYS if holds else NEVER for holds in formula.truth(formula.atoms)))
        return len(rows) - 1

    evidence = tuple((atom_for(part), value) for part, value in _conjuncts(given)) if given else ()
    queries = (atom_for(query),)
    used = [
        (number, first[index[name]] + row, negated)
        for number, (name, row, negated) in enumerate(stated)
        if name in index
    ]
    sentences, slots, negations = np.array(used, np.int32).reshape(-1, 3).T
    tables = Tables(tuple(parents), tuple(rows), first[-1], queries, evidence)
    return Rows(tables, len(index), sentences, slots, negations.astype(bool))


def refusal(reason: str) -> CredaxError:
    """The error for a network that propagation cannot take."""
    return CredaxError(
        f"propagation cannot take this network: {reason}. It needs a network without directed "
        "cycles in which each sentence is a table row, that is, bounds one atom given a value of "
        "each of its parents. Use the exact method instead."
    )


def has_loop(parents: Sequence[Sequence[int]]) -> bool:
    """Whether the graph has a cycle once its edges' directions are ignored."""
    leader = list(range(len(parents)))

    def find(atom: int) -> int:
        while leader[atom] != atom:
            leader[atom] = leader[leader[atom]]
            atom = leader[atom]
        return atom

    for atom, each in enumerate(parents):
        for parent in each:
            if find(parent) == find(atom):
                return True
            leader[find(parent)] = find(atom)
    return False


def _row(network: Network, sentence: Sentence) -> tuple[str, int, bool]:
    """The atom and the row that a sentence bounds, and whether it negates the atom."""
    (name,) = sentence.formula.atoms
    parents = network.parents[name]
    if len(parents) > MAX_PARENTS:
        raise refusal(f"{name} has {len(parents)} parents, and the limit is {MAX_PARENTS}")
    if sentence.given and name in sentence.given.atoms:
        raise refusal(f"sentence {sentence.label} conditions {name} on itself")
    covered = sentence.given.truth(parents) if sentence.given else np.ones(1 << len(parents), bool)
    if covered.sum() != 1:
        raise refusal(
            f"sentence {sentence.label} does not fix one value for each parent of {name} "
            f"({', '.join(parents)})"
        )
    return name, int(covered.argmax()), bool(sentence.formula.truth([name])[0])


def _check_agreement(sentences: Sequence[Sentence], stated: list[tuple[str, int, bool]]) -> None:
    """Sentences that leave a row no value rule out its parents' values, which no message says."""
    seen: dict[tuple[str, int], tuple[tuple[float, str], tuple[float, str]]] = {}
    for sentence, (name, row, negated) in zip(sentences, stated, strict=True):
        ends = (sentence.lower, sentence.upper)
        low, high = (1 - ends[1], 1 - ends[0]) if negated else ends
        floor, ceiling = seen.get((name, row), ((0.0, ""), (1.0, "")))
        floor, ceiling = max(floor, (low, sentence.label)), min(ceiling, (high, sentence.label))
        if floor[0] > ceiling[0] + 1e-12:
            raise refusal(f"sentences {floor[1]} and {ceiling[1]} contradict each other")
        seen[name, row] = floor, ceiling


def _ancestors(parents: Mapping[str, tuple[str, ...]], asked: Sequence[str]) -> list[str]:
    """The asked atoms and their ancestors, parents first. No other atom bears on the answer."""
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise refusal(f"it has the directed cycle {' -> '.join(error.args[1])}") from None
    needed = set(asked)
    for name in reversed(order):
        if name in needed:
            needed.update(parents[name])
    return [name for name in order if name in needed]


def _conjuncts(formula: Formula, value: bool = True) -> list[tuple[Formula, bool]]:
    """Split "`formula` has `value`" into as many separate observations as it allows."""
    if formula.symbol == "not" and formula.operands:
        return _conjuncts(formula.operands[0], not value)
    if formula.operands and formula.symbol == ("and" if value else "or"):
        return [part for operand in formula.operands for part in _conjuncts(operand, value)]
    return [(formula, value)]
