import re

from benchmarks import accelerator


def test_the_benchmark_checks_and_measures_at_a_tiny_size(capsys):
    assert accelerator.main(["--size", "tiny"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("  ok\n") == len(accelerator.TOLERANCES)
    assert re.search(r"bfloat16 +[1-9]\S+  ok", printed), "bfloat16 must differ a little"
    for work in ("Solver", "Scoring", "Decoding"):
        assert re.search(rf"^{work} +[\d,]+ (queries|tokens)", printed, re.MULTILINE)
    assert "Peak memory" in printed
