"""The part of a reply that answers the question: not its thinking, nor what it runs on to."""

import re
from itertools import islice

from credax.answers.conclusions import concluded_value
from credax.answers.markers import has_marker, markers
from credax.answers.numerals import numbers_in

_THINKING = re.compile(r"<(/?)think>")
_NEXT = re.compile(
    r"""
      (?: ^[#*\ ]{0,6} | (?<=[.!?$}])\ ? ) (?P<speaker>Human|User|USER) [*\ ]{0,3} :
    | ^[#*\ ]{0,6} (?:Q|Question|Problem|Passage|Context|Article|Instruction) [*\ ]{0,3} :
    """,
    re.MULTILINE | re.VERBOSE,
)
_LOOKS_AGAIN = re.compile(
    r"\b(?:wait|hold on|re-?read|re-?check|(?:read|look at|try|check)\b[^.\n]{0,30} again)\b", re.I
)
_STEP_LABEL = re.compile(r"^[#* ]{0,6}(?:A|Answer)[* ]{0,3}:", re.M)
_SETS_OUT = re.compile(r"(?:[:?]|\b(?i:let['’]s|let me|step by step|okay|sure)\b[^\n]*+)\W*+$")
# A reply that asks more questions than this is a loop, and all of it is read.
_MAX_QUESTIONS = 50
_LOOKED_AT = 2000


def spoken_part(text: str) -> str:
    """The reply without its thinking block, and without any new question that it goes on to."""
    tags = list(_THINKING.finditer(text))
    if tags:
        text = text[tags[-1].end() :] if tags[-1][1] else text[: tags[-1].start()]
    asked, start = False, 0
    for following in islice(_NEXT.finditer(text), _MAX_QUESTIONS) if ":" in text else ():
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
    if not asked:
        is_bare = "\n" not in said and len(said.split()) < 6
        gives_answer = is_bare or (
            concluded_value(said) and (following["speaker"] or _is_new(following))
        )
        return bool(marker or (gives_answer and not _SETS_OUT.search(said)))
    is_step = marker is None or not has_marker(_STEP_LABEL.sub("", said))
    return not is_step or bool(marker and (following["speaker"] or _is_new(following)))


def _is_new(following: re.Match[str]) -> bool:
    """Whether a question tells a story of its own, with numbers that the reply has not used."""
    text = following.string
    question = text[following.end() : following.end() + _LOOKED_AT].strip().partition("\n")[0]
    known = numbers_in(text[max(0, following.start() - _LOOKED_AT) : following.start()])
    if not known:
        return True
    new = set(numbers_in(question)).difference(known)
    return len(new) > 1 or (bool(new) and ". " in question)
