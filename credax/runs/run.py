"""`run`: from questions to a folder of decisions."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

from credax._interrupts import keeping_interrupts
from credax._progress import Progress
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, Sources, read_questions
from credax.lm import Panel
from credax.runs.batches import Schedule
from credax.runs.hosts import Hosts
from credax.runs.plan import Plan
from credax.runs.result import Run
from credax.runs.roles import find_agent, find_panel
from credax.runs.stages.choose import Judge
from credax.runs.stages.debate import Debate
from credax.runs.stages.prompts import Prompts
from credax.runs.starting import join, start
from credax.runs.store.folder import Folder
from credax.selection import Calibration, Options

_BATCH_WITH_MODELS, _BATCH_WITHOUT = 64, 256


def run(
    questions: Sources,
    *,
    out: str | PathLike[str] | None = None,
    panel: str | PathLike[str] | Panel | None = None,
    agents: Collection[str] | None = None,
    calibration: str | PathLike[str] | Calibration | None = None,
    rounds: int | None = None,
    samples: int | None = None,
    early_stop: bool = False,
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
    **options: Any,
) -> Run:
    """Decide `questions`: files, data set names, dicts or a DataFrame.

    Without a `panel` (a preset's name or a panel file), recorded answers are judged from their
    text and no model loads. A panel scores them, and answers the questions that have none:
    `samples` times per agent, over `rounds` of debate. Give either number to have it answer all.
    `agents` keeps only the answers of those named.

    The run is written to the folder `out` as it goes, and the same call resumes it. Without
    `out`, a temporary folder lasts as long as the result.

    `extract` names an agent that reads the claims in place of the rules. `judge` names one that
    chooses where the bounds leave several answers standing, from a `shortlist` of at most so many.

    `options` are the choices about deciding, such as `beta`, `method`, `prune`, `semantics` and
    `min_confidence`. They, the `calibration`, `extract` and `judge` may change between calls.
    """
    _check_counts(rounds=rounds, samples=samples, limit=limit, batch_size=batch_size)
    sampling = _given(temperature=temperature, top_p=top_p, top_k=top_k, max_tokens=max_tokens)
    for_panel = _given(
        rounds=rounds, samples=samples, prompts=prompts, early_stop=early_stop or None
    )
    _check_needs("a panel (--panel)", panel, **sampling, **for_panel)
    _check_needs("a panel (--panel)", panel or judge or extract, dtype=dtype)
    _check_needs("a judge (--judge)", judge, condition=condition, shortlist=shortlist)
    if unknown := options.keys() - {field.name for field in fields(Options)}:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    if isinstance(agents, str):
        agents = [agents]

    hosts = Hosts.current()
    with keeping_interrupts(), hosts.together():
        team = find_panel(panel, dtype)
        wanted = Plan(
            panel=team.name or None,
            generators=tuple(
                team.agents[name] for name in team.generators if agents is None or name in agents
            ),
            scorers=tuple(team.agents[name] for name in team.scorers),
            debate=Debate(
                rounds or 1,
                samples or 1,
                early_stop,
                join=bool(rounds or samples),
                seed=seed,
                sampling=replace(team.sampling, **sampling),
            ),
            prompts=Prompts.replacing({**team.prompts, **(prompts or {})}),
            calibration=_calibration(calibration, team.name or None),
            options=Options(**options),
            batch_size=batch_size or (_BATCH_WITHOUT if panel is None else _BATCH_WITH_MODELS),
            extractor=find_agent(extract, team, dtype)[0] if extract else None,
            judge=_judge(judge, team, dtype, condition=condition, size=shortlist, seed=seed)
            if judge
            else None,
        )
        if out is None and hosts.size > 1:
            raise CredaxError("several processes need `out`: a folder that all of them can reach")
        scratch = _Scratch() if out is None else None
        folder = Folder(scratch.path if scratch else Path(out or ".").expanduser())
        with folder.writing(hosts.process):
            if hosts.leads:
                stream = _read(questions, team, agents, split=split, columns=columns, limit=limit)
                plan = start(folder, stream, wanted, hosts)
            else:
                plan = join(wanted, hosts)
            if plan.debate is None and (sampling or early_stop):
                message = "nothing is generated, as answers are recorded; --rounds asks for more"
                warnings.warn(message, CredaxWarning, stacklevel=2)
            _work(folder, plan, hosts, progress)
    return Run(folder.path, scratch)


class _Scratch:
    """A temporary folder that goes when the last reference to this object does."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="credax-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _check_counts(**counts: int | None) -> None:
    for name, value in _given(**counts).items():
        if not hasattr(value, "__index__") or value < 1:
            raise CredaxError(f"{name} must be a whole number of at least 1, not {value!r}")


def _check_needs(need: str, met: object, **arguments: Any) -> None:
    if not met and (given := _given(**arguments)):
        raise CredaxError(f"{next(iter(given))} needs {need}")


def _judge(name: str | PathLike[str], panel: Panel, dtype: str | None, **settings: Any) -> Judge:
    agent, home = find_agent(name, panel, dtype)
    return Judge(agent, agent.name in home.scorers, home.sampling, **_given(**settings))


def _calibration(given: str | PathLike[str] | Calibration | None, panel: str | None) -> Calibration:
    if given is None:
        return Calibration.default(panel)
    return given if isinstance(given, Calibration) else Calibration.load(Path(given))


def _read(
    sources: Sources, panel: Panel, agents: Collection[str] | None, **reading: Any
) -> Iterator[Question]:
    """The questions, with the recorded answers of `agents`, who may also be the panel's."""
    if agents is None or set(agents).isdisjoint(panel.generators):
        yield from read_questions(sources, agents=agents, **reading)
        return
    known = set(panel.generators)
    for question in read_questions(sources, **reading):
        known.update(candidate.agent for candidate in question.candidates)
        kept = tuple(candidate for candidate in question.candidates if candidate.agent in agents)
        yield replace(question, candidates=kept)
    if unknown := set(agents) - known:
        raise CredaxError(f"there is no agent {min(unknown)!r}, only {', '.join(sorted(known))}")


def _work(folder: Folder, plan: Plan, hosts: Hosts, shown: bool) -> None:
    with Progress("Deciding", plan.questions, shown and hosts.leads) as progress:
        schedule = Schedule(folder, plan, hosts, progress)
        if hosts.leads:
            usage, new_calls = schedule.lead()
            folder.write_manifest(plan.manifest(usage=dict(usage), new_calls=new_calls))
            hosts.send("end", True)
        else:
            schedule.follow()
            hosts.wait("end")
