"""Proofs about a network, which `proofs` directs. All their rounding is outwards.

`vertex_search` bounds table rows, by `sweep`s over `tables` that use `ratios` and `transport`.
`branch_and_bound` heeds every sentence, by the `linear_program` of a `relaxation`.
"""

EPSILON = 2.0**-52  # The relative spacing of float64.
