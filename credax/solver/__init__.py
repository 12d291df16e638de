"""Bounds on queries to Logical Credal Networks."""

from credax.solver.api import bounds, bounds_many
from credax.solver.compiler.from_tables import (
    ALWAYS,
    NEVER,
    TableCircuit,
    Tables,
    compile_tables,
    table_width,
)
from credax.solver.compiler.treewidth import MAX_WIDTH, TooWide
from credax.solver.inner.table_driver import TableBatch, pack_tables, table_bounds
from credax.solver.inner.traced_driver import compile
from credax.solver.result import Bounds, Status
from credax.solver.solution import Solution, Solutions

__all__ = [
    "ALWAYS",
    "MAX_WIDTH",
    "NEVER",
    "Bounds",
    "Solution",
    "Solutions",
    "Status",
    "TableBatch",
    "TableCircuit",
    "Tables",
    "TooWide",
    "bounds",
    "bounds_many",
    "compile",
    "compile_tables",
    "pack_tables",
    "table_bounds",
    "table_width",
]
