"""When enough replies have been heard.

A reply that has not been asked for may back anything. A question is settled once its leading
answer is further ahead than all the unheard replies weigh. With many replies to come that would
take long, so they count as no more than two votes: the imprecise Dirichlet model's rule.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from credax.selection.calibration.parameters import Calibration

_UNHEARD_VOTES = 2
_ROUNDING = 1e-9

Vote = tuple[str, str | None]
"""An agent and its answer."""


@dataclass(frozen=True)
class Stopping:
    """The order in which a question's replies are asked for, and when to stop.

    Attributes:
        calibration: Tells what each agent's vote weighs.
        margin: The lead that settles a question, as a multiple of the unheard weight. Less saves
            calls, and more keeps accuracy.
        costs: By agent, what a call costs, in any unit; 1 where it is not given.
    """

    calibration: Calibration
    margin: float = 1.0
    costs: Mapping[str, float] = field(default_factory=dict)

    def at(self, index: int) -> "Stopping":
        """The rule for the question at this position in the run."""
        return self

    def weight(self, agent: str) -> float:
        """What a vote of this agent weighs, beside those of the others."""
        return math.exp(self.calibration.trust(agent))

    def order(self, agents: Sequence[str]) -> list[int]:
        """The positions of the replies of `agents`, in the order to ask for them.

        Every agent gives its first sample before any gives a second, the best for its cost first.
        """
        dearness = {agent: self.costs.get(agent, 1.0) / self.weight(agent) for agent in set(agents)}
        seen: Counter[str] = Counter()
        keys = []
        for agent in agents:
            keys.append((seen[agent], dearness[agent]))
            seen[agent] += 1
        return sorted(range(len(agents)), key=keys.__getitem__)

    def wave(self, heard: Sequence[Vote], waiting: Sequence[str], later: Sequence[str] = ()) -> int:
        """How many of the agents `waiting` in this round to ask next; 0 once it is settled.

        It is the fewest that would settle the question by all backing its leader, so asking in
        waves makes no call that asking one at a time would have saved. `later` has an agent for
        each reply of the rounds to come.
        """
        return min(self._needed(heard, [*waiting, *later]), len(waiting))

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
