"""Random networks built around a known member, by enumeration and with no solver code."""

from itertools import product

import numpy as np

from credax.lcn import parse, parse_formula

NAN = (np.nan, np.nan)


def formula(rng, atoms):
    literals = [rng.choice(["", "!"]) + atom for atom in atoms]
    text = literals[0]
    for literal in literals[1:]:
        text = f"({text} {rng.choice(['and', 'or', 'xor', 'nand'])} {literal})"
    return text


def conditional(network, joint, query, given=None):
    weights = joint * parse_formula(given).truth(network.atoms) if given else joint
    total = weights.sum(-1)
    return weights @ parse_formula(query).truth(network.atoms) / np.where(total, total, np.nan)


def bayesian_joint(network, parents, tables):
    """The joint of conditional tables, whose leading axes may list several of them."""
    worlds = {atom: parse_formula(atom).truth(network.atoms) for atom in network.atoms}
    joint = 1.0
    for atom, table in tables.items():
        row = sum((worlds[p] << k for k, p in enumerate(parents[atom])), 0 * worlds[atom])
        joint = joint * np.where(worlds[atom], table[..., row], 1 - table[..., row])
    return joint


def around_a_member(rng, size, cyclic):
    """A network with long formulas and certain sentences, and a distribution that belongs to it."""
    atoms, events = [f"x{k}" for k in range(size)], []
    for k, atom in enumerate(atoms):
        pool = [other for other in (atoms if cyclic else atoms[:k]) if other != atom]
        for _ in range(2):
            given = rng.sample(pool, min(len(pool), rng.randint(0, 2)))
            events.append((formula(rng, [atom]), formula(rng, given) if given else None, ""))
    events.append((formula(rng, rng.sample(atoms, rng.randint(2, size))), None, "; False"))
    if cyclic:
        events.append((formula(rng, rng.sample(atoms, 2)), None, ""))
    lines = [f"P({f}{f' | {g}' if g else ''}) <= 1 {flag}" for f, g, flag in events]
    network = parse("\n".join(f"s{k}: 0 <= {line}" for k, line in enumerate(lines)))
    # Independent atoms meet every Markov condition.
    parents = dict.fromkeys(atoms, ()) if cyclic else network.parents
    values = [0, 1, *(rng.random() for _ in range(12))]
    tables = {x: np.array(rng.choices(values, k=1 << len(parents[x]))) for x in atoms}
    joint = bayesian_joint(network, parents, tables)
    centres = np.array([conditional(network, joint, f, g) for f, g, _ in events])
    centres = np.where(np.isnan(centres), 0.5, centres).round(13)
    below, above = np.array([rng.choices([1e-12, 0.02, 0.2], k=len(events)) for _ in range(2)])
    certain = np.isin(centres, (0, 1))
    ends = (centres - below * ~certain).clip(0, 1), (centres + above * ~certain).clip(0, 1)
    return network.with_bounds(*ends), joint


def credal_network(rng, size, wide=9):
    """Whole tables with `wide` interval rows, and the joint at every vertex."""
    parents = {f"x{k}": [f"x{j}" for j in rng.sample(range(k), min(k, 2))] for k in range(size)}
    rows = [(atom, row) for atom in parents for row in range(1 << len(parents[atom]))]
    widened, ends, lines = rng.sample(rows, wide), [], []
    for atom, row in rows:
        low = round(rng.uniform(0.02, 0.6), 3)
        ends.append((low, round(low + 0.35, 3)) if (atom, row) in widened else (low,))
        literals = [("" if row >> k & 1 else "!") + p for k, p in enumerate(parents[atom])]
        event = f"{atom} | {' and '.join(literals)}" if literals else atom
        lines.append(f"s{len(lines)}: {ends[-1][0]} <= P({event}) <= {ends[-1][-1]}")
    network, vertices = parse("\n".join(lines)), np.array(list(product(*ends)))
    tables = {x: vertices[:, [atom == x for atom, _ in rows]] for x in parents}
    return network, bayesian_joint(network, parents, tables)
