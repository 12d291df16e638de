"""The number or short text that a phrase gives as an answer."""

import re
import unicodedata
from fractions import Fraction

from credax.claims.expressions import Token, evaluate, tokenize
from credax.claims.numerals import SPELLED, read_spelled, write_number

_MARKUP = re.compile(r"\*\*(?![0-9])|(?<![0-9)])\*\*|__|`|\\[()\[\]]|(?<!\\)\$|</?(?:b|strong|em)>")
_WRAPPER = re.compile(r"\\(?:text[a-z]{0,2}|math(?:rm|bf|it)|mbox|boxed|fbox) ?\{([^{}]{0,200})\}")
_DEGREES = re.compile(r"\^ ?\{?\\circ\}?|°")
_FILLER = re.compile(
    r"(?:[\s,:*_\"“'‘~≈]|\\approx\b|\.\.\.|(?:about|approximately|approx\.?|around|roughly|exactly"
    r"|nearly|just|simply|only|still|now|then|also|again|indeed|therefore|thus|actually|clearly"
    r"|definitely|certainly|obviously|probably|likely|most likely|of course|equal to|that"
    r"|a total of|as follows|USD|Rs\.?)(?!\w))*+",
    re.I,
)
_CORRECTION = re.compile(
    r"(?:not|n['’]t)\b.{1,60}?(?:\bbut(?: rather)?|[,;.:—-] ?it(?: is|['’]s))\s", re.I
)
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b(?:St|Dr|Mr|Ms|Mt|Jr|vs))(?<!Mrs)[.!](?:\s|$)|。")
_CLAUSE_END = re.compile(
    r", (?![A-Z0-9])|; | \(| [-–—] |—| (?:because|since|which|who|whose|as it|as the|so|given)\b"
)
_SPELLED = re.compile(rf"\b(?:((?i:negative|minus)) )?({SPELLED})(?! (?:of|another)\b(?<=one of))")
_POLAR = re.compile(r"(yes|no|true|false)\b(?:[*_\"”']{0,3}(?:$|[.,;:!\n]| [-–—(]| because))", re.I)
_NO_ANSWER = re.compile(
    r"(?:not|n/a|null|none of|unknown|unclear|undetermined|indeterminate|insufficient|uncertain"
    r"|cannot|can['’]t|unable|sorry|no (?:answer|idea)|I(?: |['’])(?:do|can|am|m|have|need|decline)"
    r"|it (?:depends|cannot|is (?:not|unclear|impossible))|impossible to|either|there is not"
    r"|let(?: me|['’]s)|we need|hmm)\b",
    re.I,
)
_COMMENT = re.compile(
    r"(?:(?:in)?correct|right|wrong|reasonable|consistent|based|valid|the same|rounded|given"
    r"|supported|confirmed|verified|obtained|found|derived|calculated|expressed|different|unchanged"
    r"|clear|obvious|below|above|as|in|one of|(?:an? |the )?(?:whole number|integer|following))\b",
    re.I,
)
_NAME_WITH_NUMBER = re.compile(r"(?:[A-Z][a-z]{1,20}[ -]){1,3}[0-9]{1,4}(?:, [0-9]{4})?")
_NOT_ONE_NUMBER = re.compile(
    r"[0-9]{1,2}:[0-9]|[0-9]{1,9} ?: ?[0-9]|[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{2,4}\b(?! ?[-+*/=])"
    r"|[0-9]{1,9}[-–][0-9]{1,9}(?:$| [a-z])|[(\[]-?[0-9.]{1,9}, ?-?[0-9]"
    r"|-?[0-9.]{1,9}(?:, -?[0-9.]{1,9}){1,20}$|[0-9]{1,2} (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep"
    r"|Oct|Nov|Dec)[a-z]{0,6} [0-9]{4}"
)
_ALTERNATIVE = re.compile(r" or (?:maybe |possibly |perhaps )?\$?-?[0-9.]{1,20}+(?![%/])(?! ?\w)")
_ARTICLE = re.compile(r"^(?:the|an?|it is|it['’]s) (?=[^\W\d_])")
_MATH = re.compile(r"[\\^=+<>√π]|[0-9][a-z]\b|^[(\[]|^-?[0-9.]++,")
_ARITHMETIC = frozenset(("number", "frac", "sqrt", *"+-*/^%()"))
_ADJUNCTS = frozenset(
    [
        "in",
        "for",
        "after",
        "over",
        "per",
        "on",
        "during",
        "within",
        "from",
        "by",
        "across",
        "among",
        "between",
        "with",
        "all",
        "the",
        "each",
        "every",
        "those",
        "these",
        "than",
        "step",
        "agent",
        "day",
        "week",
        "month",
        "year",
        "last",
        "next",
        "first",
    ]
)
_MAX_WORDS = 8


