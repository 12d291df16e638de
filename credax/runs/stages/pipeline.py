"""One batch of questions through every stage: candidates, graphs, scores, ratings, decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from credax.inputs import Question
from credax.lm import Failure
from credax.runs import chain
from credax.runs.schedule.plan import Plan
from credax.runs.stages.choose import choose_answers
from credax.runs.stages.debate import hold_debate
from credax.runs.stages.extract import extract_claims
from credax.runs.stages.rate import rate_candidates
from credax.runs.stages.score import score_candidates
from credax.runs.store.calls import Calls
from credax.runs.store.schema import Outcome
from credax.selection import Case, Decision
from credax.selection.notices import give_notices

Heard = dict[int, tuple[int, ...] | None]


def decide_batch(
    questions: Mapping[int, Question], plan: Plan, calls: Calls, told: set[str]
) -> list[Outcome]:
    """The outcomes of `questions`, which are keyed by their position in the input.

    `told` has the notices that the run has given so far.
    """
    heard: Heard = dict.fromkeys(questions)
    if plan.debate:
        agents, debate = plan.generators, plan.debate
        questions = hold_debate(questions, agents, debate, plan.prompts, plan.stopping, calls)
    elif plan.stopping:
        heard = _replay(questions, plan, calls)
    cases = _cases(questions, heard, plan, calls)
    # No call is spent on a question that could not be read.
    readable = {index: questions[index] for index in cases}
    rated = rate_candidates(
        readable, heard, plan.verifiers, plan.reward_models, plan.prompts, calls
    )
    questions = {**questions, **rated}
    for index, question in rated.items():
        cases[index] = replace(
            cases[index], candidates=chain.only(question, heard[index]).candidates
        )

    calls.progress.note("solving")
    calibration = plan.learnt_calibration
    give_notices(list(cases.values()), calibration, plan.options, told)
    decisions = {}
    for index, result in chain.decide_each(cases, calibration, plan.options).items():
        if isinstance(result, Failure):
            calls.fail(index, result)
        else:
            decisions[index] = result
    if plan.choosing:
        calibration = plan.options.applied_to(calibration)
        decisions = choose_answers(questions, cases, decisions, plan.choosing, calibration, calls)
    return [
        Outcome(
            decision=_with_failures(
                question, decisions.get(index), calls.failures[index]
            ).to_json(),
            candidates=question.to_json().get("candidates", [])
            if plan.changes_candidates
            else None,
            usage=dict(calls.usage[index]),
            retry=any(failure.transient for failure in calls.failures[index]),
        )
        for index, question in questions.items()
    ]


def _replay(questions: Mapping[int, Question], plan: Plan, calls: Calls) -> Heard:
    assert plan.stopping is not None
    heard: Heard = {}
    for index, question in questions.items():
        heard[index] = positions = chain.replay(question, plan.stopping)
        if positions is not None:
            saved = len(question.candidates) - len(positions)
            calls.usage[index].update(stopped_early=1, calls_saved=saved)
    return heard


def _cases(
    questions: Mapping[int, Question], heard: Heard, plan: Plan, calls: Calls
) -> dict[int, Case]:
    """The questions that can be read, with their claim graphs and scores."""
    asked = {index: chain.only(question, heard[index]) for index, question in questions.items()}
    extractions = extract_claims(asked, plan.extractor, calls) if plan.extractor else {}
    calls.progress.note("reading claims")
    cases = {}
    for index, question in questions.items():
        if calls.failures[index] and not question.candidates:
            continue
        found = extractions.get(index)
        try:
            cases[index] = case = chain.read_case(question, heard[index], found)
        except Exception as error:
            calls.fail(index, chain.as_failure(error))
            continue
        if found:
            calls.usage[index].update(extractions=len(found), fallbacks=case.graph.fallbacks)

    graphs = {index: case.graph for index, case in cases.items()}
    scores = score_candidates(asked, graphs, plan.scorers, plan.prompts, calls)
    return {index: replace(case, scores=scores[index]) for index, case in cases.items()}


def _with_failures(
    question: Question, decision: Decision | None, failures: Sequence[Failure]
) -> Decision:
    if decision is None:
        failed = Decision.failed(question.id, "; ".join(failure.reason for failure in failures))
        return replace(failed, used=len(question.candidates))
    if not failures:
        return decision
    reasons = (*decision.reasons, *(f"error: {failure.reason}" for failure in failures))
    return replace(decision, review=True, reasons=reasons)
