"""Order, copies and habits do not fool a run."""

import numpy as np
import pytest

import credax

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")
CHANCES = {"ann": 0.85, "bob": 0.7, "cat": 0.6, "dan": 0.4}


def sums(seed, count=60, bare=False):
    """Agents who are wrong more often on hard questions, and take more or fewer steps."""
    rng, questions = np.random.default_rng(seed), []

    def reply(a, b, chance):
        total = a * b + (0 if rng.random() < chance else rng.integers(1, 6))
        steps = [f"{a} * 1 = {a}.", f"{b} + 0 = {b}.", f"{a} * {b} = {total}."][rng.integers(3) :]
        return str(total) if bare else " ".join([*steps, f"So, all in all, the answer is {total}."])

    for number in range(count):
        (a, b), ease = rng.integers(11, 99, 2), rng.uniform(0.3, 1.7)
        replies = {agent: reply(a, b, chance**ease) for agent, chance in CHANCES.items()}
        text = f"Sum {number}: what is {a} times {b}?"
        questions.append({"id": number, "question": text, "gold": a * b, "candidates": replies})
    return questions


def changed(questions, change):
    return [question | {"candidates": change(question["candidates"])} for question in questions]


def largest_move(first, second):
    def bounds(decisions):
        return [(a.lower, a.upper) for d in decisions for a in sorted(d.answers)]

    assert [(d.answer, d.review) for d in first] == [(d.answer, d.review) for d in second]
    return np.abs(np.subtract(bounds(first), bounds(second))).max()


def accuracy(questions, decisions):
    return np.mean([d.answer == str(q["gold"]) for q, d in zip(questions, decisions, strict=True)])


@pytest.mark.parametrize("seed, early_stop", [(0, False), (1, False), (2, True)])
def test_the_order_of_replies_moves_no_bound(seed, early_stop, monkeypatch):
    monkeypatch.setattr("credax.runs.chain.SURVEYED", 40)
    questions, rng = sums(seed), np.random.default_rng(seed)
    mixed = changed(questions, lambda own: {str(a): own[a] for a in rng.permutation(list(own))})
    first, second = (credax.decide(each, early_stop=early_stop) for each in (questions, mixed))
    assert largest_move(first, second) < 0.002


@pytest.mark.parametrize("seed, agent", list(enumerate(CHANCES)))
@pytest.mark.parametrize("name", ["again", None], ids=["renamed", "same name"])
def test_listing_an_agent_twice_moves_no_bound(seed, agent, name):
    def twice(own):
        pairs = [*own.items(), (name or agent, own[agent])]
        return [{"agent": each, "text": text} for each, text in pairs]

    questions = sums(seed, bare=seed == 3)
    assert largest_move(credax.decide(questions), credax.decide(changed(questions, twice))) < 0.02


def test_a_run_names_its_copies_and_gives_the_causes_of_its_trust():
    questions = changed(sums(0, 200, bare=True), lambda own: own | {"eve": own["dan"]})
    questions[0]["candidates"]["eve"] = "1"
    calibration = credax.fit(questions[:30] + [q | {"gold": None} for q in questions[30:]])
    assert calibration.copies == (("dan", "eve"),)
    best, *_, last = calibration.explain_trust()
    assert (best.agent, best.weight, last.agent, last.copies) == ("ann", 1, "eve", ("dan",))
    assert best.from_agreement > 0 > last.from_agreement and best.from_labels != 0
    assert (best.closest, best.likeness) == ("bob", pytest.approx(0.64, abs=0.08))


def test_agents_who_agree_only_where_everybody_does_are_no_copies():
    questions = [
        {"question": f"{n}?", "candidates": dict.fromkeys("abc", str(n))} for n in range(40)
    ]
    assert credax.fit(questions).copies == ()


def test_an_agent_that_skips_the_hard_questions_makes_no_copies_of_the_others():
    def replies(n):
        return {"ann": n, "bob": n + n % 2, "jay": "I don't know." if n % 2 else n, "twin": n}

    asked = [
        {"question": f"{n}?", "candidates": {a: str(x) for a, x in replies(n).items()}}
        for n in range(40)
    ]
    assert credax.fit(asked).copies == (("ann", "twin"),)


def test_partial_copies_of_a_weak_agent_do_not_outvote_the_rest():
    questions, others, rng = (
        sums(0, 300, bare=True),
        sums(0, 300, bare=True),
        np.random.default_rng(1),
    )
    for question in questions:
        own = question["candidates"]
        for name in ("echo", "parrot"):
            alone = question["gold"] + (rng.random() > 0.4) * rng.integers(1, 6)
            own[name] = own["dan"] if rng.random() < 0.85 else str(alone)
    decisions = credax.decide(questions)
    assert accuracy(questions, decisions) > accuracy(others, credax.decide(others)) - 0.05
    wrong = [d for q, d in zip(questions, decisions, strict=True) if d.answer != str(q["gold"])]
    assert sum(not decision.review for decision in wrong) < 0.06 * len(questions)


def classified(seed, count, shares, habits):
    """`habits` has, by agent, the chance of each class said for each true one."""
    rng, classes = np.random.default_rng(seed), ["low", "mid", "top"][: len(shares)]
    return [
        {
            "question": f"Item {seed} {number}",
            "classes": classes,
            "gold": classes[true],
            "candidates": {a: str(rng.choice(classes, p=rows[true])) for a, rows in habits.items()},
        }
        for number, true in enumerate(rng.choice(len(shares), count, p=shares))
    ]


