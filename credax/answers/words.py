"""Sentences, and the words that carry their content."""

import re
import unicodedata
from collections.abc import Hashable, Iterator


def vocabulary(words: str) -> frozenset[str]:
    """A set of words, from a text that lists them."""
    return frozenset(words.split())


_BREAK = re.compile(
    r"""
    [.!?] (?<!\\!)
    (?<!\b[A-Z]\.) (?<!\b(?:Mr|Ms|Dr|St|Mt|Rs|vs|oz|lb|ft)\.) (?<!Mrs\.|e\.g\.|i\.e\.|lbs\.)
    # These stand inside a name or at its end: "Acme Inc. Europe", but "Acme Inc. It is ..."
    (?! (?: (?<=\b(?:Co|Jr|Sr|Lt)\.) | (?<=\b(?:Inc|Ltd|Gen|Col|Sgt|Rev|Gov|Ave|Vol)\.)
          | (?<=\b(?:Corp|Bros|Prof|Capt|Dept|Univ)\.) | (?<=[a-z]{4}\ No\.)(?=\ [0-9]) )
        \ (?! (?:I[nt]?|Its|Th(?:e|ey|is|at|ere|us)|[HW]e|She|His|Her|As?|So|\w++:)(?![\w.]) ) )
    ["”)*]{0,2}+
    (?= \ ++ (?![-+*/=x×]\ |[a-z]) )     # "3 oz. of milk" and "5! = 120" go on
    (?! \ (?:Januar|Februar|März|Mai|Ju[nl]i|Oktober|Dezember)\b     # 5. März
      | \ (?:April|August|September|November)\ [12][0-9]{3} )
    | [。！？]
    | \n (?![\ &]{0,20}=)                # so does a calculation on its next line
    """,
    re.VERBOSE,
)
# The ! of 6! and of n! is a factorial, and ... continues a list.
_FULL_STOP = re.compile(r"""(?:(?<!\.)\.|(?<![0-9)!])(?<!\b[a-z])!|[。！])(?=["”)*]{0,2}$)""")
_BULLET = re.compile(
    r"(?:\s|[-*•>]{1,3} |#{1,6} |[0-9]{1,2}[.)](?: |$)|\*{0,2}Step [0-9]{1,2}[:.]\*{0,2}){0,40}"
)
_WORD = re.compile(r"(?<!\\)\b[^\W\d_]{2,30}\b")
_SILENT = re.compile(r"[\u0300-\u036f'’]|(?<![0-9])\.|\.(?![0-9])|(?<=[0-9]),(?=[0-9]{3})")
_BETWEEN_WORDS = re.compile(r"""[–—!"()*,/:;?\[\]_`“”‘]|(?<=\w)-|-(?![0-9])""")
_LAST_AND = re.compile(r"(,[^,]+?),? and (?=[^,]*+$)")  # of a list
_NEGATION = re.compile(
    r"\b(?:not|no|never|neither|cannot|false|incorrect|invalid|untrue|wrong)\b|n['’]t\b", re.I
)
_VERB = re.compile(
    r"""
      \b(?: (?:is|are|was|were|has|have)(?:n['’]t)? | be | [Ww]e | you | [Ii]t['’]s )[ ]
    | \bI (?:\ (?!and|or)|['’]) [a-z]
    """,
    re.VERBOSE,
)
_FUNCTION_WORDS = vocabulary(
    "the an of to in on at by for from with and or but so if then than that this these those it "
    "its is are was were be been being has have had do does did will would can could should "
    "may might we he she they you his her their our them him us as which who what there "
    "here also therefore thus hence since because now first next finally let need find get out up "
    "each per all into not no never neither nor cannot false true incorrect correct invalid "
    "valid untrue wrong right isn aren doesn don didn wasn won answer calculate means"
)


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """The span of each sentence or line, without its bullet."""
    start = 0
    for end in (*(match.end() for match in _BREAK.finditer(text)), len(text)):
        bullet = _BULLET.match(text, start, end)
        first = bullet.end() if bullet else start
        if length := len(text[first:end].rstrip()):
            yield first, first + length
        start = end


def first_sentence(text: str) -> str:
    """The text up to its first full stop."""
    end = _BREAK.search(text)
    return _FULL_STOP.sub("", (text[: end.end()] if end else text).strip()).strip()


def has_verb(phrase: str) -> bool:
    """Whether a phrase has a common verb or a subject, and so is a clause of its own."""
    return _VERB.search(phrase) is not None


def is_list(phrase: str, fewest: int = 3) -> bool:
    """Whether a phrase is no clause, but `fewest` or more items of at most three words."""
    items = phrase.split(", ")
    is_short = all(len(item.split()) <= 3 for item in items)
    return len(items) >= fewest and is_short and not has_verb(phrase)


def content_words(text: str) -> frozenset[str]:
    """The words of a text that say what it is about, without plural endings."""
    words = set(_WORD.findall(text.lower())) - _FUNCTION_WORDS
    return frozenset(word.removesuffix("s") for word in words)


def is_negated(text: str) -> bool:
    """Whether a sentence denies what its content words say."""
    return len(_NEGATION.findall(text)) % 2 == 1


def overlap(first: frozenset[Hashable], second: frozenset[Hashable]) -> float:
    """The Jaccard index, 0 for two empty sets."""
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared) if shared else 0.0


def comparable_words(text: str) -> list[str]:
    """The words and numbers of a text without case, accents, punctuation or articles."""
    bare = _SILENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
    words = _BETWEEN_WORDS.sub(" ", _LAST_AND.sub(r"\1, ", bare.replace("&", " and "))).split()
    if len(words) > 1 and words[0] in ("a", "an"):
        del words[0]
    return [word for word in words[:-1] if word != "the"] + words[-1:]
