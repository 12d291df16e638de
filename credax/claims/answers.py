"""The final answer of a reply, and gold answers in the same form."""

import re
from collections.abc import Sequence

from credax.claims.cleaning import clean_text
from credax.claims.markers import Marker, has_marker, markers, spoken_part
from credax.claims.numerals import DIGITS, read_digits, write_number
from credax.claims.options import Options
from credax.claims.values import (
    asserted,
    concluding_number,
    declines,
    is_comment,
    plain,
    polar_value,
    read_value,
    text_key,
)
from credax.errors import CredaxError

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St)\.)(?<!Mrs\.) ++|\n")
_CUT_OFF = re.compile(
    r"(?:[-+/=:,(\[{×÷^\\]|[^*]\*|\\(?:times|cdot|frac|div)|\b(?:the|a|an|of|to|is|are|be|was|we|and|or"
    r"|so|by|that|then|which|with|for|in|has|have|gets?|need|than|from|she|he|they|Therefore|Thus"
    r"|So|The|We|Then|Now))\s?\$?$"
)
_AFTERTHOUGHT = re.compile(
    r"\W{0,4}(?:confidence|note|check|verif|double-check|to (?:check|verify|confirm)|let me know"
    r"|I hope|hope (?:this|that)|I(?: am|['’]m) \S{1,9} (?:sure|confident|certain)|source|\(.*\)\.?$)",
    re.I,
)
_NEW_CONCLUSION = re.compile(
    r"\b(?:wait|actually|correction|on second thought|I made an? (?:mistake|error))\b[^\n]{0,120}?"
    r"\b(?:it(?: is|['’]s| should be| must be)|should be|make that|I meant?)\s([^\n]{1,200})",
    re.I,
)
_REFUSAL = re.compile(
    r"\b(?:can(?:not|['’]t)(?: be)?|unable to|impossible to|not possible to) (?:determine|answer|tell"
    r"|solve|say|calculate|choose)|\b(?:not enough|insufficient) information|\bdo(?: not|n['’]t) know",
    re.I,
)
_OTHER_VIEW = re.compile(r"(?:,? (?:not|rather than|instead of|unlike) |, (?:while|whereas) ).*")
_RESULT = re.compile(rf"(?:=|>>) ?\\?\$?({DIGITS})")
_BOLD = re.compile(r"\*\*([^*\n]{1,80})(?<!:)\*\*(?!:)")
_NAMED = re.compile(
    r"\b(?:is|was|are|were|be|by|it['’]s) ((?:the )?[A-Z][\w.'’-]{0,30}"
    r"(?: (?:(?:of|the|da|de|van|von) )?[A-Z][\w.'’-]{0,30}){0,4})[.!]?$"
)
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|be|I|we|you)\b")
# A reply without an answer marker concludes within this many characters of its end.
_CLOSING_LENGTH = 1500


def extract_answer(text: str, choices: Sequence[str] | None = None) -> str | None:
    """The final answer that a reply gives, or None if it gives none.

    With `choices` that is an option's letter. Without, it is a number in one spelling ("1200",
    "0.5", "1/3", with units and percent signs dropped) or a short text in lower case.

    >>> extract_answer("Agent 2 says the answer is 9. My answer is $1,200.00.")
    '1200'
    >>> extract_answer("The answer is Venus.", ["Mercury", "Venus"])
    'B'
    """
    return read_answer(clean_text(text), as_options(choices))


def as_options(choices: Sequence[str] | None) -> Options | None:
    """No choices and an empty list both mean an open question."""
    return Options(choices) if choices is not None and len(choices) else None


def read_answer(text: str, options: Options | None) -> str | None:
    """`extract_answer` for a text that is already clean."""
    text = spoken_part(text)
    borrowed, withheld = None, False
    for marker, own in markers(text):
        phrase = asserted(marker.tail)
        answers = _marked(marker, phrase, options)
        if not own:
            borrowed = borrowed or (answers[0] if len(answers) == 1 else None)
        elif answers:
            return _corrected(text, marker, options) or (answers[0] if len(answers) == 1 else None)
        elif not is_comment(phrase) and not re.match(r"not \W?(?:[0-9]|[A-Z]\b)", phrase):
            withheld = withheld or options is None or not phrase or declines(phrase)
    if withheld:
        return None
    concluded = _unmarked_option(text, options) if options else _unmarked_value(text)
    return concluded or (borrowed if _stands(text) else None)


def _marked(marker: Marker, phrase: str, options: Options | None) -> list[str]:
    """The answers that one marker gives."""
    if options is not None:
        named = options.opening(phrase)
        if named or declines(phrase) or is_comment(phrase):
            return named
        answer = options.mentioned(_SENTENCE_BREAK.split(phrase)[0])
    elif (is_comment(phrase) and not marker.labelled) or has_marker(phrase):
        return []
    else:
        answer = read_value(phrase, marker.delimited)
    return [] if answer is None else [answer]


def _corrected(text: str, marker: Marker, options: Options | None) -> str | None:
    """The answer of a "wait, it should be ..." after the marker."""
    after = text[text.rfind(marker.tail) :][-_CLOSING_LENGTH:]
    corrections = _NEW_CONCLUSION.findall(after)
    if not corrections or is_comment(phrase := asserted(corrections[-1])):
        return None
    if options is not None:
        return next(iter(options.opening(phrase)), None)
    return read_value(phrase) if re.match(r"[-$]{0,2}[0-9A-Z]", phrase) else None


