"""What a reply announces as its answer: after a marker, as a verdict, or by setting it apart.

The verdict of a judge outranks the answers that it quotes or works out on the way.
"""

import re
from collections.abc import Iterator

from credax.answers.phrases.decoration import first_clause
from credax.answers.replies.markers import (
    CLOSING_LENGTH,
    CODE_BLOCK,
    Span,
    find_marker,
    listed_items,
    marked_spans,
)
from credax.answers.words import first_sentence, has_verb, sentences

# The names under which a verdict is given, as a JSON key or before a colon.
_RULINGS = "verdict|decision|judge?ment|winner|label"
VERDICT_NAMES = f"{_RULINGS}|class|classification|category|sentiment|prediction|guess|choice"
GRADE_NAMES = "score|rating|grade"

_SIDE = re.compile(r"\b(?:Assistant|Response|Output) (?:\([ABab]\)|[AB12]\b)")

_RELATION = r"\ ?(>++|<++|=|≫|≈)\ ?"
_COMPARISON = re.compile(rf"\[*+([AB]){_RELATION}(?!\1)([AB])\]*+")
_BRACKETED = re.compile(
    rf"""
      \[ [\ *]*+ (?P<comparison> [AB]{_RELATION}[AB] ) [\ *\\]*+ \]               # [[A>>B]]
    | (?<![\w\[\]]) \[\[ \ ? (?P<side> (?:Assistant\ )?[A-D] | [Tt]ie ) \ ? \]\]  # [[B]]
    | \b(?i:{GRADE_NAMES}|verdict) \**+ : [*\s]*+
      \[\[? (?P<rating> [0-9][0-9./]*+ ) \]                                       # Rating: [[7]]
    """,
    re.VERBOSE,
)
_LABELLED_LINES = [
    re.compile(
        rf"""
        ^[-#*_\ ]*+ (?:(?P<final>final|overall|total)\ |(?!confidence)[a-z]++\ (?=score))?
        (?:{names}) [*_\ ]*+ : [*_\s]*+ (?P<text> \S.* )
        """,
        re.VERBOSE | re.IGNORECASE | re.MULTILINE,
    )
    for names in (VERDICT_NAMES, GRADE_NAMES)
]
_JUDGES = re.compile(rf"(?i:{_RULINGS}|{GRADE_NAMES})[*_ ]*+:|{_SIDE.pattern}")
_SCALE_TOP = re.compile(r"^([0-9.]++) ?/ ?(?=[0-9]++\b)")  # a score of 8/10 is no fraction
_PREFERS = re.compile(
    rf"({_SIDE.pattern})\**+ is (?:the |\w+ly |much )?\**+(?:better|preferred|winner)\b(?! at| in)"
)
_DOUBTS = re.compile(r"\b(?:not|nor|or|if|whether)\b|n['’]t\b", re.IGNORECASE)
_SIDE_ALONE = re.compile(rf"^[#* ]*+({_SIDE.pattern})[*. ]*+$", re.MULTILINE)
# Between "[[A>B]] or [[B>A]]", and between "[[B]] if B is better, and [[C]]".
_OFFERS = re.compile(r"""[\]"'* ]*+(?:or|(?:if|for) [^.\n]{1,60}, (?:or|and))[\["'* ]*+""")
_YES_OR_NO = r"yes | no | true | false | (?:not\ |in)?(?:correct[eo]?|valid) | wrong"
_POLAR = re.compile(
    rf"""
    [#*_"“\ ]*+
    ( {_YES_OR_NO} | ja | nein | richtig | falsch | oui | non | sí
    | да | нет | 不?对 | 不?正确 | 错误 )
    [*_"”']*+ (?! ,\ (?:it\ is|it's)\ [-$0-9.]++$ )                     # "No, it is 14." gives 14
    (?: $ | [.!，。] | \ because | (?:[,;:\n]|\ [-–—(]) \s*+ (?P<next>[^,;\n]*+) )  # not "No one"
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What follows a yes or no explains it if it opens so, or is a clause. "no, golf" is a list.
_EXPLAINS = re.compile(
    r"""
      (?: \w+ly | of\ course | indeed | not | never | because | since | as | but | sir | sorry
        | s?he | it | they | I | we | there | this | that )\b
    | .*[:=] | (?:\S++\ ){3} | .*\.\ [A-Z] | \S++\ .*\.$ | $
    """,
    re.VERBOSE | re.IGNORECASE,
)
_RULING = re.compile(
    rf"""
    (?: \b(?:so|therefore|thus|hence),?                                 # "So, yes."
      | (?: \b(?: statement | claim | argument | response | student | (?:it|this)(?!.*correct) )
          | (?:['’]s|given|provided|proposed)\ (?:answer|solution) (?:\ (?:of\ )?\S++)? ) \ is )
    \ \** ({_YES_OR_NO}) \b (?! \ (?!because|since) | -\w )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_BOLD = re.compile(r"\*{2,3}([^*\n]{1,300})(?<!:)\*{2,3}(?!:)")
_CONCLUDES = re.compile(r"\b(?:So|Therefore|Thus|Hence)\b|\b(?:output|result) is\b")
_OPENING_LABEL = re.compile(r"[*_\"]*+((?:[Nn]ot |[Vv]ery )?[\w$%.,/+-]+?)[*_\"]*+[.!]?[*_]*+")
_OPTION = re.compile(r"\**+\(?\b([A-J])\)")
_NO_LABEL = re.compile(
    r"""
      sure | ok(?:ay)? | alright | certainly | absolutely | hello | hi | hey | thanks | great | well
    | hm+ | sorry | wait | solution | analysis | explanation | reasoning | steps? | summary
    | calculations? | given | problem | question | response | evaluation | [0-9]\.
    """,
    re.VERBOSE | re.IGNORECASE,
)


def announced_spans(text: str, field: str | None) -> Iterator[Span]:
    """Each span that a reply, with the JSON answer `field`, announces as its own, surest first."""
    for span in marked_spans(text):
        if field is not None and span.rest.startswith(f" {field.strip()}".rstrip()[:100]):
            yield Span(field, span.rest, "\n" in field and not has_verb(field), is_field=True)
        elif span.own and (span.labelled or not _goes_on_to_judge(span.rest)):
            yield span
    for source in (_stated_verdict, _closing_bold, _lone_code, _opening_label):
        if found := source(text):
            yield found


def announces(text: str) -> bool:
    """Whether a text has a marker or a verdict in it."""
    return bool(find_marker(text) or bracketed_verdict(text) is not None or _stated_verdict(text))


def bracketed_verdict(text: str) -> str | None:
    """The last verdict in brackets. It is empty if the reply only lists the possible ones."""
    found = list(_BRACKETED.finditer(text)) if "[" in text else []
    if not found:
        return None
    last = found[-1]
    is_offered = len(found) > 1 and _OFFERS.fullmatch(text, found[-2].end(), last.start())
    return "" if is_offered else _SCALE_TOP.sub(r"\1 out of ", last[last.lastgroup or 0])


def _stated_verdict(text: str) -> Span | None:
    """A line such as "Verdict: guilty" or "Score: 8", or else the side that a judge prefers.

    Several such lines give none if they disagree and none is called final.
    """
    for pattern in _LABELLED_LINES if ":" in text else ():
        lines = list(pattern.finditer(text))
        final = [line for line in lines if line["final"]]
        if final or len({line["text"] for line in lines}) == 1:
            line = (final or lines)[-1]
            stated = _preferred(line["text"]) or _SCALE_TOP.sub(r"\1 out of ", line["text"])
            return Span(stated, text[line.start("text") :], delimited=False)
    if not _SIDE.search(text):
        return None
    closing = text[-CLOSING_LENGTH:]
    start, end = max(sentences(closing), default=(0, 0))
    if side := _preferred(closing[start:end]):
        return Span(side, closing[start:], delimited=False)
    # One side on the first or last line is chosen. Two, or one in markup, are headings.
    alone = list(_SIDE_ALONE.finditer(text))
    is_chosen = len(alone) == 1 and (alone[0].start(1) == 0 or alone[0].end() == len(text))
    return Span(alone[0][1], text[alone[0].start() :], delimited=False) if is_chosen else None


def _goes_on_to_judge(rest: str) -> bool:
    """Whether what follows "the answer is" goes on to a verdict, or to weigh two sides."""
    stated = first_sentence(rest)
    later = rest.lstrip()[len(stated) :]
    weighs = not _SIDE.search(stated) and len(set(_SIDE.findall(later))) > 1
    return weighs or bool(_JUDGES.search(later) and _stated_verdict(later))


def polar_value(text: str) -> str | None:
    """The yes, no, correct or incorrect with which a text opens, unless it opens a list."""
    polar = _POLAR.match(text)
    following = polar and polar["next"]
    is_list = following and not (_EXPLAINS.match(following) or has_verb(following))
    return polar[1].lower() if polar and not is_list else None


def ruling(text: str) -> str | None:
    """The yes or no with which a text opens, or else the last: "So the student is wrong"."""
    stated = _RULING.findall(text[-CLOSING_LENGTH:])
    return polar_value(text) or (stated[-1].lower() if stated else None)


def _preferred(sentence: str) -> str | None:
    """The one side that a sentence calls better, with no denial or condition before it."""
    found = list(_PREFERS.finditer(sentence))
    if len(found) != 1 or _DOUBTS.search(sentence, 0, found[0].start()) or sentence.endswith("?"):
        return None
    return found[0][1]


def winner(text: str) -> str | None:
    """The side that a judge's `A>B` prefers, or "tie"."""
    comparison = _COMPARISON.fullmatch(text)
    if comparison is None:
        return None
    left, relation, right = comparison.groups()
    return {">": left, "≫": left, "<": right}.get(relation[0], "tie")


def _closing_bold(text: str) -> Span | None:
    """The one bold phrase of the last line, if the reply ends on it or on a remark about it."""
    line = text[-CLOSING_LENGTH:].rpartition("\n")[2]
    masked = _BOLD.sub(lambda bold: "X" * len(bold[0]), line)
    start, _ = max(sentences(masked), default=(0, 0))
    bold = list(_BOLD.finditer(line, max(0, start - 1)))
    if len(bold) != 1 or bold[0][1].startswith("Step"):
        return None
    if first_clause(line[bold[0].end() - 1 :]).strip("* .!"):
        return None
    is_denied = re.search(r"(?:\bnot|n['’]t|\bthan|\bor) (?:\w++ )?$", line[: bold[0].start()])
    return None if is_denied else Span(bold[0][1], line[bold[0].start() :], delimited=False)


def _lone_code(text: str) -> Span | None:
    """The only block of code, unless the reply goes on to draw a conclusion from it."""
    blocks = list(CODE_BLOCK.finditer(text))
    if len(blocks) != 1 or _CONCLUDES.search(text, blocks[0].end()):
        return None
    return Span(blocks[0]["code"])


def _opening_label(text: str) -> Span | None:
    """A word or an option that stands before its explanation: "Negative. The parcel came late." """
    items = "" if text[0].isdigit() else listed_items(text)  # numbers may only order its steps
    if items and items.count(", ") >= text.count("\n"):
        return Span(items)
    if polar := polar_value(text):
        return Span(polar, text)
    if (option := _OPTION.match(text)) and not _OPTION.search(text, option.end()):
        return Span(option[1], text)
    opening = first_sentence(text[:CLOSING_LENGTH])
    label = _OPENING_LABEL.fullmatch(opening)
    explanation = text[len(opening) :][:CLOSING_LENGTH]
    if not label or _NO_LABEL.fullmatch(label[1]) or _CONCLUDES.search(explanation):
        return None
    is_heading = "=" in explanation and not label[1][-1].isdigit()
    is_explained = has_verb(explanation) or explanation.rstrip().endswith(".")
    return Span(label[1], text) if is_explained and not is_heading else None
