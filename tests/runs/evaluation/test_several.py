import csv
import io
import json

import pytest

import credax
from credax.plumbing.statistics import paired_accuracy_interval
from credax.runs.evaluation.evaluating import compare
from tests.runs.fakes import invoke, sums

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The first gets all of 12 sums right. The second has 10 in reverse, and only 2 right."""
    first, second = sums(12, recorded=True), sums(10, recorded=True)[::-1]
    for question in second[:8]:
        question["candidates"] = question["candidates"][2:]
    return [
        credax.run(questions, out=tmp_path_factory.mktemp("run"), progress=False).path
        for questions in (first, second)
    ]


def test_runs_meet_by_question_and_differ_with_a_paired_interval(runs):
    found, _ = compare({path.name: credax.open_run(path) for path in runs})
    right = found["figures"]["right"]
    assert (found["questions"], right["first"], right["second"]) == (10, 1, 0.2)
    assert (right["low"], right["high"]) == paired_accuracy_interval([1] * 10, [0] * 8 + [1] * 2)[
        1:
    ]
    assert found["figures"]["replies"]["difference"] == pytest.approx(1.6)


def test_the_command_prints_each_format(runs, monkeypatch, capsys):
    def printed(*arguments):
        code, out, _ = invoke(monkeypatch, capsys, "eval", *arguments)
        assert code == 0
        return out

    assert "80.0 points ahead of run" in printed(*runs, "--format", "markdown")
    assert json.loads(printed(*runs, "--json"))["figures"]["right"]["second"] == 0.2
    assert r"majority vote & 100.0 $\pm$ 0.0" in printed(runs[0], "--format", "latex")
    rows = csv.DictReader(io.StringIO(printed(runs[1], "--format", "csv")))
    assert next(float(row["right %"]) for row in rows if row["row"] == "credax") == 20


def test_any_number_of_runs_meet_in_one_table_by_group_with_or_without_gold(runs):
    def question(id, group, gold):
        return {"id": id, "question": id, "group": group, "gold": gold, "candidates": {"x": "1"}}

    graded = credax.run([question("q0", "up", 1), question("q1", "down", 2)])
    bare = credax.run([question("q0", None, None)])
    figures, (table, facts) = compare({"a": credax.open_run(runs[1]), "b": graded, "c": bare})
    assert table.header[1:] == ["a", "b", "b: down", "b: up", "c"]
    rows = {name: list(map(str, cells)) for name, *cells in table.rows}
    assert rows["majority vote"] == ["20.0", "50.0", "0.0", "100.0", ""]
    assert [bool(cell) for cell in rows["credax, estimated"]] == [False] * 4 + [True]
    assert "c: The estimates rest on the agents' agreement alone" in str(facts.rows)
    assert list(figures["runs"]) == ["a", "b", "c"] and "figures" not in figures
