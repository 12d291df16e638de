"""Bounds on queries to Logical Credal Networks."""

from credax.solver.api import QueryBatch as QueryBatch
from credax.solver.api import bounds as bounds
from credax.solver.api import bounds_many as bounds_many
from credax.solver.assignments import MostProbable as MostProbable
from credax.solver.assignments import most_probable as most_probable
from credax.solver.compiled import CompiledQuery as CompiledQuery
from credax.solver.compiled import TableBatch as TableBatch
from credax.solver.compiled import compile as compile
from credax.solver.compiled import pack_tables as pack_tables
from credax.solver.compiled import table_bounds as table_bounds
from credax.solver.compiler.elimination import MAX_WIDTH as MAX_WIDTH
from credax.solver.compiler.elimination import TooWide as TooWide
from credax.solver.compiler.from_tables import ALWAYS as ALWAYS
from credax.solver.compiler.from_tables import NEVER as NEVER
from credax.solver.compiler.from_tables import Tables as Tables
from credax.solver.compiler.from_tables import compile_tables as compile_tables
from credax.solver.device.launch import tracing as tracing
from credax.solver.job import Settings as Settings
from credax.solver.result import Bounds as Bounds
from credax.solver.result import Sensitivity as Sensitivity
from credax.solver.result import Solution as Solution
from credax.solver.result import Solutions as Solutions
from credax.solver.result import Status as Status
from credax.solver.result import Witness as Witness
