"""Replies that are not in English. They give an answer only where it cannot be mistaken."""

import re
import unicodedata

from credax.answers.words import vocabulary

_ENGLISH = vocabulary(
    "the is are was were of and to that it for with has have by this he she they answer from"
)
# Common words of German, Dutch and the Romance languages.
_FOREIGN = vocabulary(
    "der die das und ist sind ein eine nicht sie er mit für also hat kostet antwort het een zijn "
    "el la los las es son una por que tiene entonces cada en de le les est sont une et donc il "
    "elle pas è sono di che quindi é são uma não tem então"
)
_OTHER_SCRIPT = re.compile(r"[\u0400-\u1cff\u3040-\ud7af]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]|(?<=\d)[٫٬](?=\d)")
_NUMERAL_WORDS = re.compile(
    r"""
      ^[零〇一二两三四五六七八九十百千万半]++。?$ | 分之                # 十四
    | [0-9]\ ?(?:[十百千万萬亿億兆割成折만천억]|分の|분의)              # 3万
    | (?:负|負|マイナス|минус|menos|moins|meno)\ ?[0-9]
    | [0-9]\.[0-9]{3}\ ?€                                               # 1.200 €
    | [0-9]\ (?: mil | mila | mille | mi[lj]+(?:ion[ei]|ions|[oó]n\b|h|iard|oen|ones)\w*+
               | mio | mrd | tausend | ribu | juta | тыс\w*+ | млн | милли[оа]\w++ | लाख )(?!\w)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# 1.200 and 1,200 are a thousand times apart, and which is which depends on the language.
_UNCLEAR_GROUPS = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9]|[.,][0-9])")
_LOOKED_AT = 600


def with_ascii_digits(text: str) -> str:
    """Arabic, Indic and full-width digits as 0 to 9."""

    def in_ascii(digit: re.Match[str]) -> str:
        return {"٫": ".", "٬": ""}.get(digit[0], str(unicodedata.decimal(digit[0], 0)))

    return text if text.isascii() else _OTHER_DIGIT.sub(in_ascii, text)


def is_foreign(text: str) -> bool:
    """Whether a reply ends in another language."""
    closing = text[-_LOOKED_AT:].lower()
    words = re.findall(r"[^\W\d_]++", closing)
    foreign = sum(word in _FOREIGN for word in words) + len(_OTHER_SCRIPT.findall(closing)) // 2
    return foreign > 2 * sum(word in _ENGLISH for word in words)


def with_decimal_point(phrase: str, text: str) -> str:
    """In another language, a phrase of the reply `text` that opens with 12,5 gives 12.5."""
    has_comma = re.match(r"-?[0-9]++,[0-9]{1,2}(?![0-9,])", phrase) and is_foreign(text)
    return phrase.replace(",", ".", 1) if has_comma else phrase


def misleads(phrase: str, text: str) -> bool:
    """Whether English rules may take the wrong number from a `phrase` of the reply `text`."""
    if _NUMERAL_WORDS.search(phrase):
        return not phrase.isascii() or is_foreign(text)
    is_unclear = _UNCLEAR_GROUPS.search(phrase) or re.fullmatch("[0-9]++,[0-9]++", phrase)
    return bool(is_unclear) and is_foreign(text)
