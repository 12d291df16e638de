"""Synthetic questions whose scores, and the calibration behind their labels, are known."""

from dataclasses import replace

import numpy as np

from credax.claims import Candidate, build_graph
from credax.claims.graph import Claim, ClaimGraph, Mention, Reading
from credax.lm import TokenScores
from credax.selection import Calibration, Case
from credax.selection.calibration.parts import Doubt, Sigmoid, Standard

APPLES = "Ana buys 3 bags of 4 apples, then 2 more apples. How many apples does she have?"
RIGHT = "The bags hold 3 * 4 = 12 apples. With the others, 12 + 2 = 14. The answer is 14."
WRONG = "She has 3 + 4 + 2 = 9 apples. The answer is 9."


def text_case(*texts, id="apples"):
    candidates = [Candidate(f"agent{index}", text) for index, text in enumerate(texts)]
    return Case(id, APPLES, build_graph(APPLES, None, candidates), candidates=tuple(candidates))


def scored_case(id, scores):
    """Candidate c answers `c` with one claim. `scores[j, c]` holds judge j's score of the
    candidate, then of its claim."""
    count = scores.shape[1]
    graph = ClaimGraph(
        tuple(
            Reading(f"agent{c}", 0, "ab", str(c), "bare", (Mention(c, 0, 1),), {}, {})
            for c in range(count)
        ),
        tuple(Claim("a", None, {}, {}) for _ in range(count)),
        (),
        tuple(map(str, range(count))),
    )
    tokens = {
        f"judge{j}": [
            TokenScores.of("ab", [claim, 2 * whole - claim], [(0, 1), (1, 2)])
            for whole, claim in views
        ]
        for j, views in enumerate(scores)
    }
    candidates = tuple(Candidate(reading.agent, reading.text) for reading in graph.readings)
    return Case(str(id), f"question {id}", graph, tokens, candidates)


def planted(slopes, bias=0.0, beta=0.0):
    """A calibration for standard normal scores, with no doubt and all but certain claims."""
    prior = Calibration.default()
    named = {f"scorer:judge{j}": slope for j, slope in enumerate(slopes)}
    standards = tuple(sorted([*prior.claim.standards, *(Standard(key, 0.0, 1.0) for key in named)]))
    agents = [f"reliability.agent{number}" for number in range(8)]
    return replace(
        prior,
        beta=beta,
        candidate=Sigmoid(bias, prior.candidate.slopes | named, {}, standards),
        claim=Sigmoid(4.0, prior.claim.slopes | dict.fromkeys(named, 0.0), {}, standards),
        none=Sigmoid(0.0, {}, {}),
        doubt=Doubt.of(agents, np.zeros((8, 8))),
        tail=0.0,
    )


def random_cases(count, candidates, seed):
    scores = np.random.default_rng(seed).normal(size=(count, 2, candidates, 2))
    return [scored_case(index, each) for index, each in enumerate(scores)]
