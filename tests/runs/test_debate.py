import pytest

import credax
from credax.errors import CredaxError
from credax.lm import Failure, Reply
from tests.runs.fakes import FakeAgent, calls_made, panel, sums

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


def texts(question, round):
    return [c.text for c in question.candidates if c.round == round]


def test_best_of_n_draws_each_sample_with_its_own_seed():
    team = panel()
    run = credax.run(sums(2), panel=team, samples=3)
    assert [(c.agent, c.round) for c in run.questions[0].candidates] == [
        *[("a", 0)] * 3,
        *[("b", 0)] * 3,
    ]
    assert len({request.seed for agent in team.agents.values() for request in agent.asked}) == 12
    usage = run.summary.usage
    assert (usage.replies, usage.prompt_tokens, usage.completion_tokens) == (12, 240, 84)


def test_replies_depend_on_the_seed_and_not_on_order_or_batch():
    def replies(questions, **arguments):
        run = credax.run(questions, panel=panel(scorers=()), rounds=2, **arguments)
        return {question.id: question.candidates for question in run.questions}

    assert replies(sums(3)) == replies(sums(3)[::-1], batch_size=1)
    assert replies(sums(3)) != replies(sums(3), seed=1)


def test_a_debater_keeps_its_own_chat_and_sees_the_others():
    team = panel(FakeAgent("a"), FakeAgent("b"), FakeAgent("c"), scorers=())
    question = credax.run(sums(1), panel=team, rounds=3).questions[0]
    chat = team.agents["b"].asked[2].messages
    assert [turn["role"] for turn in chat] == ["user", "assistant", "user", "assistant", "user"]
    for round in (0, 1):
        a, b, c = texts(question, round)
        shown = chat[2 + 2 * round]["content"]
        assert chat[1 + 2 * round]["content"] == b
        assert (a in shown, b in shown, c in shown) == (True, False, True)


def test_a_round_is_scored_after_the_history_that_it_shares():
    team = panel()
    question = credax.run(sums(1), panel=team, rounds=3).questions[0]
    assert team.agents["a"].scored == team.agents["b"].scored
    assert team.agents["a"].scored[0].messages == team.agents["a"].asked[0].messages
    assert len(team.agents["a"].scored) == 3
    for round, request in enumerate(team.agents["a"].scored):
        assert list(request.texts) == texts(question, round)
        history = request.messages[-1]["content"]
        for candidate in question.candidates:
            assert (candidate.text in history) == (candidate.round < round)


def test_early_stop_ends_only_the_debates_that_agree():
    def dissent(kind, request):
        if "What is 1 " in str(request):
            return Reply("The answer is 99.")
        return Reply("I do not know.") if "What is 2 " in str(request) else None

    def mute(kind, request):
        return Reply("I do not know.") if "What is 2 " in str(request) else None

    agents = FakeAgent("a", error_rate=0, hook=mute), FakeAgent("b", error_rate=0, hook=dissent)
    run = credax.run(sums(3), panel=panel(*agents, scorers=()), rounds=3, early_stop=True)
    assert [len(question.candidates) for question in run.questions] == [2, 6, 6]
    assert run.summary.usage.stopped_early == 1


def test_replies_cut_off_are_kept_and_counted():
    cut = FakeAgent("a", hook=lambda kind, request: Reply("First, 0 + 10 = 10 and", 5, 9, "length"))
    run = credax.run(sums(1), panel=panel(cut, FakeAgent("b"), scorers=()))
    assert (run.summary.usage.cut_off, run.summary.failed) == (1, 0)
    assert len(run.questions[0].candidates) == 2


def test_rounds_carry_a_recorded_debate_on(tmp_path):
    first = credax.run(sums(2), panel=panel(scorers=()), rounds=2)
    team = panel(scorers=())
    longer = credax.run(first.path / "candidates.jsonl", panel=team, rounds=3)
    assert calls_made(team) == 2 * 2
    assert longer.questions == credax.run(sums(2), panel=panel(scorers=()), rounds=3).questions


def test_a_panel_joins_recorded_answers_when_asked():
    team = panel(FakeAgent("a"), scorers=())
    run = credax.run(sums(1, recorded=True), panel=team, rounds=2)
    assert [c.agent for c in run.questions[0].candidates] == ["ann", "bob", "cat", "a", "a"]
    assert "cat adds" in team.agents["a"].asked[1].messages[-1]["content"]


def test_agents_selects_who_writes_but_not_who_scores():
    run = credax.run(sums(1), panel=panel(), agents=["b"])
    assert [c.agent for c in run.questions[0].candidates] == ["b"]
    assert run.scorers == ("a", "b")


def test_an_agent_that_refuses_an_image_drops_out_and_the_reason_is_kept(tmp_path):
    figure = tmp_path / "figure.png"
    figure.write_bytes(b"\x89PNG\r\n\x1a\none")
    questions = [sums(1)[0] | {"images": [str(figure)]}]

    def team():
        blind = FakeAgent("blind", hook=lambda kind, request: Failure("reads text only"))
        return panel(blind, FakeAgent("seeing"), scorers=())

    first = team()
    run = credax.run(questions, panel=first, rounds=2, out=tmp_path / "run")
    assert [list(r.images) for r in first.agents["seeing"].asked] == [[str(figure)]] * 2
    assert len(first.agents["blind"].asked) == 1
    assert run["q0"].answer is not None
    assert run["q0"].reasons[-1] == "error: blind gave no answer in round 0: reads text only"

    figure.write_bytes(b"\x89PNG\r\n\x1a\ntwo")
    with pytest.raises(credax.CredaxError, match="differs in its images"):
        credax.run(questions, panel=team(), rounds=2, out=tmp_path / "run")


@pytest.mark.parametrize(
    "size", [{"samples": 501}, {"samples": 10**9}, {"samples": 2, "rounds": 251}]
)
def test_a_debate_past_the_limit_is_refused_before_any_call_or_folder(tmp_path, size):
    team = panel()
    with pytest.raises(CredaxError, match=r"agents × samples × rounds.* the limit is 1,000"):
        credax.run(sums(1), panel=team, out=tmp_path / "run", **size)
    assert calls_made(team) == 0 and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("First we note that 0 + 1 = 1, and 3 + 4 = 7", None),
        ("The answer is 1", None),
        ("The answer is 10. To check this, we take 3", "10"),
    ],
)
def test_a_reply_that_was_cut_off_gives_only_an_answer_that_it_had_announced(text, answer):
    agent = FakeAgent("a", hook=lambda kind, request: Reply(text, finish="length"))
    run = credax.run(sums(1), panel=panel(agent, scorers=()))
    assert (run["q0"].answer, run.questions[0].found[0].answer) == (answer, answer)


def test_one_reply_serves_all_its_fields_and_is_counted_once(tmp_path):
    team = panel(
        *(FakeAgent(name, hook=lambda *_: Reply('{"size": 3, "hue": "red"}')) for name in "ab"),
        scorers=(),
    )
    questions = [{"id": name, "question": f"What is {name} like?"} for name in "xy"]
    arguments = {"panel": team, "rounds": 2, "fields": ["size", "hue"], "out": tmp_path}
    run = credax.run(questions, **arguments)
    assert [decision.answer for decision in run] == ["3", "red"] * 2
    assert calls_made(team) == run.summary.usage.replies == run.summary.new_calls == 8
    assert credax.run(questions, beta=0.1, **arguments).summary.new_calls == 0