def plain(text: str) -> str:
    """Without Markdown emphasis, math delimiters and LaTeX text commands."""
    return _MARKUP.sub("", _WRAPPER.sub(r"\1", _WRAPPER.sub(r"\1", text))).strip()


def asserted(tail: str) -> str:
    """What follows an answer marker, without filler. Of "not 9 but 14", only the 14."""
    phrase = _FILLER.sub("", plain(tail), count=1)
    correction = _CORRECTION.match(phrase)
    return _FILLER.sub("", phrase[correction.end() :], count=1) if correction else phrase


def first_sentence(text: str) -> str:
    """The text up to its first full stop."""
    return _SENTENCE_END.split(text, maxsplit=1)[0].strip()


def is_comment(phrase: str) -> bool:
    """Whether the words after "the answer is" talk about the answer without giving it."""
    return _COMMENT.match(phrase) is not None


def declines(phrase: str) -> bool:
    """Whether a phrase says that there is no answer."""
    return _NO_ANSWER.match(phrase) is not None


def polar_value(text: str) -> str | None:
    """The yes, no, true or false with which a text opens."""
    match = _POLAR.match(text)
    return match[1].lower() if match else None


def read_value(phrase: str, delimited: bool = False) -> str | None:
    """The answer that a phrase gives: a number, a yes or no, a formula or a few words."""
    sentence = first_sentence(phrase).rstrip("*_\"”'’ ")
    if not sentence or declines(sentence):
        return None
    if polar := polar_value(sentence):
        return polar
    clause = sentence if delimited else _CLAUSE_END.split(sentence, maxsplit=1)[0]
    if _NAME_WITH_NUMBER.fullmatch(clause) or _NOT_ONE_NUMBER.match(clause):
        return text_key(clause) or None
    number = leading_number(sentence)
    if number is not None:
        return None if _ALTERNATIVE.search(clause) else write_number(number)
    if not _MATH.search(clause) or len(re.findall(r"(?<!\\)\b[a-z]{3,}", clause)) > 1:
        number = concluding_number(clause if re.search("[0-9]", clause) else sentence)
        if number is not None:
            return write_number(number)
        if len(clause.split()) > _MAX_WORDS and not delimited:
            return None
    else:
        clause = sentence
    key = text_key(re.sub(r"^[a-zA-Z] ?= ?", "", clause))
    return key if key not in ("the", "an") and any(map(str.isalnum, key)) else None


def text_key(text: str) -> str:
    """One spelling for texts that differ in case, spacing, markup, accents or a leading article."""
    text = unicodedata.normalize("NFKD", plain(text).replace("’", "'").replace("−", "-"))
    text = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", text))
    text = " ".join(text.casefold().split()).strip(".,;:!*_\"'“”‘ ")
    if _MATH.search(text) and not re.search("[a-z]{3} [a-z]{2}", text):
        text = re.sub(r"\\(?:left|right|[,;! ])| ", "", re.sub(r"\\[dt]frac", r"\\frac", text))
        return re.sub(r"\^\{(\w)\}", r"^\1", text.replace("π", r"\pi"))
    return _ARTICLE.sub("", text)


