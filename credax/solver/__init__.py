"""Bounds on queries to Logical Credal Networks."""

from credax.solver.api import bounds, bounds_many
from credax.solver.assignments import MostProbable, most_probable
from credax.solver.compiled import CompiledQuery, compile
from credax.solver.compiler.from_tables import (
    ALWAYS,
    NEVER,
    TableCircuit,
    Tables,
    compile_tables,
)
from credax.solver.compiler.treewidth import MAX_WIDTH, TooWide
from credax.solver.device.hardware import tracing
from credax.solver.inner.tables import TableBatch, pack_tables, table_bounds
from credax.solver.queries import Settings, read_query
from credax.solver.query_batch import QueryBatch
from credax.solver.reasons import Sensitivity, Witness
from credax.solver.result import Bounds, Status
from credax.solver.solution import Solution, Solutions

__all__ = [
    "ALWAYS",
    "MAX_WIDTH",
    "NEVER",
    "Bounds",
    "CompiledQuery",
    "MostProbable",
    "QueryBatch",
    "Sensitivity",
    "Settings",
    "Solution",
    "Solutions",
    "Status",
    "TableBatch",
    "TableCircuit",
    "Tables",
    "TooWide",
    "Witness",
    "bounds",
    "bounds_many",
    "compile",
    "compile_tables",
    "most_probable",
    "pack_tables",
    "read_query",
    "table_bounds",
    "tracing",
]
