"""Before a run's first batch: its input is checked and copied, and its plan is settled."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Agent, Panel
from credax.runs.hosts import Hosts
from credax.runs.plan import Plan
from credax.runs.store.folder import Folder
from credax.runs.store.jsonl import encode, image_key, replace_file


@dataclass
class _Findings:
    """What the leader finds out, and the other processes take its word for."""

    questions: int = 0
    recorded: int = 0
    can_score: dict[str, bool] = field(default_factory=dict)

    def records(self, questions: Iterable[Question]) -> Iterator[dict[str, Any]]:
        """Count `questions` on their way into the folder."""
        for question in questions:
            self.questions += 1
            self.recorded += bool(question.candidates)
            record = question.to_json()
            if question.images:
                record["images_sha256"] = [image_key(image) for image in question.images]
            yield record


def start(folder: Folder, questions: Iterable[Question], wanted: Plan, hosts: Hosts) -> Plan:
    """Check the whole input and the settings against the folder, and only then change it."""
    stored = folder.locked_manifest()
    found = _Findings()
    incoming = folder.path / ".incoming.jsonl"
    try:
        records = found.records(questions)
        replace_file(incoming, map(encode, folder.extending(records) if stored else records))
        # Servers are asked once, so that a finished run can be decided anew without them.
        found.can_score = dict(stored.get("can_score", {})) if stored else {}
        judges = [wanted.judge.agent] if wanted.judge and wanted.judge.scores else []
        for agent in (*wanted.scorers, *judges):
            if _who(agent) not in found.can_score:
                alone = Panel("", {agent.name: agent}, (), (agent.name,))
                found.can_score[_who(agent)] = bool(alone.checked().scorers)
        plan = _settled(wanted, found, hosts.size)
        if stored:
            folder.check_settings(stored["settings"], plan.settings)
        else:
            folder.candidates.unlink(missing_ok=True)
        if not stored or stored["fingerprint"] != plan.fingerprint:
            folder.decisions.unlink(missing_ok=True)
        folder.write_manifest(plan.manifest())
        incoming.replace(folder.questions)
    finally:
        incoming.unlink(missing_ok=True)
    hosts.send("start", [asdict(found), plan.fingerprint, plan.batch_size])
    return plan


def join(wanted: Plan, hosts: Hosts) -> Plan:
    """The leader's plan, which must be what this process would have settled on."""
    found, fingerprint, batch_size = hosts.wait("start")
    plan = _settled(wanted, _Findings(**found), hosts.size)
    if (plan.fingerprint, plan.batch_size) != (fingerprint, batch_size):
        raise CredaxError(
            f"the settings, models or credax version of process {hosts.process} differ from those "
            "of process 0: run the same command on every host"
        )
    return plan


def _settled(plan: Plan, found: _Findings, processes: int) -> Plan:
    """The plan for this input: without generation it does not call for, or scorers that cannot."""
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
    judge = plan.judge
    if judge and not found.can_score.get(_who(judge.agent)):
        judge = replace(judge, scores=False)
    return replace(
        plan,
        debate=debate,
        generators=plan.generators if debate else (),
        scorers=tuple(agent for agent in plan.scorers if found.can_score.get(_who(agent))),
        judge=judge,
        can_score=found.can_score,
        questions=found.questions,
        # A small input is cut finer, so that every process has a share.
        batch_size=min(plan.batch_size, -(-found.questions // processes)),
    )


def _who(agent: Agent) -> str:
    return f"{agent.name} ({agent.identity.model})"
