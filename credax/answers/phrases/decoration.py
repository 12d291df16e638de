"""What may be dropped from around an answer: markup, filler before it and a remark after it."""

import re
import unicodedata

from credax.answers.numbers.numerals import SUFFIX
from credax.answers.words import first_sentence, has_verb, is_list

_MARKUP = re.compile(
    rf"""
      \*\*(?![0-9(]) | (?<![0-9)])(?<![\W0-9][a-z])(?<!^[a-z])\*\*     # bold, but not x**2
    | (?<!\w)__(?=\w+\ )|(?<=\w)__(?=[.\ ]|$) | ` | </?(?:b|br|strong|em)> | (?<!\\)\\[()\[\]]
    | (?<!\\)\$ (?![0-9.]{{1,6}}{SUFFIX}\b(?![$^]|\ ?[-+]))            # but not that of $5k
    | [\u2705\u2714\ufe0f\U0001f389]                                   # ticks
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
    (?: [\s,:*_\"“'‘] | \.\.\. | answer": | [-\#]++\ (?=(?-i:[A-Z][a-z]))
      | (?: simply | still | now | then | also | again | indeed | therefore | thus | hence
          | actually | clearly | definitely | certainly | obviously | probably | (?:most\ )?likely
          | of\ course | equal\ to | that | as\ follows ) (?=[,:]?\ )
    )*+
    """,
    re.VERBOSE | re.IGNORECASE,
)
# "not 9 but ", "not 9. It is "
_CORRECTION = re.compile(
    r"(?:not|n['’]t)\b.{1,60}?(?:\bbut(?: rather)?|[,;.:—-] ?it(?: is|['’]s))\s", re.I
)
_INTRODUCTION = re.compile(
    r"(?:After|As|Based|Because|By|For|Given|If|In|Since|So|Therefore|Thus|When|With)\b.*?, "
)
_NEW_CLAUSE = re.compile(
    r"""
    (?:[,;]\ |\ \(|\ [-–—]\ |—) (?:and\ )?
    (?= (?P<clause> (?i:it|I|we|this|that|there|he|she|they|the|[0-9]++)\b [^,;()]*+ ) )
    """,
    re.VERBOSE,
)
_OPENS_REMARK = re.compile(
    r"""
      \ (?:because|since|which|as\ it|as\ the) \ (?=.*\b(?:an?|the|it|of|is|are|has|in|to)\b|.*\d)
    | (?:[,;]\ |\ \(|\ [-–—]\ |—)
      (?: as | because | since | which | who | whose | where | when | so | but | not | given | with
        | while | al?though | unlike | if | after | for | based | according | i\.e | respectively
        | [Cc]onfidence | [Pp]robability
        | \w{2,}ing\ (?:an?|the|all|that|to|\d) )\b
    """,
    re.VERBOSE,
)
# An amount is followed by a remark wherever a list of amounts does not go on.
_REMARK_ON_AMOUNT = re.compile(
    r"""
    [^\w(\[{]{0,3} [0-9] [^,;(\[{=]*+ (?:,[0-9][^,;(\[{=]*+)*+
    (?= [,;]\ (?!(?:and\ |or\ )?\W{0,2}[0-9a-z](?![a-z])|\\|[a-z]++(?<!ly)$)
      | (?<=[0-9]),\ [0-9]++%?\ [a-z]{3}(?!.*[0-9]) )
    """,
    re.VERBOSE,
)
# "Ann[, who is 31,] and Bo" and "3[ (which is prime)] and 5.", but not "..., and Bo is wrong"
REMARK_IN_LIST = re.compile(
    r"""
    (?: ,\ | \ \( ) (?: (?P<of_person>who|whose|aged) | which | where | because | since | as )
    \ [^,.()\n]{1,80} (?: , | \),? )
    (?= \ (?:and|or(?!\ [0-9]))\ (?:the\ )? (?: [A-Z][\w'’-]*+ (?:\ [A-Z][\w'’-]*+)*+ | [0-9]++ )
        (?: [*.!]*+$ | \**+\.\  | ,?\ \(?wh | (?(of_person)\ (?!(?:is|was|has)\b)|$) ) )
    """,
    re.VERBOSE | re.MULTILINE,
)
_ACCENT = re.compile("[\u0300-\u036f]")
_ARTICLE = re.compile(r"^(?:the|an?|it is|it['’]s) (?=[^\W\d_]{2})")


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


def first_clause(text: str) -> str:
    """The first sentence, up to a remark that explains it. A list stays whole."""
    sentence = first_sentence(text)
    introduction = _INTRODUCTION.match(sentence)
    start, end = introduction.end() if introduction else 0, len(sentence)
    if remark := _OPENS_REMARK.search(sentence, start):
        end = remark.start()
    if not is_list(sentence[:end]) and (amount := _REMARK_ON_AMOUNT.match(sentence, 0, end)):
        end = amount.end()
    for pause in _NEW_CLAUSE.finditer(sentence, start, end):
        if has_verb(pause["clause"] + " "):
            return sentence[: pause.start()]
    return sentence[:end]


def folded(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKD", text.replace("’", "'").replace("−", "-"))
    return unicodedata.normalize("NFC", _ACCENT.sub("", text)).casefold()


def spell_words(text: str) -> str:
    """One spelling for words that differ in case, spacing, accents, quotes or a leading article."""
    return _ARTICLE.sub("", " ".join(folded(text).split()).strip(".,;:!*_\"'“”‘。 "))
