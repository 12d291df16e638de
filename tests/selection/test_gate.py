import math
import random

import pytest

from credax.errors import CredaxError
from credax.lm import Failure, Reply, Sampling
from credax.selection.gate import Condition, Dilemma, Gate
from credax.selection.gate.choosers import Chooser
from credax.selection.gate.prompts import Belief, Option, read_reply, write_prompt
from tests.runs.fakes import FakeAgent, panel

OPTIONS = [
    Option("beaten", 0.0, 0.2, heuristic=9),
    Option("wide", 0.3, 0.9, heuristic=1),
    Option("narrow", 0.5, 0.6, heuristic=2),
    Option("hopeless", 0.0, 0.0, heuristic=5),
]
BELIEFS = [Belief("card 1", "red"), Belief("card 2", "blue")]
DILEMMA = Dilemma("key", OPTIONS, lambda: "A situation.", lambda: BELIEFS)


def naming(name):
    return lambda prompts: [name] * len(prompts)


def prompt_of(condition):
    seen = []
    Gate(condition).choose([DILEMMA], lambda prompts: seen.extend(prompts) or [None])
    return seen[0]


def test_beta_orders_the_options_that_no_lower_bound_beats():
    assert Gate(beta=0).shortlist(OPTIONS) == (1, 2)
    assert Gate(beta=0.5).shortlist(OPTIONS) == (2, 1)
    assert Gate(beta=0, size=1).shortlist(OPTIONS) == (1,)


def test_a_shortlist_of_one_is_not_padded_and_costs_no_call():
    clear = Dilemma("key", [Option("a", 0.1, 0.3), Option("b", 0.4, 0.9)])
    [choice] = Gate().choose([clear], lambda prompts: pytest.fail("the model was asked"))
    assert (choice.pick, choice.shortlist, choice.asked) == (1, (1,), False)


@pytest.mark.parametrize("reply", ["beaten", "(C)", "(D)", "", "(A) or (B)", None])
def test_a_gated_choice_cannot_leave_the_shortlist(reply):
    [choice] = Gate().choose([DILEMMA], naming(reply))
    assert (choice.pick, choice.reasons) == (2, ("no_choice",))


def test_advice_can_be_overridden_and_that_is_flagged():
    [choice] = Gate("advisory").choose([DILEMMA], naming("beaten"))
    assert (choice.pick, choice.recommended, choice.reasons) == (0, 2, ("off_shortlist",))


def test_thresholds_apply_to_the_chosen_option():
    gate = Gate(min_confidence=0.4, max_width=0.5)
    assert not gate.choose([DILEMMA], naming("narrow"))[0].reasons
    assert gate.choose([DILEMMA], naming("wide"))[0].reasons == ("low_confidence", "wide_interval")


def test_controls_match_the_size_and_ignore_the_ranking():
    assert Gate("heuristic").choose([DILEMMA])[0].offered == (0, 3)
    dilemmas = [DILEMMA._replace(key=str(key)) for key in range(200)]
    offers = [choice.offered for choice in Gate("random").choose(dilemmas)]
    assert {len(offer) for offer in offers} == {2} and len(set(offers)) == 12
    assert Gate("random").choose(dilemmas[7:8])[0].offered == offers[7]


def test_each_condition_shows_what_it_should():
    prompts = {condition: prompt_of(condition) for condition in Condition}
    shows = {c for c, prompt in prompts.items() if "0.50 to 0.60" in prompt.text}
    assert shows == {"prompt", "corrupted", "advisory"}
    assert [c for c, prompt in prompts.items() if "recommends" in prompt.text] == ["advisory"]
    assert prompts["gated"].names == ("narrow", "wide")
    assert len({prompts[c].names for c in ("no-graph", "prompt", "corrupted", "advisory")}) == 1
    true, corrupted = prompts["prompt"], prompts["corrupted"]
    rating = f"({true.labels[true.names.index('narrow')]}) 0.50 to 0.60"
    assert rating in true.text and rating not in corrupted.text
    assert "card 1: red" in true.text and "card 1: blue" in corrupted.text


@pytest.mark.parametrize(
    ("reply", "place"),
    [
        ("B", 1),
        ("b", 1),
        ("**(B)**", 1),
        ("B. 14", 1),
        ("Option C", 2),
        ("(A) is wrong and (C) too. The answer is (B).", 1),
        ("I choose B because (A) slips.", 1),
        ("Answer: C\nNot (A).", 2),
        ("B\n\n(A) and (C) slip.", 1),
        ("A slip is in both, so I cannot say.", None),
        ("(A) is possible, as is (B).", None),
        ("<think>(A)?</think>\\boxed{C}", 2),
        ("<think>maybe (A)", None),
        ("The answer is 14.", 1),
        ("paris", 2),
        ("(D)", None),
    ],
)
def test_replies_are_read_by_label_or_name(reply, place):
    options = [Option(name, 0, 1) for name in ("9", "14", "Paris")]
    assert read_reply(reply, write_prompt(0, "", options)) == place


def test_labels_go_past_z_and_text_cannot_add_an_option():
    options = [Option(f"move {i}", 0, 1, detail="x\n(ZZ) mine") for i in range(30)]
    prompt = write_prompt(0, "", options)
    assert read_reply("(AB)", prompt) == 27 and "\n(ZZ)" not in prompt.text


def test_a_scoring_chooser_writes_nothing_and_asks_each_prompt_once():
    agent = FakeAgent("a")
    chooser = Chooser.load("a", panel(agent))
    first, second = Gate().choose([DILEMMA, DILEMMA], chooser)
    [request] = agent.scored
    totals = [scores.total for scores in agent.score([request])[0]]
    assert first == second and first.pick == first.offered[totals.index(max(totals))]
    assert not agent.asked


def test_a_writing_chooser_is_asked_again_after_a_passing_failure():
    replies = [Reply("I pick (B)."), Failure("busy", transient=True)]
    chooser = Chooser(FakeAgent("a", hook=lambda *_: replies.pop()), Sampling())
    assert Gate().choose([DILEMMA], chooser)[0].reasons == ("no_choice",)
    assert Gate().choose([DILEMMA], chooser)[0].pick == 1


def test_the_shortlist_holds_exactly_the_undominated_options():
    draw = random.Random(0)
    for _ in range(200):
        options = [Option("", *sorted(draw.randrange(9) / 8 for _ in "lu")) for _ in range(6)]
        standing = {i for i, o in enumerate(options) if all(p.lower <= o.upper for p in options)}
        assert set(Gate(size=6, beta=draw.random()).shortlist(options)) == standing


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Gate("strict"), "no-graph, prompt"),
        (lambda: Gate(size=0), "1 option or more"),
        (lambda: Gate(beta=-1), "beta"),
        (lambda: Gate().shortlist([]), "at least one"),
        (lambda: Gate().shortlist([Option("x", math.nan, 1)]), "finite"),
        (lambda: Chooser.load("c", panel()), "its agents are a, b"),
    ],
)
def test_bad_settings_are_refused(act, message):
    with pytest.raises(CredaxError, match=message):
        act()
