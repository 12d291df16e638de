"""The part of a network that can move a query, and the parts that need only be consistent."""

from collections.abc import Collection
from typing import NamedTuple

from credax.lcn import Formula, Network, Sentence
from credax.lcn.formula import conjunction
from credax.lcn.graph import ancestors, connected, islands
from credax.solver.compiler.structure.rows import Numbered, Scope, literal


class Part(NamedTuple):
    """A query on some of a network's sentences, whose positions in the whole are `sentences`.

    After those come sentences that only keep an atom in the part. The `stand_ins` are observed
    atoms whose own tables cannot matter, and which are coins here.
    """

    numbered: Numbered
    query: Formula
    given: Formula | None
    sentences: Collection[int]
    stand_ins: frozenset[str] = frozenset()


def split(
    whole: Numbered, query: Formula, given: Formula | None, *, intervals_fixed: bool
) -> tuple[Part, list[list[int]]]:
    """The query's part, and the atoms of each other part whose sentences might conflict.

    Args:
        intervals_fixed: Whether the sentences will keep their intervals. Only then can evidence
            be left out where other evidence screens it off, since it must be known to be possible.
    """
    asked = whole.atoms_of(query, given)
    cycles = [] if whole.acyclic else [block for block in whole.blocks if len(block) > 1]
    tied = whole.other_atoms + cycles
    kept = ancestors(asked, whole.parents)
    apart: list[list[int]] = []
    if not all(_joins(scope, kept, whole.parents) for scope in tied):
        reached = ancestors([*kept, *(atom for scope in tied for atom in scope)], whole.parents)
        families = [[*whole.parents[atom], atom] for atom in reached]
        own, *others = islands([asked, *tied], families + tied)
        kept, apart = set(own), list(filter(None, others))
    only_boxes = all(map(kept.isdisjoint, tied))
    if given and intervals_fixed and only_boxes and (part := _screened(whole, kept, query, given)):
        return part, apart
    if apart:
        return _part(whole, kept, query, given), apart
    return Part(whole, query, given, range(len(whole.network.sentences))), apart


def _joins(scope: list[int], kept: set[int], parents: list[Scope]) -> bool:
    """Whether `scope` shares an ancestor with `kept`, which then gains all of its ancestors."""
    fresh = {atom for atom in scope if atom not in kept}
    queue, meets = list(fresh), not kept.isdisjoint(scope)
    for atom in queue:
        for parent in parents[atom]:
            if parent in kept:
                meets = True
            elif parent not in fresh:
                fresh.add(parent)
                queue.append(parent)
    if meets:
        kept |= fresh
    return meets


def side_part(whole: Numbered, atoms: list[int]) -> Part:
    """A part that is searched only for some member, so any query will do."""
    return _part(whole, set(atoms), Formula(whole.network.atoms[min(atoms)]), None)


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
    stand_ins = {*asked, *(parent for x in needed for parent in whole.parents[x])} - needed
    names = whole.network.atoms
    seen = [
        Formula(names[atom]) if value else ~Formula(names[atom])
        for atom, value in observed.items()
        if atom in needed or atom in stand_ins
    ]
    evidence = conjunction([*seen, *compound])
    return _part(whole, needed, query, evidence, frozenset(names[atom] for atom in stand_ins))


def _ruled_out_somewhere(whole: Numbered, atom: int, value: bool) -> bool:
    for source in whole.boxes[atom].values():
        sentence, negated = whole.network.sentences[source // 2], source % 2 == 1
        if sentence.upper == 0 if value != negated else sentence.lower == 1:
            return True
    return False


def _part(
    whole: Numbered,
    atoms: set[int],
    query: Formula,
    given: Formula | None,
    stand_ins: frozenset[str] = frozenset(),
) -> Part:
    sentences, names = whole.network.sentences, whole.network.atoms
    on_rows = [source // 2 for atom in atoms for source in whole.boxes[atom].values()]
    others = [k for k in whole.others if whole.index[sentences[k].formula.atoms[0]] in atoms]
    numbers = sorted(on_rows + others)
    own = [sentences[number] for number in numbers]
    unmentioned = {names[atom] for atom in atoms}.difference(*(sentence.atoms for sentence in own))
    own += [Sentence(name, Formula(name), None, 0, 1) for name in sorted(unmentioned)]
    own += [Sentence(name, Formula(name), None, 0.5, 0.5) for name in sorted(stand_ins)]
    return Part(Numbered(Network(tuple(own))), query, given, tuple(numbers), stand_ins)
