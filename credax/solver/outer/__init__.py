"""Proofs about a network: outer bounds, inconsistency and impossible evidence."""

from credax.solver.outer.certify import one_pass, outer_bounds
from credax.solver.outer.conflict import find_conflict, proves_impossible

__all__ = ["find_conflict", "one_pass", "outer_bounds", "proves_impossible"]
