"""Proofs about a network: outer bounds, inconsistency and impossible evidence."""

from credax.solver.outer.certify import outer_bounds
from credax.solver.outer.conflict import find_conflict, proves_impossible

__all__ = ["find_conflict", "outer_bounds", "proves_impossible"]
