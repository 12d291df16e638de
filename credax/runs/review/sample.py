"""A run's random order, and which of its labels are a fair sample of its questions."""

import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

# Labels that were chosen some other way may start the order by luck. A start counts as a sample
# only if luck would give one so long less often than this.
_LUCK = 0.001
# With a gold on this share of a run, the rest can be taken at their worst and at their best.
_NEARLY_ALL = 0.9


class Check(NamedTuple):
    """The `ids` of a random sample of a run's first `covered` questions."""

    ids: Sequence[str] = ()
    covered: int = 0


@dataclass(frozen=True)
class Sample:
    """Which questions have a known answer, and which of those may support a figure.

    Attributes:
        groups: By id, in input order, each question's group.
        golds: The ids of the questions that came with a gold.
        labels: By id, a person's answer, or None where they could not tell.
        earlier: The check at the last fit, which outlasts an extension or a change of groups.
    """

    groups: Mapping[str, str | None]
    golds: Set[str]
    labels: Mapping[str, str | None]
    earlier: Check

    @cached_property
    def order(self) -> list[str]:
        """All ids, in the run's random order."""
        return random_order(self.groups.items())

    @cached_property
    def labelled(self) -> frozenset[str]:
        """The ids of the questions that a label settles."""
        return frozenset(id for id, gold in self.labels.items() if gold)

    @cached_property
    def check(self) -> Check:
        """The questions that start the order and have all been looked at."""
        known = self.golds | self.labels.keys()
        if not known:
            return Check()
        start = list(itertools.takewhile(known.__contains__, self.order))
        known_among_the_rest = (len(known) - len(start)) / max(len(self.order) - len(start), 1)
        if known_among_the_rest ** len(start) > _LUCK:
            start = self.order if len(known) >= _NEARLY_ALL * len(self.order) else []
        if len(start) < len(self.earlier.ids):
            return self.earlier
        return Check(start, len(self.order))

    @cached_property
    def checked(self) -> frozenset[str]:
        """The ids of the check that have a right answer. Only these support an estimate."""
        return (self.labelled | self.golds).intersection(self.check.ids)

    def grades(self, id: str) -> bool:
        """Whether a question counts in a figure. One that a person chose to label does not."""
        return id in self.golds or id in self.checked

    def to_label(self) -> list[str]:
        """The ids that nobody has looked at, in order. Those that came with a gold are last."""
        waiting = [id for id in self.order if id not in self.labels]
        return sorted(waiting, key=self.golds.__contains__)


def random_order(questions: Iterable[tuple[str, str | None]]) -> list[str]:
    """Shuffle ids, given with their groups, so that every start has its share of each group.

    Each group holds a knock-out tournament by coin tosses, and the further a question gets, the
    earlier it comes. So one of each 2 neighbours is in the first half, one of each 4 in the first
    quarter, and so on. Every question has the same chances, and its place does not depend on the
    questions after it: extending a run only puts new ones between the old.
    """
    places, sizes = {}, Counter[str | None]()
    first_ids: dict[str | None, str] = {}
    for id, group in questions:
        tournament, seat = first_ids.setdefault(group, id), sizes[group]
        sizes[group] += 1
        wins = 0
        # Two neighbouring seats share a toss, and the winner's next seat is the pair's number.
        while (_uniform(tournament, wins, seat // 2) < 0.5) == (seat % 2 == 0):
            wins, seat = wins + 1, seat // 2
        places[id] = (1 + _uniform(id)) / 2**wins
    return sorted(places, key=places.__getitem__)


def _uniform(*seed: str | int) -> float:
    """A number from 0 to 1 that depends on `seed` alone, in every release and on every machine."""
    text = " ".join(map(str, seed)).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(text).digest()[:6]) / 2**48
