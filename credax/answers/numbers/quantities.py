"""The number with which a phrase opens, and the number that a sentence is about."""

import re
from fractions import Fraction
from itertools import pairwise

from credax.answers.numbers.expressions import Token, evaluate, kind_at, tokenize
from credax.answers.numbers.numerals import SPELLED, read_spelled
from credax.answers.words import vocabulary

_DEGREES = re.compile(r"\^ ?\{?\\circ\}?|°")
_SPELLED = re.compile(rf"\b(?:((?i:negative|minus)) )?(?!(?i:one (?:of|another))\b)({SPELLED})")
_SPACED_THOUSANDS = re.compile(r"^-?[1-9][0-9]{0,2}(?: [0-9]{3}){1,9}(?![0-9/])")
_REFERENCE = re.compile(
    r"""
      # "Agent 2", "Steps 1 and 3", but not "Round 3 up" or "pays the agent 50"
      \b( Agent | Debater | Model | Solution | Response | Step | Round(?!\ [0-9]++\ (?:to|up|down))
        | Equation | (?<!the\ )(?<!each\ )(?<!per\ )(?<!an\ )(?<!a\ )(?:agent|step)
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
_ARITHMETIC = frozenset(("number", "frac", "sqrt", *"+-*/^%()"))
_ADJUNCTS = vocabulary(
    "in for over per on during within from by across among between with all the each every "
    "those these than step agent day week month year last next first"
)
_SUBORDINATORS = vocabulary("after before because since when if although given assuming")
_YIELDS = vocabulary("gives us get yields")
_MAX_TOKENS = 60


def leading_number(phrase: str) -> Fraction | None:
    """The number, or the value of the arithmetic, with which a phrase opens."""
    return _number_at(tokenize(in_digits(_DEGREES.sub(" degrees ", phrase), opening_only=True)), 0)


def without_references(sentence: str) -> str:
    """Without the numbers that only name an agent or a step."""
    return _REFERENCE.sub(r"\1", sentence)


def concluding_number(sentence: str, known: frozenset[Fraction] = frozenset()) -> Fraction | None:
    """The number that a sentence is about. `known` are the results of earlier calculations."""
    if (unnumbered := without_references(sentence)) != sentence:
        if not re.search("[0-9¼-¾]", unnumbered):
            return None
        sentence = unnumbered
    if not re.search("[0-9¼-¾]", sentence):
        spelled = in_digits(sentence, opening_only=False)
        if re.search(r"\b[A-Z][a-z]++ [0-9]|[0-9] [A-Z]", spelled):
            return None
        sentence = spelled
    tokens = tokenize(_DEGREES.sub(" degrees ", sentence))
    ranked, depth, subordinate = [], 0, False
    for index, (before, token) in enumerate(pairwise([Token("stop", "", -1, -1), *tokens])):
        if (
            _opens_number(tokens, index, before)
            and (value := _number_at(tokens, index)) is not None
        ):
            equated = before.kind in ("=", "≈") or before.text in _YIELDS
            aside = depth > 0 or token.kind == "("
            adjunct = before.text.lower() in _ADJUNCTS or _is_compound(tokens, index)
            # Earlier tests weigh more, and of equals the last number wins.
            rank = (not aside, equated, value in known, not subordinate, not adjunct, index)
            ranked.append((rank, value))
        depth += (token.kind == "(") - (token.kind == ")")
        purpose = (
            bool(ranked) and before.text == "to" and token.text not in _YIELDS | {"be", "give"}
        )
        explains = token.text.lower() in _SUBORDINATORS or (before.text, token.text) == (",", "as")
        if explains or (purpose and token.kind == "word"):
            subordinate = True
        elif token.kind == "stop":
            subordinate = False
    return max(ranked)[1] if ranked else None


def _opens_number(tokens: list[Token], index: int, before: Token) -> bool:
    token = tokens[index]
    in_word = before.kind == "word" and before.end == token.start
    if before.kind == "(" and index > 1 and tokens[index - 2].end == before.start:
        in_word = tokens[index - 2].kind in ("word", "sqrt", "symbol")  # f(2), sqrt(5)
    denied = any(t.text.endswith(("not", "n't", "n’t")) for t in tokens[max(0, index - 2) : index])
    if in_word or (denied and before.kind == "word") or before.kind in _ARITHMETIC - {"("}:
        return False
    if token.kind == "-":
        return index + 1 < len(tokens) and tokens[index + 1].start - token.end < 2
    return token.kind in ("number", "frac", "(")


def _is_compound(tokens: list[Token], index: int) -> bool:
    """As the 4 in "4-week"."""
    return [token.kind for token in tokens[index + 1 : index + 3]] == ["-", "word"]


def in_digits(text: str, opening_only: bool) -> str:
    """With the numbers that a text spells out, or only one that opens it, in digits."""

    def digits(match: re.Match[str]) -> str:
        return f"{'-' if match[1] else ''}{read_spelled(match[2])}"

    text = re.sub(r"^(?i:negative|minus) (?=[0-9])", "-", text)
    if not opening_only:
        return _SPELLED.sub(digits, text)
    text = _SPACED_THOUSANDS.sub(lambda number: number[0].replace(" ", ""), text)
    opening = _SPELLED.match(text)
    is_title = opening and re.match(" [A-Z]", text[opening.end() :])
    return digits(opening) + text[opening.end() :] if opening and not is_title else text


def _number_at(tokens: list[Token], start: int) -> Fraction | None:
    """The value of the arithmetic from `start` on, unless it is part of a formula: 2x + 1."""
    end = start
    while end < len(tokens) and end - start < _MAX_TOKENS:
        token = tokens[end]
        times = token.text == "x" and end > start and kind_at(tokens, end + 1) == "number"
        spaced = token.kind == "(" and end > start and tokens[end - 1].end < token.start
        opens_aside = spaced and tokens[end - 1].kind in ("number", ")", "%")  # 14 (3 * 4 + 2)
        if opens_aside or not (token.kind in _ARITHMETIC or times):
            break
        end += 1
    run = [token._replace(kind="*") if token.text == "x" else token for token in tokens[start:end]]
    while run and run[-1].kind in "+-*/(":
        run.pop()
    while run and sum((t.kind == ")") - (t.kind == "(") for t in run) > 0:
        run.pop()
    if not run or _continues_as_formula(tokens, start + len(run)):
        return None
    is_percentage = run[-1].kind == "%" and sum(token.kind == "%" for token in run) == 1
    return evaluate(run[:-1] if is_percentage and len(run) < 5 else run)


def _continues_as_formula(tokens: list[Token], end: int) -> bool:
    if end == len(tokens):
        return False
    token, glued = tokens[end], tokens[end].start == tokens[end - 1].end
    if token.text == "x" and kind_at(tokens, end + 1) == "word" and len(tokens[end + 1].text) > 1:
        return False
    if token.text in (r"\pi", "π", "pi") or (glued and token.text in ("x", "y", "z", "n", "i")):
        return True
    variable = kind_at(tokens, end + 1) in ("word", "symbol") and len(tokens[end + 1].text) == 1
    return token.kind in "+-*" and variable and tokens[end + 1].text not in "aI"
