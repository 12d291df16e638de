"""The claims that replies make, and the graph of their relations."""

from credax.claims.building import build_graph, candidate_answers
from credax.claims.extraction import extraction_prompts
from credax.claims.features import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.claims.graph import Candidate, Claim, ClaimGraph, Edge, Mention, Reading, Relation

__all__ = [
    "CANDIDATE_FEATURES",
    "CLAIM_FEATURES",
    "Candidate",
    "Claim",
    "ClaimGraph",
    "Edge",
    "Mention",
    "Reading",
    "Relation",
    "build_graph",
    "candidate_answers",
    "extraction_prompts",
]
