"""A claim graph as a noisy-OR network, and where each of its strengths comes from."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.claims.graph import Claim, ClaimGraph, Edge, Mention
from credax.selection.calibration.parameters import STRENGTHS
from credax.solver.compiler.from_tables import NoisyOr

CONSTANT, CANDIDATE, CLAIM, NONE = range(4)


@dataclass(frozen=True, eq=False)
class Wiring:
    """A noisy-OR graph whose slots are filled by terms.

    Term t gives `slot[t]` the chance `1 - (1 - p) ** share[t]` to fire, where p is item `item[t]`
    among the constants, candidates or claims, or "none of these", as `kind[t]` says. Terms on one
    slot fire independently, so candidates that share a claim and an answer share an edge and lose
    no vote.
    """

    graph: NoisyOr
    relations: tuple[str, ...]
    slot: Int[np.ndarray, " terms"]
    kind: Int[np.ndarray, " terms"]
    item: Int[np.ndarray, " terms"]
    share: Float[np.ndarray, " terms"]

    def keeping(self, kept: Bool[np.ndarray, " edges"]) -> "Wiring":
        """The wiring without the other edges."""
        slots = np.concatenate([np.ones(self.graph.nodes, bool), kept])
        terms = slots[self.slot]
        return Wiring(
            self.graph.keeping(kept),
            tuple(relation for relation, keep in zip(self.relations, kept, strict=True) if keep),
            (np.cumsum(slots) - 1)[self.slot[terms]],
            self.kind[terms],
            self.item[terms],
            self.share[terms],
        )


def wire(graph: ClaimGraph) -> Wiring:
    """Claims come first, then the answers and "none of these".

    Every reading with an answer must make a claim.
    """
    node = {answer: index for index, answer in enumerate(graph.answers, len(graph.claims))}
    readings = tuple(
        (index, node[reading.answer], tuple(mention.claim for mention in reading.mentions))
        for index, reading in enumerate(graph.readings)
        if reading.answer is not None
    )
    return _wire(len(graph.claims), len(graph.answers), tuple(graph.arrows()), readings)


@lru_cache(maxsize=512)
def _wire(claims: int, answers: int, edges: tuple[Edge, ...], readings: tuple) -> Wiring:
    """Cached, as most questions with short replies have one of a few structures."""
    nodes = claims + answers + 1
    terms = [(claim, CLAIM, claim, 1.0) for claim in range(claims)]
    terms += [(claims + k, CONSTANT, STRENGTHS.index("leak"), 1.0) for k in range(answers)]
    terms.append((nodes - 1, NONE, 0, 1.0))
    slots: dict[tuple[int, int], int] = {}
    relations: list[str] = []

    def slot(source: int, target: int, relation: str) -> int:
        if (source, target) not in slots:
            slots[source, target] = nodes + len(relations)
            relations.append(relation)
        return slots[source, target]

    for source, target, relation in edges:
        if source < target and (source, target) not in slots:
            terms.append((slot(source, target, relation), CONSTANT, STRENGTHS.index(relation), 1.0))
    for index, answer, made in readings:
        for claim in made:
            terms.append((slot(claim, answer, "support"), CANDIDATE, index, 1 / len(made)))
    sources, targets = np.array(list(slots), np.int32).reshape(-1, 2).T
    inhibits = np.array([relation == "contradict" for relation in relations], bool)
    term_slot, kind, item, shares = map(np.array, zip(*terms, strict=True))
    network = NoisyOr(nodes, answers + 1, sources, targets, inhibits)
    return Wiring(network, tuple(relations), term_slot, kind, item, shares)


def with_stand_ins(graph: ClaimGraph) -> ClaimGraph:
    """Give every reading that has an answer but no claim one claim: its whole text."""
    claims, readings = list(graph.claims), []
    for reading in graph.readings:
        if reading.answer is not None and not reading.mentions:
            whole = Mention(len(claims), 0, len(reading.text))
            claims.append(Claim(reading.text, None, reading.agreement, {"stand_in": 1.0}))
            reading = replace(reading, mentions=(whole,))
        readings.append(reading)
    return replace(graph, claims=tuple(claims), readings=tuple(readings))


def final_steps(graph: ClaimGraph, steps: int) -> ClaimGraph:
    """Keep each reading's last `steps` claims, and the relations among those that remain."""
    tails = [r.mentions[max(0, len(r.mentions) - steps) :] for r in graph.readings]
    kept = sorted({mention.claim for tail in tails for mention in tail})
    index = {old: new for new, old in enumerate(kept)}
    return replace(
        graph,
        claims=tuple(graph.claims[old] for old in kept),
        readings=tuple(
            replace(reading, mentions=tuple(m._replace(claim=index[m.claim]) for m in tail))
            for reading, tail in zip(graph.readings, tails, strict=True)
        ),
        edges=tuple(
            Edge(index[source], index[target], relation)
            for source, target, relation in graph.edges
            if source in index and target in index
        ),
    )
