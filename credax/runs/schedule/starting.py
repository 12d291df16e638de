"""Before a run's first batch: its input is checked and copied, and its plan is settled."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from credax.errors import CredaxError, notify
from credax.inputs import Question
from credax.lm import Agent, Panel
from credax.plumbing.files import replace_file
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.store import resuming
from credax.runs.store.folder import Folder
from credax.runs.store.jsonl import digest, encode, image_key
from credax.runs.store.records import stored_form
from credax.runs.store.schema import Manifest
from credax.selection import Calibration
from credax.selection.evidence.survey import MIN_QUESTIONS


def start(folder: Folder, questions: Iterable[Question], wanted: Plan, hosts: Hosts) -> Plan:
    """Check the whole input and the settings against the folder, and only then change it."""
    stored, class_lists = folder.locked_manifest(), {}
    # What the leader finds out, and the other processes take its word for.
    found: dict[str, Any] = {"questions": 0, "recorded": 0, "given": ""}

    def records() -> Iterator[dict[str, Any]]:
        for question in questions:
            found["questions"] += 1
            found["recorded"] += bool(question.candidates)
            record = stored_form(question)
            if isinstance(record.get("classes"), str):
                class_lists[record["classes"]] = question.classes
            if given := resuming.given_with(record):
                found["given"] = digest([found["given"], found["questions"], given])
            if question.images:
                record["images_sha256"] = [image_key(image) for image in question.images]
            yield record

    incoming = folder.path / ".incoming.jsonl"
    try:
        lines = resuming.extending(folder, records()) if stored else records()
        replace_file(incoming, map(encode, lines))
        found["can_score"] = _ask_who_scores(wanted, stored)
        plan = _as_recorded(_for_the_input(wanted, hosts, **found), stored)
        if stored:
            _check_changes(folder, stored, plan)
        if not (stored and plan.changes_candidates):
            folder.candidates.unlink(missing_ok=True)
        folder.begin(plan.manifest())
        for name, classes in class_lists.items():
            replace_file(folder.path / name, [encode(classes)])
        incoming.replace(folder.questions)
    finally:
        incoming.unlink(missing_ok=True)
    hosts.send("start", [found, stored and stored.model_dump(), plan.fingerprint, plan.batch_size])
    return plan


def join(wanted: Plan, hosts: Hosts) -> Plan:
    """The leader's plan, which must be what this process would have settled on."""
    found, manifest, fingerprint, batch_size = hosts.wait("start")
    stored = manifest and Manifest.model_validate(manifest)
    plan = _as_recorded(_for_the_input(wanted, hosts, **found), stored)
    if (plan.fingerprint, plan.batch_size) != (fingerprint, batch_size):
        raise CredaxError(
            f"the settings, models or credax version of process {hosts.process} differ from those "
            "of process 0: run the same command on every host"
        )
    return plan


def _check_changes(folder: Folder, stored: Manifest, plan: Plan) -> None:
    """Refuse the changes that would spoil the folder's work, and name what it keeps from before."""
    newly_able = [each.name for each in plan.agents if stored.can_score.get(_who(each)) is False]
    resuming.check_settings(folder, stored.settings, plan.settings, newly_able)
    for name in plan.panel.generators:
        if resuming.is_set_up_anew(stored, plan.panel.agents[name], for_chats=True):
            notify(
                f"the `omit` or `extra` of agent {name!r} has changed: the replies that it "
                "finished before are kept, and the others are asked for again"
            )
    if plan.keeps_calibration:
        notify(
            f"{folder.path} keeps the calibration that an earlier credax decided it with; "
            "--learn decides it again with today's"
        )


def _ask_who_scores(plan: Plan, stored: Manifest | None) -> dict[str, bool]:
    """Servers are asked once, so that a finished run can be decided anew without them.

    One that could not score is asked again after its settings have changed.
    """
    can_score = dict(stored.can_score if stored else {})
    scorers = [plan.panel.agents[name] for name in plan.panel.scorers]
    for agent in scorers:
        was_unable = can_score.get(_who(agent)) is False
        if stored and was_unable and resuming.is_set_up_anew(stored, agent):
            del can_score[_who(agent)]
    choosers = [plan.choosing.agent] if plan.choosing and plan.choosing.scores else []
    for agent in (*scorers, *choosers):
        if _who(agent) not in can_score:
            alone = Panel("", {agent.name: agent}, (), (agent.name,))
            can_score[_who(agent)] = bool(alone.checked().scorers)
    return can_score


def _for_the_input(
    plan: Plan, hosts: Hosts, questions: int, recorded: int, given: str, can_score: dict[str, bool]
) -> Plan:
    """The plan without generation that the input does not call for, or scorers that cannot."""
    panel, debate, choosing = plan.panel, plan.debate, plan.choosing
    if debate and panel.generators and (debate.join or recorded < questions):
        debate = debate.model_copy(update={"join": debate.join and recorded > 0})
    elif recorded and not (debate and debate.join):
        panel, debate = replace(panel, generators=()), None
    elif panel.name:
        raise CredaxError("no agent of the panel is set to generate answers")
    else:
        raise CredaxError(
            "the questions come without answers: give a panel (--panel) to generate some, "
            "record them as each question's `candidates`, or name the columns that hold them "
            "with --column candidates=NAME,NAME"
        )
    if choosing and not can_score.get(_who(choosing.agent)):
        choosing = replace(choosing, scores=False)
    scorers = tuple(name for name in panel.scorers if can_score.get(_who(panel.agents[name])))
    return replace(
        plan,
        panel=replace(panel, scorers=scorers),
        debate=debate,
        choosing=choosing,
        can_score=can_score,
        questions=questions,
        given=given,
        learns=plan.learns and questions >= MIN_QUESTIONS,
        # A small input is cut finer, so that every process has a share.
        batch_size=min(plan.batch_size, -(-questions // hosts.size)),
    )


def _as_recorded(plan: Plan, stored: Manifest | None) -> Plan:
    """The plan with what the folder has learnt, and with its own defaults, as those change."""
    chooser = plan.choosing.agent if plan.choosing else None
    agents = filter(None, [*plan.agents, plan.extractor, chooser])
    plan = replace(plan, history=resuming.history_with(stored, agents))
    if not stored:
        return plan
    recorded, debate = stored.settings, plan.debate
    if debate and recorded.debate:
        debate = debate.model_copy(update={"warms_up": recorded.debate.warms_up})
    panel = replace(plan.panel, prompts={**(recorded.prompts or {}), **plan.panel.prompts})
    plan = replace(plan, panel=panel, debate=debate, fit=stored.fit)
    if stored.keeps_calibration and not plan.chose_calibration:
        calibration = Calibration.from_json(stored.calibration)
        return replace(plan, calibration=calibration, keeps_calibration=True, learns=False)
    if plan.learns:
        survey = Calibration.from_json(stored.calibration).survey if stored.learnt else None
        plan = replace(plan, survey=survey, surveyed=stored.learnt_from == plan.survey_key)
    return plan


def _who(agent: Agent) -> str:
    return f"{agent.name} ({agent.identity.model})"
