"""`run`: from questions to a folder of decisions."""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack

from credax.errors import CredaxError, notify
from credax.inputs import Declarations, Declared, Question, Sources, read_questions
from credax.lm import Panel
from credax.plumbing.forks import refuse_after_fork
from credax.plumbing.interrupts import keeping_interrupts
from credax.runs import chain
from credax.runs.arguments import (
    BATCH_WITH_MODELS,
    BATCH_WITHOUT_MODELS,
    find_agent,
    find_calibration,
    find_panel,
    options_among,
)
from credax.runs.result import Run
from credax.runs.review.labelling import Verdicts, follow_up, verdicts
from credax.runs.schedule.batches import Schedule
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Choosing, Plan, join, start
from credax.runs.stages.debate import check_size
from credax.runs.stages.prompts import Prompts
from credax.runs.store.folder import Folder
from credax.runs.store.schema import Debate
from credax.selection import Calibration, Options
from credax.selection.gate.choosers import greedy


def run(
    questions: Sources,
    *,
    out: str | PathLike[str] | None = None,
    panel: str | PathLike[str] | Panel | None = None,
    agents: Collection[str] | None = None,
    calibration: str | PathLike[str] | Calibration | None = None,
    learn: bool | None = None,
    rounds: int | None = None,
    samples: int | None = None,
    early_stop: bool = False,
    stop_margin: float | None = None,
    temperature: float | None = None,
    top_p: float | None = None,
    top_k: int | None = None,
    max_tokens: int | None = None,
    prompts: Mapping[str, str] | None = None,
    extract: str | PathLike[str] | None = None,
    judge: str | PathLike[str] | None = None,
    condition: str | None = None,
    shortlist: int | None = None,
    seed: int = 0,
    dtype: str | None = None,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    limit: int | None = None,
    batch_size: int | None = None,
    progress: bool = True,
    beta: float | None = None,
    min_confidence: float | None = None,
    max_width: float | None = None,
    per: str | None = None,
    semantics: str = Options.semantics,
    method: str = Options.method,
    max_treewidth: int = Options.max_treewidth,
    max_iterations: int = Options.max_iterations,
    prune: bool = Options.prune,
    prune_budget: int = Options.prune_budget,
    prune_cost: float = Options.prune_cost,
    prune_divergence: float = Options.prune_divergence,
    prune_rise: float = Options.prune_rise,
    prune_entropy_weight: float = Options.prune_entropy_weight,
    prune_width_weight: float = Options.prune_width_weight,
    **declared: Unpack[Declarations],
) -> Run:
    """Decide questions in a folder that the same call resumes, with models if a panel is given.

    >>> question = {"id": "q", "question": "2 + 2?", "candidates": {"ada": "4", "bo": "It is 4."}}
    >>> run([question], progress=False)["q"].answer
    '4'

    What only the decisions depend on may change between calls on one folder, and the stored
    model calls are reused: `calibration`, `learn`, `extract`, `judge`, and all from `beta` on.
    The panel's verifiers and reward models may change too, and `max_tokens` may be raised.

    Args:
        questions: Files, folders, names of data sets, dicts or a DataFrame.
        out: The run folder. Without it, a temporary one lasts as long as the result.
        panel: A preset's name or a panel file. It scores recorded answers, and answers the
            questions that have none. Without it no model loads.
        agents: Keep only these agents' answers.
        calibration: A calibration or its file; by default a bundled one.
        learn: Whether to learn from the agents' agreement whom to trust, which is the default
            unless the calibration was fitted to a panel. True also moves a folder of an earlier
            release to today's bundled calibration.
        rounds: Rounds of debate. With this or `samples`, the panel answers every question.
        samples: Answers for each agent.
        early_stop: Ask in waves, and stop each question once its pick is settled. Recorded
            answers are replayed in the same way.
        stop_margin: The lead that settles a pick, as a multiple of the weight not yet heard; 1 by
            default. Less saves calls, and more keeps accuracy. It implies `early_stop`.
        temperature: Replaces that of the panel's sampling; 0 is greedy.
        top_p: Likewise, the probability mass to sample from.
        top_k: Likewise, the number of tokens to sample from; 0 is all.
        max_tokens: Likewise, the longest reply.
        prompts: Templates by name, in place of the panel's and the default ones.
        extract: An agent that reads the claims in place of the rules.
        judge: An agent that chooses where the bounds leave several answers standing.
        condition: What that agent is shown; "gated" by default.
        shortlist: The most answers that it is offered; 3 by default.
        seed: Of all random draws.
        dtype: Of local weights: "float32", "bfloat16" or "float16".
        split: The data set's split.
        columns: Your name for each field, such as `{"question": "Prompt"}`.
        limit: Take only so many questions.
        batch_size: Questions at a time. It sets memory, and changes no result.
        progress: Show progress on standard error.
        beta: How many widths the confidence lies below the midpoint; by default the calibration's,
            as are the next three.
        min_confidence: Review picks that are less confident than this.
        max_width: Review picks with a wider interval than this.
        per: Average log-likelihoods per "token" or per "byte".
        semantics: Read the claim graph as "noisy-or" or "pairwise".
        method: "exact", "propagate", or "auto", which is exact up to `max_treewidth`, then prunes,
            and propagates if that is not enough.
        max_treewidth: The widest graph that is solved exactly.
        max_iterations: The most sweeps of propagation.
        prune: Drop the edges that change little from every graph, whatever the method.
        prune_budget: The most edges removed from one question.
        prune_cost: τ, the largest cost of one removal.
        prune_divergence: ε, the largest Jensen-Shannon divergence that it may cause.
        prune_rise: δ, the most that it may raise the answers' entropy or the pick's width.
        prune_entropy_weight: λ1, the weight of the rise in entropy in the cost.
        prune_width_weight: λ2, the weight of the rise in width.
        **declared: What you know of the answers: `kind`, `classes`, `answer_at`,
            `answer_pattern`, `fields`, `abstain`, `read_answer` and `same_answer`.
            `credax.inputs.Declarations` describes each.

    Raises:
        CredaxError: For a mistake in the arguments, the input or the folder.
    """
    refuse_after_fork()
    options = options_among(locals())
    answers = Declared.of(declared)
    _check_counts(rounds=rounds, samples=samples, limit=limit, batch_size=batch_size)
    sampling = _given(temperature=temperature, top_p=top_p, top_k=top_k, max_tokens=max_tokens)
    for_a_panel = {**sampling, "rounds": rounds, "samples": samples, "prompts": prompts}
    _check_needs("a panel (--panel)", panel, **for_a_panel)
    _check_needs("a panel (--panel)", panel or judge or extract, dtype=dtype)
    _check_needs("a judge (--judge)", judge, condition=condition, shortlist=shortlist)
    stops = options.stop_margin is not None
    # Later waves hold only the unsettled questions, so it takes more questions to fill them.
    usual_batch = BATCH_WITHOUT_MODELS if panel is None or stops else BATCH_WITH_MODELS
    # The fields of one reply stay in one batch, where that reply is asked for once.
    fields = len(answers.fields) or 1
    batch_size = fields * math.ceil((batch_size or usual_batch) / fields)
    agents = [agents] if isinstance(agents, str) else agents

    hosts = Hosts.current()
    with keeping_interrupts(), hosts.together():
        team = _taking_part(find_panel(panel, dtype), agents, prompts or {})
        chosen = find_calibration(calibration, team.preset)
        if learn and not chosen.learns:
            raise CredaxError("learn needs a calibration that was not fitted to a panel or a risk")
        debate = Debate(
            rounds=rounds or 1,
            samples=samples or 1,
            early_stop=stops,
            warms_up=True,
            join=bool(rounds or samples),
            seed=seed,
            sampling=replace(team.sampling, **sampling),
        )
        check_size(debate, len(team.generators))
        choosing = None
        if judge:
            agent, home = find_agent(judge, team, dtype)
            gate = _given(condition=condition, size=shortlist, seed=seed)
            choosing = Choosing(agent, agent.name in home.scorers, greedy(home.sampling), **gate)
        plan = Plan(
            panel=team,
            debate=debate,
            extractor=find_agent(extract, team, dtype)[0] if extract else None,
            choosing=choosing,
            calibration=chosen,
            chose_calibration=calibration is not None or bool(learn),
            learns=chosen.learns and (learn is None or bool(learn)),
            options=options,
            batch_size=batch_size,
        )
        reading = {"split": split, "columns": columns, "limit": limit, **declared}
        stream = _read(questions, team, agents, seed=seed, **reading)
        if answers.has_own_rules and team.generators:
            stream = _recorded_only(stream, debate.join)

        if out is None and hosts.size > 1:
            raise CredaxError("several processes need `out`: a folder that all of them can reach")
        folder, before = Folder(out), Verdicts()
        with folder.writing(hosts.process):
            with suppress(CredaxError):  # a missing or damaged file is about to be written
                before = verdicts(Run(folder)) if hosts.leads else {}
            plan = start(folder, stream, plan, hosts) if hosts.leads else join(plan, hosts)
            if plan.debate is None and sampling:
                notify("nothing is generated, as answers are recorded; --rounds asks for more")
            schedule = Schedule(folder, plan, hosts, progress)
            schedule.work_through()
            if not hosts.leads:
                hosts.wait("end")
                return Run(folder)
            follow_up(result := Run(folder), before, progress)
            hosts.send("end", True)
    if not (plan.changes_candidates or result.sample.labels):
        result.summary = schedule.summary.closed(result.manifest, result.calibration)
    return result


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _check_counts(**counts: int | None) -> None:
    for name, value in _given(**counts).items():
        if not hasattr(value, "__index__") or value < 1:
            raise CredaxError(f"{name} must be a whole number of at least 1, not {value!r}")


