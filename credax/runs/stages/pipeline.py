"""One batch of questions through every stage: candidates, claim graphs, scores, decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from credax.claims import build_graph
from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Failure
from credax.runs.plan import Plan
from credax.runs.stages.choose import judge_decisions
from credax.runs.stages.debate import hold_debate
from credax.runs.stages.extract import extract_claims
from credax.runs.stages.score import score_candidates
from credax.runs.store.calls import Calls
from credax.selection import Case, Decision, decide


@dataclass(frozen=True)
class Outcome:
    """What became of a question, as JSON. With `retry`, a resumed run may do better."""

    decision: dict[str, Any]
    candidates: list[dict[str, Any]] | None
    usage: dict[str, int]
    retry: bool


def decide_batch(questions: Mapping[int, Question], plan: Plan, calls: Calls) -> list[Outcome]:
    """The outcomes of `questions`, which are keyed by their position in the input."""
    if plan.debate:
        questions = hold_debate(questions, plan.generators, plan.debate, plan.prompts, calls)
    graphs = _read(questions, plan, calls)
    scores = score_candidates(questions, graphs, plan.scorers, plan.prompts, calls)
    cases = {
        index: Case(questions[index].id, questions[index].question, graph, scores[index])
        for index, graph in graphs.items()
    }
    calls.progress.note("solving")
    decisions = _decide(cases, plan, calls)
    if plan.judge:
        calibration = plan.options.applied_to(plan.calibration)
        decisions = judge_decisions(questions, cases, decisions, plan.judge, calibration, calls)
    return [
        Outcome(
            _with_failures(question, decisions.get(index), calls.failures[index]).to_json(),
            question.to_json().get("candidates", []) if plan.debate else None,
            dict(calls.usage[index]),
            any(failure.transient for failure in calls.failures[index]),
        )
        for index, question in questions.items()
    ]


def _read(questions: Mapping[int, Question], plan: Plan, calls: Calls) -> dict[int, ClaimGraph]:
    extractions = extract_claims(questions, plan.extractor, calls) if plan.extractor else {}
    calls.progress.note("reading claims")
    graphs = {}
    for index, question in questions.items():
        if calls.failures[index] and not question.candidates:
            continue
        found = extractions.get(index)
        try:
            graphs[index] = build_graph(
                question.question, question.choices, question.candidates, extractions=found
            )
            if found:
                calls.usage[index].update(extractions=len(found), fallbacks=graphs[index].fallbacks)
        except Exception as error:
            calls.fail(index, _failure(error))
    return graphs


def _decide(cases: Mapping[int, Case], plan: Plan, calls: Calls) -> dict[int, Decision]:
    """Decide all at once. If that raises, halve the batch until the cause stands alone."""
    if not cases:
        return {}
    try:
        decisions = decide(list(cases.values()), plan.calibration, plan.options, plan.told)
        return dict(zip(cases, decisions, strict=True))
    except Exception as error:
        items = list(cases.items())
        if len(items) == 1:
            calls.fail(items[0][0], _failure(error))
            return {}
    half = len(items) // 2
    return _decide(dict(items[:half]), plan, calls) | _decide(dict(items[half:]), plan, calls)


def _failure(error: Exception) -> Failure:
    """A refusal is final. Anything else, such as a device out of memory, is tried again."""
    if isinstance(error, CredaxError):
        return Failure(str(error))
    return Failure(f"{type(error).__name__}: {error}", transient=True)


def _with_failures(
    question: Question, decision: Decision | None, failures: Sequence[Failure]
) -> Decision:
    if decision is None:
        return Decision.failed(question.id, "; ".join(failure.reason for failure in failures))
    if not failures:
        return decision
    reasons = (*decision.reasons, *(f"error: {failure.reason}" for failure in failures))
    return replace(decision, review=True, reasons=reasons)
