"""Bounds on queries to Logical Credal Networks."""

from credax.solver.ordering import MAX_WIDTH, TooWide
from credax.solver.result import Bounds, Status
from credax.solver.table_batch import TableBatch, pack_tables, table_bounds
from credax.solver.tables import ALWAYS, NEVER, TableCircuit, Tables, compile_tables, table_width

__all__ = [
    "ALWAYS",
    "MAX_WIDTH",
    "NEVER",
    "Bounds",
    "Status",
    "TableBatch",
    "TableCircuit",
    "Tables",
    "TooWide",
    "compile_tables",
    "pack_tables",
    "table_bounds",
    "table_width",
]
