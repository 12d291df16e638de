"""Replies that are not in English. They give an answer only where it cannot be mistaken."""

import re
import unicodedata

from credax.answers.numbers.numerals import has_decimal_comma, is_number
from credax.answers.phrases.options import LetteredOptions
from credax.answers.phrases.values import asserted, plain, read_value
from credax.answers.words import sentences, vocabulary

_ENGLISH = vocabulary(
    "the is are was were of and to that it for with has have by this he she they answer from"
)
# Common words of German, Dutch, the Romance and Nordic languages, Polish, Turkish and Indonesian.
_FOREIGN = vocabulary(
    "der die das und ist sind ein eine nicht sie er mit für also hat kostet beträgt insgesamt jede "
    "het een zijn dus el la los las es son una por que tiene cuesta entonces cada en de le les est "
    "sont une et donc il elle pas au è sono di che quindi é são uma não tem então är och er og "
    "jest się więc bir ve için adalah dan yang jadi"
)
_ANSWER_WORD = re.compile(
    r"""
    (?: \b(?: antwort | ergebnis | lösung | antwoord | respuesta | resultado | réponse | résultat
            | risposta | resposta | svaret | svar | odpowiedź | cevap | jawaban(?:nya)? | đáp\ án
            | ответ | відповідь | απάντηση )\b
      | 答案 | 答え | 正解 | 정답은? | 답은 | 故选 | उत्तर | الإجابة | الجواب | پاسخ )
    (?: \ (?:final|finale|correcta|correcte|corretta|correta) )?
    (?: [*\ ]*+ (?:[:：是为は—]|\b(?:ist|lautet|is|es|est|è|é|är|er|to|adalah|là|هي|هو)\b) )*+
    """,
    re.IGNORECASE | re.VERBOSE,
)
_OTHER_SCRIPT = re.compile(r"[\u0400-\u1cff\u3040-\ud7af]")
_OTHER_DIGIT = re.compile(r"[^\D0-9]|(?<=\d)[٫٬](?=\d)")
_NUMERAL_WORDS = re.compile(
    r"""
      ^[^0-9]{0,2}[零〇一二两三四五六七八九十百千万半]++.?$             # 十四
    | 分之 | [1-9][0-9]{0,2}\.[0-9]{3}\ ?€(?!\ ?[/p])                   # 1.200 €
    | [0-9]\ ?(?:[十百千万萬亿億兆割成折만천억]|分之|分の|분의)          # 3万
    | (?:负|負|マイナス|минус|menos|moins|meno)\ ?[0-9]
    | [0-9]\ (?: mil | mila | mille | mi[lj]+(?:ion[ei]|[oó]n|h|iard|oen|ar|yon|iones|ones)\w*+
               | mio | mrd | tausend | hundert | duizend | ribu | juta | triệu | nghìn
               | lakhs? | crores? | тыс\w*+ | млн | млрд | милли[оа]\w++ | ألف | آلاف | مليون
               | लाख | हज़ार | हजार | करोड़ )(?!\w)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# 1.200 and 1,200 are a thousand times apart, and which is which depends on the language.
_UNCLEAR_GROUPS = re.compile(
    r"(?<![0-9.,])[1-9][0-9]{0,2}(?:[.,]|\{,\})[0-9]{3}(?![0-9]|[.,][0-9])"
)
# These are English words too, so they count only in a reply that is known to be foreign.
_CHANGES_NUMBER = re.compile(
    r"""
      \b(?:minus|min|eksi)\ [0-9]
    | [0-9]\ (?: \w{1,3}illi(?:on|ard) | bin\b | \w+tel\b | dutzend | douzaine | docena
               | quarts?\b | cuarto | tiers | tercio | (?:und\ ein|et\ demi|y\ medi|e\ mezz) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_USES_DECIMAL_POINT = re.compile(r"[\u0900-\u0e7f\u3040-\ud7af]")
_DENIES = re.compile(
    r"\b(?:nicht|kein\w*+|falsch\w*+|niet|no|non|pas|não|nie|inte|не|нет|oder|ou|o|или)\b|[不错或?？]",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-−]?[€£$]?[0-9]++(?:[.,/][0-9]++| [0-9]{3}(?![0-9]))*+")
_LETTER = re.compile(r"(?<![A-Za-zÀ-ÿ])[A-Z](?![A-Za-zÀ-ÿ'’])")
_LOOKED_AT = 600


def with_ascii_digits(text: str) -> str:
    """Arabic, Indic and full-width digits as 0 to 9."""

    def in_ascii(digit: re.Match[str]) -> str:
        return {"٫": ".", "٬": ""}.get(digit[0], str(unicodedata.decimal(digit[0], 0)))

    return text if text.isascii() else _OTHER_DIGIT.sub(in_ascii, text)


def is_foreign(text: str) -> bool:
    """Whether a reply ends in sentences of another language. A bare name is no sentence."""
    closing = text[-_LOOKED_AT:]
    if closing.count(" the ") > 2 and closing.isascii():
        return False
    words = re.findall(r"[^\W\d_]++", closing.lower())
    english = sum(word in _ENGLISH for word in words)
    foreign = sum(word in _FOREIGN for word in words) + 2 * len(_ANSWER_WORD.findall(closing))
    letters = len(_OTHER_SCRIPT.findall(closing))
    has_digits = re.search("[0-9]", closing) is not None
    if letters and (has_digits or letters > 12 or _LETTER.search(closing)):
        foreign += 1 + letters // 4
    if has_digits and not english and (_UNCLEAR_GROUPS.search(closing) or "ß" in closing):
        foreign *= 2
    is_name = len(words) < 6 and not has_digits and not _LETTER.search(closing)
    if is_name and not _ANSWER_WORD.search(closing):
        return False
    return foreign > max(2 * english, 0 if letters else 1)


def misleads(phrase: str, text: str) -> bool:
    """Whether English rules may take the wrong number from a `phrase` of the reply `text`."""
    phrase = phrase.rstrip("。. ")
    if phrase.isdigit():
        return False
    if _NUMERAL_WORDS.search(phrase):
        return True
    unclear = _UNCLEAR_GROUPS.search(phrase) or (has_decimal_comma(phrase) and phrase[-1].isdigit())
    if not unclear or _USES_DECIMAL_POINT.search(text[-_LOOKED_AT:]):
        return False
    is_decimal = "{,}" in phrase and not _UNCLEAR_GROUPS.search(phrase)
    return not is_decimal and is_foreign(text)


def foreign_answer(text: str, options: LetteredOptions | None) -> str | None:
    """The one number or letter after the last word for "answer", or else in the last sentence."""
    closing = plain(text[-_LOOKED_AT:])
    announced = _ANSWER_WORD.split(closing)[1:]
    part = announced[-1].strip() if announced else closing
    spans = list(sentences(part)) or [(0, len(part))]
    start, end = spans[0 if announced else -1]
    sentence = part[start:end]
    if _DENIES.search(sentence):
        return None
    if options is None:
        return _only_value(sentence.rpartition("=")[2], bool(announced), text)
    letters = set(_LETTER.findall(sentence)) & options.texts.keys()
    stands_out = announced or _LETTER.search(sentence.rstrip(".。)*"), len(sentence) - 3)
    named = letters if letters and stands_out else options.with_text(sentence.rstrip(".。"))
    return next(iter(named)) if len(named) == 1 else None


def _only_value(sentence: str, announced: bool, text: str) -> str | None:
    sentence = sentence.strip(" .。")
    numbers = list(_NUMBER.finditer(sentence))
    if not numbers:
        # A number in foreign words would pass for a text, so only a name counts.
        is_name = announced and sentence.istitle() and len(sentence.split()) < 5
        return read_value(sentence) if is_name else None
    if len(numbers) > 1 or _NUMERAL_WORDS.search(sentence) or _CHANGES_NUMBER.search(sentence):
        return None
    phrase = asserted(sentence[numbers[0].start() :])
    if has_decimal_comma(phrase):
        # The unit marks the comma as a decimal one.
        return read_value(f"{numbers[0][0]} €")
    in_formula = re.search(r"[-+*/^\\{(√]\s?$|\w\($", sentence[: numbers[0].start()])
    value = None if in_formula or misleads(phrase, text) else read_value(phrase)
    return value if value and is_number(value) else None
