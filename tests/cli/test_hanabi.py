import json

import pytest
from typer.testing import CliRunner

from credax.cli.app import app
from credax.errors import CredaxError
from tests.lm.standin import StandIn, status

pytest.importorskip("pyspiel")


def hanabi(*arguments):
    return CliRunner().invoke(app, ["hanabi", *arguments], catch_exceptions=False).stdout


def panel_file(tmp_path, server):
    path = tmp_path / "panel.toml"
    path.write_text(f'[agents.far]\nmodel = "m"\nurl = "{server.url}"\nscore = false\nretries = 0')
    return str(path)


def test_play_prints_one_json_object():
    line = json.loads(hanabi("play", "--players", "3", "--games", "2", "--json"))
    assert line["mean_score"] == sum(line["scores"]) / 2 > 15


def test_conditions_are_paired_with_the_first():
    printed = hanabi("play", "--games", "3", "--condition", "gated,random", "--json")
    gated, control = map(json.loads, printed.splitlines())
    difference = control["difference"]
    assert difference["mean"] == pytest.approx(control["mean_score"] - gated["mean_score"])
    assert difference["low"] < difference["mean"] < difference["high"] < 0


def test_show_prints_each_move_with_its_beliefs():
    printed = hanabi("play", "--show")
    assert printed.count("Shortlist:") == printed.count("  -> P") > 50
    assert "P2 believes of its card" in printed and "meant as" in printed


def test_a_remote_agent_chooses_in_every_condition(tmp_path):
    with StandIn(lambda body: "I pick (B).") as server:
        chooser = ("--chooser", panel_file(tmp_path, server))
        printed = hanabi("scenarios", "--variants", "1", "--condition", "all", *chooser, "--json")
    lines = {line["condition"]: line for line in map(json.loads, printed.splitlines())}
    assert len(lines) == 7 and len(server.calls) == 40
    assert lines["gated"]["accuracy"] == 1 > lines["advisory"]["accuracy"]
    assert lines["advisory"]["unread"] == 0


def test_a_chooser_that_never_answers_is_an_error(tmp_path):
    refusing = StandIn(lambda body: status(400, "out of credit"))
    with refusing as server, pytest.raises(CredaxError, match="out of credit"):
        chooser = ("--chooser", panel_file(tmp_path, server))
        hanabi("scenarios", "--variants", "1", "--condition", "advisory", *chooser)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--players", "6"), "2 to 5"),
        (("--compliance", "high"), "one number or two"),
        (("--condition", "advisory"), "--chooser"),
        (("--condition", "strict"), "the conditions are"),
        (("--chooser", "nobody"), "not an agent"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(CredaxError, match=message):
        hanabi("play", *arguments)
