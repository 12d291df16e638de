"""Credal loopy belief propagation: exact on polytrees, and an approximation on loops."""

from credax.solver.propagation.batch import GraphBatch, graph_bounds, pack_graphs
from credax.solver.propagation.fixed_point import MAX_ITERATIONS
from credax.solver.propagation.networks import (
    compile_propagation,
    propagate,
    refuse_unless_propagated,
)
from credax.solver.propagation.removal import bounds_without

__all__ = [
    "MAX_ITERATIONS",
    "GraphBatch",
    "bounds_without",
    "compile_propagation",
    "graph_bounds",
    "pack_graphs",
    "propagate",
    "refuse_unless_propagated",
]
