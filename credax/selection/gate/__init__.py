"""The gate: bounds rank a set of options, and restrict which of them a model may choose.

A reconstruction of Sun et al. (2026), with two controls that the study lacks. The model is a
`Generate` callable; `credax.selection.gate.choosers` makes one from an agent.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from credax.errors import CredaxError
from credax.selection.calibration.parts import Review
from credax.selection.decision import TIE, confidence, most_confident
from credax.selection.gate.prompts import Belief, Option, Prompt, read_reply, write_prompt

Generate = Callable[[Sequence[Prompt]], Sequence[str | None]]
"""A reply to each prompt, or None where the call failed."""


class Condition(StrEnum):
    """What the chooser is shown, and what it may choose from."""

    NO_GRAPH = "no-graph"
    PROMPT = "prompt"
    CORRUPTED = "corrupted"
    ADVISORY = "advisory"
    GATED = "gated"
    RANDOM = "random"
    HEURISTIC = "heuristic"

    @property
    def shortlists(self) -> bool:
        """Whether only a shortlist is on offer, so that its head can be taken with no chooser."""
        return self in (Condition.GATED, Condition.RANDOM, Condition.HEURISTIC)

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise CredaxError(f"there is no condition {value!r}; the conditions are {', '.join(cls)}")


class Dilemma(NamedTuple):
    """Options in a situation. `key` seeds its random draws, whatever batch it is in.

    `situation` and the graph's `beliefs` are called only for a prompt that shows them.
    """

    key: str
    options: Sequence[Option]
    situation: Callable[[], str] = str
    beliefs: Callable[[], Sequence[Belief]] = tuple


class Choice(NamedTuple):
    """What was chosen, as indexes of a dilemma's options. `shortlist` is always the graph's."""

    pick: int
    shortlist: tuple[int, ...]
    offered: tuple[int, ...]
    asked: bool
    reasons: tuple[str, ...]

    @property
    def recommended(self) -> int:
        return self.shortlist[0]


@dataclass(frozen=True)
class Gate:
    """A shortlist has at most `size` options. The two thresholds flag a pick for review."""

    condition: Condition = Condition.GATED
    beta: float = 0.5
    size: int = 3
    min_confidence: float = -math.inf
    max_width: float = math.inf
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "condition", Condition(self.condition))
        if not 0 <= self.beta < math.inf:
            raise CredaxError(f"beta must be 0 or more, not {self.beta}")
        if self.size < 1:
            raise CredaxError(f"a shortlist must hold 1 option or more, not {self.size}")

    def shortlist(self, options: Sequence[Option]) -> tuple[int, ...]:
        """The options that no other's lower bound beats, most confident first. Never padded."""
        if not options:
            raise CredaxError("the gate needs at least one option")
        for option in options:
            if not -math.inf < option.lower <= option.upper < math.inf:
                raise CredaxError(
                    f"the bounds of {option.name!r} are [{option.lower}, {option.upper}]; "
                    "they must be finite and in order"
                )
        floor = max(option.lower for option in options) - TIE
        standing = {
            index: confidence(option.lower, option.upper, self.beta)
            for index, option in enumerate(options)
            if option.upper >= floor
        }
        ranked: list[int] = []
        while standing and len(ranked) < self.size:
            ranked.append(list(standing)[most_confident(list(standing.values()))])
            del standing[ranked[-1]]
        return tuple(ranked)

    def choose(self, dilemmas: Sequence[Dilemma], generate: Generate | None = None) -> list[Choice]:
        """Settle each dilemma, in one call to `generate` for all that offer several options.

        Without `generate`, or where its reply names nothing on offer, the pick is the advice if
        there is any and else the first option offered. So the gated graph can play alone.
        """
        choices = [self._offer(dilemma) for dilemma in dilemmas]
        asked = [at for at, choice in enumerate(choices) if len(choice.offered) > 1]
        if generate is not None and asked:
            prompts = [self._prompt(at, dilemmas[at], choices[at]) for at in asked]
            for at, prompt, reply in zip(asked, prompts, generate(prompts), strict=True):
                choice = choices[at]._replace(asked=True)
                place = None if reply is None else read_reply(reply, prompt)
                if place is None:
                    choices[at] = choice._replace(reasons=("no_choice",))
                else:
                    choices[at] = choice._replace(pick=choice.offered[place])
        return list(map(self._reviewed, dilemmas, choices))

    def _offer(self, dilemma: Dilemma) -> Choice:
        """What is on offer, with the pick that stands if no chooser names another."""
        shortlist = offered = self.shortlist(dilemma.options)
        if self.condition is not Condition.GATED:
            # One shuffle for all conditions: the options' own order could give the ranking away.
            order = list(range(len(dilemma.options)))
            random.Random(f"{self.seed} order {dilemma.key}").shuffle(order)
            if self.condition is Condition.HEURISTIC:
                order.sort(key=lambda index: -dilemma.options[index].heuristic)
            offered = tuple(order[: len(shortlist)] if self.condition.shortlists else order)
        pick = shortlist[0] if self.condition is Condition.ADVISORY else offered[0]
        return Choice(pick, shortlist, offered, asked=False, reasons=())

    def _prompt(self, position: int, dilemma: Dilemma, choice: Choice) -> Prompt:
        options = [dilemma.options[index] for index in choice.offered]
        if self.condition.shortlists or self.condition is Condition.NO_GRAPH:
            # The controls get the gate's very words, so that only the list differs.
            ranked = self.condition.shortlists
            return write_prompt(position, dilemma.situation(), options, ranked=ranked)
        beliefs = dilemma.beliefs()
        best = [choice.offered.index(index) for index in choice.shortlist]
        if self.condition is Condition.CORRUPTED:
            draw = random.Random(f"{self.seed} corrupt {dilemma.key}")
            options, beliefs = _corrupted(options, beliefs, best[0], draw)
        advice = best if self.condition is Condition.ADVISORY else ()
        return write_prompt(position, dilemma.situation(), options, beliefs=beliefs, advice=advice)

    def _reviewed(self, dilemma: Dilemma, choice: Choice) -> Choice:
        _, lower, upper, *_ = dilemma.options[choice.pick]
        review = Review(self.min_confidence, self.max_width)
        reasons = review.reasons(confidence(lower, upper, self.beta), upper - lower)
        if choice.pick not in choice.shortlist:
            reasons += ("off_shortlist",)
        return choice._replace(reasons=reasons + choice.reasons)


def _corrupted(
    options: Sequence[Option], beliefs: Sequence[Belief], best: int, draw: random.Random
) -> tuple[list[Option], list[Belief]]:
    """Move every value to another subject. If it can, the best option gets one that differs."""
    ends = [(option.lower, option.upper) for option in options]
    shifts = [by for by in range(1, len(ends)) if ends[best - by] != ends[best]]
    by = draw.choice(shifts or [1])
    options = [
        option._replace(lower=ends[at - by][0], upper=ends[at - by][1])
        for at, option in enumerate(options)
    ]
    by = draw.randrange(1, max(len(beliefs), 2))
    return options, [Belief(b.subject, beliefs[at - by].value) for at, b in enumerate(beliefs)]


def at_random(prompts: Sequence[Prompt]) -> list[str]:
    """A chooser that knows nothing. The same prompt always gets the same label."""
    return [f"({random.Random(prompt.text).choice(prompt.labels)})" for prompt in prompts]
