"""Seeded queries on networks. Intervals surround a hidden member, so all are consistent."""

import random
import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from credax.lcn import Formula, Network, parse, parse_formula

FAMILIES = ("chain", "polytree", "dag", "formula", "evidence", "debate", "credal")
# Worlds drawn from the hidden member of a network too large to enumerate.
_SAMPLES = 20_000
# Table rows whose vertices are all tried.
_MOST_ENUMERATED = 13

Shape = tuple[str, str | None]
Parents = dict[str, list[str]]


class Query(NamedTuple):
    lcn: str
    query: str
    evidence: str | None = None

    def parsed(self) -> tuple[Network, Formula, Formula | None]:
        given = parse_formula(self.evidence) if self.evidence else None
        return parse(self.lcn), parse_formula(self.query), given

    def renamed(self) -> "Query":
        """The same query over other atom names, which no cache of formulas can know."""
        return Query(*(text and re.sub(r"\bx(?=\d)", "y", text) for text in self))


def batch(count: int, sizes: Sequence[int], seed: int) -> list[Query]:
    """Different networks, whose families take turns and whose atom counts come from `sizes`."""
    rng = random.Random(f"{seed} {list(sizes)}")
    return [_small(rng, FAMILIES[k % len(FAMILIES)], rng.choice(sizes)) for k in range(count)]


