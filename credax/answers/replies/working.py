"""Telling a worked solution from an answer, where either may follow a label such as "Answer:"."""

import re

from credax.answers.numbers.numerals import numbers_in
from credax.answers.phrases.values import first_clause
from credax.answers.words import sentences

_SETS_OUT = re.compile(
    r"""
    \b(?: to | let['’]s | let\ (?:me|us) | will | ['’]ll ) (?:\ \w{1,12})?
    \ (?: find | get | work\ out | determine | figure\ out | calculate | compute | reach
        | arrive\ at | check | verify | explain )
    (?:\ \w{1,12}){1,2} \ $                                 # "Let's work out the [answer:]"
    """,
    re.VERBOSE | re.IGNORECASE,
)
_FIRST_WORDS = re.compile(
    r"""
    [\s*_]*+
    (?: First(?:,|\ we|\ I) | Let(?:['’]s|\ me|\ us) | We\ (?:first\ |need\ to\ )
      | To\ (?:find|solve|answer|determine|calculate)\ [^.\n,]{1,80}, )     # "To find the total,"
    [^\n]{8,300}? (?:[.:]\ |\n) \s*+\S                                      # and another sentence
    """,
    re.VERBOSE,
)
_STEPS = re.compile(
    r"""
      [#*\s]*+ (?:Step\ )? 1[.):][*\ ] (?:.*+\n){1,12}?     # "1. Count the bags"
      [#*\s]*+ (?:Step\ )? 2[.):][*\ ]                      # "2. Add them"
    | \s*+[-*•]\ .*+\n \s*+[-*•]\ (?![^:\n]{1,20}:)         # two bullets, but not "- Confidence:"
    """,
    re.VERBOSE,
)
_OPTIONS = re.compile(
    r"""
    [-*\s]*+ \(?A[.):][*\ ] .*+\n       # "A) Mercury"
    (?: .*+(?<!:)\n ){0,6}?             # no heading such as "Why not the others:"
    [-*\s]*+ \(?B[.):][*\ ]             # "B) Venus"
    """,
    re.VERBOSE,
)
_EXPLANATION = re.compile(r"\b(?:explanation|reasoning|because|check|verif)", re.I)
_CONCLUSION = re.compile(r"(?:\. |\n)(?:So|Therefore|Thus|Hence)\b[^.\n]{0,200}[0-9]")
_LOOKED_AT = 2000


def opens_working(text: str, start: int, end: int, labelled: bool) -> bool:
    """Whether the marker at `text[start:end]` heads steps or a list of options, and no answer."""
    rest = text[end : end + _LOOKED_AT]
    if labelled and _FIRST_WORDS.match(rest):
        return True
    line, _, below = rest.partition("\n")
    if line.strip(" :：*_"):
        return False
    sets_out = _SETS_OUT.search(text[max(0, start - 60) : start])
    return bool(sets_out or _STEPS.match(below) or (labelled and _OPTIONS.match(below)))


def goes_on(phrase: str, rest: str, labelled: bool) -> bool:
    """Whether the `phrase` after a marker is only the first step of the `rest` of the reply."""
    if _EXPLANATION.search(rest):
        return False
    clause = first_clause(phrase)
    words = len(clause.split()) if phrase[:1].isupper() else 0
    if (words > 4 and "=" in rest) or (labelled and words > 3 and _CONCLUSION.search(rest.strip())):
        return True
    if not labelled or "=" not in clause:
        return False
    result = numbers_in(clause.rpartition("=")[2])[:1]
    steps = [rest[start:end] for start, end in sentences(rest) if "=" in rest[start:end]]
    return any(n in result for step in steps[1:] for n in numbers_in(step.rpartition("=")[0]))
