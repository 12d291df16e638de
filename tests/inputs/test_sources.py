"""Workbooks, standard input, dotted paths, and notices for what goes unread."""

import datetime
import io
import json
import sys
import zipfile

import openpyxl
import pytest

from credax.claims import Candidate
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, read_questions
from credax.inputs.formats import tables

pytestmark = pytest.mark.filterwarnings("error::credax.errors.CredaxWarning")

CSV = "id,question,gold\n1,Café?,18\n2,Share?,25%\n3,Third?,1/3\n4,Sum?,0.3\n"


def read(*sources, **options):
    return list(read_questions(sources, **options))


def workbook(path, formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    book.save(path)
    return path


def test_a_workbook_reads_like_its_csv(save, tmp_path):
    rows = [["Week 1"], [], ["ID", "Question", "Gold", "Note"], [1, "Café?", 18.0]]
    rows += [[2, "Share?", 0.25], [], [3, "Third?", 1 / 3], [4, "Sum?", 0.1 + 0.2]]
    path = workbook(tmp_path / "q.xlsx", {"C5": "0%", "C7": "# ?/?"}, Cover=[["Hello"]], Quiz=rows)
    with pytest.warns(CredaxWarning, match="the sheet 'Quiz', not 'Cover'"):
        assert read(path) == read(save("q.csv", CSV))


@pytest.mark.parametrize("gold", [datetime.date(2025, 3, 4), datetime.time(3, 4), "#DIV/0!"])
def test_a_gold_that_the_spreadsheet_changed_is_left_out(tmp_path, gold):
    workbook(tmp_path / "q.xlsx", Quiz=[["question", "gold"], ["Share?", gold]])
    with pytest.warns(CredaxWarning, match="row 2: the gold .* left unlabelled"):
        assert read(tmp_path) == [Question("q-0", "Share?")]


def test_a_reply_that_became_a_date_gets_a_notice(tmp_path):
    rows = [["question", "gpt"], ["Share?", datetime.date(2025, 3, 4)]]
    with pytest.warns(CredaxWarning, match="'gpt' holds the date or time 2025-03-04"):
        read(workbook(tmp_path / "q.xlsx", Quiz=rows), columns={"candidates": "gpt"})


@pytest.mark.parametrize(
    ("table", "notice"),
    [
        ("question,gold\nShare?,3/4/2025", "'gold' holds the date or time 3/4/2025"),
        ("question,gold\nRatio?,3:04:00", "'gold' holds the date or time 3:04:00"),
        ("question,A,B\nShare?,04-Mar,1", "'A' holds the date or time 04-Mar"),
    ],
)
def test_what_may_have_become_a_date_in_a_csv_gets_a_notice(save, table, notice):
    with pytest.warns(CredaxWarning, match=notice):
        read(save("q.csv", table))


def test_a_date_that_is_asked_for_needs_no_notice(save):
    assert read(save("q.csv", "question,gold\nWhen?,3/4/2025"))[0].gold == "3/4/2025"


def test_a_formula_that_was_never_calculated_gets_a_notice(tmp_path):
    path = workbook(tmp_path / "q.xlsx", Quiz=[["question", "gold"], ["Sum?", "=1+2"]])
    with pytest.warns(CredaxWarning, match=r"cell B2: the formula '=1\+2' is saved as empty"):
        assert read(path)[0].gold is None


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_UNPACKED_BYTES", "bytes when unpacked, and the limit is 50"),
        ("MAX_RECORD_CHARACTERS", "100 characters, and the limit is 50"),
    ],
)
def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(tables, limit, 50)
    with pytest.raises(CredaxError, match=f"q.xlsx.*{message}"):
        read(workbook(tmp_path / "q.xlsx", Quiz=[["question"], ["x" * 100]]))


