"""One spelling for all the answers to a question that are the same."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from credax.answers.equality.meanings import meaning
from credax.answers.numerals import is_number


def group_answers(answers: Sequence[str | None], kind: str) -> list[str | None]:
    """Each answer in the spelling that its group is shown in, whatever their order.

    An abridged answer joins the fuller one if there is only one that it can be meant for.
    """
    counts = Counter(answer for answer in answers if answer is not None)
    if len(counts) < 2 or all(map(is_number, counts)):
        return list(answers)
    spellings: dict[Hashable, list[str]] = defaultdict(list)
    fuller: dict[Hashable, set[Hashable]] = defaultdict(set)
    for answer in counts:
        key, abridged = meaning(answer, kind)
        spellings[key].append(answer)
        for shorter in abridged:
            fuller[shorter].add(key)

    def preference(answer: str) -> tuple[bool, int, int, str]:
        return not is_number(answer), -counts[answer], len(answer), answer

    shown = {}
    for key, own in spellings.items():
        (group,) = fuller[key] if len(fuller[key]) == 1 else (key,)
        shown |= dict.fromkeys(own, min(spellings[group], key=preference))
    return [None if answer is None else shown[answer] for answer in answers]


def are_same(first: str, second: str, kind: str) -> bool:
    """Whether two answers would form one group."""
    if first == second:
        return True
    one, other = meaning(first, kind), meaning(second, kind)
    return one.key == other.key or one.key in other.abridged or other.key in one.abridged
