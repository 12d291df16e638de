import json
import os
import sys

import pytest
from typer.testing import CliRunner

from credax.cli.app import app, use_compilation_cache
from credax.errors import CredaxError

RAIN = "rain: 0.2 <= P(rain) <= 0.4\nwet: P(wet | rain) = 1\ndry: P(wet | !rain) = 0.5\n"


def solve(tmp_path, name, text, *options):
    (tmp_path / name).write_text(text)
    arguments = ["solve", str(tmp_path / name), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()


def test_without_a_query_every_atom_is_bounded(tmp_path):
    assert solve(tmp_path, "rain.lcn", RAIN) == [
        "P(rain) in [0.2000, 0.4000]  converged, proved",
        "P(wet) in [0.6000, 0.7000]  converged, proved",
    ]


def test_json_with_evidence_outer_bounds_and_sensitivities(tmp_path):
    options = "--query", "rain", "--given", "wet", "--certify", "--explain", "1", "--json"
    (line,) = map(json.loads, solve(tmp_path, "rain.lcn", RAIN, *options))
    assert (line["lower"], line["upper"]) == pytest.approx((1 / 3, 4 / 7))
    assert 0 <= line["lower"] - line["outer_lower"] < 1e-3
    assert 0 <= line["outer_upper"] - line["upper"] < 1e-3
    assert line["lower_proved"] and line["upper_proved"]
    assert line["sensitivities"][0]["sentence"] == "rain"


def test_the_search_can_be_steered_and_says_what_it_proved(tmp_path):
    text = ".1 <= P(a) <= .8\n.3 <= P(b) <= .85"
    options = "--query", "a xnor b", "--algorithm", "lagrangian", "--time-limit", "5"
    (one,) = solve(tmp_path, "two.lcn", text, *options[:2], "--starts", "1", "--no-certify")
    assert one == "P(a xnor b) in [0.2200, 0.7100]  converged, local optima"
    (line,) = solve(tmp_path, "two.lcn", text, *options, "--certify")
    assert line.startswith("P(a xnor b) in [0.2200, 0.7100]  converged, proved; outer bounds [0.2")


def test_a_result_says_by_default_how_far_off_it_can_be(tmp_path):
    text = ".2 <= P(a) <= .8 \n P(b | a) = .9 \n P(b | !a) = .1 \n .4 <= P(b) <= .6 \n P(c) = .5"
    (line,) = solve(tmp_path, "tied.lcn", text, "--query", "a and c")
    assert line.endswith("[0.1875, 0.3125]  converged, local optima; outer bounds [0.0999, 0.4001]")
    (line,) = solve(tmp_path, "tied.lcn", text, "--query", "a and c", "--json")
    assert json.loads(line)["outer_upper"] == pytest.approx(0.4)
    (line,) = solve(tmp_path, "tied.lcn", text, "--query", "a and c", "--json", "--no-certify")
    assert "outer_upper" not in json.loads(line)


def test_an_inconsistent_network_shows_its_conflict_once(tmp_path):
    lines = solve(tmp_path, "rain.lcn", RAIN + "rare: P(wet) <= 0.1")
    assert lines[0] == "P(rain)  inconsistent" and lines[-1] == "P(wet)  inconsistent"
    assert sum("rare: 0 <= P(wet) <= 0.1" in line for line in lines) == 1


def test_a_bad_case_gets_its_own_line_and_spoils_no_other(tmp_path):
    good = {"id": "ok", "lcn": RAIN, "query": "wet", "evidence": None}
    cases = [good | {"lcn": "P(a"}, good | {"query": "snow"}, {"id": 7}, good]
    text = "{broken\n\n" + "\n".join(map(json.dumps, cases))
    lines = [json.loads(line) for line in solve(tmp_path, "cases.jsonl", text, "--json")]
    assert [line["status"] for line in lines] == ["error"] * 4 + ["converged"]
    assert [line["lower"] for line in lines] == [None] * 4 + [pytest.approx(0.6)]
    assert "cases.jsonl, line 4: the network has no atom 'snow'" in lines[2]["message"]
    (listed,) = solve(tmp_path, "cases.json", json.dumps([good], indent=1), "--json")
    assert json.loads(listed) == lines[-1]


def test_a_mistake_names_the_file(tmp_path):
    with pytest.raises(CredaxError, match=r"rain\.lcn: the network has no atom 'snow'"):
        solve(tmp_path, "rain.lcn", RAIN, "--query", "snow")


@pytest.mark.parametrize(("mode", "used"), [(0o700, True), (0o777, False)])
def test_the_compilation_cache_must_be_private(tmp_path, monkeypatch, mode, used):
    folder = tmp_path / "credax" / "jax"
    folder.mkdir(parents=True)
    folder.chmod(mode)
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path)})
    monkeypatch.delitem(sys.modules, "jax", raising=False)
    use_compilation_cache()
    assert os.environ.get("JAX_COMPILATION_CACHE_DIR") == (str(folder) if used else None)


SKY = """
variable Sky { type discrete [ 3 ] { sun, rain, snow }; }
variable Lawn { type discrete [ 2 ] { wet, dry }; }
probability ( Sky ) { table 0.5, 0.3, 0.2; }
probability ( Lawn | Sky ) { (sun) 0.1, 0.9; (rain) 1, 0; (snow) 0.5, 0.5; }
"""


def test_every_value_of_a_contaminated_bif_network_is_bounded(tmp_path):
    lines = solve(tmp_path, "sky.bif", SKY, "--contamination", "0.1")
    assert len(lines) == 5 and lines[1] == "P(Sky=rain) in [0.2700, 0.3700]  converged, proved"


def test_the_most_probable_assignment(tmp_path):
    (line,) = solve(tmp_path, "sky.bif", SKY, "--most-probable", "Sky, Lawn")
    assert line == "maximin: P(Sky=sun and Lawn=dry) in [0.4500, 0.4500]  converged, proved"
    options = "--most-probable", "Sky", "--given", "Lawn=wet", "--criterion", "maximax", "--json"
    (record,) = map(json.loads, solve(tmp_path, "sky.bif", SKY, *options))
    assert record["assignment"] == {"Sky": "rain"} and record["upper"] == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("sky.bif", ["--most-probable", "Sea"], r"sky\.bif: the network has no variable 'Sea'"),
        ("sky.bif", ["--most-probable", "Sky", "--certify"], "leave out"),
        ("sky.bif", ["--criterion", "maximax"], "needs --most-probable"),
        ("cases.jsonl", ["--contamination", "0.1"], "need a network"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, name, options, cause):
    with pytest.raises(CredaxError, match=cause):
        solve(tmp_path, name, SKY, *options)
