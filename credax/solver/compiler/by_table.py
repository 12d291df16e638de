"""The compiler for small problems: one step of Python for each table, and none for each gate.

A set of atoms is a bit mask, in which later atoms have lower bits. Its *table* is a run of nodes
that holds the probability of each assignment, in the order of the mask's bits. A step joins two
tables by a *template*: gates that depend only on how the masks overlap, and so are built once.

The order of the steps ignores treewidth, and there is no backward pass. A problem that outgrows
this goes to the general compiler.
"""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from credax.lcn import Formula, graph
from credax.solver.compiler.problem import CONSTANTS, ONE, ZERO, Outline, Problem
from credax.solver.compiler.structure import FREE, Numbered, Scope, project

MAX_ROWS, MAX_CONSTRAINTS, MAX_GATES = 63, 40, 1024
# Leaves are numbered as in a `Circuit`, and gates from here until the rows' padding is known.
FIRST_GATE = 1 << 12

_MAX_ATOMS = 32
_MAX_JOINED = 8

# An operand of a template is `_KINDS * offset + kind`. The kind says what the offset counts from.
_KINDS = 4
_CONSTANT, _LEFT, _RIGHT, _OWN = range(_KINDS)
_NOTHING, _UNIT = _KINDS * ZERO + _CONSTANT, _KINDS * ONE + _CONSTANT


class _Template(NamedTuple):
    """Gates `a*b + c*d`, of which those from `result` on are the new table."""

    operands: Int[np.ndarray, "gates 4"]
    result: int


def compile_small(
    numbered: Numbered, tables: Mapping[int, Scope], query: Formula, given: Formula | None
) -> Problem | None:
    """The problem over `tables`, which leave no independence to impose, if it is small enough."""
    sentences, parents = numbered.network.sentences, numbered.parents
    # Where a table is not conditioned on the atom's parents, their rows are not its rows.
    unboxed = [x for cycle in numbered.cycles for x in cycle if tables[x] != parents[x]]
    constraints = numbered.constraints(unboxed)
    events = [(query, given), *((sentences[k].formula, sentences[k].given) for k in constraints)]
    scopes = [numbered.atoms_of(*event) for event in events]
    needed = graph.ancestors([atom for scope in scopes for atom in scope], tables)
    if len(needed) > _MAX_ATOMS or len(constraints) > MAX_CONSTRAINTS:
        return None

    compiler = _Compiler()
    try:
        for atom, scope in tables.items():
            if atom in needed:
                compiler.add_atom(atom, scope, {} if atom in unboxed else numbered.boxes[atom])
        for event, atoms in zip(events, scopes, strict=True):
            compiler.add_event(*event, atoms)
    except OverflowError:
        return None
    return Problem(
        circuit=Outline(compiler.templates, compiler.bases, compiler.outputs, compiler.gates),
        rows=compiler.rows,
        constraints=[2 * number for number in constraints],
        tables=compiler.scopes,
        first_row=compiler.first_row,
    )


def expand(outlines: Sequence[Outline]) -> Int[np.ndarray, "gates 4"]:
    """The operands of all the outlines' gates, one outline after another."""
    templates = [template for outline in outlines for template in outline.templates]
    if not templates:
        return np.zeros((0, 4), int)
    bases = np.array([base for outline in outlines for base in outline.bases])
    steps = np.repeat(np.arange(len(templates)), list(map(len, templates)))
    offset, kind = np.divmod(np.concatenate(templates), _KINDS)
    return bases[_KINDS * steps[:, None] + kind] + offset


