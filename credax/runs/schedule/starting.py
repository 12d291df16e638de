"""Before a run's first batch: its input is checked and copied, and its plan is settled."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.lm import Agent, Panel
from credax.plumbing.files import replace_file
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.stages.prompts import Prompts
from credax.runs.store import history
from credax.runs.store.folder import Folder
from credax.runs.store.jsonl import digest, encode, image_key
from credax.runs.store.records import stored_form
from credax.runs.store.resuming import check_settings, extending, given_with
from credax.runs.store.schema import Manifest
from credax.selection import Calibration
from credax.selection.evidence.survey import MIN_QUESTIONS


class Wanted(NamedTuple):
    """The plan that a call asks for, and which parts of it the caller chose.

    What the caller left to a default is taken from the folder, as defaults change over time.
    """

    plan: Plan
    prompts: Mapping[str, str]
    chose_calibration: bool


@dataclass
class _Findings:
    """What the leader finds out, and the other processes take its word for."""

    questions: int = 0
    recorded: int = 0
    given: str = ""
    can_score: dict[str, bool] = field(default_factory=dict)

    def records(
        self, questions: Iterable[Question], class_lists: dict[str, tuple[str, ...]]
    ) -> Iterator[dict[str, Any]]:
        """Count `questions` on their way into the folder, and collect the files that they name."""
        for question in questions:
            self.questions += 1
            self.recorded += bool(question.candidates)
            record = stored_form(question)
            if isinstance(record.get("classes"), str):
                class_lists[record["classes"]] = question.classes
            if given := given_with(record):
                self.given = digest([self.given, self.questions, given])
            if question.images:
                record["images_sha256"] = [image_key(image) for image in question.images]
            yield record


def start(folder: Folder, questions: Iterable[Question], wanted: Wanted, hosts: Hosts) -> Plan:
    """Check the whole input and the settings against the folder, and only then change it."""
    stored = folder.locked_manifest()
    found = _Findings()
    incoming = folder.path / ".incoming.jsonl"
    class_lists: dict[str, tuple[str, ...]] = {}
    try:
        records = found.records(questions, class_lists)
        replace_file(incoming, map(encode, extending(folder, records) if stored else records))
        found.can_score = _ask_who_scores(wanted.plan, stored)
        plan = _settled(wanted, found, stored, hosts.size)
        if stored:
            _check_changes(folder, stored, plan)
        if not (stored and plan.changes_candidates):
            folder.candidates.unlink(missing_ok=True)
        if plan.keeps_calibration:
            warnings.warn(
                f"{folder.path} keeps the calibration that an earlier credax decided it with; "
                "--learn decides it again with today's",
                CredaxWarning,
                stacklevel=3,
            )
        folder.begin(plan.manifest())
        for name, classes in class_lists.items():
            replace_file(folder.path / name, [encode(classes)])
        incoming.replace(folder.questions)
    finally:
        incoming.unlink(missing_ok=True)
    manifest = stored and stored.model_dump()
    hosts.send("start", [asdict(found), manifest, plan.fingerprint, plan.batch_size])
    return plan


def join(wanted: Wanted, hosts: Hosts) -> Plan:
    """The leader's plan, which must be what this process would have settled on."""
    found, manifest, fingerprint, batch_size = hosts.wait("start")
    stored = manifest and Manifest.model_validate(manifest)
    plan = _settled(wanted, _Findings(**found), stored, hosts.size)
    if (plan.fingerprint, plan.batch_size) != (fingerprint, batch_size):
        raise CredaxError(
            f"the settings, models or credax version of process {hosts.process} differ from those "
            "of process 0: run the same command on every host"
        )
    return plan


def _check_changes(folder: Folder, stored: Manifest, plan: Plan) -> None:
    """Refuse the changes that would spoil the folder's work, and name those that mix settings."""
    newly_able = [
        agent.name for agent in plan.scorers if stored.can_score.get(_who(agent)) is False
    ]
    check_settings(folder, stored.settings, plan.settings, newly_able)
    past = history.recorded(stored)
    for agent in plan.generators:
        if history.asks_otherwise(past, agent):
            warnings.warn(
                f"the `omit` or `extra` of agent {agent.name!r} has changed: the replies that it "
                "finished before are kept, and the others are asked for again",
                CredaxWarning,
                stacklevel=4,
            )