def leading_number(phrase: str) -> Fraction | None:
    """The number, or the result of the calculation, with which a phrase opens."""
    tokens = tokenize(_in_digits(_DEGREES.sub(" degrees ", phrase), opening_only=True))
    equals = [i for i, token in enumerate(tokens) if token.kind in ("=", "≈")]
    if not equals:
        return _number_at(tokens, 0)
    # "3 bags * 4 = 12" and "n = 12" end on their result; "12 (as 3 * 4 = 12)" opens with it.
    before = tokens[: equals[0]]
    depth = sum((token.kind == "(") - (token.kind == ")") for token in before)
    aside = any(t.kind == "stop" or t.text in ("because", "since", "as", "from") for t in before)
    if depth > 0 or aside:
        return _number_at(tokens, 0)
    end = next((i for i in range(equals[0], len(tokens)) if tokens[i].kind == "stop"), len(tokens))
    exact = [i for i in equals if i < end and tokens[i].kind == "="]
    start = exact[-1] + 1 if exact else 0
    value = _number_at(tokens, start)
    return value if value is not None else _number_at(tokens, equals[-1] + 1)


def concluding_number(sentence: str, known: frozenset[Fraction] = frozenset()) -> Fraction | None:
    """The number that a sentence is about. `known` are the results of earlier calculations."""
    if not re.search("[0-9¼-¾]", sentence):
        spelled = _in_digits(sentence, opening_only=False)
        if re.search(r"\b[A-Z][a-z]++ [0-9]|[0-9] [A-Z]", spelled):
            return None
        sentence = spelled
    tokens = tokenize(_DEGREES.sub(" degrees ", sentence))
    ranked, depth = [], 0
    for index, token in enumerate(tokens):
        before = tokens[index - 1] if index else Token("stop", "", -1, -1)
        glued = before.end == token.start and before.kind == "word"
        opens = token.kind in ("number", "frac", "(") or (
            token.kind == "-"
            and index + 1 < len(tokens)
            and tokens[index + 1].start - token.end < 2
        )
        if opens and not glued and (before.kind not in _ARITHMETIC or before.kind == "("):
            value = _number_at(tokens, index)
            if value is not None and before.text != "not":
                adjunct = before.text.lower() in _ADJUNCTS or _is_compound(tokens, index)
                aside = depth > 0 or token.kind == "("
                rank = (before.kind in ("=", "≈"), not aside, value in known, not adjunct, index)
                ranked.append((rank, value))
        depth += (token.kind == "(") - (token.kind == ")")
    return max(ranked)[1] if ranked else None


def _is_compound(tokens: list[Token], index: int) -> bool:
    """As the 4 in "4-week"."""
    return [token.kind for token in tokens[index + 1 : index + 3]] == ["-", "word"]


def _in_digits(text: str, opening_only: bool) -> str:
    def digits(match: re.Match[str]) -> str:
        return f"{'-' if match[1] else ''}{read_spelled(match[2])}"

    text = re.sub(r"^(?i:negative) (?=[0-9])", "-", text)
    if not opening_only:
        return _SPELLED.sub(digits, text)
    opening = _SPELLED.match(text)
    is_title = opening and re.match(" [A-Z]", text[opening.end() :])
    return digits(opening) + text[opening.end() :] if opening and not is_title else text


def _number_at(tokens: list[Token], start: int) -> Fraction | None:
    """The value of the arithmetic from `start` on, unless it is part of a formula such as 2x + 1."""
    end = start
    while end < len(tokens) and end - start < 60:
        token = tokens[end]
        times = token.text == "x" and end > start and _kind(tokens, end + 1) == "number"
        spaced = token.kind == "(" and end > start and tokens[end - 1].end < token.start
        if not (token.kind in _ARITHMETIC or times) or (
            spaced and tokens[end - 1].kind in "number)%"
        ):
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
    if token.text in (r"\pi", "π", "pi") or (glued and token.text in ("x", "y", "z", "n", "i")):
        return True
    variable = _kind(tokens, end + 1) in ("word", "symbol") and len(tokens[end + 1].text) == 1
    return token.kind in "+-*" and variable and tokens[end + 1].text not in "aI"


def _kind(tokens: list[Token], index: int) -> str:
    return tokens[index].kind if index < len(tokens) else "end"
