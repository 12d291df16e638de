"""Data sets as published, and as the hub keeps them."""

import json
import shutil
from collections import Counter

import huggingface_hub
import pyarrow
import pyarrow.parquet
import pytest
from huggingface_hub.utils import filter_repo_objects

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, read_questions

GSM8K = {"question": "Twice 600?", "answer": "2*600 = <<2*600=1200>>1200\n#### 1,200"}
ARC_CHOICES = {"text": ["ice", "steam", "rock"], "label": ["1", "2", "3"]}
ARC = {"id": "X_1", "question": "A gas?", "choices": ARC_CHOICES, "answerKey": "2"}
MMLU = {"question": "1+1?", "subject": "sums", "choices": ["1", "4", "2", "3"], "answer": 2}
MMLU_CSV = '"Which\nis it?",input,None,answer,4,B\n1+1?,1,4,2,3,C\n'
MATH = {
    "problem": "Where do they meet?",
    "solution": r"At $\boxed{(2,4)}$.",
    "answer": "(2,4)",
    "subject": "Algebra",
    "level": 2,
    "unique_id": "test/algebra/1.json",
}
GPQA = (
    "Pre-Revision Question,Pre-Revision Correct Answer,Pre-Revision Incorrect Answer 1,Question,"
    "Correct Answer,Incorrect Answer 1,Incorrect Answer 2,Incorrect Answer 3,Explanation,"
    "Record ID,High-level domain\n"
) + "".join(f"Old?,x,y,Which {n}?,A,B,ice,rock,The answer is A,rec{n},Physics\n" for n in range(30))


