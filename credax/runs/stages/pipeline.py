"""One batch of questions through every stage: candidates, graphs, scores, ratings, decisions."""

from collections.abc import Sequence
from dataclasses import replace

from credax.claims.building import reply_texts
from credax.lm import Failure
from credax.lm.agent import Halted
from credax.runs import chain
from credax.runs.schedule.plan import Plan
from credax.runs.stages.assess import extract_claims, rate_candidates, score_candidates
from credax.runs.stages.calls import Calls, Work
from credax.runs.stages.choose import choose_answers
from credax.runs.stages.debate import hold_debate
from credax.runs.stages.together import in_background
from credax.runs.store.schema import Outcome
from credax.selection import Case, Decision
from credax.selection.notices import give_notices


def ask_batch(batch: Sequence[Work], plan: Plan, calls: Calls) -> None:
    """Make the calls that decisions rest on, and read each case. Any thread may do this."""
    if plan.debate:
        hold_debate(batch, plan.debate, plan, calls)
    elif plan.stopping:
        for work in batch:
            work.heard = chain.replay(work.question, plan.stopping.at(work.index))
            if work.heard is not None:
                saved = len(work.question.candidates) - len(work.heard)
                work.usage.update(stopped_early=1, calls_saved=saved)

    # No call is spent on a question with too many replies or characters. Only its graph can tell
    # that it has too many claims, by which time it is being scored.
    texts = {}
    for work in batch:
        if work.question.candidates or not work.failures:
            try:
                texts[work] = reply_texts(chain.only(work.question, work.heard).candidates)
            except Exception as error:
                work.fail(chain.as_failure(error))
    extractions = extract_claims(list(texts), plan.extractor, calls) if plan.extractor else {}
    unrated = {work: work.question for work in texts}

    def read(work: Work) -> Case | Failure:
        if calls.halt.is_set():
            raise Halted
        try:
            return chain.read_case(unrated[work], work.heard, extractions.get(work))
        except Exception as error:
            return chain.as_failure(error)

    # Claim graphs are built on a second thread, so that no device or server waits for that.
    reading = in_background(lambda: {work: read(work) for work in texts})
    scores = score_candidates(texts, plan, calls)
    rate_candidates(list(texts), plan, calls)
    calls.progress.note("reading claims")
    for work, case in reading.result().items():
        if isinstance(case, Failure):
            work.fail(case)
            continue
        if found := extractions.get(work):
            work.usage.update(extractions=len(found), fallbacks=case.graph.fallbacks)
        rated = chain.only(work.question, work.heard).candidates
        work.case = replace(case, candidates=rated, scores=scores[work])


def decide_batch(batch: Sequence[Work], plan: Plan, calls: Calls, told: set[str]) -> list[Outcome]:
    """Each question's outcome. `told` has the notices that the run has given so far."""
    calls.progress.note("solving")
    read, calibration = [work for work in batch if work.case], plan.deciding_with
    cases, decisions = [work.case for work in read if work.case], {}
    give_notices(cases, calibration, plan.options, told)
    for work, result in zip(read, chain.decide_each(cases, calibration, plan.options), strict=True):
        if isinstance(result, Failure):
            work.fail(result)
        else:
            decisions[work] = plan.held_out(result.id) or result
    if plan.choosing:
        calibration = plan.options.applied_to(calibration)
        decisions |= choose_answers(decisions, plan.choosing, calibration, calls)
    return [_outcome(work, decisions.get(work), plan) for work in batch]


def _outcome(work: Work, decision: Decision | None, plan: Plan) -> Outcome:
    """Any failure sends the question to review. Without a decision, the failures say why."""
    question, errors = work.question, [failure.reason for failure in work.failures]
    if decision is None:
        failed = Decision.failed(question.id, "; ".join(errors))
        decision, errors = replace(failed, used=len(question.candidates)), []
    return Outcome(
        decision=decision.with_errors(errors).to_json(),
        candidates=question.to_json().get("candidates", []) if plan.changes_candidates else None,
        usage=dict(work.usage),
        retry=any(failure.transient for failure in work.failures),
    )
