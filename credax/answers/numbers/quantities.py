"""The number that a sentence is about."""

import re
from fractions import Fraction

from credax.answers.numbers.expressions import amount, tokenize
from credax.answers.numbers.numerals import in_digits
from credax.answers.numbers.sides import find_sides

_REFERENCE = re.compile(
    r"""
      # "Agent 2", "Steps 1 and 3", but not "Round 3 up" or "pays the agent 50"
      \b( Agent | Debater | Model | Solution | Response | Step | Round(?!\ [0-9]++\ (?:to|up|down))
        | Equation | Assistant
        | (?<!the\ )(?<!each\ )(?<!per\ )(?<!an\ )(?<!a\ )(?:agent|step)
        | (?<=in\ )round )
      s? \ \#?[0-9]{1,2}
      (?: (?:,?\ and|,)\ [0-9]{1,2} (?=[,.]|\ and|$) | (?<=s\ [0-9])\ and\ [0-9] )*+
      (?![0-9]|[.,][0-9])
      # "2 of the 3 agents agree"
    | \b(?:[0-9]\ of\ (?:the\ )?)? [0-9]
      \ (?= (?:other\ )? agents\ (?:agree|got|gave|said|found|reached) )
    """,
    re.VERBOSE,
)
_DEGREES = re.compile(r"\^ ?\{?\\circ\}?|°")
# What the clause before a number may say of it.
_DENIES = re.compile(r"(?:not|n['’]t|\b(?:nicht|pas|não|non|не|No))(?: \w++)? \W?$")
_EQUATES = re.compile(r"(?:[=≈]|>>|\\approx|\b(?:equals|gives|us|get|yields))[^\w(]*+$")
_SUBORDINATES = re.compile(
    r"""
      ^as\b | \b(?i:after|before|because|since|when|if|although|given|assuming)\b
    | [0-9].*\bto\ (?!(?:be|give|get)\b)[a-z]        # "It takes 45 minutes to walk [3] miles"
    """,
    re.VERBOSE,
)
_ADJOINS = re.compile(
    r"""
    \b(?: in | for | over | per | on | during | within | from | by | across | among | between | with
        | all | the | each | every | those | these | than | step | agent | day | week | month | year
        | last | next | first ) \ \W?$
    """,
    re.VERBOSE | re.IGNORECASE,
)


def without_references(sentence: str) -> str:
    """Without the numbers that only name an agent or a step."""
    return _REFERENCE.sub(r"\1", sentence)


def concluding_number(sentence: str, known: Fraction | None = None) -> tuple[Fraction, str] | None:
    """The number that a sentence is about, and the text after it. `known` is an earlier result."""
    text = _DEGREES.sub(" degrees ", without_references(sentence))
    if not re.search("[0-9¼-¾]", sentence):
        text = in_digits(text)
        if re.search(r"\b[A-Z][a-z]++ [0-9]|[0-9] [A-Z]", text):  # One Direction
            return None
    ranked = []
    for side in find_sides(tokenize(text)):
        before, after = text[: side.tokens[0].start], text[side.tokens[-1].end :]
        clause, value = re.split("[,;:] ", before)[-1], amount(side.tokens)
        is_aside = before.count("(") > before.count(")") or side.tokens[0].text == "("
        is_adjunct = _ADJOINS.search(clause[-12:]) or re.match("-[a-z]", after)  # 4-week
        # Earlier tests weigh more, and of equals the last number wins.
        rank = (
            bool(_EQUATES.search(clause)),
            value == known,
            not _SUBORDINATES.search(clause),
            not is_adjunct,
            side.first,
        )
        if not (is_aside or _DENIES.search(clause)):
            unit = "%" * (side.tokens[-1].kind == "%") + after
            ranked.append((rank, None if side.is_algebra or value is None else (value, unit)))
    return max(ranked)[1] if ranked else None
