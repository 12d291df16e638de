"""Labelled pools for the benchmarks of selection."""

from dataclasses import dataclass, replace
from pathlib import Path

from credax.claims import build_graph
from credax.inputs import read_questions
from credax.runs.result import is_run, open_run
from credax.selection import Case

HELP = "a pool or a run folder; POOL:3 keeps a pool's first three agents"


@dataclass(frozen=True)
class Pool:
    name: str
    cases: list[Case]
    golds: list[str]


def load_pool(source: str) -> Pool:
    """Read a source as `HELP` describes it. Every question needs a gold answer."""
    path, _, first = (
        source.rpartition(":") if source.rpartition(":")[2].isdigit() else (source, "", "")
    )
    if is_run(path):
        run = open_run(path)
        questions, cases = list(run.questions), list(run.cases())
    else:
        questions = list(read_questions(path))
        agents = list(dict.fromkeys(c.agent for q in questions for c in q.candidates))
        kept = agents[: int(first)] if first else agents
        questions = [
            replace(q, candidates=tuple(c for c in q.candidates if c.agent in kept))
            for q in questions
        ]
        cases = [
            Case(q.id, q.question, build_graph(q.question, q.choices, q.candidates))
            for q in questions
        ]
    golds = [question.gold for question in questions if question.gold is not None]
    if len(golds) < len(questions):
        raise SystemExit(f"{source}: every question needs a gold answer")
    return Pool(Path(path).stem + (f", first {first}" if first else ""), cases, golds)
