"""A network as bounded ratios of masses, and products of two ratios.

A *mass* is the probability of an event inside one cluster. A *ratio* of two masses is a
conditional probability, and each sentence bounds one. The Markov condition says that
P(x, r | pa) = P(x | pa)·P(r | pa): these *products* are all that is not linear.
"""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from itertools import chain

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from credax.lcn import Network, Sentence
from credax.lcn.graph import ancestors, children_of, connected, descendants
from credax.solver.compiler.structure import Numbered, Scope, project
from credax.solver.compiler.variables import FormulaEvent, Gates
from credax.solver.outer import EPSILON
from credax.solver.outer.junction_tree import cluster_tree


class Relevance(Gates):
    """The whole network's parents, with the sentences numbered in `active` (by default all).

    An atom is `constrained` if it lies at or above a cycle, or above a sentence that is not alone
    on one row of a table. `events` has, by position, those of the sentences that say something.
    """

    def __init__(self, network: Network, active: Iterable[int] | None = None) -> None:
        numbered = Numbered(network)
        super().__init__(network, numbered.parents.values())
        self._blocks = numbered.blocks
        self.events: dict[int, FormulaEvent] = {}
        for number in range(len(network.sentences)) if active is None else active:
            sentence = network.sentences[number]
            if (sentence.lower, sentence.upper) != (0, 1):
                self.events[number] = self.event(sentence.formula, sentence.given)
        tied = [event.scope for number, event in self.events.items() if number in numbered.others]
        self.constrained = ancestors(chain(*tied, *numbered.cycles), self.parents)

    def blocks(self, atoms: Collection[int]) -> list[list[int]]:
        """The strongly connected components at or above `atoms`, in topological order."""
        kept = ancestors(atoms, self.parents)
        blocks = self._blocks + [[gate] for gate in self.gates]
        return [block for block in blocks if block[0] in kept]

    def bearing_on(self, asked: Collection[int]) -> list[int]:
        """The atoms that can move the probabilities of `asked`, nearest first."""
        kept = ancestors(asked, self.parents) | self.constrained
        scopes = list(map(self.family, kept))
        scopes += [event.scope for event in self.events.values() if kept.issuperset(event.scope)]
        return connected(asked, scopes)

    def descendants(self) -> list[int]:
        """For each atom, a bit set of the atoms it reaches without passing through a parent."""
        children = children_of(dict(enumerate(self.parents)))
        below, result = [0] * len(children), [0] * len(children)
        for block in reversed(self.blocks(range(len(children)))):
            inside, everything = set(block), 0
            for atom in block:
                for member in (atom, *descendants(atom, self.parents, children, inside)):
                    result[atom] |= 1 << member
                    for child in children[member]:
                        result[atom] |= 0 if child in inside else below[child]
                everything |= result[atom]
            for atom in block:
                below[atom] = everything
        return result


