import pytest

from credax.hanabi import Gate, Mind, scenarios, try_scenarios, wording
from tests.hanabi.enumeration import right_moves

pytest.importorskip("pyspiel")

SCENARIOS = scenarios(3)


def test_the_enumeration_finds_the_right_move_alone_and_only_from_the_scenarios_depth():
    for scenario in SCENARIOS:
        for depth in range(3):
            expected = [scenario.right] if depth >= scenario.depth else []
            assert right_moves(scenario.view, depth) == expected, (scenario.name, depth)


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_graph_solves_its_depth_and_cannot_tell_deeper_twins_apart(depth):
    trial = try_scenarios(SCENARIOS, mind=Mind(depth))
    for at in range(0, len(SCENARIOS), 2):
        first, second = trial.turns[at : at + 2]
        assert SCENARIOS[at].right != SCENARIOS[at + 1].right
        if SCENARIOS[at].depth <= depth:
            assert trial.right[at] and trial.right[at + 1]
        else:
            assert wording.beliefs(first.graph) == wording.beliefs(second.graph)
            assert [each[:3] for each in first.options] == [each[:3] for each in second.options]
            assert first.move == second.move


def test_twins_of_depth_0_were_told_the_same():
    first, second = try_scenarios(SCENARIOS[:2], mind=Mind(0)).turns
    assert first.graph.notes == second.graph.notes and first.graph.own != second.graph.own


def test_a_contrary_chooser_defies_advice_but_not_the_gate():
    def contrary(prompts):
        return ["play card 3"] * len(prompts)

    advised = try_scenarios(SCENARIOS, gate=Gate("advisory"), chooser=contrary)
    gated = try_scenarios(SCENARIOS, gate=Gate("gated"), chooser=contrary)
    assert (advised.accuracy, advised.to_json()["defiance"]) == (0, 1)
    assert [gated.to_json()[key] for key in ("accuracy", "defiance", "asked")] == [1, 0, 0]


def test_defiance_counts_only_right_recommendations():
    def contrary(prompts):
        return ["play card 3"] * len(prompts)

    shallow = {"mind": Mind(0), "gate": Gate("advisory"), "chooser": contrary}
    wrongly_advised = [
        each for each in SCENARIOS[:10] if not try_scenarios([each], mind=Mind(0)).accuracy
    ]
    assert try_scenarios(wrongly_advised, **shallow).to_json()["defiance"] is None
    assert try_scenarios([SCENARIOS[0], *wrongly_advised], **shallow).to_json()["defiance"] == 1