def _stands(text: str) -> bool:
    """Whether an answer that is quoted or conditional is the reply's own after all."""
    agrees = re.search(r"\b(?:I agree|if\b[^.\n]{1,120}, (?:then )?the answer)", text, re.I)
    return agrees is not None


def _closing_sentences(text: str) -> list[str]:
    """The last sentences, last first, without afterthoughts and without quoted answers."""
    parts = (part.strip() for part in _SENTENCE_BREAK.split(text[-_CLOSING_LENGTH:]))
    return [
        part
        for part in reversed(list(parts))
        if any(map(str.isalnum, part))
        and not _AFTERTHOUGHT.match(part)
        and not part.endswith("?")
        and all(own for _, own in markers(part))
    ]


def is_cut_off(text: str) -> bool:
    """Whether a reply stops in the middle of a sentence."""
    return _CUT_OFF.search(text[-20:]) is not None


def _unmarked_option(text: str, options: Options) -> str | None:
    sentences = _closing_sentences(text)
    if not sentences:
        return None
    listed = re.findall(r"^\W{0,4}[A-Z][.):]", text[-_CLOSING_LENGTH:], re.M)
    if len(text) < 300 and (whole := options.with_text(text)) and len(plain(text)) > 1:
        return whole[0]
    for sentence in sentences[:12]:
        if letter := options.mentioned(sentence, endorsed_only=True):
            return letter
    first = asserted(text[:300].partition("\n")[0])
    if len(listed) < 2 and re.match(r"\(?[A-Za-z](?:[.):,](?: |$)|$| [-–—])", first):
        named = options.opening(first)
        if len(named) == 1 and not re.search(r"\b(?:not|too|wrong|incorrect)\b", first[:20]):
            return named[0]
    if is_cut_off(text) or _REFUSAL.search(sentences[0]):
        return None
    if len(listed) > 1 and re.match(r"\W{0,4}[A-Z][.):]", sentences[0]):
        return None
    if len(text) > 300 and text[-1] not in ".!)*$`":
        return None
    return options.mentioned(sentences[0]) or (
        options.mentioned(sentences[-1]) if len(sentences) <= 3 else None
    )


def _unmarked_value(text: str) -> str | None:
    if polar := polar_value(plain(text[:40])):
        return polar
    sentences = _closing_sentences(text)
    if not sentences or is_cut_off(text) or _REFUSAL.search(sentences[0]):
        return None
    last = sentences[0]
    if len(last) > _CLOSING_LENGTH // 2 and len(last.split()) < 10:
        return None
    if len(bold := _BOLD.findall(last)) == 1 and (value := read_value(asserted(bold[0]))):
        return value
    if len(sentences) == 1 and len(last.split()) <= 5 and not _VERB.search(last):
        return read_value(asserted(last))
    if polar := re.match(r"(?:so|therefore|thus|hence)?,? ?(.*)", plain(last), re.I):
        if value := polar_value(polar[1]):
            return value
    if named := _NAMED.search(plain(last)):
        return text_key(named[1])
    results = _RESULT.findall(text[-_CLOSING_LENGTH:])[-1:]
    known = frozenset(value for value in map(read_digits, results) if value is not None)
    for sentence in sentences[:3]:
        sentence = re.sub(r"<<[^<>]{0,200}>>|^(?:Step )?[0-9]{1,2}[.):] ", "", plain(sentence))
        if sentence is last or re.search("[0-9]", sentence) or len(sentences) == 1:
            number = concluding_number(_OTHER_VIEW.sub("", sentence), known)
            if number is not None:
                return write_number(number)
    return None


def normalise_gold(value: str | float, choices: Sequence[str] | None = None) -> str:
    """A gold answer in the form that `extract_answer` gives.

    With `choices`, it may be an option's letter, in either case, or an option's text.
    """
    text = clean_text(str(value))
    if not text:
        raise CredaxError("the gold answer is empty: leave it out if it is unknown")
    options = as_options(choices)
    if options is not None:
        return _gold_option(text, options)
    if re.fullmatch(r"-?[0-9]++,(?:[0-9]{1,2}|[0-9]{4,}+)|-?0,[0-9]++|[0-9.]{5,30},[0-9]++", text):
        raise CredaxError(
            f"the gold answer {text!r} may hold a decimal comma or two numbers: "
            "write a decimal point, or a space after the comma"
        )
    marked = read_answer(text, None) if has_marker(text) else None
    return marked or read_value(asserted(text[:1000]), delimited=True) or text_key(text) or text


def _gold_option(text: str, options: Options) -> str:
    letter = re.fullmatch(r"(?:option |choice )?[(\[]?([a-z])[)\].:]{0,2}", text, re.I)
    if letter and letter[1].upper() in options.texts:
        return letter[1].upper()
    matches = options.with_text(text[:1000])
    labelled = re.fullmatch(r"\(?([A-Za-z])[.):] (.++)", text[:1000])
    if not matches and labelled and labelled[1].upper() in options.with_text(labelled[2]):
        matches = [labelled[1].upper()]
    if len(matches) == 1:
        return matches[0]
    cause = f"fits the options {' and '.join(matches)}" if matches else "is not one of the options"
    raise CredaxError(
        f"the gold answer {text[:80]!r} {cause}: give a letter from A to {max(options.texts)}"
    )