def _ask_who_scores(plan: Plan, stored: Manifest | None) -> dict[str, bool]:
    """Servers are asked once, so that a finished run can be decided anew without them.

    One that could not score is asked again after its settings have changed.
    """
    can_score = dict(stored.can_score if stored else {})
    past = history.recorded(stored)
    for agent in plan.scorers:
        if can_score.get(_who(agent)) is False and history.is_new(past, agent):
            del can_score[_who(agent)]
    choosers = [plan.choosing.agent] if plan.choosing and plan.choosing.scores else []
    for agent in (*plan.scorers, *choosers):
        if _who(agent) not in can_score:
            alone = Panel("", {agent.name: agent}, (), (agent.name,))
            can_score[_who(agent)] = bool(alone.checked().scorers)
    return can_score


def _settled(wanted: Wanted, found: _Findings, stored: Manifest | None, processes: int) -> Plan:
    plan = wanted.plan
    chooser = plan.choosing.agent if plan.choosing else None
    agents = (*plan.generators, *plan.scorers, *plan.verifiers, plan.extractor, chooser)
    plan = replace(plan, history=history.extended(history.recorded(stored), filter(None, agents)))
    plan = _for_the_input(plan, found, processes)
    return _as_recorded(plan, wanted, stored) if stored else plan


def _for_the_input(plan: Plan, found: _Findings, processes: int) -> Plan:
    """The plan without generation that the input does not call for, or scorers that cannot."""
    debate = plan.debate
    if debate and plan.generators and (debate.join or found.recorded < found.questions):
        debate = replace(debate, join=debate.join and found.recorded > 0)
    elif found.recorded and not (debate and debate.join):
        debate = None
    elif plan.panel:
        raise CredaxError("no agent of the panel is set to generate answers")
    else:
        raise CredaxError(
            "the questions come without answers: give a panel (--panel) to generate some, "
            "record them as each question's `candidates`, or name the columns that hold them "
            "with --column candidates=NAME,NAME"
        )
    choosing = plan.choosing
    if choosing and not found.can_score.get(_who(choosing.agent)):
        choosing = replace(choosing, scores=False)
    return replace(
        plan,
        debate=debate,
        generators=plan.generators if debate else (),
        scorers=tuple(agent for agent in plan.scorers if found.can_score.get(_who(agent))),
        choosing=choosing,
        can_score=found.can_score,
        questions=found.questions,
        given=found.given,
        learns=plan.learns and found.questions >= MIN_QUESTIONS,
        # A small input is cut finer, so that every process has a share.
        batch_size=min(plan.batch_size, -(-found.questions // processes)),
    )


def _as_recorded(plan: Plan, wanted: Wanted, stored: Manifest) -> Plan:
    """The plan with the folder's own prompts and rules, and with what it has learnt."""
    recorded = stored.settings
    plan = replace(plan, fit=stored.fit)
    if recorded.prompts:
        plan = replace(plan, prompts=Prompts.replacing({**recorded.prompts, **wanted.prompts}))
    if plan.debate and recorded.debate:
        plan = replace(plan, debate=replace(plan.debate, warms_up=recorded.debate.warms_up))
    if stored.keeps_calibration and not wanted.chose_calibration:
        calibration = Calibration.from_json(stored.calibration)
        return replace(plan, calibration=calibration, keeps_calibration=True, learns=False)
    if plan.learns:
        survey = Calibration.from_json(stored.calibration).survey if stored.learnt else None
        plan = replace(plan, survey=survey, surveyed=stored.learnt_from == plan.survey_key)
    return plan


def _who(agent: Agent) -> str:
    return f"{agent.name} ({agent.identity.model})"
