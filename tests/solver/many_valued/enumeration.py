"""Small random networks, and their bounds from every combination of their rows' vertices."""

from itertools import permutations, product
from math import prod

import numpy as np

from credax.lcn import Network, parse_formula
from credax.lcn.formula import split_atom

_MOST_MEMBERS = 20_000


def interval_vertices(lower, upper):
    found = set()
    for order in permutations(range(len(lower))):
        vertex = lower.copy()
        for value in order:
            vertex[value] += min(upper[value] - lower[value], max(1 - vertex.sum(), 0))
        found.add(tuple(vertex.round(14)))
    return sorted(found)


class Case:
    """Variables V0, V1, ... with the values a, b, ..., and rows of intervals or of vertices."""

    def __init__(self, seed, sizes=(2, 3, 3, 4), count=4, kinds=("intervals", "vertices")):
        rng = np.random.default_rng(seed)
        self.values = {f"V{k}": list("abcde"[: rng.choice(sizes)]) for k in range(count)}
        self.parents, self.vertices, tables, members = {}, {}, {}, 1
        for number, (name, values) in enumerate(self.values.items()):
            earlier = rng.permutation(number)[: rng.integers(1, 3)]
            parents = self.parents[name] = [f"V{k}" for k in earlier]
            kind, rows, ends = rng.choice(kinds), [], []
            for _ in range(prod(len(self.values[parent]) for parent in parents)):
                points = rng.dirichlet(np.ones(len(values)), 3)
                lower, upper = points.min(0), points.max(0)
                row = interval_vertices(lower, upper) if kind == "intervals" else points.tolist()
                # Imprecise rows are spread over the network, and few enough to enumerate.
                if members * len(row) > _MOST_MEMBERS ** ((number + 1) / count):
                    row, lower, upper = [points[0]], points[0], points[0]
                members *= len(row)
                rows.append(row)
                ends.append((lower, upper))
            self.vertices[name] = rows
            tables[name] = (parents, *(zip(*ends, strict=True) if kind == "intervals" else [rows]))
        self.network = Network.from_tables(tables, self.values)

        shape = [len(values) for values in self.values.values()]
        self.worlds = dict(zip(self.values, np.indices(shape).reshape(count, -1), strict=True))
        self.joints = np.ones((1, prod(shape)))
        for name, rows in self.vertices.items():
            row = 0 * self.worlds[name]
            for parent in self.parents[name]:
                row = row * len(self.values[parent]) + self.worlds[parent]
            factors = np.array(list(product(*rows)))[:, row, self.worlds[name]]
            self.joints = (self.joints[:, None] * factors).reshape(-1, prod(shape))

    def truth(self, text):
        if not text:
            return np.ones(self.joints.shape[1], bool)
        formula = parse_formula(text)
        named = {atom: split_atom(atom) for atom in formula.atoms}
        return formula.evaluate(
            {atom: self.worlds[x] == self.values[x].index(v) for atom, (x, v) in named.items()}
        )

    def probability(self, joints, query, given=None):
        return joints @ (self.truth(query) & self.truth(given)) / (joints @ self.truth(given))

    def bounds(self, query, given=None):
        values = self.probability(self.joints, query, given)
        return values.min(), values.max()
