"""A run's plan: all that its results depend on, and how its input and its folder settle that."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from credax.errors import CredaxError, notify
from credax.inputs import Question
from credax.lm import Agent, Panel, Sampling, gives_likelihoods
from credax.plumbing.files import replace_file
from credax.runs.schedule.hosts import Hosts
from credax.runs.stages.prompts import Prompts
from credax.runs.store import resuming, schema
from credax.runs.store.folder import Folder, stored_form
from credax.runs.store.jsonl import digest, encode, image_key
from credax.selection import Calibration, Decision, Options
from credax.selection.evidence.survey import MIN_QUESTIONS, Survey
from credax.selection.gate import Condition
from credax.selection.stopping import Stopping, warm_up_for


@dataclass(frozen=True)
class Choosing:
    """Who chooses and how. One that `scores` picks the likeliest label, and writes nothing."""

    agent: Agent
    scores: bool
    sampling: Sampling
    condition: str = Condition.GATED
    size: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        Condition(self.condition)
        if self.size < 2:
            raise CredaxError(f"a judge needs a shortlist of 2 answers or more, not {self.size}")

    def to_json(self) -> dict[str, object]:
        """Everything that the choices depend on."""
        return {
            "agent": self.agent.name,
            "model": self.agent.identity.to_json(),
            "sampling": None if self.scores else self.sampling.to_json(),
            "condition": str(self.condition),
            "size": self.size,
            "seed": self.seed,
        }


@dataclass(frozen=True)
class Plan:
    """Who writes and scores, and how the results are decided.

    Attributes:
        panel: With only the agents that take part in each role, and the prompts that were chosen.
        debate: How replies are generated; None if none are.
        calibration: As it was given, without what the run has learnt.
        chose_calibration: If not, a folder that `keeps_calibration` stays with its own.
        learns: Whether the run surveys its own questions.
        given: A digest of the kinds, answers and scores that came with the input.
        can_score: What asking the agents showed.
        history: The settings that the folder's calls were made under.
        survey: What it has learnt so far, and `surveyed` whether that is from all its replies.
        fit: The last fit to the folder's labels. It decides, but never changes who is asked.
    """

    panel: Panel
    debate: schema.Debate | None
    extractor: Agent | None
    choosing: Choosing | None
    calibration: Calibration
    chose_calibration: bool
    learns: bool
    options: Options
    batch_size: int
    # The rest is settled from the input and the folder.
    questions: int = 0
    given: str = ""
    can_score: Mapping[str, bool] = field(default_factory=dict)
    history: schema.History = field(default_factory=schema.History)
    keeps_calibration: bool = False
    survey: Survey | None = None
    surveyed: bool = False
    fit: schema.Fit | None = None

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts.replacing(self.panel.prompts)

    @property
    def agents(self) -> list[Agent]:
        """Those of the panel that write, score or rate."""
        panel = self.panel
        names = (*panel.generators, *panel.scorers, *panel.verifiers, *panel.reward_models)
        return [panel.agents[name] for name in dict.fromkeys(names)]

    @property
    def changes_candidates(self) -> bool:
        """Whether models add to the input's candidates, which candidates.jsonl then holds."""
        return self.settings.changes_candidates

    @cached_property
    def deciding_with(self) -> Calibration:
        """The calibration that decides."""
        return Calibration.from_json(self.fit.calibration) if self.fit else self._unfitted

    def held_out(self, id: str) -> Decision | None:
        """A labelled question's decision, which comes from a fit that did not see its label."""
        line = self.fit and self.fit.held_out.get(id)
        return Decision.from_json(line) if line else None

    @cached_property
    def _unfitted(self) -> Calibration:
        return replace(self.calibration, survey=self.survey) if self.survey else self.calibration

    @cached_property
    def stopping(self) -> Stopping | None:
        """It reads only what a warm-up learnt, whose calls do not depend on that."""
        if self.options.stop_margin is None:
            return None
        warms_up = self.learns and (self.debate is None or self.debate.warms_up)
        calibration = self._unfitted if warms_up else self.calibration
        warm_up = warm_up_for(self.questions) if warms_up else 0
        return Stopping(calibration, self.options.stop_margin, self.panel.costs, warm_up)

    @cached_property
    def settings(self) -> schema.Settings:
        """What the model calls depend on."""
        return schema.Settings(
            models={agent.name: agent.identity for agent in self.agents},
            generators=list(self.panel.generators),
            scorers=list(self.panel.scorers),
            verifiers=list(self.panel.verifiers),
            reward_models=list(self.panel.reward_models),
            debate=self.debate,
            prompts=asdict(self.prompts) if self.agents else None,
        )

    @cached_property
    def deciding(self) -> dict[str, Any]:
        """What only the decisions depend on. These may change from one command to the next."""
        extractor = self.extractor and {
            "agent": self.extractor.name,
            "model": self.extractor.identity.to_json(),
            "key": extractor_key(self.extractor),
        }
        return {
            "extractor": extractor,
            "judge": self.choosing and self.choosing.to_json(),
            "options": asdict(self.options),
            "calibration": self._unfitted.to_json(),
        }

    @cached_property
    def fingerprint(self) -> str:
        """Stored decisions are reused only under the same fingerprint."""
        return digest([self._replies_heard, self.deciding, self.fit and self.fit.model_dump()])

    @cached_property
    def survey_key(self) -> str:
        """A stored survey is reused only under the same key."""
        return digest([self._replies_heard, self.questions])

    @cached_property
    def _replies_heard(self) -> list[Any]:
        """All that decides which replies are heard, and how they are read."""
        stopping = self.stopping and [
            self.options.stop_margin,
            dict(self.panel.costs),
            self.calibration.to_json(),
        ]
        return [self.settings.model_dump(), self.given, stopping, _code_digest()]

    def manifest(self, **totals: Any) -> schema.Manifest:
        """The content of run.json."""
        return schema.Manifest(
            credax=version("credax"),
            questions=self.questions,
            panel=self.panel.name or None,
            settings=self.settings,
            history=self.history,
            can_score=dict(self.can_score),
            fingerprint=self.fingerprint,
            keeps_calibration=self.keeps_calibration,
            learnt=self.survey is not None,
            learnt_from=self.survey_key if self.surveyed else None,
            basis=digest([self.survey_key, self.deciding | {"judge": None}]),
            fit=self.fit,
            **self.deciding,
            **totals,
        )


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
    stored = manifest and schema.Manifest.model_validate(manifest)
    plan = _as_recorded(_for_the_input(wanted, hosts, **found), stored)
    if (plan.fingerprint, plan.batch_size) != (fingerprint, batch_size):
        raise CredaxError(
            f"the settings, models or credax version of process {hosts.process} differ from those "
            "of process 0: run the same command on every host"
        )
    return plan


