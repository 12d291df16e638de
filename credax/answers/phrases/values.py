"""The number or short text that a phrase gives as an answer."""

import re
import unicodedata

from credax.answers.numbers.numerals import (
    DIGITS,
    SUFFIX,
    has_decimal_comma,
    is_number,
    write_number,
)
from credax.answers.numbers.quantities import concluding_number, leading_number
from credax.answers.phrases.formulas import opening_formula, spell_formula, without_layout
from credax.answers.words import first_sentence
from credax.plumbing.limits import MAX_DIGITS

_MARKUP = re.compile(
    rf"""
      \*\*(?![0-9(]) | (?<![0-9)])(?<![\W0-9][a-z])(?<!^[a-z])\*\*     # bold, but not x**2
    | __ | ` | </?(?:b|strong|em)> | (?<!\\)\\[()\[\]]
    | (?<!\\)\$ (?![0-9.]{{1,6}}{SUFFIX}\b(?![$^]|\ ?[-+]))            # but not that of $5k
    """,
    re.VERBOSE,
)
_WRAPPER = re.compile(r"\\(?:text[a-z]{0,2}|math(?:rm|bf|it)|mbox|boxed|fbox) ?\{([^{}]{0,200})\}")
_RAISED_ORDINAL = re.compile(r"\^\{?(?:\\[a-z]++\{)?(st|nd|rd|th)\}\}?")
_BEFORE_UNIT = re.compile(
    r"""
    (?: (?<=[0-9}]) | (?<=\\circ) | (?<=\\pi) )
    (?= \\(?:text|mathrm|mbox)\ ?\{ (?![ei\ ]\b) )      # 5\text{m}, but not 2\mathrm{i}
    """,
    re.VERBOSE,
)
_FILLER = re.compile(
    r"""
    (?: [\s,:*_\"“'‘~≈] | (?:US|\#)(?=[0-9]) | \\approx\b | \.\.\.
      | (?: about | approximately | approx\.? | around | roughly | exactly | nearly | just | simply
          | only | still | now | then | also | again | indeed | therefore | thus | actually
          | clearly | definitely | certainly | obviously | probably | likely | most\ likely
          | of\ course | equal\ to | that | a\ total\ of | as\ follows | hence | USD | Rs\.? )
        (?!\w)
    )*+
    """,
    re.VERBOSE | re.IGNORECASE,
)
# "not 9 but ", "not 9. It is "
_CORRECTION = re.compile(
    r"(?:not|n['’]t)\b.{1,60}?(?:\bbut(?: rather)?|[,;.:—-] ?it(?: is|['’]s))\s", re.I
)
_CLAUSE_END = re.compile(
    r", (?![A-Z0-9])|; | \(| [-–—] |—| (?:because|since|which|who|whose|as it|as the|so|given)\b"
)
_POLAR = re.compile(
    r"""
    (yes|no|true|false)\b
    (?! ,\ [-$0-9.]++$ )                                            # "No, 14." gives 14
    (?: [*_\"”']{0,3} (?: $ | [.,;:!\n] | \ [-–—(] | \ because ) )  # and "No one" is no verdict
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"""
    (?: not | n/a | null | none\ of | unknown | unclear | undetermined | indeterminate
      | insufficient | uncertain | cannot | can['’]t | unable | sorry | no\ (?:answer|idea)
      | I(?:\ |['’])(?:do|can|am|m|have|need|decline)           # "I can only guess"
      | it\ (?: depends | cannot | is\ (?:not|unclear|impossible) )
      | impossible\ to | either | there\ is\ not | let(?:\ me|['’]s) | we\ need | hmm
    )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_COMMENT = re.compile(
    r"""
    (?: (?:in)?correct | right(?![\ -](?:tri)?angle) | wrong | reasonable | consistent | based
      | valid | the\ same | rounded | given | supported | confirmed | verified | obtained | found
      | derived | calculated | expressed | different | unchanged | clear | obvious | below | above
      | as | in | one\ of
      | (?:an?\ |the\ )? (?:whole\ number|integer|following)
      | the\ (?:total\ )? (?:number|amount|value|sum|difference|product|result)\ (?:of|between)
    )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NAME_WITH_NUMBER = re.compile(
    r"""
      (?:[A-Z][a-z]{1,20}[\ -]){1,3} [0-9]{1,4} (?:,\ [0-9]{4})?    # Apollo 11, July 4, 1776
    | The\ [0-9]{1,4} (?:\ [A-Z][a-z]{1,20}){1,3}                   # The 39 Steps
    """,
    re.VERBOSE,
)
_NOT_ONE_NUMBER = re.compile(
    r"""
      [0-9]{1,2}:[0-9] | [0-9]{1,9}\ ?:\ ?[0-9]                             # 3:30, 3 : 4
    | [0-9]{1,4} ([-/.]) [0-9]{1,2} \1 [0-9]{2,4}\b (?!\ ?[-+*/=])          # 2024-03-05
    | [0-9]{1,9}[-–][0-9]{1,9} (?:$|\ [a-z])                                # 3-4 hours
    | 1[0-9]{3}\ [-–]\ [12][0-9]{3}$                                        # 1914 - 1918
    | [(\[] -?[0-9.]{1,9} ,\ ? -?[0-9]                                      # (1, 2)
    | [0-9]{1,4} (?:\.[0-9]{1,3}){2,3} $                                    # 3.11.2
    | [0-9]{1,2}\ (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\ [0-9]{4}
    """,
    re.VERBOSE,
)
_ITEM = rf"(?>-?{DIGITS}(?:/[1-9][0-9]{{0,8}})?)"
_MEMBER = rf"(?:[a-z](?:_?\{{?[0-9]\}}?)? ?= ?)?({_ITEM})%?"
# "2, 3 and 5", "x = 2 or x = 3", but not "2 and 1/2"
_LIST = re.compile(
    rf"(?![0-9]++ and [0-9]++/){_MEMBER}"
    rf"(?:(?:,? and |[,;] ?|,? or (?=[a-z]\S{{0,4}} ?=)){_MEMBER}){{1,50}}+(?P<unit>,? [a-z]++)?"
)
_RANGE = re.compile(rf"({_ITEM}) to ({_ITEM})(?: [a-z]++)?")
_ALTERNATIVE = re.compile(r" or (?:maybe |possibly |perhaps )?\$?-?[0-9.]{1,20}+(?![%/])(?! ?\w)")
_ARTICLE = re.compile(r"^(?:the|an?|it is|it['’]s) (?=[^\W\d_])")
_MATH = re.compile(r"[\\^=+<>√π]|[0-9][a-z]\b|^[(\[]|^-?[0-9.]++,")
_OPENING_ADJUNCT = re.compile(r"(?:in|after|for|at|on|by|so|overall|altogether|with)\b", re.I)
_PLACEHOLDER = re.compile(r"[<\[{][\w ]{0,20}(?:answer|number|here)[\w ]{0,20}[>\]}]", re.I)
_LETTER = re.compile(
    r"""
      (?![iknxyz]$) \(?([A-Za-z])\)?$          # B, (b)
    | \(([A-Za-z])\)\ (?![-+*/=^(]) | ([A-Z])\)[ ]
    | ([A-E])[.:]\ (?![A-Z]\.)                 # C. Copper, but not C. S. Lewis
    """,
    re.VERBOSE,
)
_MEASURE = r"(?:year|month|week|day|h(?:ou)?r?|min(?:ute)?|sec(?:ond)?|f[eo]*t|in(?:ch)?|lb|oz)"
_MORE_THAN_A_UNIT = re.compile(
    rf"""
    -?[0-9][0-9.,/]*+ \ ?
    (?: (?i:[ap]\.?m|b\.?c\.?e?)\b                                      # 3 pm, 44 BC
      | (?<=[12][0-9]{{2}}0)'?s\b                                       # 1960s
      | (?:or\ (?:more|less|fewer)|squared|cubed|factorial|choose|mod(?:ulo)?|root|to\ the\ power)\b
      | \(?(?:in\ )?base\ [0-9]
      | {_MEASURE}e?s?,?\ (?:and\ )?[0-9]++\ ?{_MEASURE}e?s?\b(?!.*=)   # 2 hours 30 minutes
      | (?:remainder\ |R\ ?|r\ )[0-9]                                   # 7 remainder 2
    )
    """,
    re.VERBOSE,
)
# With a unit or a currency, or with a zero that no list has, the comma is surely a decimal one.
_SURELY_DECIMAL = re.compile(r"-?(?:[€£]|0,[0-9]{2}|[0-9]++,0[0-9]|.*\.[0-9]{3}|[0-9,]++ ?[^\d\s])")
_EXCLAIMED = re.compile(r"(?<![-+*/^×] )((?:^|(?<= ))\**+\$?[0-9][0-9,.]*+\**+)!++(?=$| [A-Z])")
_SEVERAL_QUANTITIES = re.compile(
    r"""
    -?[0-9][0-9.,/]*+ (?![eE][-+]) \ ?[a-zA-Z][a-zA-Z\ ]*?      # 3 apples and 4 pears, 2mg/3
    (?: (?:\ and|,|\ ?[-+×*/]|\\times|\\cdot) \ ?[0-9] | \\(?:sin|cos|tan) ) [^=(]*+$
    """,
    re.VERBOSE,
)
_DEGREES = re.compile(r"\^\{?\\circ\}?|°")
_MAX_WORDS = 8


def plain(text: str) -> str:
    """Without Markdown emphasis, math delimiters and LaTeX text commands."""
    if "\\" in text:
        text = _BEFORE_UNIT.sub(" ", _RAISED_ORDINAL.sub(r"\1", text))
        text = _WRAPPER.sub(r"\1", _WRAPPER.sub(r"\1", text))
    return _MARKUP.sub("", text).strip()


def asserted(tail: str) -> str:
    """What follows an answer marker, without filler. Of "not 9 but 14", only the 14."""
    phrase = _FILLER.sub("", plain(tail), count=1)
    correction = _CORRECTION.match(phrase)
    return _FILLER.sub("", phrase[correction.end() :], count=1) if correction else phrase


def without_exclamation(sentence: str) -> str:
    """In prose, "It is 42!" ends with joy. A factorial has a full stop or a `$` after it."""
    return _EXCLAIMED.sub(r"\1.", sentence)


def first_clause(text: str) -> str:
    """The first sentence, up to any explanation or aside."""
    return _CLAUSE_END.split(first_sentence(text), maxsplit=1)[0]


def is_comment(phrase: str) -> bool:
    """Whether the words after "the answer is" talk about the answer without giving it."""
    return _COMMENT.match(phrase) is not None


def declines(phrase: str) -> bool:
    """Whether a phrase opens by saying that there is no answer."""
    return _NO_ANSWER.match(phrase) is not None


def polar_value(text: str) -> str | None:
    """The yes, no, true or false with which a text opens."""
    match = _POLAR.match(text)
    return match[1].lower() if match else None


def number_list(sentence: str) -> str | None:
    """One spelling for a sentence that is a list of numbers, or a range: "2, 3, 5" or "3 to 4"."""
    if ends := _RANGE.fullmatch(sentence):
        items, separator = list(ends.groups()), " to "
    elif (listed := _LIST.fullmatch(sentence)) and (not listed["unit"] or " and " in sentence):
        items, separator = re.findall(_MEMBER, sentence), ", "
    else:
        return None
    values = [value for value in map(leading_number, items) if value is not None]
    return separator.join(map(write_number, values)) if len(values) == len(items) else None


def read_value(phrase: str, delimited: bool = False) -> str | None:
    """The answer that a phrase gives: a number, a yes or no, a formula or a few words."""
    if is_number(bare := phrase.removesuffix(".")) and len(bare) < MAX_DIGITS:
        return bare
    sentence = first_sentence(phrase).rstrip("*_\"”'’ ")
    if not sentence or len(max(sentence.split(), key=len)) > MAX_DIGITS:
        return None
    if declines(sentence) or _PLACEHOLDER.match(sentence):
        return None
    if letter := _LETTER.match(sentence.rstrip(".")):
        return "".join(letter.groups("")).upper()
    if polar := polar_value(sentence):
        return polar
    sentence = without_layout(sentence)
    clause = sentence if delimited else first_clause(sentence)
    if has_decimal_comma(result := re.sub(r"^[^=,]*+= ?", "", clause).replace("{,}", ",")):
        if "{,}" in clause or _SURELY_DECIMAL.match(result):
            return _with_decimal_comma(result)
        if not delimited:
            return None
    if _MORE_THAN_A_UNIT.match(clause):
        return text_key(clause)
    if formula := read_formula(sentence, delimited):
        return formula
    if delimited and _SEVERAL_QUANTITIES.match(clause):
        return text_key(clause)
    if several := number_list(_DEGREES.sub("", sentence)) or number_list(first_clause(sentence)):
        return several
    if _NAME_WITH_NUMBER.fullmatch(clause) or _NOT_ONE_NUMBER.match(clause):
        return text_key(clause) or None
    number = leading_number(sentence)
    if number is not None and _ALTERNATIVE.search(clause):
        return number_list(clause.replace(" or ", " and ")) if delimited else None
    if number is not None:
        return write_number(number)
    return _worded_value(sentence, clause, delimited)


def read_formula(sentence: str, delimited: bool = False) -> str | None:
    """The formula with which a sentence opens. One that names numbers, `x = 2`, gives those."""
    formula = opening_formula(sentence, delimited)
    if formula is None or opening_formula(formula, delimited=True) is not None:
        return formula
    if re.search(r",(?![0-9]{3}(?![0-9]))", formula):
        return number_list(formula) or formula
    number = None if _NOT_ONE_NUMBER.match(formula) else leading_number(formula)
    return formula if number is None else write_number(number)


def _with_decimal_comma(phrase: str) -> str | None:
    ungrouped = re.sub(r"(?<=[0-9])[ .'’](?=[0-9]{3})", "", phrase)
    number = leading_number(ungrouped.replace(",", ".", 1))
    return None if number is None else write_number(number)


def _worded_value(sentence: str, clause: str, delimited: bool) -> str | None:
    """The answer of a sentence that opens with words: the number it is about, or the words."""
    if not _MATH.search(clause) or len(re.findall(r"(?<!\\)\b[a-z]{3,}", clause)) > 1:
        number = concluding_number(sentence if _OPENING_ADJUNCT.match(clause) else clause)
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
        return spell_formula(without_layout(text))
    return _ARTICLE.sub("", text)