def test_agents_who_nearly_always_say_one_class_do_not_outvote_those_who_look():
    habits = dict.fromkeys("abc", ((0.85, 0.15), (0.15, 0.85)))
    habits |= dict.fromkeys("xyz", ((0.97, 0.03), (0.95, 0.05)))
    questions = classified(0, 200, [0.6, 0.4], habits)
    assert accuracy(questions, credax.decide(questions)) > 0.88


def test_labels_teach_that_ratings_are_one_step_off_and_serve_a_lone_question():
    generous = (0.2, 0.75, 0.05), (0.02, 0.23, 0.75), (0.02, 0.03, 0.95)
    exact = (0.7, 0.2, 0.1), (0.15, 0.7, 0.15), (0.1, 0.2, 0.7)
    habits = {"a": generous, "b": generous, "c": generous, "d": exact}
    seen, unseen = (classified(seed, 200, [0.35, 0.35, 0.3], habits) for seed in (0, 1))
    calibration = credax.fit(seen)
    fitted = credax.decide(unseen, calibration=calibration)
    assert accuracy(unseen, fitted) > accuracy(unseen, credax.decide(unseen)) + 0.1
    assert max(decision.lower for decision in credax.decide(unseen)) <= 0.88
    alone = credax.decide("Item", unseen[0]["candidates"], calibration)
    assert (alone.lower, alone.upper) == (fitted[0].lower, fitted[0].upper)


def test_a_class_that_few_labels_cover_keeps_its_doubt():
    careful = (0.87, 0.1, 0.03), (0.1, 0.87, 0.03), (0.1, 0.1, 0.8)
    doubt = credax.fit(classified(0, 150, [0.49, 0.49, 0.02], dict.fromkeys("abc", careful))).doubt
    variance = dict(zip(doubt.names, doubt.matrix.diagonal(), strict=True))
    assert variance["habits.class top"] > 1.2 * variance["habits.class low"]


def test_questions_with_the_same_choices_in_any_order_share_their_habits():
    questions = classified(0, 60, [0.5, 0.5], dict.fromkeys("abc", ((0.9, 0.1), (0.3, 0.7))))
    listed = [
        {"choices": question.pop("classes")[:: 1 - 2 * (at % 2)], **question}
        for at, question in enumerate(map(dict, questions))
    ]
    by_name, by_letter = (credax.decide(each) for each in (questions, listed))
    assert [d.lower for d in by_letter] == pytest.approx([d.lower for d in by_name], abs=0.01)


def test_the_constant_voters_of_the_shared_inputs(shared):
    columns = {"candidates": "good1,good2,good3,lazy1,lazy2,lazy3"}
    run = credax.run(shared / "inputs" / "misread" / "constant-voters.csv", columns=columns)
    assert run.summary.accuracy >= 0.88


def voted(answers):
    """A question for each row, which tells how far each agent is off."""
    return [
        {"question": f"Item {at}?", "gold": 100 * at}
        | {"candidates": {f"m{agent}": str(100 * at + said) for agent, said in enumerate(row)}}
        for at, row in enumerate(answers.tolist())
    ]


def test_two_agents_whose_errors_never_coincide_outvote_the_best_one():
    rng = np.random.default_rng(0)
    is_wrong = rng.random((400, 5)) > [0.9, 0.8, 0.7, 0.6, 0.5]
    questions = voted(is_wrong * rng.integers(1, 50, is_wrong.shape))
    assert accuracy(questions, credax.decide(questions)) > (~is_wrong[:, 0]).mean() + 0.05


def test_errors_that_always_coincide_do_not_make_the_worst_agent_the_best():
    is_wrong = np.random.default_rng(0).random((250, 7)) > [0.99, 0.45, 0.9, 0.7, 0.9, 0.98, 0.8]
    questions = voted(is_wrong * 1)
    assert accuracy(questions, credax.decide(questions)) > 0.95


def test_near_copies_do_not_pass_for_the_truth_about_classes():
    fair = (0.7, 0.15, 0.15), (0.15, 0.7, 0.15), (0.15, 0.15, 0.7)
    poor = (0.45, 0.3, 0.25), (0.25, 0.45, 0.3), (0.3, 0.25, 0.45)
    alone = classified(0, 400, [0.3, 0.3, 0.4], dict.fromkeys("abcd", fair) | {"weak": poor})
    rng = np.random.default_rng(1)

    def copied(own):
        guesses = rng.choice(["low", "mid", "top"], 2).tolist()
        return own | {
            f"echo{n}": own["weak"] if rng.random() < 0.85 else guesses[n] for n in (0, 1)
        }

    found = [accuracy(each, credax.decide(each)) for each in (alone, changed(alone, copied))]
    assert found[1] > found[0] - 0.04


def test_a_right_option_that_always_comes_first_changes_little():
    def asked(shuffled):
        rng = np.random.default_rng(0)
        is_wrong = rng.random((200, 4)) > [0.9, 0.8, 0.7, 0.5]
        said = is_wrong * rng.integers(1, 4, is_wrong.shape)
        return [
            {
                "question": f"Item {at}?",
                "choices": [f"option {n} of item {at}" for n in range(4)],
                "gold": "ABCD"[at % 4 * shuffled],
                "candidates": {f"m{n}": "ABCD"[(x + at * shuffled) % 4] for n, x in enumerate(row)},
            }
            for at, row in enumerate(said.tolist())
        ]

    first, anywhere = (credax.decide(asked(shuffled)) for shuffled in (False, True))
    assert accuracy(asked(False), first) > 0.9
    assert np.mean([d.lower for d in first]) > np.mean([d.lower for d in anywhere]) - 0.15
