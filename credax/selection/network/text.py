"""A question's claim graph as `.lcn` text, under either semantics."""

from itertools import combinations

import numpy as np
from jaxtyping import Array, Float

from credax.claims.graph import ClaimGraph
from credax.selection.encoding import Evidence
from credax.solver.compiler.from_noisy_or import as_tables
from credax.solver.compiler.from_tables import ALWAYS, NEVER

_NONE = "None"


def node_names(graph: ClaimGraph) -> list[str]:
    """C1, C2, … for the claims, then A1, A2, … for the answers."""
    claims = [f"C{number}" for number in range(1, len(graph.claims) + 1)]
    return claims + answer_names(graph)


def answer_names(graph: ClaimGraph) -> list[str]:
    return [f"A{number}" for number in range(1, len(graph.answers) + 1)]


def condition(evidence: Evidence) -> str | None:
    """The formula under which a noisy-OR network is read: at most one answer holds, or just one."""
    exhaustive = evidence.wiring.graph.exhaustive
    outcomes = answer_names(evidence.graph) + [_NONE] * exhaustive
    parts = [f"!({first} and {second})" for first, second in combinations(outcomes, 2)]
    if exhaustive:
        parts.append(f"({' or '.join(outcomes)})")
    return " and ".join(parts) or None


def _text(graph: ClaimGraph, remark: str, sentences: list[tuple[float, str, float]]) -> str:
    meanings = [claim.text for claim in graph.claims] + [
        f"the answer is {a}" for a in graph.answers
    ]
    # repr() keeps a model's line breaks from ending the comment.
    lines = [f"# {name}: {text!r}" for name, text in zip(node_names(graph), meanings, strict=True)]
    lines.append(f"# {remark}")
    lines += [
        f"s{number}: {lower:.6f} <= P({statement}) <= {upper:.6f}"
        for number, (lower, statement, upper) in enumerate(sentences, 1)
    ]
    return "\n".join(lines) + "\n"


def noisy_or_text(evidence: Evidence, slots: Float[np.ndarray, "2 slots"]) -> str:
    """The network that the solver bounds, with a helper atom H per edge."""
    tables, literals = as_tables(evidence.wiring.graph)
    atoms = {atom: (f"H{atom + 1}", True) for atom in range(len(tables.rows))}
    names = node_names(evidence.graph) + [_NONE] * evidence.wiring.graph.exhaustive
    for (atom, holds), name in zip(literals, names, strict=True):
        atoms[atom] = name, holds

    def literal(atom: int, value: bool) -> str:
        name, holds = atoms[atom]
        return name if value == holds else f"!{name}"

    sentences = []
    for atom in range(literals[-1].atom + 1):
        for row, slot in enumerate(tables.rows[atom]):
            given = [literal(p, bool(row >> bit & 1)) for bit, p in enumerate(tables.parents[atom])]
            fixed = {NEVER: (0.0, 0.0), ALWAYS: (1.0, 1.0)}
            lower, upper = fixed[slot] if slot in fixed else slots[:, slot]
            statement = " | ".join(filter(None, [literal(atom, True), " and ".join(given)]))
            sentences.append((lower, statement, upper))
    formula = condition(evidence)
    remark = f'Solve with --given "{formula}".' if formula else "Solve with no evidence."
    return _text(evidence.graph, remark, sentences)


def pairwise_text(
    graph: ClaimGraph,
    candidates: Float[Array | np.ndarray, "2 candidates"],
    claims: Float[Array | np.ndarray, "2 claims"],
) -> str:
    """A prior per claim and one conditional sentence per edge, each scored on its own.

    A claim bears on an answer with the mean interval of the candidates that join the two. A
    candidate's last claim speaks against the rival answers in the same measure.
    """
    names = node_names(graph)
    answers = dict(zip(graph.answers, answer_names(graph), strict=True))
    sentences = [(lower, names[claim], upper) for claim, (lower, upper) in enumerate(claims.T)]
    for source, target, relation in graph.edges:
        sign, judged = ("!", source) if relation == "contradict" else ("", target)
        lower, upper = claims[:, judged]
        sentences.append((lower, f"{sign}{names[target]} | {names[source]}", upper))

    backers: dict[str, list[int]] = {}
    answered = [
        (i, r, answers[r.answer]) for i, r in enumerate(graph.readings) if r.answer is not None
    ]
    for index, reading, answer in answered:
        for mention in reading.mentions:
            backers.setdefault(f"{answer} | {names[mention.claim]}", []).append(index)
    for index, reading, _ in answered:
        for rival in answers.values():
            if (edge := f"{rival} | {names[reading.mentions[-1].claim]}") not in backers:
                backers.setdefault(f"!{edge}", []).append(index)
    for statement, indices in backers.items():
        lower, upper = candidates[:, indices].mean(axis=1)
        sentences.append((lower, statement, upper))
    return _text(graph, "Pairwise semantics: solve with no evidence.", sentences)
