"""Proofs about a network: outer bounds, inconsistency and impossible evidence.

`vertex_search` bounds table rows, by `sweep`s over `tables` that use `ratios` and `transport`.
`branch_and_bound` heeds every sentence, by the `linear_program` of a `relaxation`.
"""

from credax.solver.outer.certify import one_pass, outer_bounds
from credax.solver.outer.conflict import find_conflict, proves_impossible

__all__ = ["find_conflict", "one_pass", "outer_bounds", "proves_impossible"]
