"""What a chooser does with the questions whose bounds leave several answers standing.

A pool's even lines are decided with a calibration fitted on its odd lines, and the reverse. The
first split questions go to the chooser under each condition, in the words of `credax run --judge`.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

import credax
from benchmarks import table
from credax.inputs import read_questions
from credax.plumbing.statistics import paired_accuracy_interval
from credax.runs.stages.choose import open_dilemma
from credax.selection.gate import Choice, Condition, Dilemma, Gate, Generate
from credax.selection.gate.choosers import Chooser
from credax.selection.gate.prompts import Prompt


def ask_together(chooser: Chooser, trials: Iterable[Callable[[Generate], object]]) -> None:
    """Ask the prompts of all `trials(generate)` in one call, so their common start is read once."""
    prompts: list[Prompt] = []

    def note(new: Sequence[Prompt]) -> list[None]:
        prompts.extend(new)
        return [None] * len(new)

    for trial in trials:
        trial(note)
    started = time.process_time()
    chooser(prompts)
    if chooser.failures:
        raise SystemExit(f"{chooser.agent.name} failed: {chooser.failures[0].reason}")
    print(f"{len(chooser.replies)} prompts in {time.process_time() - started:.0f} s of CPU\n")


def against(first: Sequence[bool], second: Sequence[bool]) -> str:
    mean, low, high = (100 * x for x in paired_accuracy_interval(first, second))
    return f"{mean:+.0f} [{low:+.0f}, {high:+.0f}]"


class Split(NamedTuple):
    """A split question, which of its options are right, and the β that ranks them."""

    dilemma: Dilemma
    right: list[bool]
    beta: float


def split_questions(pool: str, agents: int | None) -> list[Split]:
    questions = list(read_questions(pool))
    names = list(dict.fromkeys(c.agent for q in questions for c in q.candidates))[:agents]
    found = {}
    for half in (0, 1):
        fitted = credax.fit(questions[half::2], agents=names, progress=False)
        run = credax.run(questions[1 - half :: 2], agents=names, calibration=fitted, progress=False)
        gate = Gate(beta=float(np.asarray(fitted.beta)))
        for question, case, decision in zip(run.questions, run.cases(), run.decisions, strict=True):
            if dilemma := open_dilemma(question, case.graph, decision, gate):
                right = [question.is_right(answer) for answer, _, _ in decision.answers]
                found[question.id] = Split(dilemma, right, gate.beta)
    print(f"{len(found)} of {len(questions)} questions are split")
    return [found[question.id] for question in questions if question.id in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool")
    parser.add_argument("--agents", type=int, help="keep the pool's first so many")
    parser.add_argument("--questions", type=int, default=100)
    parser.add_argument("--judge", default="smollm2-135m")
    parser.add_argument("--panel", default="tiny")
    parser.add_argument(
        "--conditions", default="gated,advisory,random,heuristic", help="separated by commas"
    )
    args = parser.parse_args()
    conditions = [Condition(name) for name in args.conditions.split(",")]
    splits = split_questions(args.pool, args.agents)[: args.questions]
    right, chooser = [split.right for split in splits], Chooser.load(args.judge, args.panel)

    def outcome(condition: Condition, ask: Generate | None) -> tuple[list[Choice], list[bool]]:
        choices = [Gate(condition, s.beta).choose([s.dilemma], ask)[0] for s in splits]
        return choices, [truth[c.pick] for truth, c in zip(right, choices, strict=True)]

    ask_together(chooser, [partial(outcome, each) for each in (Condition.GATED, *conditions)])
    alone, gated = (outcome(Condition.GATED, ask)[1] for ask in (None, chooser))
    table.header(
        f"{args.judge} on {len(splits)} split questions.",
        *("Condition", "Accuracy %", "Less the graph alone", "Less gated", "Defiance %"),
        *("Right one offered %", "Took the first %"),
    )
    table.row("graph alone", f"{100 * np.mean(alone):.0f}", "", against(alone, gated), "", "", "")
    for condition in conditions:
        choices, credit = outcome(condition, chooser)
        shares = (
            np.mean([c.pick != c.recommended for c in choices], where=alone),
            np.mean([any(t[i] for i in c.offered) for t, c in zip(right, choices, strict=True)]),
            np.mean([c.pick == c.offered[0] for c in choices]),
        )
        cells = [f"{100 * np.mean(credit):.0f}", against(credit, alone)]
        cells += ["" if condition is Condition.GATED else against(credit, gated)]
        table.row(condition, *cells, *(f"{100 * share:.0f}" for share in shares))


if __name__ == "__main__":
    main()
