"""The logs of inspect_ai, lighteval and OpenAI's batches, and options in different orders.

inspect_ai 0.3 wrote the files in `inspect_logs`, with its mock model; their tracebacks are blanked.
lighteval's own loggers wrote those in `lighteval_details`, from made-up replies.
"""

import json
import shutil
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from credax.claims import Candidate
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, read_questions
from credax.inputs.logs import inspect_ai

pytestmark = pytest.mark.filterwarnings("error::credax.errors.CredaxWarning")

LOGS = Path(__file__).parent / "inspect_logs"
DETAILS = Path(__file__).parent / "lighteval_details"
TIME = "2025-01-31T09-10-25.942515"


def read(*sources, **options):
    return list(read_questions(sources, **options))


def answers(question):
    return [found.answer for found in question.found]


def test_inspect_logs_of_both_formats_join_with_epochs_as_samples(tmp_path):
    for log in LOGS.glob("sums-*"):
        shutil.copy(log, tmp_path)
    (tmp_path / "logs.json").write_text('{"sums-ann.eval": {}}')
    first, second = read(tmp_path)
    assert (first.id, first.gold, first.group) == ("sums-1", "12", "sums")
    assert (second.question, second.gold) == ("Be brief.\n\nHalf of 14?", "7")
    assert [c.agent for c in first.candidates] == 2 * ["mockllm/ann"] + 2 * ["mockllm/bob"]
    assert [answers(first), answers(second)] == [["12", "12", "12", "13"], ["7", "8", "7", "7"]]
    assert not any(candidate.scores for candidate in first.candidates)


@pytest.mark.parametrize("name", ["sums-ann.eval", "sums-bob.json"])
def test_an_inspect_log_past_the_limit_is_refused_with_a_remedy(monkeypatch, name):
    monkeypatch.setattr(inspect_ai, "MAX_LOG_CHARACTERS", 3_000)
    with pytest.raises(CredaxError, match=f"{name}.*, and the limit is 3,000: "):
        read(LOGS / name)


def test_columns_reach_into_an_inspect_sample():
    columns = {"group": "output.model", "scores": "output.usage.total_tokens"}
    question = read(LOGS / "sums-ann.eval", columns=columns)[0]
    assert question.group == "ann"
    assert question.candidates[0].scores == {"output.usage.total_tokens": 2}


def test_a_failed_inspect_sample_is_no_reply(save):
    log = json.loads((LOGS / "sums-bob.json").read_text())
    log["samples"][0]["output"] = {"model": "bob", "choices": [], "completion": ""}
    with pytest.warns(CredaxWarning, match="sample 1, epoch 1 has no reply"):
        assert answers(read(save("log.json", json.dumps(log)))[0]) == ["13"]


@pytest.mark.parametrize("name", ["sums-ann.eval", "sums-bob.json"])
def test_a_cut_off_inspect_log_is_refused(save, name):
    with pytest.raises(CredaxError, match=name):
        read(save(name, (LOGS / name).read_bytes()[:9000]))


def test_several_right_options_are_a_set_as_inspect_grades_them():
    partly, wholly = read(LOGS / "multiple-correct.eval")
    assert (partly.kind, partly.reply_is_right(0), wholly.reply_is_right(0)) == ("set", False, True)


def test_a_retry_does_not_repeat_the_finished_samples():
    with pytest.warns(CredaxWarning, match="sample 3, epoch 1 has no reply"):
        questions = read(*sorted(LOGS.glob("retried-*")))
    assert [len(question.candidates) for question in questions] == [1, 1, 1]


@pytest.mark.parametrize("name", ["errored-midway", "invalidated"])
def test_a_sample_that_crashed_or_was_invalidated_is_no_reply(name):
    with pytest.warns(CredaxWarning, match="has no reply"):
        assert [question.candidates for question in read(LOGS / f"{name}.eval")] == [()]


@pytest.mark.parametrize("name", ["shuffle-unparsed", "shuffle-cot"])
def test_replies_to_shuffled_options_keep_their_option(name):
    for question in read(LOGS / f"{name}.eval"):
        assert (question.choices[0], question.gold, answers(question)) == ("Paris", "A", ["A"])


def test_a_question_keeps_its_earlier_turns():
    first, second = read(LOGS / "multi-turn.eval")
    assert first.question == (
        "system: Be brief.\n\nuser: Tom has 3 apples.\n\nassistant: Noted.\n\n"
        "user: How many after eating one?"
    )
    assert "9 apples" in second.question


def test_logs_with_options_in_other_orders_are_joined():
    with pytest.warns(CredaxWarning, match="another order"):
        (question,) = read(*(LOGS / f"planets-{name}.eval" for name in ("ann", "bob", "cy")))
    assert (question.choices, question.gold) == (("Mars", "Jupiter", "Venus"), "B")
    assert question.candidates[1] == Candidate("mockllm/bob", "Option C is small.\nANSWER: B")
    # Its solver showed cy Jupiter first, and logged the letter of the data set's order.
    assert answers(question) == ["B", "B", "B"]


