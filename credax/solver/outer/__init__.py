"""Proofs about a network: outer bounds, inconsistency and impossible evidence."""

from credax.solver.outer.bracket import TIME_LIMIT, outer_bounds
from credax.solver.outer.conflict import find_conflict, proves_impossible

__all__ = ["TIME_LIMIT", "find_conflict", "outer_bounds", "proves_impossible"]
