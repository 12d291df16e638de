"""Bounds on queries to Logical Credal Networks."""

from credax.solver.ordering import MAX_WIDTH, TooWide
from credax.solver.queries import bounds, bounds_many
from credax.solver.result import Bounds, Status
from credax.solver.solution import Solution, Solutions
from credax.solver.table_batch import TableBatch, pack_tables, table_bounds
from credax.solver.tables import ALWAYS, NEVER, TableCircuit, Tables, compile_tables, table_width
from credax.solver.traced import compile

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
