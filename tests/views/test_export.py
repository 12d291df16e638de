import csv
from pathlib import Path

import openpyxl
import pytest
from pyarrow import parquet

import credax
from credax.views import write_decisions
from tests.runs.fakes import invoke

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")

FORMULA = '=1+1&"é"\n\x1b The answer is -5.'
LONG = "🙂" * 20_000 + "\nThe answer is (B)."


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    replies = {"ann": "The answer is 4.", "@bob": FORMULA, "cat": "The answer is -5."}
    questions = [
        {"id": "007", "question": "<r><t>x</t></r>", "gold": -5, "candidates": replies},
        {"id": "+2", "question": "{=1}", "choices": ["x", " =y"], "candidates": {"ann": LONG}},
        {"id": "none", "question": "Anything?", "gold": 1, "candidates": {"ann": "I cannot say."}},
    ]
    folder = tmp_path_factory.mktemp("exported")
    return credax.run(questions, out=folder, calibration=credax.Calibration.default())


def test_parquet_has_the_pick_and_a_reply_that_gives_it(run, tmp_path):
    picked, option, silent = parquet.read_table(
        write_decisions(run, tmp_path / "a.parquet")
    ).to_pylist()
    assert (picked["answer"], picked["agent"], picked["reply"]) == ("-5", "@bob", FORMULA)
    assert (picked["votes"], picked["used"], picked["correct"]) == (2, 3, True)
    assert (picked["lower"], picked["upper"]) == (run["007"].lower, run["007"].upper)
    assert (option["answer"], option["option"], option["correct"]) == ("B", "=y", None)
    assert (silent["lower"], silent["reasons"], silent["correct"]) == (None, "no_answer", False)


def test_csv_starts_no_cell_with_a_formula(run, tmp_path, monkeypatch, capsys):
    path = tmp_path / "new" / "a.CSV"
    assert invoke(monkeypatch, capsys, "export", run.path, "--out", path)[:2] == (0, f"{path}\n")
    with path.open(encoding="utf-8-sig", newline="") as file:
        picked, option, _ = csv.DictReader(file)
    assert (picked["answer"], picked["agent"], option["id"]) == ("-5", "'@bob", "'+2")
    assert picked["reply"] == "'" + FORMULA.replace("\x1b", "\ufffd")
    assert option["reply"] == LONG


def test_a_workbook_holds_texts_as_texts_and_says_what_it_cut(run, tmp_path):
    with pytest.warns(credax.CredaxWarning, match="the middle of 1 text"):
        sheet = openpyxl.load_workbook(write_decisions(run, tmp_path / "a.xlsx")).active
    assert not [cell for row in sheet.rows for cell in row if cell.data_type == "f"]
    header, *rows = sheet.values
    picked, option, _ = (dict(zip(header, row, strict=True)) for row in rows)
    assert (picked["id"], picked["question"], picked["correct"]) == ("007", "<r><t>x</t></r>", True)
    assert picked["reply"].startswith("=1+1") and picked["lower"] == run["007"].lower
    assert option["reply"].endswith("(B).") and len(option["reply"].encode("utf-16-le")) <= 65_534


def test_a_folder_of_the_first_release_names_its_chosen_replies(tmp_path):
    folder = Path(__file__).parents[1] / "runs" / "fixtures" / "recorded_v1"
    rows = parquet.read_table(write_decisions(folder, tmp_path / "a.parquet")).to_pylist()
    picked = [row for row in rows if row["answer"] and not row["option"]]
    assert picked and all(credax.extract_answer(row["reply"]) == row["answer"] for row in picked)


def test_another_ending_is_refused_and_nothing_is_overwritten(run, monkeypatch, capsys):
    out = run.path / "decisions.jsonl"
    code, _, error = invoke(monkeypatch, capsys, "export", run.path, "--out", out)
    assert code == 2 and ".csv, .parquet or .xlsx" in error
    assert len(credax.open_run(run.path)) == 3


@pytest.mark.parametrize(("command", "name"), [("export", "quiz.csv"), ("report", "index.html")])
def test_only_an_earlier_output_is_replaced(run, tmp_path, monkeypatch, capsys, command, name):
    path = tmp_path / name
    path.write_text("my own work")
    arguments = (monkeypatch, capsys, command, run.path, "--out", path)
    code, _, error = invoke(*arguments)
    assert code == 2 and name in error and "--force" in error
    assert path.read_text() == "my own work"
    assert invoke(*arguments, "--force")[0] == 0
    assert invoke(*arguments)[0] == 0
