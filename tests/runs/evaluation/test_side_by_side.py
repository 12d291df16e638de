import csv
import io
import json

import pytest

import credax
from credax.plumbing.statistics import paired_accuracy_interval
from credax.runs.evaluation.side_by_side import side_by_side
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
    with pytest.warns(credax.CredaxWarning, match="only the 10 that they share"):
        found = side_by_side(*runs)
    right = found.figures["right"]
    assert (right.first, right.second, found.only_first, found.only_second) == (1, 0.2, 8, 0)
    assert (right.low, right.high) == paired_accuracy_interval([1] * 10, [0] * 8 + [1] * 2)[1:]
    assert found.figures["replies"].difference == pytest.approx(1.6)


def test_the_command_prints_each_format(runs, monkeypatch, capsys):
    def printed(*arguments):
        code, out, _ = invoke(monkeypatch, capsys, "eval", *arguments)
        assert code == 0
        return out

    assert "80.0 points ahead of the second, which is more than noise" in printed(
        *runs, "--format", "markdown"
    )
    assert json.loads(printed(*runs, "--json"))["figures"]["right"]["second"] == 0.2
    assert r"majority vote & 100.0 $\pm$ 0.0" in printed(runs[0], "--format", "latex")
    rows = csv.DictReader(io.StringIO(printed(runs[1], "--format", "csv")))
    assert next(float(row["right %"]) for row in rows if row["row"] == "credax") == 20


def test_runs_of_other_questions_under_the_same_ids_are_refused(runs):
    other = credax.run([{"id": "q0", "question": "Other?", "gold": 1, "candidates": ["1"]}])
    with pytest.raises(credax.CredaxError, match="share no question"):
        side_by_side(runs[0], other)
