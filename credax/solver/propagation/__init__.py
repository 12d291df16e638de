"""Credal loopy belief propagation: exact on polytrees, and an approximation on loops."""

from credax.solver.propagation.fixed_point import MAX_ITERATIONS as MAX_ITERATIONS
from credax.solver.propagation.graphs import bounds_without as bounds_without
from credax.solver.propagation.graphs import graph_bounds as graph_bounds
from credax.solver.propagation.graphs import pack_graphs as pack_graphs
