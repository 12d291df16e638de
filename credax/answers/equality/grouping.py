"""One spelling for all the answers to a question that are the same."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence

from credax.answers.equality.meanings import meaning
from credax.answers.numbers.numerals import is_number
from credax.answers.phrases.notation import has_lone_variable
from credax.answers.phrases.spelling import spell_answer


def group_answers(answers: Sequence[str | None], kind: str) -> list[str | None]:
    """Each answer in the spelling that its group is shown in, whatever their order.

    An abridged answer joins the fuller one if there is only one that it can be meant for.
    """
    counts = Counter(answer for answer in answers if answer is not None)
    if len(counts) < 2 or _plainly_differ(counts, kind):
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

    shown: dict[str, str] = {}
    for key, own in spellings.items():
        (group,) = fuller[key] if len(fuller[key]) == 1 else (key,)
        shown |= dict.fromkeys(own, min(spellings[group], key=preference))
    return [None if answer is None else shown[answer] for answer in answers]


def are_same(first: str, second: str, kind: str) -> bool:
    """Whether two answers would form one group."""
    if first == second:
        return True
    if _plainly_differ((first, second), kind):
        return False
    one, other = meaning(first, kind), meaning(second, kind)
    return one.key == other.key or one.key in other.abridged or other.key in one.abridged


def _plainly_differ(spellings: Collection[str], kind: str) -> bool:
    """Whether these are numbers and at most one stray formula, which needs no parser to tell."""
    others = [spelling for spelling in spellings if not is_number(spelling)]
    if len(others) != 1:
        return not others
    return kind != "literal" and has_lone_variable(spell_answer(others[0], "maths"))
