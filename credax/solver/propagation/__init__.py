"""Credal loopy belief propagation: exact on polytrees, and an approximation on loops."""

from credax.solver.propagation.batch import graph_bounds as graph_bounds
from credax.solver.propagation.batch import pack_graphs as pack_graphs
from credax.solver.propagation.fixed_point import MAX_ITERATIONS as MAX_ITERATIONS
from credax.solver.propagation.networks import compile_propagation as compile_propagation
from credax.solver.propagation.networks import propagate as propagate
from credax.solver.propagation.networks import refuse_unless_propagated as refuse_unless_propagated
from credax.solver.propagation.removal import bounds_without as bounds_without
