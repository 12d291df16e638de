"""Proofs about a network: outer bounds, inconsistency and impossible evidence.

`vertex_search` bounds table rows, by `sweep`s over `tables` that use `ratios` and `transport`.
`branch_and_bound` heeds every sentence, by the `linear_program` of a `relaxation`.
"""
