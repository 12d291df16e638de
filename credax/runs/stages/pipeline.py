"""One batch of questions through every stage: candidates, graphs, scores, ratings, decisions."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from credax.claims.building import reply_texts
from credax.inputs import Question
from credax.lm import Failure
from credax.lm.agent import Halted
from credax.runs import chain
from credax.runs.schedule.plan import Plan
from credax.runs.stages.choose import choose_answers
from credax.runs.stages.debate import hold_debate
from credax.runs.stages.extract import Extractions, extract_claims
from credax.runs.stages.score import rate_candidates, score_candidates
from credax.runs.stages.together import in_background
from credax.runs.store.calls import Calls
from credax.runs.store.schema import Outcome
from credax.selection import Case, Decision
from credax.selection.notices import give_notices

Heard = dict[int, tuple[int, ...] | None]


class Asked(NamedTuple):
    """By position in the input, a batch's questions with all replies, and the readable cases."""

    questions: Mapping[int, Question]
    cases: Mapping[int, Case]


def ask_batch(questions: Mapping[int, Question], plan: Plan, calls: Calls) -> Asked:
    """Make all the calls that decisions rest on, and read the claims. Any thread may do this."""
    heard: Heard = dict.fromkeys(questions)
    if plan.debate:
        agents, debate = plan.generators, plan.debate
        questions = hold_debate(questions, agents, debate, plan.prompts, plan.stopping, calls)
    elif plan.stopping:
        heard = _replay(questions, plan, calls)

    texts = _texts(questions, heard, calls)
    # No call is spent on a question with too many replies or characters. Only its graph can tell
    # that it has too many claims, by which time it is being scored.
    readable = {index: questions[index] for index in texts}
    asked = {index: chain.only(question, heard[index]) for index, question in readable.items()}
    extractions = extract_claims(asked, plan.extractor, calls) if plan.extractor else {}
    # Claim graphs are built on a second thread, so that no device or server waits for that.
    reading = in_background(partial(_read_claims, readable, heard, extractions, calls))
    scores = score_candidates(asked, texts, plan.scorers, plan.prompts, calls)
    rated = rate_candidates(
        readable, heard, plan.verifiers, plan.reward_models, plan.prompts, calls
    )
    calls.progress.note("reading claims")
    cases = {}
    for index, case in reading.result().items():
        if isinstance(case, Failure):
            calls.fail(index, case)
            continue
        if found := extractions.get(index):
            calls.usage[index].update(extractions=len(found), fallbacks=case.graph.fallbacks)
        candidates = chain.only(rated[index], heard[index]).candidates
        cases[index] = replace(case, candidates=candidates, scores=scores[index])
    return Asked({**questions, **rated}, cases)


def decide_batch(asked: Asked, plan: Plan, calls: Calls, told: set[str]) -> list[Outcome]:
    """Each question's outcome. `told` has the notices that the run has given so far."""
    calls.progress.note("solving")
    (questions, cases), calibration = asked, plan.learnt_calibration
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
        _outcome(index, question, plan.held_out(question.id) or decisions.get(index), plan, calls)
        for index, question in questions.items()
    ]


def _replay(questions: Mapping[int, Question], plan: Plan, calls: Calls) -> Heard:
    assert plan.stopping is not None
    heard: Heard = {}
    for index, question in questions.items():
        heard[index] = positions = chain.replay(question, plan.stopping.at(index))
        if positions is not None:
            saved = len(question.candidates) - len(positions)
            calls.usage[index].update(stopped_early=1, calls_saved=saved)
    return heard


def _texts(questions: Mapping[int, Question], heard: Heard, calls: Calls) -> dict[int, list[str]]:
    """The replies that were heard, as prose, for each question that is within the limits."""
    texts = {}
    for index, question in questions.items():
        if calls.failures[index] and not question.candidates:
            continue
        try:
            texts[index] = reply_texts(chain.only(question, heard[index]).candidates)
        except Exception as error:
            calls.fail(index, chain.as_failure(error))
    return texts


def _read_claims(
    questions: Mapping[int, Question], heard: Heard, found: Mapping[int, Extractions], calls: Calls
) -> dict[int, Case | Failure]:
    """A question whose graph cannot be built fails alone."""
    cases: dict[int, Case | Failure] = {}
    for index, question in questions.items():
        if calls.halt.is_set():
            raise Halted
        try:
            cases[index] = chain.read_case(question, heard[index], found.get(index))
        except Exception as error:
            cases[index] = chain.as_failure(error)
    return cases


def _outcome(
    index: int, question: Question, decision: Decision | None, plan: Plan, calls: Calls
) -> Outcome:
    """Any failure sends the question to review. Without a decision, the failures say why."""
    failures = calls.failures[index]
    if decision is None:
        failed = Decision.failed(question.id, "; ".join(failure.reason for failure in failures))
        decision = replace(failed, used=len(question.candidates))
    elif failures:
        reasons = (*decision.reasons, *(f"error: {failure.reason}" for failure in failures))
        decision = replace(decision, review=True, reasons=reasons)
    return Outcome(
        decision=decision.to_json(),
        candidates=question.to_json().get("candidates", []) if plan.changes_candidates else None,
        usage=dict(calls.usage[index]),
        retry=any(failure.transient for failure in failures),
    )
