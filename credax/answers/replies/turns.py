"""The part of a reply that answers the question: not its thinking, nor what it runs on to."""

import re
from itertools import islice

from credax.answers.numbers.numerals import numbers_in
from credax.answers.replies.markers import has_marker, markers

_THINKING = re.compile(r"<(/?)think>|<(/)(?:reasoning|reflection)>(?=\s*+\S)")
_WRAPPING = re.compile(r"</?(?:output|solution|response|reasoning|reflection)>")
_NEXT = re.compile(
    r"""
      (?: ^[#*\ ]{0,6} | (?<=[.!?$}])\ ? ) (?P<speaker>Human|User|USER) [*\ ]{0,3} :
    | ^[#*\ ]{0,6} (?:Q|Question|Problem|Passage|Context|Article|Instruction) [*\ ]{0,3} :
    | (?<=[.$}]\ ) (?:Q|Question): | ^\[Question\]
    | (?P<role> ^user\n | (?<=[.!?$}])(?:user|assistant)\n )     # special tokens were skipped
    """,
    re.MULTILINE | re.VERBOSE,
)
# Looking for these is many times quicker than the full pattern.
_CUES = (
    *("Human", "User", "USER", "user\n", "assistant\n"),
    *("Q", "Problem", "Passage", "Context", "Article", "Instruction"),
)
_LOOKS_AGAIN = re.compile(r"\b(?:wait|re-?read|re-?check|again)\b", re.I)
_FINAL = re.compile(r"\bfinal answer\b|\\boxed|####", re.IGNORECASE)
# A reply that asks more questions than this is a loop, and all of it is read.
_MAX_QUESTIONS = 50
_LOOKED_AT = 2000


def without_thinking(text: str) -> str:
    """What follows the last block of thinking, or precedes one that never ends."""
    tags = list(_THINKING.finditer(text))
    if not tags:
        return text
    return text[tags[-1].end() :] if "/" in tags[-1][0] else text[: tags[-1].start()]


def spoken_part(text: str) -> str:
    """The reply without its thinking block, and without any new question that it goes on to."""
    text = _WRAPPING.sub("\n", without_thinking(text))
    if not any(cue in text for cue in _CUES):
        return text.strip()
    asked, start = False, 0
    for following in islice(_NEXT.finditer(text), _MAX_QUESTIONS):
        said = text[start : following.start()].strip()
        if said and _is_over(said[-_LOOKED_AT:], following, asked):
            return text[: following.start()].strip()
        asked, start = True, following.start()
    return text.strip()


def _is_over(said: str, following: re.Match[str], asked: bool) -> bool:
    """Whether the question that is `following` is a new one, and no part of the first.

    `said` is the text since the reply last `asked` a question of its own, or since its start.
    """
    if following["speaker"] or following["role"]:
        return not asked or has_marker(said)
    marker = next(markers(said), None)
    rest = following.string[following.end() : following.end() + _LOOKED_AT]
    numbers = set(numbers_in(rest.strip().partition("\n")[0]))
    new_numbers = numbers.difference(
        numbers_in(following.string[: following.start()][-_LOOKED_AT:])
    )
    if marker is None:
        is_bare = "\n" not in said and len(said.split()) < 6 and not re.search(r"Let|:$", said)
        return not asked and (is_bare or (len(new_numbers) > 1 and bool(numbers_in(said))))
    if _LOOKS_AGAIN.search(said, marker.end):
        return False
    # A reply that asks itself smaller questions uses each one's answer in the next.
    builds_on_it = set(numbers_in(marker.tail.rpartition("=")[2])[:1]).intersection(
        numbers_in(rest)
    )
    return not asked or not (_FINAL.search(rest) or (builds_on_it and not new_numbers))
