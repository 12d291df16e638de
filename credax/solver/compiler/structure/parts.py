"""The part of a network that can move a query, and the parts that need only be consistent."""

from typing import NamedTuple

from credax.lcn import Formula
from credax.lcn.formula import conjunction
from credax.lcn.graph import ancestors, connected, islands
from credax.solver.compiler.structure.rows import Numbered, literal


class Part(NamedTuple):
    """A query on a network, or on the part of it that is about these `atoms`.

    The `coins` are observed atoms whose own tables cannot matter.
    """

    numbered: Numbered
    query: Formula
    given: Formula | None
    atoms: frozenset[int] | None = None
    coins: frozenset[int] = frozenset()


def split(
    whole: Numbered, query: Formula, given: Formula | None, *, intervals_fixed: bool
) -> tuple[Part, list[frozenset[int]]]:
    """The query's part, and the atoms of each other part whose sentences might conflict.

    Args:
        intervals_fixed: Whether the sentences will keep their intervals. Only then can evidence
            be left out where other evidence screens it off, since it must be known to be possible.
    """
    asked = whole.atoms_of(query, given)
    tied = [*whole.others.values(), *whole.cycles]
    kept = ancestors(asked, whole.parents)
    apart: list[frozenset[int]] = []
    if not all(map(kept.issuperset, tied)):
        reached = ancestors([*kept, *(atom for scope in tied for atom in scope)], whole.parents)
        families = [[*whole.parents[atom], atom] for atom in reached]
        own, *others = islands([asked, *tied], families + tied)
        kept = set(own)
        apart = [frozenset(atoms) for atoms in others if atoms]
    only_boxes = all(map(kept.isdisjoint, tied))
    if given and intervals_fixed and only_boxes and (part := _screened(whole, kept, query, given)):
        return part, apart
    if apart:
        return Part(whole.within(kept), query, given, frozenset(kept)), apart
    return Part(whole, query, given), apart


def side_part(whole: Numbered, atoms: frozenset[int]) -> Part:
    """A part that is searched only for some member, so any query will do."""
    return Part(whole.within(atoms), Formula(whole.network.atoms[min(atoms)]), None, atoms)


def observations(
    numbered: Numbered, given: Formula | None
) -> tuple[dict[int, bool], list[Formula]]:
    """The values that evidence gives to single atoms, and its other conjuncts."""
    observed: dict[int, bool] = {}
    others = []
    for conjunct, holds in given.conjuncts() if given else ():
        true, atom = literal(conjunct), numbered.index[conjunct.atoms[0]]
        if true is None or observed.setdefault(atom, true == holds) != (true == holds):
            others.append(conjunct if holds else ~conjunct)
    return observed, others


def _screened(whole: Numbered, kept: set[int], query: Formula, given: Formula) -> Part | None:
    """The part without the tables that observed atoms separate from the query, if there are any."""
    observed, compound = observations(whole, given)
    asked = [atom for formula in (query, *compound) for atom in whole.atoms_of(formula)]
    # Evidence that one of its rows rules out might be impossible, which the search must find out.
    needed = {atom for atom, value in observed.items() if _ruled_out_somewhere(whole, atom, value)}
    hidden = {x: [y for y in (*whole.parents[x], x) if y not in observed] for x in kept}
    seeds = [x for x in asked if x not in observed] + [y for x in needed for y in hidden[x]]
    near = set(connected(seeds, hidden.values()))
    needed |= {atom for atom in kept if not near.isdisjoint(hidden[atom])}
    if needed == kept:
        return None
    coins = frozenset(asked).union(*(whole.parents[atom] for atom in needed)) - needed
    names = whole.network.atoms
    seen = [
        Formula(names[atom]) if value else ~Formula(names[atom])
        for atom, value in observed.items()
        if atom in needed or atom in coins
    ]
    evidence = conjunction([*seen, *compound])
    return Part(whole.within(needed, coins), query, evidence, frozenset(needed), coins)


def _ruled_out_somewhere(whole: Numbered, atom: int, value: bool) -> bool:
    for source in whole.boxes[atom].values():
        sentence, negated = whole.network.sentences[source // 2], source % 2 == 1
        if sentence.upper == 0 if value != negated else sentence.lower == 1:
            return True
    return False