class Relaxation:
    """The sentences and independences that lie wholly among `atoms`, relaxed.

    The first masses are the clusters' cells, and the last cell, `total`, is the sure event.
    Ratio 0 is the goal. `ratios` holds numerators and denominators, `box` lower and upper ends.
    `products` holds the ratio P(x | pa), the ratio P(r | pa) and the mass P(x, r, pa); those in
    `partition` have an r for each world of several atoms. An optimum exists with all `extreme`
    ratios at an end of `box`. `sources` pairs sentences with their ratios.
    """

    def __init__(self, graph: Relevance, atoms: Collection[int], goal: FormulaEvent) -> None:
        atoms = set(atoms)
        events = {k: event for k, event in graph.events.items() if atoms.issuperset(event.scope)}
        scopes = [event.scope for event in events.values()] + [goal.scope] * bool(goal.scope)
        blocks = [[atom for atom in block if atom in atoms] for block in graph.blocks(atoms)]
        self.tree = tree = cluster_tree(graph.parents, list(filter(None, blocks)), scopes)
        self.starts: list[int] = np.cumsum([0, *(1 << len(c.scope) for c in tree)]).tolist()
        self._masses, self.total = self.starts[-1], self.starts[-1] - 1
        self.ruled_out = np.zeros(self._masses, bool)
        self._tables = {tree[k].scope: self.starts[k] for k in reversed(range(len(tree)))}
        self._unions: dict[tuple[Scope, bytes], int] = {}
        self._numbers: dict[tuple[int, int], int] = {}
        self._products: dict[tuple[int, int], tuple[int, bool]] = {}
        self._terms = [np.tile(np.arange(self._masses), (2, 1))]
        self._homes: dict[int, list[int]] = {}
        for number in sorted(range(len(tree)), key=lambda k: len(tree[k].scope)):
            for atom in tree[number].scope:
                self._homes.setdefault(atom, []).append(number)

        self._ratios, self._box = [self._fraction(goal)], [(0.0, 1.0)]
        sentences = graph.network.sentences
        self.sources = [(k, self._bound(event, sentences[k])) for k, event in events.items()]
        for gate, table in graph.gates.items():
            if atoms.issuperset(graph.family(gate)):
                self._rule_out(graph.family(gate), np.flatnonzero(~table.T).tolist())
        extreme = self._impose_markov_condition(graph)

        self.sums, self.equalities = self._matrices()
        self.ratios, self.box = np.array(self._ratios).T, np.array(self._box).T
        self.extreme = np.isin(np.arange(len(self._ratios)), extreme)
        products = [(*pair, *rest) for pair, rest in self._products.items()]
        columns = np.array(products, int).reshape(-1, 4).T
        self.products, self.partition = columns[:3], columns[3] == 1

    def conditional(
        self, masses: np.ndarray, atom: int, scope: Scope
    ) -> Float[np.ndarray, " rows"]:
        """P(atom) in each world over `scope` at a point of the program, or NaN where it has none.

        If no cluster holds all of `scope`, it is conditioned on as much as one does.
        """
        homes = [number for number, cluster in enumerate(self.tree) if atom in cluster.scope]
        if not homes:
            return np.full(1 << len(scope), np.nan)
        home = max(homes, key=lambda number: len(set(scope).intersection(self.tree[number].scope)))
        cluster, cells = self.tree[home].scope, masses[self.starts[home] : self.starts[home + 1]]
        given = tuple(other for other in scope if other in cluster)
        false, true = np.bincount(project(cluster, (*given, atom)), cells.clip(0)).reshape(2, -1)
        rows = true / np.where(false + true > 0, false + true, np.nan)
        return rows[project(scope, given)]

    def pairwise(self) -> "Relaxation":
        """A looser relaxation, without the products that speak of several other atoms at once."""
        looser, keep = copy(self), ~self.partition
        looser.products, looser.partition = self.products[:, keep], self.partition[keep]
        return looser

    def _table(self, scope: Scope) -> Int[np.ndarray, " worlds"]:
        """The mass of each world over `scope`."""
        ordered = tuple(sorted(scope))
        if ordered not in self._tables:
            cells, worlds = self._cells(ordered)
            self._tables[ordered] = self._masses
            self._terms.append(np.stack([self._masses + worlds, cells]))
            self._masses += 1 << len(scope)
        return self._tables[ordered] + project(scope, ordered)

    def _mass(self, scope: Scope, worlds: Sequence[int]) -> int:
        """The mass of a set of worlds. Equal events get one mass, however they are written."""
        truth = np.zeros(1 << len(scope), bool)
        truth[list(worlds)] = True
        for bit in reversed(range(len(scope))):
            false, true = truth.reshape(-1, 2, 1 << bit).swapaxes(0, 1)
            if (false == true).all():
                scope, truth = scope[:bit] + scope[bit + 1 :], true.ravel()
        if truth.sum() == 1:
            return int(self._table(scope)[truth.argmax()])
        ordered = tuple(sorted(scope))
        key = ordered, truth[project(ordered, scope)].tobytes()
        if key not in self._unions:
            self._unions[key] = self._new_mass(scope, np.flatnonzero(truth).tolist())
        return self._unions[key]

    def _fraction(self, event: FormulaEvent) -> tuple[int, int]:
        scope, fails, holds = event
        # A row of the linear program cannot name one mass twice.
        numerator = self._mass(scope, holds) if fails else self._new_mass(scope, holds)
        return numerator, self._mass(scope, [*fails, *holds])

    def _ratio(self, numerator: int, denominator: int) -> int:
        number = self._numbers.setdefault((numerator, denominator), len(self._ratios))
        if number == len(self._ratios):
            self._ratios.append((numerator, denominator))
            self._box.append((0.0, 1.0))
        return number

    def _bound(self, event: FormulaEvent, sentence: Sentence) -> int:
        """Impose a sentence on its event. Returns its ratio."""
        (scope, fails, holds), lower, upper = event, sentence.lower, sentence.upper
        # P(x | pa) and P(¬x | pa) must be one ratio for a sentence on either to reach the products.
        if max(fails, default=-1) > max(holds, default=-1):
            fails, holds = holds, fails
            # Rounded outwards, but 0 and 1 stay exact.
            least = 1 - upper - EPSILON * (0 < upper < 1)
            most = 1 - lower + EPSILON * (0 < lower < 1)
            lower, upper = max(least, 0.0), min(most, 1.0)
        self._rule_out(scope, [*(fails if lower == 1 else ()), *(holds if upper == 0 else ())])
        number = self._ratio(*self._fraction(FormulaEvent(scope, fails, holds)))
        self._box[number] = max(self._box[number][0], lower), min(self._box[number][1], upper)
        if self._box[number][0] > self._box[number][1] + 4 * EPSILON:
            self._rule_out(scope, [*fails, *holds])
        return number

    def _rule_out(self, scope: Scope, worlds: list[int]) -> None:
        if worlds:
            cells, restricted = self._cells(scope)
            self.ruled_out[cells[np.isin(restricted, worlds)]] = True

    def _impose_markov_condition(self, graph: Relevance) -> list[int]:
        """Within each cluster. Returns the ratios of the rows that nothing else constrains."""
        descendants, extreme, seen = graph.descendants(), [], set()
        for cluster in self.tree:
            for atom in cluster.scope:
                parents = graph.parents[atom]
                if atom not in graph.gates and set(parents) <= set(cluster.scope):
                    rest = [a for a in cluster.scope if not descendants[atom] >> a & 1]
                    others = tuple(a for a in rest if a not in parents)
                    if others and (atom, others) not in seen:
                        seen.add((atom, others))
                        found = self._independent(atom, others, parents)
                        extreme += found if atom not in graph.constrained else []
        return extreme

    def _independent(self, atom: int, others: Scope, parents: Scope) -> list[int]:
        """Make `atom` independent of `others` given `parents`. Returns its table's ratios."""
        rows = 1 << len(parents)
        given = self._table(parents).tolist()
        true = self._table((*parents, atom))[rows:].tolist()
        context = self._table((*parents, *others)).tolist()
        joint = self._table((*parents, *others, atom))[len(context) :].tolist()
        table = list(map(self._ratio, true, given))
        # With one other atom, the product for its being false follows from that for true.
        for world in range(rows * (len(others) == 1), len(context)):
            first = table[world % rows]
            if self._box[first] not in ((0, 0), (1, 1)):
                second = self._ratio(context[world], given[world % rows])
                if (second, first) not in self._products:
                    self._products[first, second] = joint[world], len(others) > 1
        return table

    def _new_mass(self, scope: Scope, worlds: Sequence[int]) -> int:
        cells, restricted = self._cells(scope)
        cells = cells[np.isin(restricted, worlds)]
        self._terms.append(np.stack([np.full_like(cells, self._masses), cells]))
        self._masses += 1
        return self._masses - 1

    def _matrices(self) -> tuple[csr_array, csr_array]:
        """Each mass as a sum of cells, and the equalities that also hold it across each link."""
        links = [
            (self._table(shared)[project(self.tree[k].scope, shared)], self.starts[k])
            for number, (_, shared, parent) in enumerate(self.tree[:-1])
            for k in (number, parent)
            if self._home(shared) != k
        ]
        first, terms = self.starts[-1], np.concatenate(self._terms, axis=1)
        sums = csr_array((np.ones(terms.shape[1]), tuple(terms)), (self._masses, first))
        masses, cells = terms[:, first:]
        count = self._masses - first
        rows, columns = [masses - first, np.arange(count)], [cells, first + np.arange(count)]
        for targets, start in {(t.tobytes(), s): (t, s) for t, s in links}.values():
            own = np.unique(targets)
            rows += [count + targets - own[0], count + own - own[0]]
            columns += [start + np.arange(len(targets)), own]
            count += len(own)
        signs = [np.full(len(part), (-1.0) ** k) for k, part in enumerate(rows)]
        entries = np.concatenate(signs), (np.concatenate(rows), np.concatenate(columns))
        return sums, csr_array(entries, (count, self._masses))

    def _home(self, scope: Scope) -> int:
        """The smallest cluster that covers `scope`."""
        if not scope:
            return len(self.tree) - 1
        candidates = min((self._homes[atom] for atom in scope), key=len)
        return next(k for k in candidates if set(scope) <= set(self.tree[k].scope))

    def _cells(self, scope: Scope) -> tuple[Int[np.ndarray, " cells"], Int[np.ndarray, " cells"]]:
        """The cells of a cluster that covers `scope`, and the world over `scope` of each."""
        home = self._home(scope)
        worlds = project(self.tree[home].scope, scope)
        return self.starts[home] + np.arange(len(worlds)), worlds
