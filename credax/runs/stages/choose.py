"""Where the bounds leave several answers standing, an agent chooses among them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from string import ascii_uppercase

import numpy as np

from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Agent, Failure, Sampling
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls, StoredAgent
from credax.selection import Calibration, Case, Decision
from credax.selection.decision import confidence
from credax.selection.gate import Choice, Condition, Dilemma, Gate
from credax.selection.gate.choosers import ask_agent, greedy
from credax.selection.gate.prompts import Option, Prompt

# Characters of reasoning shown with each answer.
EXCERPT = 600

_REPLACED = ("low_confidence", "wide_interval")
_REASONS = {"off_shortlist": "judge_off_shortlist", "no_choice": "judge_no_choice"}


@dataclass(frozen=True)
class Choosing:
    """Who chooses and how. One that `scores` picks the likeliest label, and writes nothing."""

    agent: Agent
    scores: bool
    sampling: Sampling
    condition: str = Condition.GATED
    size: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        Condition(self.condition)
        if self.size < 2:
            raise CredaxError(f"a judge needs a shortlist of 2 answers or more, not {self.size}")

    def to_json(self) -> dict[str, object]:
        """Everything that the choices depend on."""
        return {
            "agent": self.agent.name,
            "model": self.agent.identity.to_json(),
            "sampling": None if self.scores else greedy(self.sampling).to_json(),
            "condition": str(self.condition),
            "size": self.size,
            "seed": self.seed,
        }

    def gate(self, calibration: Calibration) -> Gate:
        """The gate with the β and the review thresholds that the decisions were made with."""
        review, beta = calibration.review, float(np.asarray(calibration.beta))
        limits = review.min_confidence, review.max_width
        return Gate(Condition(self.condition), beta, self.size, *limits, self.seed)


def choose_answers(
    questions: Mapping[int, Question],
    cases: Mapping[int, Case],
    decisions: Mapping[int, Decision],
    choosing: Choosing,
    calibration: Calibration,
    calls: Calls,
) -> dict[int, Decision]:
    """All `decisions`, with those that leave several answers standing put to the chooser."""
    gate = choosing.gate(calibration)
    dilemmas = {
        index: dilemma
        for index, decision in decisions.items()
        if (dilemma := open_dilemma(questions[index], cases[index].graph, decision, gate))
    }
    indexes = list(dilemmas)
    replies: dict[int, str | Failure] = {}

    def generate(prompts: Sequence[Prompt]) -> list[str | None]:
        about = {indexes[prompt.position]: prompt for prompt in prompts}
        replies.update(_ask(about, questions, choosing, calls))
        return [reply if isinstance(reply := replies[index], str) else None for index in about]

    choices = zip(indexes, gate.choose(list(dilemmas.values()), generate), strict=True)
    promised = calibration.review.risk is not None
    return dict(decisions) | {
        index: _chosen(decisions[index], choice, choosing, gate, promised)
        for index, choice in choices
        if not isinstance(replies.get(index), Failure)
    }


def _ask(
    prompts: Mapping[int, Prompt],
    questions: Mapping[int, Question],
    choosing: Choosing,
    calls: Calls,
) -> Iterator[tuple[int, str | Failure]]:
    """Each question's index, with the chooser's reply to its prompt."""
    # A question that has images is answered in writing, which every agent that sees them can do.
    written = [index for index in prompts if questions[index].images or not choosing.scores]
    scored = [index for index in prompts if index not in written]
    for indexes, sampling in ((scored, None), (written, greedy(choosing.sampling))):
        agent = StoredAgent(choosing.agent, calls, indexes, "judge")
        asked, images = [prompts[i] for i in indexes], [questions[i].images for i in indexes]
        job = partial(ask_agent, prompts=asked, sampling=sampling, images=images)
        [replies] = together([agent], job)
        for i, reply in enumerate(replies):
            if isinstance(reply, Failure):
                agent.fail(i, "could not judge", reply)
            yield indexes[i], reply


def open_dilemma(
    question: Question, graph: ClaimGraph, decision: Decision, gate: Gate
) -> Dilemma | None:
    """The choice among a decision's answers, in their order; None unless several stand."""
    if decision.answer is None or len(decision.answers) < 2:
        return None
    choices = dict(zip(ascii_uppercase, question.choices or (), strict=False))
    lettered = all(interval.answer in choices for interval in decision.answers)
    options = []
    for interval in decision.answers:
        answer, lower, upper = interval.answer, interval.lower, interval.upper
        if lower is None or upper is None:
            return None
        texts = [reading.text for reading in graph.readings if reading.answer == answer]
        name, label = (choices[answer], answer) if lettered else (answer, None)
        options.append(Option(name, lower, upper, len(texts), _excerpt(texts), label))
    if len(gate.shortlist(options)) < 2:
        return None
    return Dilemma(decision.id, options, lambda: question.question)


def _excerpt(texts: Sequence[str]) -> str:
    """The fullest reasoning that fits, or else the end of the shortest, marked as cut."""
    texts = [" ".join(text.split()) for text in texts]
    if fitting := [text for text in texts if len(text) <= EXCERPT]:
        return max(fitting, key=len)
    return "[…] " + min(texts, key=len, default="")[-EXCERPT:].split(" ", 1)[-1]


def _chosen(
    decision: Decision, choice: Choice, choosing: Choosing, gate: Gate, promised: bool
) -> Decision:
    answers = [interval.answer for interval in decision.answers]
    picked = decision.answers[choice.pick]
    answer, lower, upper = picked.answer, picked.lower, picked.upper
    assert lower is not None and upper is not None
    reasons = (
        *(_REASONS.get(reason, reason) for reason in choice.reasons),
        # A risk threshold was tested on the graph's own picks, and promises nothing for others.
        *(("judge_changed",) if promised and answer != decision.answer else ()),
        *(reason for reason in decision.reasons if reason not in _REPLACED),
    )
    return replace(
        decision,
        answer=answer,
        lower=lower,
        upper=upper,
        confidence=round(confidence(lower, upper, gate.beta), 6),
        review=bool(reasons),
        reasons=reasons,
        judge={
            "agent": choosing.agent.name,
            "condition": str(gate.condition),
            "before": decision.answer,
            "shortlist": [answers[index] for index in choice.shortlist],
            "offered": [answers[index] for index in choice.offered],
            "chose": None if "no_choice" in choice.reasons else answer,
        },
    )
