"""A run's passes over its questions: it decides them, and first learns from their replies.

What a run learns needs the replies to all its questions. Where models have yet to give them, a
first pass does that, and decides with what is known so that an unfinished run can be read. The
second pass then decides again from the stored calls. A run that stops early learns from its first
questions alone, on which it hears every agent.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from credax.inputs import Question
from credax.plumbing.progress import Progress
from credax.runs import chain
from credax.runs.schedule.batches import Memory, Schedule, Totals
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.store.folder import Folder
from credax.runs.store.records import stored_questions
from credax.selection import Calibration


def work_through(folder: Folder, plan: Plan, hosts: Hosts, shown: bool) -> None:
    """Bring the folder to its final decisions."""
    memory = Memory()

    def one_pass(plan: Plan, title: str, first: int | None = None) -> Totals:
        if hosts.leads:
            folder.begin(plan.manifest())
        with Progress(title, first or plan.questions, shown and hosts.leads) as progress:
            return Schedule(title, folder, plan, hosts, progress, memory, first).work()

    first = Totals()
    if plan.learns and not plan.surveyed:
        if plan.changes_candidates:
            # A chooser waits for the final bounds, or its calls would be wasted.
            first = one_pass(replace(plan, choosing=None), "Asking", _warm_up(plan))
        plan = _with_survey(folder, replace(plan, surveyed=not first.to_retry), hosts)
    last = one_pass(plan, "Deciding")

    if hosts.leads:
        new_calls = first.new_calls + last.new_calls
        folder.write_manifest(plan.manifest(usage=dict(last.usage), new_calls=new_calls))
        hosts.send("end", True)
    else:
        hosts.wait("end")


def _warm_up(plan: Plan) -> int | None:
    return (plan.stopping and plan.stopping.warm_up) or None


def _with_survey(folder: Folder, plan: Plan, hosts: Hosts) -> Plan:
    if not hosts.leads:
        return replace(plan, survey=Calibration.from_json(hosts.wait("survey")).survey)
    survey = chain.survey(_surveyed(folder, plan), _warm_up(plan) or plan.questions)
    hosts.send("survey", replace(plan.calibration, survey=survey).to_json())
    return replace(plan, survey=survey)


def _surveyed(folder: Folder, plan: Plan) -> Iterator[Question]:
    questions = stored_questions(folder.candidates if plan.changes_candidates else folder.questions)
    if plan.stopping is None:
        return questions
    stopping, size = plan.stopping.at(0), None
    if debate := plan.debate:
        # The folder holds only the replies that were asked for, so the plan must tell the wave.
        agents = [agent.name for agent in plan.generators] * debate.samples
        waiting = [agents[index] for index in stopping.order(agents)]
        size = stopping.wave([], waiting, agents * (debate.rounds - 1))
    return (chain.first_wave(each, stopping, size) for each in islice(questions, _warm_up(plan)))
