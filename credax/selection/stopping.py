"""When enough replies have been heard.

A reply that has not been asked for may back anything. A question is settled once its leading
answer is further ahead than all the unheard replies weigh. With many replies to come that would
take long, so they count as no more than two votes: the imprecise Dirichlet model's rule.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from credax.selection.calibration.parameters import Calibration
from credax.selection.evidence.survey import MIN_QUESTIONS

_UNHEARD_VOTES = 2
# Without a fit, every agent answers this share of the questions, but no more than so many. More
# learns better whom to ask first, and saves fewer calls.
_WARM_UP_SHARE, _LONGEST_WARM_UP = 0.2, 200
_ROUNDING = 1e-9

Vote = tuple[str, str | None]
"""An agent and its answer."""
Reply = TypeVar("Reply")


def warm_up_for(questions: int) -> int:
    """On how many questions a run hears every agent, to learn whom to ask first."""
    wanted = min(max(int(_WARM_UP_SHARE * questions), MIN_QUESTIONS), _LONGEST_WARM_UP)
    return wanted if wanted <= questions else 0


@dataclass(frozen=True)
class Stopping:
    """The order in which a question's replies are asked for, and when to stop.

    Attributes:
        calibration: Tells what each agent's vote weighs.
        margin: The lead that settles a question, as a multiple of the unheard weight. Less saves
            calls, and more keeps accuracy.
        costs: By agent, what a call costs, in any unit; 1 where it is not given.
        warm_up: How many of the run's first questions the calibration's survey comes from.
        hears_all: Whether every agent is asked once before a question can be settled.
    """

    calibration: Calibration
    margin: float = 1.0
    costs: Mapping[str, float] = field(default_factory=dict)
    warm_up: int = 0
    hears_all: bool = False

    def at(self, index: int) -> "Stopping":
        """The rule for the question at this position in the run."""
        return self._warming_up if index < self.warm_up else self

    @cached_property
    def _warming_up(self) -> "Stopping":
        """It never reads the survey, which would change the calls that the survey comes from."""
        return replace(self, calibration=replace(self.calibration, survey=None), hears_all=True)

    def weight(self, agent: str) -> float:
        """What a vote of this agent weighs, beside the others'. A copy adds next to nothing."""
        survey = self.calibration.survey
        is_copy = survey is not None and agent in survey.originals
        return _ROUNDING if is_copy else math.exp(self.calibration.trust(agent))

    def order(self, agents: Mapping[Reply, str]) -> list[Reply]:
        """Some replies, given with their `agents`, in the order to ask for them.

        Every agent gives its first sample before any gives a second, the best for its cost first.
        """
        dearness = {
            name: self.costs.get(name, 1) / self.weight(name) for name in {*agents.values()}
        }
        seen: Counter[str] = Counter()
        ranks = {}
        for reply, agent in agents.items():
            ranks[reply] = seen[agent], dearness[agent]
            seen[agent] += 1
        return sorted(ranks, key=ranks.__getitem__)

    def waves(
        self, agents: Mapping[Reply, str], later: Sequence[str], votes: Callable[[], Sequence[Vote]]
    ) -> Iterator[list[Reply]]:
        """The replies of one round to ask for, wave after wave, until its `votes` settle it.

        A wave is the fewest that would settle the question by all backing its leader, so asking in
        waves makes no call that asking one at a time would have saved. `later` has an agent for
        each reply of the rounds to come.
        """
        waiting = self.order(agents)
        while waiting:
            heard, unheard = votes(), [agents[reply] for reply in waiting]
            everyone = len(set(unheard)) if self.hears_all and not heard else 0
            if not (count := max(self._needed(heard, [*unheard, *later]), everyone)):
                return
            yield waiting[:count]
            waiting = waiting[count:]

    def ends_debate(self, heard: Sequence[Vote], later: Sequence[str]) -> bool:
        """Whether the votes of a whole round make the `later` ones needless."""
        answers = {answer for _, answer in heard}
        unanimous = len(heard) > 1 and len(answers) == 1 and None not in answers
        return unanimous or not self._needed(heard, later)

    def _needed(self, heard: Sequence[Vote], unheard: Sequence[str]) -> int:
        weight = {agent: self.weight(agent) for agent in {*unheard, *(agent for agent, _ in heard)}}
        support: dict[str, float] = defaultdict(float)
        for agent, answer in heard:
            if answer is not None:
                support[answer] += weight[agent]
        leader, runner_up = sorted([*support.values(), 0.0, 0.0], reverse=True)[:2]

        lead, to_come = leader - runner_up, sum(weight[agent] for agent in unheard)
        most = _UNHEARD_VOTES * max(weight.values(), default=0.0)
        for count, agent in enumerate(unheard):
            if lead > self.margin * min(to_come, most) + _ROUNDING:
                return count
            lead, to_come = lead + weight[agent], to_come - weight[agent]
        return len(unheard)
