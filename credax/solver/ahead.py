"""Compiling, before they are needed, the programs that claim graphs use."""

from functools import cache

import numpy as np

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.inner.table_driver import compile_buckets


@cache
def compile_ahead() -> None:
    """Spend some seconds now, once, so that no question of a usual size waits for XLA later."""
    from credax.solver.propagation import bounds_without, graph_bounds, pack_graphs, removal

    compile_buckets()
    edge = np.zeros(1, int)
    for nodes in (removal.SMALL_SHEET - 1, removal.USUAL_SHEET - 1):
        graph = NoisyOr(nodes, answers=1, source=edge, target=edge + 1, inhibits=edge > 0)
        ends = np.full((2, graph.slots), 0.5, np.float32)
        bounds_without(graph, ends, edge)
    graph_bounds(pack_graphs([graph], [0]), *ends)