@pytest.mark.parametrize(
    ("reply", "meant"),
    [
        ({"text": "C"}, "B"),
        ({"text": r"A planet such as (A) is small, so $\boxed{\text{C}}$"}, "B"),
        ({"text": "I would go with (C)."}, "B"),
        ({"text": "The answer is A because it is bright."}, "C"),
        ({"text": "The answer is Venus."}, "C"),
        ({"text": "See above.", "answer": "b"}, "A"),
        ({"text": "I cannot tell."}, None),
    ],
)
def test_a_reply_keeps_its_option_in_another_order(reply, meant):
    first = {"question": "?", "choices": ["Mars", "Jupiter", "Venus"], "agent": "a", "text": "A"}
    other = first | {"choices": ["Venus", "Mars", "Jupiter"], "gold": "C", "agent": "b"} | reply
    with pytest.warns(CredaxWarning, match="another order"):
        (question,) = read(first, other, columns={"answer": "answer"} if len(reply) > 1 else {})
    assert (question.gold, answers(question)) == ("B", ["A", meant])


def request(name, question, model="gpt-4o"):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
    body = {"model": model, "messages": messages, "metadata": {"gold": "2"}}
    return {"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}


def result(name, *texts, model="gpt-4o-2024-08-06"):
    choices = [{"message": {"role": "assistant", "content": text}} for text in texts]
    response = {"status_code": 200, "body": {"model": model, "choices": choices}}
    return {"id": "batch_req_1", "custom_id": name, "response": response, "error": None}


def test_batches_pair_by_id_and_then_by_model(save, tmp_path):
    mini = "gpt-4o-mini"
    save("a-out.jsonl", [result("2", "four"), result("1", "two", "2")])
    save("b-in.jsonl", [request("1", "1+1?"), request("2", "2+2?")])
    save("c-in.jsonl", [request("1", "2+2?", mini), request("2", "1+1?", mini)])
    save("d-out.jsonl", [result("1", "4", model=mini), result("2", "3", model=mini)])
    first, second = read(tmp_path, columns={"gold": "body.metadata.gold"})
    large = [Candidate("gpt-4o-2024-08-06", text) for text in ("two", "2")]
    assert first == Question("1", "1+1?", gold="2", candidates=(*large, Candidate(mini, "3")))
    assert [c.text for c in second.candidates] == ["four", "4"]


def test_batches_of_one_model_with_the_same_ids_pair_by_folder_or_are_refused(save):
    requests = [save(f"{n}/in.jsonl", [request("1", f"{n}+{n}?")]) for n in (1, 2)]
    results = [save(f"{n}/out.jsonl", [result("1", str(2 * n))]) for n in (2, 1)]
    questions = read(*requests, *results, columns={"id": "body.messages.1.content"})
    assert [(q.question[-4:], answers(q)) for q in questions] == [("1+1?", ["2"]), ("2+2?", ["4"])]
    with pytest.raises(CredaxError, match="different requests have the custom_id '1'"):
        read(*requests, save("out.jsonl", [result("1", "2")]))


def test_requests_with_one_prompt_are_samples_and_a_failed_one_is_left_out(save):
    requests = save("in.jsonl", [request(name, "1+1?") for name in "abc"])
    failure = {"custom_id": "b", "response": None, "error": {"code": "batch_expired"}}
    results = save("out.jsonl", [result("c", "3"), failure, result("a", "2")])
    with pytest.warns(CredaxWarning, match="out.jsonl, line 2 has no reply"):
        assert [(q.id, answers(q)) for q in read(requests, results)] == [("a", ["2", "3"])]
    with pytest.raises(CredaxError, match="give its input file too"):
        read(results)


def test_a_batch_keeps_a_passage_in_the_system_turn(save):
    requests = [request(name, "Who left?") for name in ("Ann", "Bob")]
    for each in requests:
        each["body"]["messages"][0]["content"] = f"{each['custom_id']} left."
    path = save("both.jsonl", [*requests, result("Ann", "Ann"), result("Bob", "Bob")])
    assert [q.question for q in read(path)] == ["Ann left.\n\nWho left?", "Bob left.\n\nWho left?"]


def test_a_batch_of_responses(save):
    content = [{"type": "input_text", "text": "1+1?"}]
    asked = {"custom_id": "a", "body": {"input": [{"role": "user", "content": content}]}}
    messages = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in (("commentary", "The answer is 3, I expect."), ("final_answer", "2"))
    ]
    body = {"model": "o3", "output": [{"type": "reasoning", "summary": []}, *messages]}
    path = save("both.jsonl", [asked, {"custom_id": "a", "response": {"body": body}}])
    assert read(path) == [Question("a", "1+1?", candidates=(Candidate("o3", "2"),))]