def _check_needs(need: str, met: object, **arguments: Any) -> None:
    if not met and (given := _given(**arguments)):
        raise CredaxError(f"{next(iter(given))} needs {need}")


def _taking_part(panel: Panel, agents: Collection[str] | None, prompts: Mapping[str, str]) -> Panel:
    """The panel, checked, in which only `agents` write and `prompts` replace its own."""
    for names, ratings in ((panel.verifiers, "verdicts"), (panel.reward_models, "rewards")):
        if unable := [name for name in names if not hasattr(panel.agents[name], ratings)]:
            message = f"agent {unable[0]!r} cannot give {ratings}: it has no `{ratings}` method"
            raise CredaxError(message)
    Prompts.replacing(templates := {**panel.prompts, **prompts})
    generators = tuple(name for name in panel.generators if agents is None or name in agents)
    return replace(panel, generators=generators, prompts=templates)


def _read(
    sources: Sources, panel: Panel, agents: Collection[str] | None, **reading: Any
) -> Iterator[Question]:
    """The questions, with the recorded answers of `agents`, who may also be the panel's."""
    if agents is None or not panel.generators:
        yield from read_questions(sources, agents=agents, **reading)
        return
    known = set(panel.generators)
    for question in read_questions(sources, **reading):
        known.update(candidate.agent for candidate in question.candidates)
        yield chain.only(question, chain.by_agents(question, agents))
    if unknown := set(agents) - known:
        listed = ", ".join(sorted(known | panel.agents.keys()))
        raise CredaxError(f"there is no agent {min(unknown)!r}, only {listed}")


def _recorded_only(questions: Iterator[Question], joined: bool) -> Iterator[Question]:
    for question in questions:
        if joined or not question.candidates:
            raise CredaxError(
                "read_answer and same_answer apply to recorded replies: let the panel answer "
                "first, and then give them that run's candidates.jsonl"
            )
        yield question