def test_a_row_past_a_sheets_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_MAX_ROWS", 100)
    sound = workbook(tmp_path / "sound.xlsx", Quiz=[["question"], ["Far?"]])
    with zipfile.ZipFile(sound) as old, zipfile.ZipFile(tmp_path / "q.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'<row r="2"', b'<row r="2000000000"'))
    with pytest.raises(CredaxError, match="rows or more, and the limit is 100"):
        read(tmp_path / "q.xlsx")


def test_an_image_past_the_limit_is_refused_unread(save):
    with save("huge.png", b"\x89PNG").open("ab") as image:
        image.truncate(60_000_000)
    with pytest.raises(CredaxError, match=r"huge\.png, and the limit is 50,000,000"):
        read(save("q.jsonl", [{"question": "?", "image": "huge.png"}]))


def test_a_limit_past_any_count_takes_all(save):
    assert len(read(save("q.csv", CSV), limit=10**20)) == 4


@pytest.mark.parametrize("text", ["id;question\n1;Café?\n", '{"id": 1, "question": "Café?"}'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_standard_input(monkeypatch, text, encoding):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode(encoding))))
    assert read("-") == [Question("1", "Café?")]
    with pytest.raises(CredaxError, match="standard input: no questions"):
        read("-")


def test_files_that_a_folder_passes_over_are_named(save, tmp_path):
    for name in ("q.csv", "q.xlsx", "more/llama.txt", "README.md", "~$q.xlsx"):
        save(name, CSV)
    with pytest.warns(CredaxWarning, match=r"passed over more/llama.txt, q.xlsx\. "):
        assert len(read(tmp_path)) == 4


def test_dotted_paths(save):
    record = {
        "doc": {"turns": ["Hello", "1+1?"], "key": 2},
        "meta.topic": "sums",
        "out": [{"message": "2", "rm": 0.9}, {"message": "3", "rm": 0.1}],
    }
    columns = {"question": "doc.turns.-1", "gold": "doc.key", "group": "meta.topic"}
    columns |= {"text": "out.message", "scores": "out.rm"}
    replies = (
        Candidate("m", "2", scores={"out.rm": 0.9}),
        Candidate("m", "3", scores={"out.rm": 0.1}),
    )
    path = save("m.jsonl", [record])
    assert read(path, columns=columns) == [Question("m-0", "1+1?", None, "2", "sums", replies)]
    with pytest.raises(CredaxError, match=r"no single column is named 'doc\.kye'"):
        read(path, columns=columns | {"gold": "doc.kye"})


def test_dotted_paths_in_a_cell_and_in_a_candidate(save):
    path = save("q.tsv", "doc\n" + json.dumps({"text": "1+1?"}))
    assert read(path, columns={"question": "doc.text"})[0].question == "1+1?"
    record = {"question": "?", "candidates": [{"agent": "a", "text": "2", "meta": {"rm": 3}}]}
    assert read(record, columns={"scores": "meta.rm"})[0].candidates[0].scores == {"meta.rm": 3}


@pytest.mark.parametrize(
    ("fields", "notice"),
    [
        ({"responses": ["1", "2"]}, "'responses' went unused.*candidates=NAME"),
        ({"generated_text": "1"}, "'generated_text' went unused.*text=NAME"),
        ({"gpt": "The answer is 1."}, "'gpt' went unused.*candidates=NAME"),
        ({"model": "a", "text": "1", "rewardScore": 0.3}, "'rewardScore'.*scores=NAME"),
        ({"candidates": [{"agent": "a", "text": "1", "reward": 2}]}, "'reward'.*scores=NAME"),
        ({"model": "a", "text": "1", "extracted_answer": "1"}, "'extracted_answer'.*answer=NAME"),
    ],
)
def test_unused_fields_that_look_like_answers_or_scores_are_named(fields, notice):
    with pytest.warns(CredaxWarning, match=notice) as given:
        read(*({"question": text, "gold": 1} | fields for text in "?!"))
    assert len(given) == 1


def test_a_cell_with_a_list_of_replies_of_which_one_failed(save):
    path = save("q.csv", """question,responses\n?,"['1', None, 'It is 2.']"\n""")
    with pytest.warns(CredaxWarning, match="several replies"):
        (question,) = read(path, columns={"candidates": "responses"})
    assert [candidate.text for candidate in question.candidates] == ["1", "It is 2."]


@pytest.mark.parametrize("cell", ["['1', nan]", "[1, 2]", "['1', 'cut"])
def test_a_list_that_is_read_as_one_reply_gets_a_notice(save, cell):
    path = save("q.csv", f'question,responses\n?,"{cell}"\n')
    with pytest.warns(CredaxWarning, match="is read as one reply"):
        (question,) = read(path, columns={"candidates": "responses"})
    assert [candidate.text for candidate in question.candidates] == [cell]
