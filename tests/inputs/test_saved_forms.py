"""Files as people save them give the clean file's questions, or a message with the cause."""

import gzip
import json
import os
import sqlite3
import tempfile
import tracemalloc

import pandas as pd
import pytest

from credax.claims import Candidate
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, parse_columns, read_questions, read_records
from credax.inputs.formats import json_records as _json
from credax.plumbing import text as _text

pytestmark = pytest.mark.filterwarnings("error::credax.errors.CredaxWarning")

EXPECTED = [
    Question("1", "3 bags of 4, then 2 more?", gold="14", group="sums"),
    Question("2", 'A café sells "600" a day.\nIn two?', gold="1200", group="sums"),
]
CSV = (
    "id,question,gold,group\n"
    '1,"3 bags of 4, then 2 more?",14,sums\n'
    '2,"A café sells ""600"" a day.\nIn two?",1200,sums\n'
)
RECORDS = [question.to_json() for question in EXPECTED]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def read(*sources, **options):
    return list(read_questions(sources, **options))


def separated(mark):
    return CSV.replace(",", mark).replace(f"4{mark} then", "4, then")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("é", "e\u0301"),
        CSV.replace("sums\n", "sums\n\n  \n,,,\n"),
        CSV.replace("sums\n", "sums,\n").replace("group\n", "group,\n"),
        CSV.replace("id,question,gold", "ID , Question ,Correct Answer"),
        CSV.replace("1200", '"1,200"').replace("14", "14.0"),
        CSV.replace("1200", "1.2E+03"),
        CSV.replace("\n2,", "\nid,question,gold,group\n2,"),
        "Question\nInput,quiz.xlsx\n\n" + CSV,
        "sep=;\n" + separated(";"),
        separated("\t"),
        separated(", "),
    ],
)
def test_table_variants(save, text):
    assert read(save("quiz.CSV", text)) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("\n", "\n\ufeff"),
        LINES.replace('"1"', "1").replace('"2"', "2.0").replace('"14"', "14"),
        LINES.replace('"question"', '"Question"'),
        LINES.replace("\n", ",\n"),
        LINES.replace(', "gold"', ',\n "gold"'),
        json.dumps(RECORDS),
        "\n".join(json.dumps([record]) for record in RECORDS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"version": 1, "questions": RECORDS}),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
@pytest.mark.parametrize("chunk", [7, 1 << 16])
def test_json_variants_wherever_the_buffer_ends(save, monkeypatch, text, chunk):
    monkeypatch.setattr(_json, "_CHUNK", chunk)
    assert read(save("quiz.jsonl", text)) == EXPECTED


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("text", [CSV, LINES])
def test_encodings_in_a_file_of_unknown_suffix(save, text, encoding):
    assert read(save("quiz.txt", text, encoding)) == EXPECTED


def test_a_question_with_examples_is_not_taken_for_a_wrapper(save):
    record = {"prompt": "Mine?", "gold": 1, "examples": [{"input": "Not mine?"}]}
    assert [q.question for q in read(save("q.json", [record]))] == ["Mine?"]


def test_records_frames_and_questions_in_memory():
    assert list(read_questions(RECORDS)) == list(read_questions(iter(EXPECTED))) == EXPECTED
    assert list(read_questions(pd.DataFrame(RECORDS))) == EXPECTED
    frame = pd.DataFrame({"question": ["a", "b"], "gold": [18, None]})
    assert [(q.id, q.gold) for q in read(frame)] == [("question-0", "18"), ("question-1", None)]


def test_question_survives_json_and_a_second_reading():
    question = Question("q", "?", ("B", "A"), "A", "g", (Candidate("a", "x", 1),), ("https://x/y",))
    assert Question.from_json(json.loads(json.dumps(question.to_json()))) == question
    assert read(question) == [question]


@pytest.mark.parametrize(
    ("gold", "choices", "expected"),
    [
        (18, None, "18"),
        (0, None, "0"),
        (1e-7, None, "0.0000001"),
        ("Add them.\n#### 1,200", None, "1200"),
        ("", None, None),
        ("b", ["red", "green"], "B"),
        (" Green ", ["red", "green"], "B"),
        (2, [2, 3, 4], "A"),
        ("N/A", ["some", "N/A"], "B"),
        ("2", {"label": ["1", "2"], "text": ["2", "1"]}, "B"),
        ("green", {"B": "green", "A": "red"}, "B"),
        ("green", "['red', 'green']", "B"),
    ],
)
def test_gold_forms(gold, choices, expected):
    assert read({"question": "?", "gold": gold, "choices": choices})[0].gold == expected