def test_a_reply_that_met_the_token_limit_is_cut_off(save):
    text = "6 * 2 = 12. The answer is 1"
    chat = result("a", text, text)
    for choice, reason in zip(chat["response"]["body"]["choices"], ("length", "stop"), strict=True):
        choice["finish_reason"] = reason
    message = {"type": "message", "content": [{"type": "output_text", "text": text}]}
    body = {"output": [message], "incomplete_details": {"reason": "max_output_tokens"}}
    response = {"custom_id": "a", "response": {"body": body}}
    (question,) = read(save("both.jsonl", [request("a", "6 * 2?"), chat, response]))
    assert [candidate.cut_off for candidate in question.candidates] == [True, False, True]
    assert answers(question) == [None, "1", None]

    log = json.loads((LOGS / "sums-bob.json").read_text())
    log["samples"][0]["output"]["choices"][0]["stop_reason"] = "max_tokens"
    question = read(save("log.json", json.dumps(log)))[0]
    assert [candidate.cut_off for candidate in question.candidates] == [True, False]


@pytest.fixture
def details(tmp_path):
    def write(model, *records):
        path = tmp_path / "details" / model / TIME / f"details_quiz|0_{TIME}.parquet"
        path.parent.mkdir(parents=True)
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(records)), path)
        return tmp_path

    return write


def detail(query, choices, gold_index, text=(), logprobs=(), instruction=None):
    doc = {"query": query, "choices": choices, "gold_index": gold_index, "instruction": instruction}
    return {
        "doc": doc | {"id": "7", "task_name": "quiz|0"},
        "metric": {"acc": 1.0},
        "model_response": {"text": list(text), "logprobs": list(logprobs)},
    }


@pytest.mark.parametrize(
    "solution", [" 1+1=2\n#### 2", "ANSWER: " + "So. " * 300 + r"$\boxed{2}$."]
)
def test_lighteval_details_of_both_layouts(details, solution):
    query = "Question: 1+1?\nAnswer:"
    details("org/new", detail(query, [solution], 0, ["2", "3"]))
    older = {"example": query, "full_prompt": query, "predictions": ["two"], "gold": [solution]}
    folder = details("org/old", older | {"choices": [], "gold_index": []})
    replies = (Candidate("org/new", "2"), Candidate("org/new", "3"), Candidate("org/old", "two"))
    assert read(folder) == [Question("quiz-7", "1+1?", None, "2", "quiz", replies)]


@pytest.mark.parametrize("closing", ["", "\n\nAnswer with a letter."])
def test_lighteval_options_come_from_the_prompt(details, closing):
    query = "Pick one.\n\nA gas?\n\nA) {}\nB) {}" + closing
    options = {"instruction": "Pick one.", "text": ["Answer: A"]}
    details("a", detail(query.format("ice", "hot\n\nsteam"), ["A", "B"], 1, **options))
    folder = details("b", detail(query.format("hot\n\nsteam", "ice"), ["A", "B"], 0, **options))
    with pytest.warns(CredaxWarning, match="another order"):
        (question,) = read(folder)
    assert (question.question, question.choices) == ("A gas?", ("ice", "hot\n\nsteam"))
    assert (question.gold, answers(question)) == ("B", ["A", "B"])


@pytest.mark.parametrize(("version", "suite"), [("0.9.2", "lighteval|"), ("0.13.0", "")])
def test_the_files_that_lighteval_writes(tmp_path, version, suite):
    folder = tmp_path / "details" / "org" / "ann" / TIME
    folder.mkdir(parents=True)
    for task in ("arc", "gsm8k"):
        name = f"details_{suite}{task}|0_{TIME}.parquet"
        shutil.copy(DETAILS / f"{task}-{version}.parquet", folder / name)
    with pytest.warns(CredaxWarning, match="no reasoning"):
        ranked, written = read(tmp_path)
    assert (ranked.choices, ranked.gold, answers(ranked)) == (("ice", "steam"), "B", ["B"])
    assert (written.id, written.question, written.gold) == ("gsm8k-0", "3 bags of 4?", "12")
    assert answers(written) == ["12", "13"]
    assert {candidate.agent for candidate in written.candidates} == {"org/ann"}


def test_a_lighteval_task_that_both_writes_and_ranks_gives_what_was_written(details):
    asked = ("A gas?\nA. ice\nB. steam", [" A", " B"], 1)
    rows = [detail(*asked, text=["B"]), detail(*asked, logprobs=[-0.5, -2.0])]
    for row in rows:
        row["doc"]["sampling_methods"] = ["GENERATIVE", "LOGPROBS"]
    (question,) = read(details("a", *rows))
    assert answers(question) == ["B"]


def test_wrong_answers_that_lighteval_never_showed_are_no_options(details):
    (question,) = read(details("a", detail("A gas?", ["steam", "ice"], [0], text=["Steam"])))
    assert (question.choices, question.gold) == (None, "steam")