def one_structure(count: int, sizes: Sequence[int], seed: int) -> list[Query]:
    """A network of the family "evidence", each time with its intervals widened by up to 0.03."""
    rng = random.Random(f"{seed} {list(sizes)}")
    query = _small(rng, "evidence", sizes[len(sizes) // 2])
    network, widen = parse(query.lcn), np.random.default_rng(seed).uniform
    lower = (network.lower - widen(0, 0.03, (count, len(network.sentences)))).clip(0.001).round(3)
    upper = (network.upper + widen(0, 0.03, lower.shape)).clip(max=0.999).round(3)
    return [
        query._replace(lcn=network.with_bounds(*e).to_text())
        for e in zip(lower, upper, strict=True)
    ]


def large(atoms: int, marginals: bool, seed: int) -> Query:
    """Whole tables on a chain with shortcuts, asked about its last atom, so none can be dropped.

    With `marginals`, every tenth atom also has a sentence on its own probability.
    """
    rng = random.Random(f"{seed} {atoms}")
    parents = _graph(rng, atoms, "band")
    shapes = [shape for atom, given in parents.items() for shape in _rows(atom, given)]
    tables = _tables(rng, parents)
    centres = np.concatenate(list(tables.values())).tolist()
    if marginals:
        uniform = np.random.default_rng(seed).random
        worlds: dict[str, np.ndarray] = {}
        for atom, given in parents.items():
            worlds[atom] = uniform(_SAMPLES) < tables[atom][_row(worlds, given)]
        shapes += [(atom, None) for atom in list(parents)[5::10]]
        centres += [worlds[atom].mean() for atom, _ in shapes[len(centres) :]]
    return Query(_text(rng, shapes, centres), f"x{atoms - 1}")


def wide(rng: random.Random) -> tuple[Query, np.ndarray]:
    """Few atoms, wide intervals and evidence; and the true bounds, from every vertex."""
    parents = _graph(rng, 7, "dag")
    while sum(1 << len(given) for given in parents.values()) > _MOST_ENUMERATED:
        parents = _graph(rng, rng.randint(4, 6), rng.choice(["chain", "dag", "dag"]))
    atoms = list(parents)
    shapes = [shape for atom, given in parents.items() for shape in _rows(atom, given)]
    ends = [sorted(round(rng.uniform(0.01, 0.99), 2) for _ in range(2)) for _ in shapes]
    seen = " and ".join(_literal(rng, atom) for atom in atoms[-rng.randint(1, 2) :])
    query = Query(_lines(shapes, ends), rng.choice(atoms[:2]), seen)

    index, vertices = np.arange(1 << len(atoms)), np.array(list(product(*ends)))
    worlds = {atom: index >> bit & 1 == 1 for bit, atom in enumerate(atoms)}
    joint, first = np.tile(parse_formula(seen).evaluate(worlds) * 1.0, (len(vertices), 1)), 0
    for atom, given in parents.items():
        true = vertices[:, first + _row(worlds, given) + 0 * index]
        joint *= np.where(worlds[atom], true, 1 - true)
        first += 1 << len(given)
    values = joint @ worlds[query.query] / joint.sum(1)
    return query, np.array([values.min(), values.max()])


def loopy(rng: random.Random, size: int) -> Query:
    """Whole tables with up to three near parents, and evidence on the last atom and an eighth."""
    atoms = [f"x{atom}" for atom in range(size)]
    nearby = [atoms[max(0, k - 5) : k] for k in range(size)]
    parents = [rng.sample(near, min(len(near), rng.randint(1, 3))) for near in nearby]
    shapes = [shape for pair in zip(atoms, parents, strict=True) for shape in _rows(*pair)]
    query, *seen = rng.sample(atoms[:-1], 1 + size // 8)
    evidence = " and ".join(_literal(rng, atom) for atom in [*seen, atoms[-1]])
    return Query(_text(rng, shapes, [rng.uniform(0.1, 0.9) for _ in shapes]), query, evidence)


def undirected(rng: random.Random, size: int) -> Query:
    """A ring of atoms, each given its four nearest, with rows around those of an Ising model."""
    coupling = {
        frozenset((a, (a + step) % size)): rng.gauss(0, 0.4) for a in range(size) for step in (1, 2)
    }
    shapes, centres = [], []
    for atom in range(size):
        near, bias = [(atom + step) % size for step in (-2, -1, 1, 2)], rng.gauss(0, 0.4)
        shapes += _rows(f"x{atom}", [f"x{other}" for other in near])
        weights = [coupling[frozenset((atom, other))] for other in near]
        log_odds = bias + np.array(list(product((-1, 1), repeat=len(near)))) @ weights
        centres += (1 / (1 + np.exp(-log_odds))).tolist()
    return Query(_text(rng, shapes, centres), "x0")


def _small(rng: random.Random, family: str, size: int) -> Query:
    kind = family if family in ("chain", "polytree", "debate") else "dag"
    parents = _graph(rng, size, kind)
    atoms, shapes = list(parents), list[Shape]()
    for atom, given in parents.items():
        if family == "formula" and given:
            condition = _formula(rng, given)
            shapes += [(atom, condition), (atom, f"!({condition})")]
        elif family == "debate" and given:
            shapes += [(_literal(rng, atom), parent) for parent in given]
        elif family == "credal" or len(given) < 2 or (len(given) == 2 and rng.random() < 0.5):
            shapes += _rows(atom, given)
        else:
            shapes += [shape for parent in given for shape in _rows(atom, [parent])]
    if family not in ("credal", "debate"):
        inner = [atom for atom in atoms if parents[atom]]
        shapes += [(atom, None) for atom in rng.sample(inner, rng.randint(1, 1 + len(inner) // 4))]
    conditional = _hidden_member(rng, parents)
    text = _text(rng, shapes, [conditional(*shape) for shape in shapes])
    if family == "evidence":
        return Query(text, rng.choice(atoms[:-2]), _literal(rng, atoms[-1]))
    pair = _formula(rng, [rng.choice(atoms[:-1]), atoms[-1]])
    return Query(text, rng.choice([atoms[-1], pair]))


def _graph(rng: random.Random, size: int, kind: str) -> Parents:
    """The parents of x0, x1, ..., which are in topological order."""
    if kind == "debate":
        claims = range(size - 2)
        edges = {(claim, size - 1 - claim % 2) for claim in claims[-4:]}
        edges |= {(claim, size - 2 + claim % 2) for claim in claims[-2:] if rng.random() < 0.5}
        edges |= {(claim, claim + 2) for claim in claims[:-2] if claim < size - 6}
    else:
        reach = 1 if kind in ("chain", "band") else 3
        edges = {(rng.randrange(max(0, b - reach), b), b) for b in range(1, size)}
    if kind == "polytree":
        order = rng.sample(range(size), size)
        edges = {(min(order[a], order[b]), max(order[a], order[b])) for a, b in edges}
    if kind in ("dag", "band"):
        spare = [(a, b) for b in range(size) for a in range(max(0, b - 4), b)]
        edges |= set(rng.sample([edge for edge in spare if edge not in edges], 1 + size // 4))
    parents: Parents = {f"x{atom}": [] for atom in range(size)}
    for a, b in sorted(edges):
        parents[f"x{b}"].append(f"x{a}")
    return parents


def _literal(rng: random.Random, atom: str) -> str:
    return atom if rng.random() < 0.65 else f"!{atom}"


def _formula(rng: random.Random, atoms: list[str]) -> str:
    text = _literal(rng, atoms[0])
    for atom in atoms[1:]:
        text = f"({text} {rng.choice(['and', 'or', 'xor'])} {_literal(rng, atom)})"
    return text


def _rows(atom: str, given: list[str]) -> list[Shape]:
    rows = product(*[(f"!{parent}", parent) for parent in given])
    return [(atom, " and ".join(row) or None) for row in rows]


def _row(worlds: dict[str, np.ndarray], given: list[str]) -> np.ndarray | int:
    """Each world's position among the rows that `_rows` lists."""
    return sum(worlds[parent].astype(int) << bit for bit, parent in enumerate(reversed(given)))


def _tables(rng: random.Random, parents: Parents) -> dict[str, np.ndarray]:
    return {
        atom: np.array([rng.uniform(0.04, 0.96) for _ in range(1 << len(given))])
        for atom, given in parents.items()
    }


def _hidden_member(rng: random.Random, parents: Parents) -> Callable[[str, str | None], float]:
    """P(formula | given) in a random Bayesian network on the graph."""
    index = np.arange(1 << len(parents))
    worlds = {atom: index >> bit & 1 == 1 for bit, atom in enumerate(parents)}
    joint = np.ones(len(index))
    for atom, table in _tables(rng, parents).items():
        true = table[_row(worlds, parents[atom])]
        joint *= np.where(worlds[atom], true, 1 - true)

    def conditional(formula: str, given: str | None) -> float:
        weights = joint * parse_formula(given).evaluate(worlds) if given else joint
        return float(weights @ parse_formula(formula).evaluate(worlds) / weights.sum())

    return conditional


def _text(rng: random.Random, shapes: list[Shape], centres: list[float]) -> str:
    def around(centre: float) -> list[float]:
        lower = max(centre - rng.uniform(0.015, 0.12), 0.001)
        return [lower, min(centre + rng.uniform(0.015, 0.12), 0.999)]

    return _lines(shapes, list(map(around, centres)))


def _lines(shapes: list[Shape], ends: list[list[float]]) -> str:
    lines = []
    for number, ((formula, given), (lower, upper)) in enumerate(zip(shapes, ends, strict=True), 1):
        event = f"{formula} | {given}" if given else formula
        lines.append(f"s{number}: {lower:.3f} <= P({event}) <= {upper:.3f}\n")
    return "".join(lines)