def test_own_column_names(save):
    path = save("own.csv", "Nr,Frage,x,y,z,Key,gpt,llama\n7,Colour?,red,green,,1,It is B.,\n")
    options = ["id=nr", "question=Frage", "choices=x,y,z", "gold_index=Key", "candidates=gpt,llama"]
    replies = (Candidate("gpt", "It is B."),)
    expected = Question("7", "Colour?", ("red", "green"), "B", None, replies)
    assert read(path, columns=parse_columns(options)) == [expected]


@pytest.mark.parametrize("names", ["A,B", "Option A,Option B", "choice_1,choice_2"])
def test_option_columns_are_found(save, names):
    (question,) = read(save("q.csv", f"question,{names},answer\nColour?,red,green,b\n"))
    assert (question.id, question.choices, question.gold) == ("q-0", ("red", "green"), "B")


def test_candidate_forms():
    def candidates(value):
        return read({"question": "?", "candidates": value})[0].candidates

    assert candidates({"a": "x", "b": ["y", "z"]}) == tuple(map(Candidate, "abb", "xyz"))
    assert candidates(["x"]) == (Candidate("agent1", "x"),)
    assert candidates([{"Model": "a", "output": None, "round": "2"}]) == (Candidate("a", "", 2),)
    assert candidates([{"agent": 1, "text": "cut \ud83d"}]) == (Candidate("1", "cut \ufffd"),)


def test_images_are_found_beside_the_file(save):
    image = save("data/lines.png", b"\x89PNG")
    path = save("data/q.jsonl", [{"question": "Longer?", "image": "lines.png"}])
    assert read(path)[0].images == (str(image),)


def test_agents_and_limit(save):
    pool = [{"question": "?", "candidates": {"a": "1", "b": "2"}}]
    path = save("pool.jsonl", json.dumps(pool[0]) + "\n{broken")
    assert read(path, agents=["b"], limit=1)[0].candidates == (Candidate("b", "2"),)
    with pytest.raises(CredaxError, match="no candidate is by 'c'; found 'a', 'b'"):
        read(*pool, agents=["a", "c"])


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("question,Lösung\nHow many?,3\n", "no gold, and 'Lösung' went unused"),
        ("question,group\n?,sums\n!,Sums.\n", "'sums' and 'Sums.' .* two groups"),
        ("Which is a gas?,ice,steam,rock,sand,B\n", "no header, and is read as MMLU"),
        ("question;gold\nHow many?;1.250\n", "line 2: the gold 1.250 is read as 1.25,"),
    ],
)
def test_doubtful_tables_get_a_notice(save, text, notice):
    with pytest.warns(CredaxWarning, match=notice):
        read(save("q.csv", text))