class _Compiler:
    """Raises `OverflowError` as soon as the problem is past a limit."""

    def __init__(self) -> None:
        self.rows: list[int] = []
        self.scopes: dict[int, Scope] = {}
        self.first_row: dict[int, int] = {}
        self.templates: list[np.ndarray] = []
        self.bases: list[int] = []
        self.outputs: list[int] = []
        self.gates = 0
        self._bit: dict[int, int] = {}
        # By an atom's bit: its parents and its first leaf; and itself with all its ancestors.
        self._family: dict[int, tuple[int, int]] = {}
        self._lineage: dict[int, int] = {}
        # By mask, the first node of each table built so far.
        self._built: dict[int, int] = {}

    def add_atom(self, atom: int, scope: Scope, boxes: dict[int, int]) -> None:
        """Give rows to an atom whose parents `scope` have been added."""
        first = len(self.rows)
        if first + (1 << len(scope)) > MAX_ROWS:
            raise OverflowError
        own = self._bit[atom] = 1 << (_MAX_ATOMS - 1 - len(self._bit))
        self.first_row[atom], first_leaf = first, CONSTANTS + 2 * first
        if not scope:
            self._lineage[own], self._built[own], self.scopes[atom] = own, first_leaf, ()
            self.rows.append(boxes.get(0, FREE))
            return
        bits, lineage = tuple([self._bit[parent] for parent in scope]), own
        for bit in bits:
            lineage |= self._lineage[bit]
        self._lineage[own], self._family[own] = lineage, (sum(bits), first_leaf)
        order, positions = _by_bit(bits)
        self.rows += [boxes.get(position, FREE) for position in positions]
        self.scopes[atom] = tuple([scope[parent] for parent in order])

    def add_event(self, formula: Formula, given: Formula | None, atoms: list[int]) -> None:
        """Add the outputs P(not formula, given) and P(formula, given), whose `atoms` may repeat."""
        mask, columns = _columns(tuple(map(self._bit.__getitem__, atoms)))
        first = self._built.get(mask) or self._table(mask)
        # A set of worlds is the bits of one number, on which the formulas' operators work as well.
        names = formula.atoms + given.atoms if given else formula.atoms
        worlds = dict(zip(names, columns, strict=True))
        truth, allowed = formula.evaluate(worlds), given.evaluate(worlds) if given else -1
        template, fails, holds = _sums(1 << mask.bit_count(), ~truth & allowed, truth & allowed)
        if template:
            first = self._step(template, first, ZERO)
        self.outputs += first + fails, first + holds

    def _table(self, mask: int) -> int:
        """The first node of the table over `mask`."""
        if first := self._built.get(mask):
            return first
        last = mask & -mask
        right = last if mask == last else self._related(last, mask)
        if right != mask:
            # The two parts have no ancestor in common, so they are independent.
            left, right_first = mask ^ right, self._table(right)
        else:
            parents, right_first = self._family[last]
            left, right = (mask ^ last) | parents, parents | last
        template = _join(left, right, mask)
        first = self._built[mask] = self._step(template, self._table(left), right_first)
        return first

    def _related(self, bit: int, mask: int) -> int:
        """The atoms of `mask` that common ancestors tie to the atom `bit`."""
        lineage, related = self._lineage[bit], bit
        unchecked = mask ^ bit
        while unchecked:
            other = unchecked & -unchecked
            unchecked ^= other
            if self._lineage[other] & lineage:
                related |= other
                lineage |= self._lineage[other]
                unchecked = mask ^ related
        return related

    def _step(self, template: _Template, left: int, right: int) -> int:
        own = FIRST_GATE + self.gates
        self.templates.append(template.operands)
        self.bases += ZERO, left, right, own
        self.gates += len(template.operands)
        if self.gates > MAX_GATES:
            raise OverflowError
        return own + template.result


@lru_cache(maxsize=4096)
def _columns(bits: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
    """The mask of these atoms, and for each atom the worlds of their table in which it is true."""
    in_order = sorted(set(bits))
    if len(in_order) > _MAX_JOINED:
        raise OverflowError
    return sum(in_order), tuple(_column(len(in_order), in_order.index(bit)) for bit in bits)


@cache
def _column(atoms: int, place: int) -> int:
    return sum(1 << world for world in range(1 << atoms) if world >> place & 1)


@lru_cache(maxsize=4096)
def _by_bit(bits: tuple[int, ...]) -> tuple[Scope, list[int]]:
    """The parents in the order of their bits, and each such row's position in their own order."""
    parents = tuple(range(len(bits)))
    order = tuple(sorted(parents, key=bits.__getitem__))
    return order, project(order, parents).tolist()


@lru_cache(maxsize=4096)
def _sums(worlds: int, *sides: int) -> tuple[_Template | None, int, int]:
    """The step that sums two sets of worlds, if they need one, and the two sums' places."""
    fails, holds = ([world for world in range(worlds) if side >> world & 1] for side in sides)
    if len(fails) == len(holds) == 1:
        return None, fails[0], holds[0]
    return _template([[(_KINDS * w + _LEFT, _UNIT) for w in side] for side in (fails, holds)]), 0, 1


@lru_cache(maxsize=16384)
def _join(left: int, right: int, keep: int) -> _Template:
    """The product of two tables, summed over the atoms outside `keep`."""
    union = left | right
    if union.bit_count() > _MAX_JOINED:
        raise OverflowError
    return _packed_join(_pack(left, union), _pack(right, union), _pack(keep, union))


@lru_cache(maxsize=4096)
def _packed_join(left: int, right: int, keep: int) -> _Template:
    sums: list[list[tuple[int, int]]] = [[] for _ in range(1 << keep.bit_count())]
    for world in range((left | right) + 1):
        term = _KINDS * _pack(world, left) + _LEFT, _KINDS * _pack(world, right) + _RIGHT
        sums[_pack(world, keep)].append(term)
    return _template(sums)


def _pack(bits: int, mask: int) -> int:
    """The bits at the places of `mask`, moved together."""
    packed, place = 0, 1
    while mask:
        if bits & mask & -mask:
            packed |= place
        mask &= mask - 1
        place <<= 1
    return packed


def _template(sums: list[list[tuple[int, int]]]) -> _Template:
    """Gates for sums of products. A long sum takes further gates, ahead of all the results."""
    partial_sums, results = [], []
    for terms in sums:
        terms = terms + [(_NOTHING, _NOTHING)] * (2 - len(terms))
        while len(terms) > 2:
            partial_sums.append((*terms.pop(), *terms.pop()))
            terms.insert(0, (_KINDS * (len(partial_sums) - 1) + _OWN, _UNIT))
        results.append((*terms[0], *terms[1]))
    return _Template(np.array(partial_sums + results, np.int16), len(partial_sums))
