"""Random networks, and checks by enumeration that share no code with the solver."""

import itertools

import numpy as np

from credax.lcn import parse, parse_formula


def probability(network, joint, query, given=None):
    seen = parse_formula(given).truth(network.atoms) if given else np.ones(len(joint), bool)
    return joint[seen & parse_formula(query).truth(network.atoms)].sum() / joint[seen].sum()


def residual(network, joint):
    """The largest violation of a sentence or of the Markov condition, as probability mass."""
    worst = abs(joint.sum() - 1)
    for sentence in network.sentences:
        given = sentence.given.truth(network.atoms) if sentence.given else np.ones(len(joint), bool)
        both, mass = joint[given & sentence.formula.truth(network.atoms)].sum(), joint[given].sum()
        worst = max(worst, sentence.lower * mass - both, both - sentence.upper * mass)
    worlds = np.arange(len(joint))
    for atom, others, parents in network.independences():
        bits = [network.atoms.index(name) for name in (*parents, *others, atom)]
        index = sum((worlds >> bit & 1) << k for k, bit in enumerate(bits))
        table = np.bincount(index, joint).reshape(2, -1, 2 ** len(parents))
        theta = table[1].sum(0) / np.maximum(table.sum((0, 1)), 1e-300)
        worst = max(worst, np.abs(table[1] - theta * table.sum(0)).max())
    return worst


def wrapped(rng, atoms=5):
    """An acyclic network whose intervals surround a hidden member, and that member."""
    events = []
    for child in range(atoms):
        parents = rng.permutation(child)[: rng.integers(1, 3)]
        events += [f"x{child} | {sign}x{parent}" for parent in parents for sign in ("", "!")]
        events += [f"x{child}"] if child == 0 or rng.random() < 0.4 else []
    network = parse("\n".join(f"P({event}) <= 1" for event in events))
    joint = np.ones(2**atoms)
    for atom, parents in network.parents.items():
        for signs in itertools.product(["", "!"], repeat=len(parents)):
            literals = [f"({atom} or !{atom})", *map(str.__add__, signs, parents)]
            row = parse_formula(" and ".join(literals)).truth(network.atoms)
            theta = rng.uniform(0.1, 0.9)
            joint[row] *= np.where(parse_formula(atom).truth(network.atoms), theta, 1 - theta)[row]
    centres = np.array([probability(network, joint, *event.split(" | ")) for event in events])
    margins = rng.uniform(0.01, 0.09, (2, len(events)))
    return network.with_bounds(centres - margins[0], centres + margins[1]), joint


def chain(atoms, stay=(0.8, 0.9), rise=(0.1, 0.2)):
    lines = ["0.3 <= P(x0) <= 0.6"]
    for i in range(1, atoms):
        lines.append(f"{stay[0]} <= P(x{i} | x{i - 1}) <= {stay[1]}")
        lines.append(f"{rise[0]} <= P(x{i} | !x{i - 1}) <= {rise[1]}")
    return parse("\n".join(lines))


def launches(caplog, solve):
    """The result of `solve`, and the search, platform, type, problems and steps of each launch."""
    caplog.clear()
    with caplog.at_level("DEBUG", "credax.solver"):
        found = solve()
    return found, [each.args for each in caplog.records if each.name.startswith("credax.solver")]
