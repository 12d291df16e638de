import re
import warnings

import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from tests.runs.fakes import FakeAgent, invoke, panel

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


def test_the_demo_prints_the_intervals_and_verdicts_of_its_run(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr("credax.runs.arguments.load_panel", lambda name, dtype: panel())
    code, out, _ = invoke(monkeypatch, capsys, "demo", "--out", tmp_path)
    run = credax.open_run(tmp_path)
    assert (code, run.scorers) == (0, ("a", "b"))
    assert [answer.answer for answer in run["apples"].answers] == ["14", "9"]
    shown = re.findall(r"(\w+)  \[([\d.]+), ([\d.]+)\]", out)
    assert shown == [(a.answer, f"{a.lower:.3f}", f"{a.upper:.3f}") for d in run for a in d.answers]
    assert re.findall(r"^  (accept|review)", out, re.MULTILINE) == [
        "review" if decision.review else "accept" for decision in run
    ]


def test_without_its_models_the_demo_says_so_and_judges_the_text(monkeypatch, capsys, tmp_path):
    def offline(kind, request):
        raise CredaxError("the hub cannot be reached")

    # The first model is at hand, and the second is not.
    team = panel(FakeAgent("a"), FakeAgent("b", hook=offline))
    monkeypatch.setattr("credax.runs.arguments.load_panel", lambda name, dtype: team)
    warnings.simplefilter("always", CredaxWarning)
    code, out, err = invoke(monkeypatch, capsys, "demo")
    assert re.search("note: .*text alone.*cannot be reached", err)
    assert code == 0
    assert "judged from their text" in out
    assert "3 bags with 4 apples" in out
