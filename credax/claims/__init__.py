"""The claims that replies make, and the graph of their relations."""

from credax.claims.building import build_graph as build_graph
from credax.claims.building import candidate_answers as candidate_answers
from credax.claims.extraction import extraction_prompts as extraction_prompts
from credax.claims.features import CANDIDATE_FEATURES as CANDIDATE_FEATURES
from credax.claims.features import CLAIM_FEATURES as CLAIM_FEATURES
from credax.claims.graph import Candidate as Candidate
from credax.claims.graph import Claim as Claim
from credax.claims.graph import ClaimGraph as ClaimGraph
from credax.claims.graph import Edge as Edge
from credax.claims.graph import Mention as Mention
from credax.claims.graph import Reading as Reading
from credax.claims.graph import Relation as Relation
