import json

import pytest

import credax
from credax.lm import Failure, Panel, Reply
from credax.selection import decide
from tests.runs.fakes import FakeAgent

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")

WHALES = {
    "id": "whales",
    "question": "Does a whale lay eggs?",
    "choices": ["Yes", "No"],
    "candidates": [
        {"agent": "ann", "text": "Whales suckle calves, so they are mammals. The answer is (B)."},
        {"agent": "bob", "text": "Whales swim in the sea like fish do. The answer is (A)."},
    ],
}
FOUND = {"claims": ["Whales suckle calves", "they are mammals"], "relations": [[1, "support", 2]]}


def reader(for_bob, revision="r1", for_ann=FOUND):
    def read(kind, request):
        return Reply(json.dumps(for_ann)) if "suckle" in str(request) else for_bob

    agent = FakeAgent("reader", revision, hook=read)
    return Panel("readers", {"reader": agent}, (), ())


def claims(run):
    return [claim.text for claim in run.case("whales").graph.claims]


@pytest.mark.parametrize("unusable", [Reply("I cannot say."), Failure("too long")])
def test_usable_output_makes_the_graph_and_the_rest_is_counted(unusable):
    run = credax.run([WHALES], panel=reader(unusable), extract="reader")
    assert claims(run)[:2] == FOUND["claims"]
    assert any("swim" in claim for claim in claims(run))
    usage = run.summary.usage
    assert (usage.extractions, usage.fallbacks, run.summary.failed) == (2, 1, 0)
    assert decide(list(run.cases()), run.calibration, run.options) == list(run.decisions)


def test_a_folder_keeps_each_extractor_apart_and_repeats_none(tmp_path):
    def rerun(panel):
        return credax.run([WHALES], panel=panel, extract=panel and "reader", out=tmp_path)

    by_rule = claims(rerun(None))
    assert claims(rerun(reader(Reply("?"))))[:2] == FOUND["claims"] != by_rule[:2]
    other = reader(Reply("?"), "r2", {"claims": ["suckle calves"], "relations": []})
    assert claims(rerun(other))[0] == "suckle calves"
    again = reader(Reply("?"))
    assert claims(rerun(again))[:2] == FOUND["claims"]
    assert not again.agents["reader"].asked
    assert claims(rerun(None)) == by_rule


def test_an_extraction_that_timed_out_is_asked_for_again(tmp_path):
    arguments = {"questions": [WHALES], "extract": "reader", "out": tmp_path}
    assert credax.run(panel=reader(Failure("timed out", True)), **arguments).summary.failed == 1
    summary = credax.run(panel=reader(Reply("?")), **arguments).summary
    assert (summary.failed, summary.new_calls) == (0, 1)
