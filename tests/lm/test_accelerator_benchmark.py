import os
import re

import credax
from benchmarks import accelerator, accelerator_solver

SOLVER = (
    "Claim graphs",
    "Loopy networks",
    "Constrained networks",
    "Faint evidence",
    "A step of the fit",
)


def test_the_benchmark_checks_and_measures_at_a_tiny_size(capsys, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert accelerator.main(["--size", "tiny"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("  ok") == len(accelerator.TOLERANCES) + len(SOLVER)
    assert re.search(r"bfloat16 +[1-9]\S+  ok", printed), "bfloat16 must differ a little"
    for work in SOLVER:
        dtype = "float64" if work == "Faint evidence" else "float32"
        assert re.search(rf"{work} .* ok .*[1-9]\d* on cpu in {dtype}", printed)
    for work in (*SOLVER, "Scoring", "Decoding"):
        assert re.search(rf"^{work} +[\d,]+ (queries|questions|tokens)", printed, re.MULTILINE)
    assert "Peak memory" in printed


def test_work_that_stays_on_the_host_shows_no_kernel():
    chain = credax.parse(".2 <= P(a) <= .4 \n .6 <= P(b | a) <= .7 \n .1 <= P(b | !a) <= .2")
    _, places = accelerator_solver.watched(credax.bounds_many, [(chain, "a", "b")])
    assert ("cpu", "float32") not in places