def _check_changes(folder: Folder, stored: schema.Manifest, plan: Plan) -> None:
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


def _ask_who_scores(plan: Plan, stored: schema.Manifest | None) -> dict[str, bool]:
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
            can_score[_who(agent)] = gives_likelihoods(agent)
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


def _as_recorded(plan: Plan, stored: schema.Manifest | None) -> Plan:
    """The plan with what the folder has learnt, and with its own defaults, as those change."""
    chooser = plan.choosing.agent if plan.choosing else None
    agents = [agent for agent in (*plan.agents, plan.extractor, chooser) if agent]
    plan = replace(plan, history=resuming.history_with(stored, agents))
    if not stored:
        # A local model that cannot be run is refused before a folder is begun with it.
        for agent in agents:
            if hasattr(agent, "check_settings"):
                agent.check_settings()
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


def extractor_key(agent: Agent) -> str:
    """Tells this agent's extractions from those that others made in the same folder."""
    return digest([agent.name, agent.identity.to_json()])


@cache
def _code_digest() -> str:
    """Stands in for a version number, which installs from different commits share."""
    package = Path(__file__).parents[2]
    code = hashlib.sha256()
    for layer in ("answers", "claims", "selection", "solver", "runs"):
        for path in sorted((package / layer).rglob("*.py")):
            code.update(path.read_bytes())
    return code.hexdigest()