def read(*sources, **options):
    return list(read_questions(sources, **options))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub's download, with each repository's layout."""
    files = {
        "openai/gsm8k/main/test-00000-of-00002": GSM8K,
        "openai/gsm8k/main/test-00001-of-00002": GSM8K,
        "allenai/ai2_arc/ARC-Challenge/validation-00000-of-00001": ARC,
        "cais/mmlu/all/test-00000-of-00001": MMLU,
        "cais/mmlu/sums/test-00000-of-00001": MMLU,
        "me/quiz/data/test-00000-of-00001": {"question": "?", "image": {"bytes": b"\x89PNG"}},
    }
    for name, record in files.items():
        path = tmp_path / "hub" / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([record]), path)

    texts = {
        "HuggingFaceH4/MATH-500/test.jsonl": json.dumps(MATH),
        "Idavidrein/gpqa/gpqa_diamond.csv": GPQA,
        "Idavidrein/gpqa/gpqa_main.csv": GPQA,
        "me/notes/2024/week.csv": "question\nWhen?\n",
    }
    for name, text in texts.items():
        (tmp_path / "hub" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "hub" / name).write_text(text)

    def snapshot_download(repo_id, *, repo_type, allow_patterns):
        if repo_type != "dataset" or not (tmp_path / "hub" / repo_id).is_dir():
            raise ConnectionError("404")
        source, cache = tmp_path / "hub" / repo_id, tmp_path / "cache" / repo_id
        names = [file.relative_to(source).as_posix() for file in source.rglob("*.*")]
        for name in filter_repo_objects(names, allow_patterns=allow_patterns):
            (cache / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, cache / name)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "hub"


def test_hub_names(hub):
    assert read("gsm8k") == [Question(f"gsm8k-test-{n}", "Twice 600?", gold="1200") for n in (0, 1)]
    assert read("arc", split="val") == [Question("X_1", "A gas?", ("ice", "steam", "rock"), "B")]
    assert read("mmlu") == [Question("mmlu-test-0", "1+1?", ("1", "4", "2", "3"), "C", "sums")]
    assert read("cais/mmlu:sums")[0].id == "sums-test-0"
    assert read("hf://me/quiz")[0].images == ("data:image/png;base64,iVBORw==",)
    assert read("hf://me/quiz:default") == read("hf://me/quiz")
    assert read(hub / "cais/mmlu/sums")[0].gold == "C"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mmlu:sums,typo", r"no files typo/test-\*.parquet in cais/mmlu"),
        ("mmlu:/typo,", r"no files typo/test-"),
        ("hf://me/typo", r"could not fetch me/typo .*\(404\)"),
        ("data/typo.jsonl", "no such file"),
    ],
)
def test_unknown_names(hub, name, message):
    with pytest.raises(CredaxError, match=message):
        read(name)


@pytest.mark.filterwarnings("error")
def test_hub_data_sets_kept_as_json_lines_or_csv(hub):
    (question,) = read("math500")
    assert question.is_right("(2, 4)")
    assert (question.id, question.group) == ("test/algebra/1.json", "Algebra")
    assert read("HuggingFaceH4/MATH-500", split="test") == [question]
    assert read("gpqa") == read("gpqa:main") == read("Idavidrein/gpqa:gpqa_main", split="train")
    assert read("hf://me/notes:2024/week.csv") == [Question("week-0", "When?")]
    assert read("hf://datasets/me/notes/2024/week.csv") == [Question("week-0", "When?")]


def test_gpqas_options_are_shuffled_by_the_seed(hub):
    questions = read("gpqa", seed=1)
    assert (questions[0].id, questions[0].group) == ("rec0", "Physics")
    assert {q.choices["ABCD".index(q.gold)] for q in questions} == {"A"}
    assert {q.gold for q in questions} == set("ABCD")
    assert questions == read("gpqa", seed=1) != read("gpqa", seed=2)


def test_a_local_folder_wins_over_a_hub_name(hub, save):
    save("gsm8k/test.jsonl", [{"question": "Local?"}])
    assert read("gsm8k") == [Question("gsm8k-test-0", "Local?")]


def test_arc_as_published(save):
    choices = [{"text": "ice", "label": "1"}, {"text": "steam", "label": "2"}]
    record = {"id": "X_1", "question": {"stem": "A gas?", "choices": choices}, "answerKey": "2"}
    path = save("ARC-Easy-Dev.jsonl", [record])
    assert read(path, split="validation") == [Question("X_1", "A gas?", ("ice", "steam"), "B")]


@pytest.mark.parametrize("title", ["", "Some sums\n\n"])
def test_mmlu_has_no_header_and_its_subject_in_its_name(save, title):
    assert read(save("easy_sums_val.csv", title + MMLU_CSV)) == [
        Question(
            "easy_sums_val-0", "Which\nis it?", ("input", "None", "answer", "4"), "B", "easy_sums"
        ),
        Question("easy_sums_val-1", "1+1?", ("1", "4", "2", "3"), "C", "easy_sums"),
    ]


def test_a_folder_is_read_one_split_at_a_time(save):
    files = [save(f"mmlu/{name}.csv", "1+1?,1,4,2,3,C\n") for name in ("a_test", "a_val", "a_dev")]
    with pytest.warns(CredaxWarning, match="reading 'test'"):
        assert [q.id for q in read(files[0].parent)] == ["a_test-0"]
    assert [q.id for q in read(files[0].parent, split="validation")] == ["a_val-0"]
    assert [q.id for q in read(*files, split="dev")] == ["a_dev-0"]
    with pytest.raises(CredaxError, match="no questions of the split 'train'"):
        read(*files, split="train")


def test_a_split_needs_a_name_or_a_column(save):
    assert read(save("q.csv", "question,split\na,train\nb,Val\n"), split="val")[0].question == "b"
    with pytest.raises(CredaxError, match="cannot tell whether this is the split 'test'"):
        read(save("q.csv", "question\na\n"), split="test")


def test_the_published_files(shared):
    gsm8k = read(shared / "questions/gsm8k", split="test")
    pool = read(shared / "pools/gsm8k_openai.jsonl")
    assert [(q.id, q.gold) for q in gsm8k] == [(q.id, q.gold) for q in pool]
    arc = read(shared / "questions/arc")
    assert Counter(len(q.choices) for q in arc) == {4: 295, 3: 3, 5: 1}
    mmlu = read(shared / "questions/mmlu", split="test")
    assert sorted(Counter(q.group for q in mmlu).values()) == [100, 100, 126, 270, 311, 378]
    assert {q.gold for q in mmlu} == set("ABCD") <= {q.gold for q in arc} <= set("ABCDE")


def test_a_number_under_mmlus_keys_in_another_file_is_left_out_if_it_fits_two_options(save):
    path = save("own.jsonl", [MMLU | {"answer": 1}])
    with pytest.warns(CredaxWarning, match="option A by its text, but B as a position"):
        assert read(path)[0].gold is None
    assert read(path, columns={"gold": "answer"})[0].gold == "A"
    assert read(path, columns={"gold_index": "answer"})[0].gold == "B"


@pytest.mark.parametrize(("answer", "gold"), [(0, "A"), (2, "C"), (4, "B")])
def test_a_number_under_mmlus_keys_is_read_if_it_fits_one_option(save, answer, gold):
    assert read(save("own.jsonl", [MMLU | {"answer": answer}]))[0].gold == gold
