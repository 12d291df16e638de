"""The part of a reply that answers the question: not its thinking, nor what it runs on to."""

import re
from itertools import islice

from credax.answers.numbers.numerals import numbers_in
from credax.answers.replies.conclusions import concluded_value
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
_LOOKS_AGAIN = re.compile(
    r"\b(?:wait|hold on|re-?read|re-?check|(?:read|look at|try|check)\b[^.\n]{0,30} again)\b", re.I
)
_STEP_LABEL = re.compile(r"^[#* ]{0,6}(?:A|Answer)[* ]{0,3}:", re.M)
_FINAL = re.compile(r"\bfinal answer\b|\\boxed|####", re.IGNORECASE)
_SETS_OUT = re.compile(r"(?:[:?]|\b(?i:let['’]s|let me|step by step|okay|sure)\b[^\n]*+)\W*+$")
# A reply that asks more questions than this is a loop, and all of it is read.
_MAX_QUESTIONS = 50
_LOOKED_AT = 2000


def spoken_part(text: str) -> str:
    """The reply without its thinking block, and without any new question that it goes on to."""
    tags = list(_THINKING.finditer(text))
    if tags:
        text = text[tags[-1].end() :] if "/" in tags[-1][0] else text[: tags[-1].start()]
    text = _WRAPPING.sub("\n", text)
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
    marker = next(markers(said), None)
    if marker and _LOOKS_AGAIN.search(said, marker.end):
        return False
    new_speaker = bool(following["speaker"] or following["role"])
    if not asked:
        is_bare = "\n" not in said and len(said.split()) < 6
        gives_answer = is_bare or (concluded_value(said) and (new_speaker or _is_new(following)))
        return bool(marker or (gives_answer and not _SETS_OUT.search(said)))
    if marker is None or new_speaker:
        return marker is not None
    rest = following.string[following.end() : following.end() + _LOOKED_AT]
    if has_marker(_STEP_LABEL.sub("", said)):
        # The answer sounded final, so only a question that builds on it belongs to the first.
        builds_on_it = set(numbers_in(marker.tail)[:1]).intersection(numbers_in(rest))
        return not builds_on_it or bool(_new_numbers(following))
    return _is_new(following) and not _FINAL.search(rest)


def _is_new(following: re.Match[str]) -> bool:
    """Whether a question tells a story of its own, with numbers that the reply has not used."""
    new = _new_numbers(following)
    has_no_numbers = not numbers_in(_before(following))
    return has_no_numbers or len(new) > 1 or (bool(new) and ". " in _question(following))


def _new_numbers(following: re.Match[str]) -> set[float]:
    return set(numbers_in(_question(following))).difference(numbers_in(_before(following)))


def _question(following: re.Match[str]) -> str:
    rest = following.string[following.end() : following.end() + _LOOKED_AT]
    return rest.strip().partition("\n")[0]


def _before(following: re.Match[str]) -> str:
    return following.string[max(0, following.start() - _LOOKED_AT) : following.start()]