def test_a_label_of_cannot_tell_has_no_gold_and_gets_no_notice(save):
    [question] = read(save("labels.jsonl", [{"id": "1", "question": "?", "cannot_tell": True}]))
    assert question.gold is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("q.csv", "", "no questions"),
        ("q.csv", "question,gold\n", "no questions"),
        ("q.csv", CSV + "1,Again?,3,sums\n", "line 5: duplicate id '1', first at .*line 2"),
        ("q.csv", CSV + "3,One, two?,3,sums\n", "line 5: 5 cells where 4"),
        ("q.csv", CSV + "3,Cut off\n", "line 5: 2 cells where 4"),
        ("q.csv", CSV + '3,"Open,3,sums\n', "line 5: a quoted cell"),
        ("q.csv", CSV + "Total,,1214,\n", "line 5: the question is empty"),
        ("q.csv", "question,gold\n?,1\nTotal,1\n", "line 3: 'Total' is a spreadsheet's sum"),
        ("q.csv", CSV + ",No id?,1,\n", "line 5: the id is empty"),
        ("q.csv", "Frage,Antwort\nWie?,3\n", "found 'Frage', 'Antwort'.*--column question="),
        ("q.csv", "Frage,Art\nWie?,Problem\nWas?,Quiz\n", "no header"),
        ("q.csv", "question,answer,target\n?,1,2\n", "both 'answer' and 'target'"),
        ("q.csv", "question,gold,gold\n?,1,2\n", "two columns are named 'gold'"),
        ("q.csv", "1,Which is a gas?,ice,steam,rock,B\n", "no header, and its first cell, '1'"),
        ("q_test.csv", "q1,Pick the gas,ice,steam,rock,B\n", "no header"),
        ("q.csv", "basic science,Which is a gas?,ice,steam,rock,B\n", "no header"),
        ("q.csv.gz", CSV, "not a whole gzip file"),
        ("q.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)[:-9], "not a whole gzip file"),
        ("q.json", '[\n{"question": "?"},\n{"question": ""}\n]', "line 3, record 2: the question"),
        ("q.json", '[\n{"question": "?"},\n{question: 1}\n]', "line 3: not valid JSON"),
        ("q.json", '[{"question": "?", "gold": 1, "gold": 2}]', "'gold' appears twice"),
        ("q.json", '[{"question": "?", "gold": 1,200}]', "not valid JSON"),
        ("q.json", '[{"question": "cut', "cut off"),
        ("q.json", '[{"question": "?", "gold": ' + "9" * 10**5 + "}]", "number in quotes"),
        ("q.json", '[{"question": "?", "choices": ["red" "dark", "blue"]}]', "not valid JSON"),
        ("q.json", '[\n{"question": "?"}\n{"question": "!"}\n]', "line 3: not valid JSON"),
        ("q.json", '{\n"question": "?"\n"gold": 1\n}', "line 3: not valid JSON"),
        ("q.json", '[{"question": "?", "gold": NaN}]', "null for NaN"),
        ("q.xlsx", b"PK", "save the sheet as CSV"),
        ("q.parquet", b"text", "not a readable Parquet"),
        ("q.jsonl", LINES + '{"question": "cut', "line 3: not valid JSON.*cut off"),
        ("q.jsonl", LINES + "{'question': 'python'}\n" + LINES, "line 3: not valid JSON"),
        ("q.jsonl", LINES + "3\n", "line 3: expected a JSON object"),
        ("q.json", json.dumps(RECORDS)[:-1], "cut off"),
        ("q.jsonl", '{"question": "?", "gold": 1, "gold": 2}', "'gold' appears twice"),
        ("q.jsonl", '{"a":' * 40 + "1" + "}" * 40, "nested more than 32"),
        ("q.jsonl", "[" * 100_000, "nested more than 32"),
        ("q.jsonl", '{"question": "?", "gold": ' + "9" * 10**6 + "}", "4300 digits"),
        ("q.jsonl", [{"question": "?", "gold": "9" * 10**6}], "longer than 1,000"),
        ("q.jsonl", [{"question": ["?"]}], "question must be text"),
        ("q.jsonl", [{"question": "?", "choices": "a|b"}], "must be a list"),
        ("q.jsonl", [{"question": "?", "choices": list(range(27))}], "at most 26"),
        ("q.jsonl", [{"question": "?", "candidates": [{"agent": "a"}]}], "candidate 1 needs"),
        ("q.jsonl", [{"question": "?", "image": "notes.txt"}], "neither a URL nor an image"),
        ("q.jsonl", [{"question": "?", "image": "gone.png"}], "gone.png does not exist"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_name_file_and_cause(save, name, content, message):
    path = save(name, content)
    with pytest.raises(CredaxError, match=message) as caught:
        read(path)
    assert str(path) in str(caught.value)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize("opening", ["", "["])
def test_an_endless_record_is_refused_at_the_limit(save, monkeypatch, opening):
    monkeypatch.setattr(_json, "MAX_RECORD_CHARACTERS", 1000)
    with pytest.raises(CredaxError, match=r"line [23]: the record is longer than 1,000"):
        read(
            save(
                "q.jsonl",
                opening + LINES.replace("\n", ",\n") + json.dumps({"question": "x" * 5000}),
            )
        )


@pytest.mark.parametrize("options", [["question"], ["gold=a", "gold=b"], ["result=a"]])
def test_bad_column_options(options):
    with pytest.raises(CredaxError, match="field"):
        parse_columns(options)


def test_a_json_list_is_not_held_in_memory(save, monkeypatch):
    monkeypatch.setattr(_text, "_START_BYTES", 1 << 16)
    read(save("first.json", LINES))  # so that loading the libraries is not counted
    path = save("long.json", json.dumps([{"id": n, "question": "x" * 10_000} for n in range(500)]))
    tracemalloc.start()
    count = sum(1 for _ in read_questions(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 500
    assert peak < path.stat().st_size / 4


def test_choices_may_be_an_array_as_numpy_prints_it(save):
    path = save("q.csv", """question,choices\nWhich?,"['dark red' ""it's""\n 'blue']"\n""")
    assert next(iter(read_questions(path))).choices == ("dark red", "it's", "blue")


def test_a_packed_file_that_is_read_whole_is_refused_at_its_limit(save):
    path = save("spaces.gz", gzip.compress(b" " * 1001))
    assert len(_text.read_text(path, most=1001)) == 1001
    with pytest.raises(CredaxError, match="longer than 1,000 characters"):
        _text.read_text(path, most=1000)


def test_excels_code_page_is_read_with_a_notice(save):
    path = save("q.csv", "question\n" + "Plain?\n" * 50_000 + "Janet’s café 3 × 4?", "cp1252")
    with pytest.warns(CredaxWarning, match="Windows-1252"):
        assert _text.read_text(path).endswith("Janet’s café 3 × 4?")


@pytest.mark.parametrize("text", ["é", "Ã©", "×", "\x1b[0m+AGE-", '<meta charset="cp1252">é'])
@pytest.mark.parametrize("before", [0, 63, 64, 200])
def test_utf8_is_read_as_it_is_wherever_the_start_ends(save, monkeypatch, text, before):
    monkeypatch.setattr(_text, "_START_BYTES", 64)
    assert _text.read_text(save("q.txt", "x" * before + text)) == "x" * before + text


@pytest.mark.parametrize("name", ["q.csv", "q.json"])
def test_a_bad_byte_after_the_start_is_refused_and_shown(save, monkeypatch, name):
    monkeypatch.setattr(_text, "_START_BYTES", 64)
    opening = "question" if name == "q.csv" else "["
    path = save(name, opening + "\n" * 20_000 + '"café"\n\n', "cp1252")
    with pytest.raises(CredaxError, match=r"""not valid UTF-8 at .*"caf\\xe9"""):
        read(path)


@pytest.mark.parametrize("text", [LINES, json.dumps(RECORDS)])
def test_a_pipe(text):
    reading, writing = os.pipe()
    os.write(writing, text.encode("utf-16"))
    os.close(writing)
    assert read(f"/dev/fd/{reading}") == EXPECTED
    os.close(reading)


@pytest.mark.parametrize("chunk", [5, 7, 1 << 16])
def test_a_list_may_hold_half_an_emoji(save, monkeypatch, chunk):
    monkeypatch.setattr(_json, "_CHUNK", chunk)
    record = {"id": 10**18, "question": "😀 \\ud83d \ud83d and on", "gold": [0.5, 2]}
    expected = Question(str(10**18), "😀 \\ud83d ? and on", gold="[0.5, 2]", kind="literal")
    assert read(save("q.json", json.dumps([record])), kind="literal") == [expected]


def test_a_caller_may_read_on_after_a_faulty_line(save):
    with _text.open_text(save("q.jsonl", '{"a":\n\n[1]\n{"b": 2}')) as stream:
        faulty, *others = _json.json_records(stream, "q", keep_going=True)
    assert isinstance(faulty.value, CredaxError)
    assert others == [([1], 3, None), ({"b": 2}, 4, None)]


def test_records_in_memory_may_not_repeat_an_id():
    assert list(read_records(RECORDS)) == EXPECTED
    with pytest.raises(CredaxError, match="record 3: duplicate id '1'"):
        list(read_records(RECORDS * 2))


def test_records_in_memory_reach_no_temporary_file(monkeypatch):
    in_memory = {":memory:": sqlite3.connect}
    monkeypatch.setattr(sqlite3, "connect", lambda path, **more: in_memory[path](path, **more))
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    records = [{"question": f"{n}?" * 100_000, "candidates": ["yes", "no"]} for n in range(12)]
    assert [question.classes for question in read_records(records)] == [("no", "yes")] * 12
