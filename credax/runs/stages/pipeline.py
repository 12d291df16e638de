"""One batch of questions through every stage: candidates, graphs, scores, ratings, decisions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from credax.answers import clean_text
from credax.claims import extraction_prompts
from credax.claims.building import reply_texts
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Agent, Failure, Request, Sampling, ScoreRequest, TokenScores
from credax.lm.agent import Halted
from credax.runs import chain
from credax.runs.schedule.plan import Plan, extractor_key
from credax.runs.stages.calls import Call, Calls, Work, in_background
from credax.runs.stages.choose import choose_answers
from credax.runs.stages.debate import hold_debate
from credax.runs.stages.prompts import Prompts
from credax.runs.store.journal import Journal, call_key
from credax.runs.store.jsonl import digest
from credax.runs.store.schema import Outcome, Settings
from credax.selection import Case, Decision
from credax.selection.deciding import give_notices

_EXTRACTING = Sampling(temperature=0, top_p=1, max_tokens=1024)

Extractions = list[str | None]
"""The model's output for each candidate that was heard; None leaves that one to the rules."""
Scores = dict[str, list[TokenScores | None]]
"""By scorer, an item for each candidate that was heard; None where there is no score."""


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


def extract_claims(batch: Sequence[Work], agent: Agent, calls: Calls) -> dict[Work, Extractions]:
    """The claims and relations that `agent` reads in each candidate."""
    due, key = [], extractor_key(agent)
    for work in batch:
        heard = chain.only(work.question, work.heard)
        with suppress(CredaxError):  # past a limit: building the graph will say which
            prompts = extraction_prompts(heard.question, heard.choices, heard.candidates)
            for candidate, prompt in zip(heard.candidates, prompts, strict=True):
                request = Request([{"role": "user", "content": prompt}])
                labels = {"extractor": key, "text": digest(candidate.text)}
                due.append(Call(work, agent, "extraction", request, _EXTRACTING, labels))
    calls.make(due)
    found = defaultdict(list)
    for call in due:
        found[call.work].append(call.result and call.result.text)
    return found


def stored_extractions(journal: Journal, index: int, heard: Question, key: str) -> Extractions:
    """What `extract_claims` gave the question at `index`, with the extractor of this `key`."""
    outputs = {
        entry["text"]: entry["result"].get("text")
        for entry in journal.entries(index, "extraction")
        if entry["extractor"] == key
    }
    return [outputs.get(digest(candidate.text)) for candidate in heard.candidates]


def score_candidates(
    texts: Mapping[Work, Sequence[str]], plan: Plan, calls: Calls
) -> dict[Work, Scores]:
    """The teacher-forced likelihoods of `texts`, which are the heard candidates as prose."""
    scorers, due = plan.panel.scorers, {}
    for work in texts if scorers else ():
        heard = chain.only(work.question, work.heard)
        for place, round, request in _score_requests(heard, texts[work], plan.prompts):
            for name in scorers:
                agent = plan.panel.agents[name]
                due[work, name, place] = Call(work, agent, "score", request, None, {"round": round})
    calls.make(due.values())
    scores: dict[Work, Scores] = {
        work: {name: [None] * len(own) for name in scorers} for work, own in texts.items()
    }
    for (work, name, place), call in due.items():
        scores[work][name][place] = call.result
    return scores


def stored_scores(
    journal: Journal, index: int, heard: Question, texts: Sequence[str], settings: Settings
) -> tuple[Scores, int]:
    """What `score_candidates` gave, and how many more it took on texts that now read otherwise."""
    scores: Scores = {name: [None] * len(texts) for name in settings.scorers}
    if not scores:
        return scores, 0
    # By scorer, round and text, the results by key. Those of another identity are passed over.
    stored: defaultdict[tuple, dict] = defaultdict(dict)
    for entry in journal.entries(index, "score"):
        model = settings.models.get(entry["agent"])
        if model and entry.get("revision") in (None, model.revision):
            stored[entry["agent"], entry["round"], entry["text"]][entry["key"]] = entry["result"]
    scored, stale = {(name, round) for name, round, _ in stored}, 0
    for place, round, request in _score_requests(heard, texts, Prompts(**settings.prompts or {})):
        for name, row in scores.items():
            if not (results := stored.get((name, round, digest(texts[place])))):
                stale += (name, round) in scored
                continue
            # A text has several results if a resume has changed the rounds before it. No key fits
            # if the request cannot be made again, as when an image has gone.
            *_, result = results.values()
            if len(results) > 1:
                key = call_key("score", name, settings.models[name].to_json(), request)
                result = results.get(key, result)
            row[place] = None if "failure" in result else TokenScores.from_json(result)
    return scores, stale


def _score_requests(
    heard: Question, texts: Sequence[str], prompts: Prompts
) -> Iterator[tuple[int, int, ScoreRequest]]:
    """Each text's place and round, and its request: a round is scored after the earlier ones."""
    places = defaultdict(list)
    for place, (candidate, text) in enumerate(zip(heard.candidates, texts, strict=True)):
        if text.strip():
            places[candidate.round].append(place)
    earlier: list[list[str]] = []
    for round in sorted(places):
        history = prompts.history(heard, earlier)
        for place in places[round]:
            yield place, round, ScoreRequest(history, [texts[place]], heard.images)
        earlier.append([texts[place] for place in places[round]])


def rate_candidates(batch: Sequence[Work], plan: Plan, calls: Calls) -> None:
    """Add the scores "NAME verdict" and "NAME reward" to each candidate that was heard."""
    panel, prompts, due = plan.panel, plan.prompts, []
    raters = [(name, "verdict") for name in panel.verifiers]
    raters += [(name, "reward") for name in panel.reward_models]
    for work in batch if raters else ():
        question = work.question
        for place in range(len(question.candidates)) if work.heard is None else work.heard:
            text = clean_text(question.candidates[place].text)
            chats = {
                "verdict": prompts.verdict_chat(question, text),
                "reward": [*prompts.opening(question), {"role": "assistant", "content": text}],
            }
            for name, kind in raters if text.strip() else ():
                request = Request(chats[kind], images=question.images)
                due.append((place, Call(work, panel.agents[name], kind, request)))
    calls.make(call for _, call in due)
    for place, call in due:
        if rating := call.result:
            candidates = list(call.work.question.candidates)
            scores = {**candidates[place].scores, f"{call.agent.name} {call.kind}": rating.value}
            candidates[place] = replace(candidates[place], scores=scores)
            call.work.question = replace(call.work.question, candidates=tuple(candidates))
