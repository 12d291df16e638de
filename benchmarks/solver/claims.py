"""How often the search on claim graphs stops short, by its number of starts."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import table
from credax.inputs import read_questions
from credax.runs.chain import read_case
from credax.selection import Calibration, Options
from credax.selection.intervals import as_vector, intervals
from credax.selection.network.method import AnswerBounds, prepare
from credax.solver import pack_tables, table_bounds
from credax.solver.compiled import EFFORT
from credax.solver.inner.solve import Effort

_EFFORTS = {"256 starts": Effort(256, 256), "one start": Effort(1, 1), "default": EFFORT}


def report(pools: Sequence[Path], count: int) -> None:
    table.header(
        "Claim graphs under the default calibration, against 256 starts.",
        *("Pool", "Search", "Bounds", "Over 1e-4 short", "Over 1e-3", "Most", "CPU ms a question"),
    )
    calibration = Calibration.default()
    for pool in pools:
        questions = list(read_questions(pool))
        cases = map(read_case, questions[:: max(len(questions) // count, 1)][:count])
        prepared = prepare([case for case in cases if case.graph.answers], calibration, Options())
        solved = [question for question in prepared if question.circuit]
        layout = AnswerBounds(solved, calibration)
        ends = intervals(as_vector(calibration), layout.inputs).slots
        best = None
        for name, effort in _EFFORTS.items():
            batch = pack_tables([each.circuit for each in solved], layout.first_slot, effort)
            start = time.process_time()
            found = table_bounds(batch, *ends)
            seconds = time.process_time() - start
            outwards = np.concatenate([-found.lower, found.upper])
            if best is None:
                best = outwards
                continue
            short = best - outwards
            counts = ((short > limit).sum() for limit in (1e-4, 1e-3))
            cost = 1e3 * seconds / len(solved)
            table.row(
                pool.name.partition(".")[0], name, short.size, *counts, float(short.max()), cost
            )
