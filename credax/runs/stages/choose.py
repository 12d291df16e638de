"""Where the bounds leave several answers standing, an agent chooses among them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

import numpy as np

from credax.claims.graph import ClaimGraph
from credax.inputs import Question
from credax.lm import Request, ScoreRequest
from credax.runs.schedule.plan import Choosing
from credax.runs.stages.calls import Call, Calls, Work
from credax.selection import Calibration, Decision
from credax.selection.decision import confidence
from credax.selection.gate import Choice, Condition, Dilemma, Gate
from credax.selection.gate.prompts import Option, Prompt

# Characters of reasoning shown with each answer.
EXCERPT = 600

_REPLACED = ("low_confidence", "wide_interval")
_REASONS = {"off_shortlist": "judge_off_shortlist", "no_choice": "judge_no_choice"}


def choose_answers(
    decisions: Mapping[Work, Decision], choosing: Choosing, calibration: Calibration, calls: Calls
) -> dict[Work, Decision]:
    """The chooser's version of those `decisions` that leave several answers standing."""
    gate = _gate(choosing.to_json(), calibration)
    dilemmas = {
        work: dilemma
        for work, decision in decisions.items()
        if work.case and (dilemma := open_dilemma(work.question, work.case.graph, decision, gate))
    }
    batch, failed = list(dilemmas), set[Work]()

    def generate(prompts: Sequence[Prompt]) -> list[str | None]:
        due = [_calls(batch[prompt.position], prompt, choosing) for prompt in prompts]
        calls.make(call for own in due for call in own)
        failed.update(call.work for own in due for call in own if call.result is None)
        return [None if own[0].work in failed else _reply(own) for own in due]

    return {
        work: _chosen(decisions[work], choice, choosing.agent.name, gate, calibration)
        for work, choice in zip(batch, gate.choose(list(dilemmas.values()), generate), strict=True)
        if work not in failed
    }


def choose_as_before(
    question: Question,
    graph: ClaimGraph,
    decision: Decision,
    chose: str | None,
    settings: Mapping[str, Any],
    calibration: Calibration,
) -> Decision:
    """A new decision, with the answer that its chooser `chose` earlier if that is still offered."""
    gate = _gate(settings, calibration)
    if not (dilemma := open_dilemma(question, graph, decision, gate)):
        return decision
    offered = [decision.answers[at].answer for at in gate.choose([dilemma])[0].offered]
    if chose not in offered:
        return decision
    place = offered.index(chose)
    [choice] = gate.choose([dilemma], lambda prompts: [f"({prompts[0].labels[place]})"])
    return _chosen(decision, choice, settings["agent"], gate, calibration)


def _gate(settings: Mapping[str, Any], calibration: Calibration) -> Gate:
    """A chooser's gate, with the β and the review thresholds that the decisions were made with."""
    return Gate(
        condition=Condition(settings["condition"]),
        beta=float(np.asarray(calibration.beta)),
        size=settings["size"],
        min_confidence=calibration.review.min_confidence,
        max_width=calibration.review.max_width,
        seed=settings["seed"],
    )


def _calls(work: Work, prompt: Prompt, choosing: Choosing) -> list[Call]:
    """A call for the chooser's written reply, or one for the likelihood of each label."""
    chat, images = [{"role": "user", "content": prompt.text}], work.question.images
    # A question that has images is answered in writing, which every agent that sees them can do.
    if images or not choosing.scores:
        return [Call(work, choosing.agent, "judge", Request(chat, 0, images), choosing.sampling)]
    # Without its closing bracket, A would be a prefix of AA and always the likelier.
    requests = [ScoreRequest(chat, [f"({label})"]) for label in prompt.labels]
    return [Call(work, choosing.agent, "judge", request) for request in requests]


def _reply(calls: Sequence[Call]) -> str:
    if calls[0].sampling:
        return calls[0].result.text
    return max(calls, key=lambda call: call.result.total).request.texts[0]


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
    decision: Decision, choice: Choice, agent: str, gate: Gate, calibration: Calibration
) -> Decision:
    promised = calibration.review.risk is not None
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
            "agent": agent,
            "condition": str(gate.condition),
            "before": decision.answer,
            "shortlist": [answers[index] for index in choice.shortlist],
            "offered": [answers[index] for index in choice.offered],
            "chose": None if "no_choice" in choice.reasons else answer,
        },
    )
