"""The answer of a reply that does not announce one: what its last sentences conclude."""

import re

from credax.answers.numbers.numerals import (
    DIGITS,
    has_decimal_comma,
    is_number,
    read_digits,
    write_number,
)
from credax.answers.numbers.quantities import concluding_number
from credax.answers.phrases.options import LetteredOptions
from credax.answers.phrases.values import (
    asserted,
    number_list,
    plain,
    polar_value,
    read_formula,
    read_value,
    text_key,
    without_exclamation,
)
from credax.answers.replies.markers import markers
from credax.answers.replies.refusals import refuses
from credax.answers.words import first_sentence
from credax.answers.words import sentences as sentence_spans

_CUT_OFF = re.compile(
    r"""
    (?: [-+/=:,(\[{×÷^\\] | [^*]\*                  # 3 * 4 =
      | <<[^>]*+                                    # <<796
      | \\(?:times|cdot|frac|div)
      | \\(?:boxed|frac)\{[^}]*+                    # \boxed{1
      | \b(?: the | a | an | of | to | is | are | be | was | we | and | or | so | by | that | then
            | which | with | for | in | has | have | gets? | need | each | than | from | she | he
            | they | Therefore | Thus | So | The | We | Then | Now )
    )
    \s? \$? $
    """,
    re.VERBOSE,
)
_AFTERTHOUGHT = re.compile(
    r"""
      \W{0,4}
      (?: confidence | note | check | verif | double-check | to\ (?:check|verify|confirm)
        | let\ me\ know | I\ hope | hope\ (?:this|that)
        | I(?:\ am|['’]m)\ \S{1,9}\ (?:sure|confident|certain)      # I am 90% sure
        | source )
    | \( [^()]{20,300} \) \.?$                                      # (A remark in brackets.)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PEER = r"(?:agents? #?[0-9]{1,2}|(?:the )?(?:other|another) agents?)\b"
# "However, Agent 2 forgot the bags."
_ABOUT_PEER = re.compile(
    rf"\W{{0,4}}(?:(?:however|but|also),? )?(?:I (?:think|believe) (?:that )?|I disagree with )?"
    rf"{_PEER}(?!:)",
    re.I,
)
_SIDES_WITH = re.compile(
    r"(?<!not )(?<!n['’]t )\b(?:right|correct(?:ly)?|agree)\b|\b(?:so|I get|I got)\b", re.I
)
_TURN = re.compile(r"\b(?:but|however|whereas|yet)\b|;|, and (?=(?:the|it|she|he|they|we) )")
_OTHER_VIEW = re.compile(r"(?:,? (?:rather than|instead of|unlike) |, (?:not|while|whereas) ).*")
_NOISE = re.compile(r"<<[^<>]{0,200}>>|^(?:Step )?[0-9]{1,2}[.):] ")
_RESULT = re.compile(rf"(?:=|>>) ?\\?\$?({DIGITS})")
_BOLD = re.compile(r"\*\*([^*\n]{1,80})(?<!:)\*\*(?!:)")
_VERDICT = re.compile(
    r"""
      (?: ^ | \b(?:so|therefore|thus|hence),?\ ) (yes|no) (?=[.,!]|$)   # "So, yes."
      (?! ,\ (?:it\ is\ |it's\ )? [-$0-9.]++$ )                         # but not "No, it is 14."
    | \b(?:statement|claim|this|it)\ is\ (true|false) [.!]?$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NAMED = re.compile(
    r"""
    \b(?:is|was|are|were|be|by|it['’]s)
    \ ( (?:the\ )? [A-Z][\w.'’-]{0,30}                              # "... by Leonardo da Vinci."
        (?: \ (?:(?:of|the|da|de|van|von)\ )? [A-Z][\w.'’-]{0,30} ){0,4} )
    [.!]?$
    """,
    re.VERBOSE,
)
_GIVES_FORMULA = re.compile(
    r"\b(?:is|are|be|equals|get|obtain|with|gives|yields|becomes"
    r"|(?:simplifies|factors) (?:to|as)):? "
)
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|be|I|we|you)\b")
_LISTED = re.compile(r"^\W{0,4}[A-Z][.):]", re.M)
_OPENING_LETTER = re.compile(
    r"""
    \(? [A-Za-z] (?: [.):,](?:\ |$) | $ | \ [-–—] )         # "B) Venus"
    (?! .{0,16} \b(?:not|too|wrong|incorrect)\b )           # but not "A) is too small"
    """,
    re.VERBOSE,
)
# A reply concludes within this many characters of its end.
CLOSING_LENGTH = 1500
_SHORT_REPLY = 300  # characters, within which a reply may lack a full stop and not be cut off


def is_sentence(phrase: str) -> bool:
    """Whether a phrase has a verb of its own."""
    return _VERB.search(phrase) is not None


def concluded_option(text: str, options: LetteredOptions) -> str | None:
    """The letter of the option that a reply settles on."""
    sentences = _closing_sentences(text)
    if not sentences:
        return None
    if 1 < len(text) < _SHORT_REPLY and len(whole := options.with_text(text)) == 1:
        return whole[0]
    if refuses(sentences[0]):
        return None
    lists_options = len(_LISTED.findall(text[-CLOSING_LENGTH:])) > 1
    first = asserted(text[:_SHORT_REPLY].partition("\n")[0])
    opens_with_letter = not lists_options and _OPENING_LETTER.match(first)
    if opens_with_letter and len(named := options.opening(first)) == 1:
        return named[0]
    if _CUT_OFF.search(text[-40:]) or (len(text) > _SHORT_REPLY and text[-1] not in '.!)*`"”'):
        return None
    for sentence in sentences:
        if letter := options.mentioned(sentence, endorsed_only=True):
            return letter
    if lists_options and _LISTED.match(sentences[0]):
        return None
    opening = options.mentioned(sentences[-1]) if len(text) < _SHORT_REPLY else None
    return options.mentioned(sentences[0]) or opening


def concluded_value(text: str) -> str | None:
    """The number, verdict or name that a reply settles on."""
    if polar := polar_value(plain(text[:40])):
        return polar
    sentences = _closing_sentences(text)
    if not sentences or _is_cut_off(text, sentences) or refuses(sentences[0]):
        return None
    last = without_exclamation(sentences[0]) if " " in text else sentences[0]
    if len(bold := _BOLD.findall(last)) == 1 and (value := read_value(asserted(bold[0]))):
        return value
    if len(sentences) == 1 and len(last.split()) <= 5 and not is_sentence(last):
        return read_value(asserted(last))
    if verdict := _VERDICT.search(plain(last)):
        return (verdict[1] or verdict[2]).lower()
    if formula := _closing_formula(plain(_NOISE.sub("", last))):
        return formula
    if any(has_decimal_comma(word) for word in last.split()):
        return None
    if named := _NAMED.search(plain(last)):
        return text_key(named[1])
    results = map(read_digits, _RESULT.findall(text[-CLOSING_LENGTH:])[-1:])
    known = frozenset(value for value in results if value is not None)
    for sentence in sentences[:3]:
        # A number in words counts only at the very end.
        if sentence is sentences[0] or re.search("[0-9]", sentence):
            number = concluding_number(_OTHER_VIEW.sub("", _NOISE.sub("", plain(sentence))), known)
            if number is not None:
                return write_number(number)
    return None


def _closing_formula(sentence: str) -> str | None:
    """The formula that a sentence ends by giving: "So the area is 4π"."""
    for gives in reversed(list(_GIVES_FORMULA.finditer(sentence))):
        rest = sentence[gives.end() :]
        formula = read_formula(first_sentence(asserted(rest)))
        if formula and not is_number(formula):
            return formula
        if gives[0].startswith("are") and (listed := number_list(first_sentence(rest))):
            return listed
        if formula or re.match(r"[-$0-9]", rest):
            break
    result = sentence.rpartition("=")[2] if "=" in sentence else ""
    formula = read_formula(first_sentence(asserted(result)))
    return formula if formula and not is_number(formula) else None


def _is_cut_off(text: str, sentences: list[str]) -> bool:
    """Whether a reply stops in mid-sentence, or runs on in a loop to its end."""
    last = sentences[0]
    lacks_stop = len(sentences) > 1 and sentences[1].endswith(".") and last[-1].isalpha()
    return bool(
        _CUT_OFF.search(text[-40:])
        or (lacks_stop and not re.search(r"[0-9]", last))
        or max(map(len, last.split())) > _SHORT_REPLY
    )


def _closing_sentences(text: str) -> list[str]:
    """The last sentences, last first, without afterthoughts, questions and others' answers."""
    kept = []
    closing = text[-CLOSING_LENGTH:]
    for start, end in reversed(list(sentence_spans(closing))):
        part = closing[start:end]
        sentence = (part if _is_own(part) else _TURN.split(part)[-1]).strip()
        is_aside = _AFTERTHOUGHT.match(sentence) or sentence.endswith("?")
        if any(map(str.isalnum, sentence)) and not is_aside and _is_own(sentence):
            kept.append(sentence)
    # A number with a full stop looks like the bullet of a list.
    return kept or re.findall(r"\A[0-9]{1,2}[.)]\Z", text)


def _is_own(sentence: str) -> bool:
    if _ABOUT_PEER.match(sentence) and not _SIDES_WITH.search(sentence):
        return False
    return all(marker.own for marker in markers(sentence))
