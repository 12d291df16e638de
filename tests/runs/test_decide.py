import os
import pickle
import sqlite3
import sys
import tempfile
import warnings
from pathlib import Path

import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from tests.runs.fakes import panel, sums

REPLIES = {"ada": "The answer is 14.", "bo": "The answer is 9.", "cy": "It is 14.0."}


def test_replies_in_any_form_give_one_decision_and_touch_no_file(monkeypatch):
    for owner, name in [(tempfile, "mkdtemp"), (Path, "mkdir")]:
        monkeypatch.setattr(owner, name, None)
    in_memory = {":memory:": sqlite3.connect}
    monkeypatch.setattr(sqlite3, "connect", lambda path, **more: in_memory[path](path, **more))
    decision = credax.decide("How many?", REPLIES)
    listed = [{"agent": agent, "text": text} for agent, text in REPLIES.items()]
    assert decision == credax.decide({"question": "How many?", "candidates": listed})
    assert [(each.answer, each.candidates) for each in decision.answers] == [
        ("14", (0, 2)),
        ("9", (1,)),
    ]
    assert pickle.loads(pickle.dumps(decision)).answers[0].candidates == (0, 2)
    assert credax.decide("How many?", list(REPLIES.values())).answer == "14"


def test_a_dict_passes_through_no_file_reader():
    record = {"question": "How many?", "gold": 14, "candidates": REPLIES}
    credax.decide(record)  # so that importing is not counted
    files = set()
    sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
    try:
        credax.decide(record)
    finally:
        sys.setprofile(None)
    places = {file.parts[-3:-1] for file in files}
    assert ("credax", "inputs") in places
    assert not places & {("inputs", "formats"), ("inputs", "logs")}


@pytest.mark.parametrize("call", [credax.decide, credax.run, credax.fit])
def test_a_forked_process_is_told_to_use_spawn(monkeypatch, call):
    credax.decide("How many?", REPLIES)
    monkeypatch.setattr(os, "getpid", lambda parent=os.getpid(): parent + 1)  # noqa: B008
    with pytest.raises(CredaxError, match="spawn"):
        call(sums(1, recorded=True))


@pytest.mark.parametrize("settings", [{}, {"learn": False}, {"early_stop": True}, {"beta": 0.1}])
def test_a_list_gets_the_decisions_of_a_run(settings):
    questions = sums(12, recorded=True)
    decisions = credax.decide(questions, **settings)
    assert [d.to_json() for d in decisions] == [
        d.to_json() for d in credax.run(questions, **settings)
    ]


def test_a_question_past_a_limit_raises_alone_and_spoils_no_list():
    endless = {"id": "endless", "question": "Why?", "candidates": {"ada": "9" * 3_000_000}}
    with pytest.raises(CredaxError, match="the limit is"):
        credax.decide(endless)
    failed, fine = credax.decide([endless, *sums(1, recorded=True)])
    assert (failed.status, failed.review, fine.answer) == ("error", True, "10")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Why?",), "no replies"),
        ((["Why?"],), "record 1 is no dict with a question, but 'Why"),
        ((sums(1), REPLIES), "each one has its own"),
        (("Why?", REPLIES, 3), "a calibration or its file, not a int"),
    ],
)
def test_a_mistake_names_its_cause(arguments, message):
    with pytest.raises(CredaxError, match=message):
        credax.decide(*arguments)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("call", [credax.decide, credax.run])
def test_a_notice_that_is_made_an_error_reaches_the_caller(call, count):
    with warnings.catch_warnings(), pytest.raises(CredaxWarning, match="holds only"):
        warnings.simplefilter("error", CredaxWarning)
        warnings.filterwarnings("ignore", "the calibration has not seen")
        tested = Path(__file__).parent / "fixtures" / "calibration_risk_v2.json"
        call(sums(count, recorded=True), calibration=tested, beta=1.0)


@pytest.mark.parametrize("call", [credax.decide, credax.run])
def test_a_users_own_rules_read_and_compare_the_answers(call):
    replies = {"ada": "<a>Paris</a> or 7", "bo": "<a>Rome</a> or 7", "cy": "<a>sirap</a> or 8"}
    (decision,) = call(
        [{"question": "Where?", "candidates": replies}],
        read_answer=lambda text: text[3 : text.index("</a>")],
        same_answer=lambda a, b: sorted(a.lower()) == sorted(b.lower()),
    )
    assert [answer.candidates for answer in decision.answers] == [(0, 2), (1,)]


def test_a_users_own_rules_are_not_passed_over_where_a_panel_answers():
    with pytest.raises(CredaxError, match="apply to recorded replies"):
        credax.run(sums(1), panel=panel(), read_answer=str.upper)
