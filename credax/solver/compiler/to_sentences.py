"""Conditional tables as the sentences of a network, for people to read or to solve elsewhere."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, Sentence
from credax.lcn.formula import conjunction
from credax.solver.compiler.from_tables import ALWAYS, NEVER, Tables

_FIXED = {NEVER: (0.0, 0.0), ALWAYS: (1.0, 1.0)}


def as_sentences(
    tables: Tables, names: Sequence[tuple[str, bool]], slots: Float[np.ndarray, "2 slots"]
) -> Iterator[Sentence]:
    """A sentence for each row of the first atoms, labelled with the atom's name and the row.

    `names` has, for each of those atoms, a name and the value of the atom that it stands for.
    """

    def literal(atom: int, value: bool) -> Formula:
        name, stands_for = names[atom]
        return Formula.atom(name) if value == stands_for else ~Formula.atom(name)

    for atom, (name, _) in enumerate(names):
        for row, slot in enumerate(tables.rows[atom]):
            parents = enumerate(tables.parents[atom])
            given = [literal(parent, bool(row >> bit & 1)) for bit, parent in parents]
            lower, upper = _FIXED.get(slot) or slots[:, slot].tolist()
            label = f"{name.lower()}{'_' * name[-1].isdigit()}{row}"
            yield Sentence(label, literal(atom, True), conjunction(given), lower, upper)
