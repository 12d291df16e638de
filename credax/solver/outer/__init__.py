"""Proofs about a network, which `proofs` directs. All their rounding is outwards.

`vertex_search` bounds table rows, by `sweep`s that use the `ratios` of messages.
`branch_and_bound` heeds every sentence, by the linear programs of a `relaxation`.
"""

EPSILON = 2.0**-52  # The relative spacing of float64.
