"""A guess at the answer of finished prose that announces none: what its last sentence concludes."""

import re
from fractions import Fraction
from itertools import islice

from credax.answers.numbers.expressions import amount, find_sides, tokenize
from credax.answers.numbers.numerals import (
    DIGITS,
    has_decimal_comma,
    in_digits,
    is_number,
    read_digits,
    write_number,
)
from credax.answers.numbers.units import DEGREES, opening_measure
from credax.answers.phrases.decoration import asserted, first_clause, plain, spell_words
from credax.answers.phrases.formulas import without_layout
from credax.answers.phrases.literals import is_program, opening_literal
from credax.answers.phrases.options import Classes
from credax.answers.phrases.values import (
    DATE,
    Answer,
    opening_letter,
    read_amount,
    read_value,
    with_currency,
)
from credax.answers.replies.announcements import announces, ruling
from credax.answers.replies.languages import is_foreign, misleads
from credax.answers.replies.markers import CLOSING_LENGTH, marked_spans
from credax.answers.replies.refusals import REFUSES
from credax.answers.words import has_verb, is_list, sentences, vocabulary
from credax.plumbing.limits import MAX_LITERAL_CHARACTERS

_DANGLING = re.compile(
    r"""
    (?: [=:,(\[{×÷^\\] | \ [-+/*<] | <<[^>]*+                   # 3 * 4 =
      | \\(?:times|cdot|frac|div|boxed) | \\(?:boxed|frac)\{[^}]*+
      | \ (?: the | (?<!,\ )a | an | of | to | is | are | be | was | we | and | or | but | so | by
            | if | because | that | then | which | with | for | in | has | have | gets? | need
            | each | than | from | she | he | they | Therefore | Thus | So | The | We | Then | Now )
    )
    \s? \$? $
    """,
    re.VERBOSE,
)
_FULL_STOP = re.compile(r"""(?:[.!?。！][\W\d]{0,12}+|[^\s$]\ ?\$\$?|\\[\])]|\*\*)$""", re.VERBOSE)
_AFTERTHOUGHT = re.compile(
    r"""
      \W{0,4}
      (?: confidence | note | check | verif | double-check | to\ (?:check|verify|confirm)
        | let\ me\ know | I\ hope | hope\ (?:this|that) | source
        | I(?:\ am|['’]m)\ \S{1,9}\ (?:sure|confident|certain) )    # I am 90% sure
    | \( [^()]{20,300} \) \.?$ | .*\?$                              # (A remark in brackets.)
    """,
    re.VERBOSE | re.IGNORECASE,
)
# "However, Agent 2 forgot the bags.", unless the author sides with it or turns to its own view.
_ABOUT_PEER = re.compile(
    r"""
    \W{0,4} (?:(?:however|but|also),?\ )? (?:I\ disagree\ with\ )?
    (?: agents?\ \#?[0-9]{1,2} | (?:the\ )?(?:other|another)\ agents? )\b
    (?! .*\b(?:(?<!not\ )(?:right|correct(?:ly)?|agree)|so|I\ get|I\ got)\b )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_TURN = re.compile(r"\b(?:but|however|whereas|yet)\b|;|, and (?=(?:the|it|she|he|they|we) )")
# What a sentence says in passing, and the marks of working that are no part of it.
_ASIDE = re.compile(
    r"""
      (?: ,?\ (?:rather\ than|instead\ of|unlike) | ,\ (?:not|while|whereas|since|because|as)
        | (?<!is)(?<!,)\ because | ;\ (?:it|there) )
      \ (?!.*,\ is\ ) .*
    | ,\ who\ is\ [^,]*+$ | \ out\ of\ [0-9]++ | \ on\ a\ scale\ .*
    | <<[^<>]{0,200}>> | ^(?:Step\ )?[0-9]{1,2}[.):]\ | (?<=[0-9])!++$
    """,
    re.VERBOSE,
)
IS_DATA = re.compile(r"""["'] ?[:<>?] ?["'(\[{]|[=!]=|\w\.\w++\(|^[\[{|]|;$""")
_RESULT = re.compile(rf"(?:=|>>) ?\\?\$?({DIGITS})")
_BOLD = re.compile(r"\*\*([^*\n]{0,80}[0-9][^*\n]{0,80})(?<!:)\*\*(?!:)")
_NAMED = re.compile(
    r"""
    \b(?:is|was|are|were|be|by|it['’]s)
    \ ( (?:the\ )? [A-Z][\w.'’-]{0,30}                              # "... by Leonardo da Vinci."
        (?: \ (?:(?:of|the|da|de|van|von)\ )? [A-Z0-9][\w.'’-]{0,30} ){0,4} )
    [.!]?$
    """,
    re.VERBOSE,
)
_GIVES = re.compile(
    r"\b(?:is|are|be|equals|get|obtain|with|gives|yields|becomes"
    r"|(?:simplifies|factors) (?:to|as)):? "
)
_SEVERAL_NUMBERS = re.compile(r"[0-9](?:, | or |, and )-?\$?[0-9][0-9.]*+(?:[,.)]|$| and )")
# A number in one of these is only a part of what the sentence says.
_MORE_THAN_A_NUMBER = re.compile(
    r"""
      (?<![-+*/=0-9.]) [0-9]++ (?: [:–-][0-9]++ | (?:\.[0-9]++){2,} ) (?![-+*/0-9]|\ ?=)  # 3:4, 3-4
    | [0-9]++ \ (?:hour|minute|f[eo]+t|pound|year)s? (?:,|\ and)?
      \ [0-9]++ \ (?:minute|second|inch|ounce|month)                    # 2 hours 30 minutes
    | [0-9]++\ (?: to\ [0-9]++ | BCE? | [ap]\.?m )\b | \ban?\ [0-9]++\ and\ .*\ an?\ [0-9]++
    | \bbetween\ \S++\ and\ \S++ | \bis\ (?:less|more|greater|fewer)\ than\ \S++
    | [0-9.]++\ ?[<>] (?:\ ?[0-9.]++)? | [<>]=?\ ?[0-9.]++ | (?<![\w)])\([0-9]{1,2}\)  # by (2)
    """,
    re.VERBOSE,
)
_LISTED_OPTION = re.compile(r"^\W{0,4}[A-Z][.):]", re.M)
_SMALL_WORDS = vocabulary("a an the and or of in on at to for by with from de da la le van von")
_OPENS_SENTENCE = re.compile(r"(?:It['’]s|(?:So|Therefore|Thus)[,:]?) ")
_LABEL_AND_REASON = re.compile(r"(?:[Nn]ot )?[^ ,]++,? (?:because|since|as it|as the) ")
_LONGEST_NAME = 8  # words, or characters in a script without spaces
_SHORT_REPLY = 300  # characters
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


def is_prose(text: str) -> bool:
    """Whether a line is a sentence about the answer, rather than a name, a list or code."""
    words = text.split()
    if len(words) < 2 or is_program(text):
        return len(text) > _LONGEST_NAME and text.endswith("。")
    has_stop = text.rstrip("\"”'’)*").endswith((".", "!"))
    if _OPENS_SENTENCE.match(text) or (has_stop and ": " in text):
        return True
    is_title = all(not word[0].islower() or word in _SMALL_WORDS for word in words[1:])
    if is_title or has_verb(text):
        return not is_title
    if is_list(text, fewest=2) or not text.lstrip("\"“'‘*")[:1].isupper():
        return False
    tells_number = re.search(r" [a-z]{2,} -?[$€£]?[0-9]", text)  # "Jenny eats 9 cookies"
    return bool(tells_number) or len(words) > (3 if has_stop else _LONGEST_NAME)


def is_bare(text: str, kind: str) -> bool:
    """Whether a reply is its own answer: a program, or a line that is no sentence."""
    if is_program(text) or (kind == "literal" and text[0] in "'\"[{(" and opening_literal(text)):
        return True
    if text.startswith(('{"', '["')):
        return opening_literal(text) is not None  # and else it is JSON that breaks off
    is_one_line = "\n" not in text and len(list(islice(sentences(text), 2))) < 2
    if len(text) > MAX_LITERAL_CHARACTERS or not (is_one_line or kind == "set"):
        return False
    is_sentence = is_prose(plain(text)) and not _LABEL_AND_REASON.match(text)
    return not (is_sentence or announces(text) or dangles(text) or misleads(text, text))


def dangles(text: str) -> bool:
    """Whether a text stops on a word or a sign that something has to follow."""
    return _DANGLING.search(text[-40:]) is not None and any(map(str.isalnum, text))


def breaks_off(text: str) -> bool:
    """Whether a reply stops before the end of a sentence, or runs on in a loop to its end."""
    closing = text[-CLOSING_LENGTH:]
    parts = [closing[start:end] for start, end in sentences(closing)]
    if not parts or dangles(text) or max(map(len, parts[-1].split())) > _SHORT_REPLY:
        return True
    if _FULL_STOP.search(closing[-20:]) or _AFTERTHOUGHT.match(parts[-1]):
        return False
    # Some authors write no full stops, and end on their result.
    has_stops = any(part.endswith(".") for part in parts)
    return len(parts) > 1 and (has_stops or not _RESULT.search(parts[-1]))


def concluded_class(text: str, classes: Classes) -> str | None:
    """The class or option that a reply settles on."""
    closing = _closing_sentences(text.removeprefix("A: "))
    if not closing or REFUSES.search(closing[0]) or is_foreign(text):
        return None
    for sentence in closing:
        if answer := classes.mentioned(sentence, endorsed_only=True):
            return answer
    if len(_LISTED_OPTION.findall(text[-CLOSING_LENGTH:])) > 1 and _LISTED_OPTION.match(closing[0]):
        return None
    opening = classes.mentioned(closing[-1]) if len(text) < _SHORT_REPLY else None
    return classes.mentioned(closing[0]) or opening


def concluded_value(text: str) -> Answer | None:
    """The number, formula, date, verdict or name that a reply settles on."""
    last = next(iter(_closing_sentences(text)), "")
    if not last or REFUSES.search(last) or IS_DATA.search(last) or is_program(last):
        return None
    if len(bold := _BOLD.findall(last)) == 1 and not is_prose(bold[0]):
        return read_value(bold[0], delimited=False)
    sentence = _ASIDE.sub("", plain(last))
    if verdict := ruling(sentence):
        return Answer(verdict)
    if formula := _closing_formula(sentence):
        return formula
    dates = [date[0] for date in DATE.finditer(sentence) if re.search("[A-Z]|[-/]", date[0])]
    if named := _NAMED.search(sentence):
        return Answer(spell_words(named[1]))
    if number := _concluding_amount(DATE.sub("then", sentence) if dates else sentence, text):
        return with_currency(number, last)
    return Answer(spell_words(dates[0])) if len(dates) == 1 else None


def _concluding_amount(sentence: str, text: str) -> Answer | None:
    """The number that a sentence is about, with its unit if that is a known one."""
    if _SEVERAL_NUMBERS.search(sentence) or any(map(has_decimal_comma, sentence.split())):
        return None
    if misleads(sentence, text) or (is_foreign(text) and len(re.findall(DIGITS, sentence)) > 1):
        return None
    results = _RESULT.findall(text[-CLOSING_LENGTH:])
    known = read_digits(results[-1]) if results else None
    found = concluding_number(sentence, known)
    masked = _MORE_THAN_A_NUMBER.sub("it", sentence)
    without = found if masked == sentence else concluding_number(masked, known)
    if not (found and without and without[0] == found[0]):
        return None
    return Answer(write_number(found[0]), unit=opening_measure(found[1]))


def _closing_formula(sentence: str) -> Answer | None:
    """The formula, list or letter that a sentence ends by giving: "So the area is 4π"."""
    starts = [gives.end() for gives in _GIVES.finditer(sentence)][::-1]
    for start in [*starts, *([sentence.rindex("=") + 1] if "=" in sentence else [])]:
        clause = without_layout(first_clause(asserted(sentence[start:])))
        if " or " in clause or has_decimal_comma(clause):
            return None
        answer = opening_letter(clause) or read_amount(clause, delimited=False)
        if answer or re.match(r"[-$0-9]", clause):
            return answer if answer and not is_number(answer.value) else None
    return None


def _closing_sentences(text: str) -> list[str]:
    """The last sentences, last first, without afterthoughts, questions and others' answers."""
    kept = []
    closing = text[-CLOSING_LENGTH:]
    for start, end in reversed(list(sentences(closing))):
        part = closing[start:end]
        sentence = (part if _is_own(part) else _TURN.split(part)[-1]).strip()
        # "I agree with Agent 2." and "This confirms Step 3." point to an answer and give none.
        unnumbered = _REFERENCE.sub(r"\1", sentence)
        only_refers = unnumbered != sentence and not re.search("[0-9]", unnumbered)
        is_aside = _AFTERTHOUGHT.match(sentence) or only_refers
        if any(map(str.isalnum, sentence)) and not is_aside and _is_own(sentence):
            kept.append(sentence)
    return kept


def _is_own(sentence: str) -> bool:
    return not _ABOUT_PEER.match(sentence) and all(span.own for span in marked_spans(sentence))


def concluding_number(sentence: str, known: Fraction | None = None) -> tuple[Fraction, str] | None:
    """The number that a sentence is about, and the text after it. `known` is an earlier result."""
    text = DEGREES.sub(" degrees ", _REFERENCE.sub(r"\1", sentence))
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
            value is not None and value == known,
            not _SUBORDINATES.search(clause),
            not is_adjunct,
            side.first,
        )
        if not (is_aside or _DENIES.search(clause)):
            unit = "%" * (side.tokens[-1].kind == "%") + after
            ranked.append((rank, None if side.is_algebra or value is None else (value, unit)))
    return max(ranked)[1] if ranked else None
