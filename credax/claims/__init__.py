"""Final answers, claims and their relations, read from the text of replies."""

from credax.answers.reading import extract_answer, normalise_gold
from credax.answers.replies.cleaning import clean_text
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
    "clean_text",
    "extract_answer",
    "extraction_prompts",
    "normalise_gold",
]
