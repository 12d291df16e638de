"""The places where a reply states its own final answer."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import regex

from credax.answers.phrases.literals import is_program
from credax.plumbing.limits import MAX_LITERAL_CHARACTERS

CLOSING_LENGTH = 1500  # characters at the end of a reply, within which it concludes


class Span(NamedTuple):
    """The `text` that a reply marks as an answer, and the `rest` of the reply from its marker on.

    A `delimited` text has a marked end, as in a box. A `labelled` one follows no verb, so
    "Answer: unknown" names a class where "the answer is unknown" gives up. It is the author's `own`
    unless it is quoted, supposed or taken back. A JSON answer `is_field`, and its spaces count.
    """

    text: str
    rest: str = ""
    delimited: bool = True
    labelled: bool = True
    own: bool = True
    is_field: bool = False


_MARKER = re.compile(
    r"""
    (?: ^ | (?! [a-z](?<=[a-z]{2}) | [\ 0-9] ) )      # for speed: none starts inside a word
    (?:
      (?P<box> \\(?:boxed|fbox)\ ?\{ )
    | (?P<tag> <(?:final_)?(?:answer|verdict|label|score)> | (?-i:\[ANSWER\]) )
    | (?<![\w\[\]]) \[\[ (?= (?P<verdict>[\w\ .+-]{1,30}) \]\] (?!\]|,\ ?\[) )  # a judge's [[8]]
    | (?P<label>
          # "#### 18", but not the heading "#### 1. Count the bags"
          (?<!\#) \#{4} (?!\#)
          (?= \ {0,9} (?: [-−$]{0,2}\.?[0-9]++ (?![.)]\ {1,9}[^\W\d]) | \S{1,30}\ {0,9}$ ) )
        | ^(?-i:A): | (?-i:\[RESULT\])
          # "Answer: 18", "**Answer (in dollars)** - 18"
        | \b(?:answer|ans|final\ (?:result|choice|verdict)) (?:\ ?\([^()\n]{1,30}\))?
          [*_\ ]{0,4} (?:[:：=]|[-–—]\ |→)
          # "## Final answer" on a line of its own
        | ^[#*_\ ]{0,9} (?:(?:the|my)\ )? (?:final\ )? answer [*_\ ]{0,4}$
        | \bfinal\ answer (?=\ [-$(]?[0-9])
        | \b(?:correct|best|my)\ (?:option|choice) [*_\ ]{0,4}:
          # "Die Antwort ist", in the languages that models most often reply in
        | (?: \b(?: antwort | antwoord | respuesta | réponse | risposta | resposta | svar(?:et)?
                  | odpowiedź | cevap | jawaban(?:nya)? | ответ )\b
              (?:\ (?:finale?|correct[ae]|corret+a))?
            | 答案 | 答え | 정답은? | 답은 | उत्तर | الإجابة | الجواب )
          (?: [*\ ]*+ (?: [:：是为は] | \b(?:ist|lautet|is|es|est|è|é|är|er|to|adalah|هي|هو)\b ) )++
        | 故选
      )
    | (?P<phrase>
          # "the answer to question 3 must be"
          \b(?: answer | verdict | final\ result | correct\ (?:answers|options)
              | (?:correct|best|right|closest|my)\ (?:option|choice) ) [*_]{0,2}
          (?: ,\ [\w\ ]{1,20}, | \ \([^()\n]{1,30}\) | \ (?:\w{1,12}ly|still|now|therefore) )?
          (?: \ (?:to|for|of|here|in|then|that|which|among|from)\b [^.:\n=]{0,80}? )?
          \ (?: is | are | was | equals | remains | stays | becomes | comes\ (?:out\ )?to
              | (?:would|should|must|will|has\ to|seems\ to)\ be ) (?:\b|(?=n['’]t))
          # "I change my answer from 9 to"
        | \b(?: change | changing | revise | revising | update | updating | switch | keep
              | maintain | stand\ by | stick\ (?:with|to) )
          \ my\ (?:\w{1,12}\ )? answer (?:\ from\ \S{1,20})? (?:\ to|\ of|\ as|,)
          # "I would go with"
        | \bI (?:['’]ll|['’]d|['’]m|\ will|\ would|\ am)?
          \ (?: pick | choose | select | (?:go|going)\ with | vote\ for
              | (?:classify|label|rate)\ (?:\w++\ ){1,2}? (?: as | an?(?=\ [0-9]) | (?=[0-9]) ) )\b
      )
    )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# Looking for these in lower case is many times quicker than the full pattern.
_CUES = re.compile(
    r"ans(?<![a-z]ans)|box|####|a:|final|option|choice|verdict|\[\[|<label|<score|\[result|i[ '’]"
    r"|antw|sp[uo]|svar|cevap|jawa|[^\x00-\u00df\u2000-\u2bff]"  # in other languages
)
_OTHERS = r"""
    (?: (?:agent|model|assistant|solver|student|debater|expert|solution|response)s?
        \ ?\#? (?:[0-9]{1,3}|(?-i:[A-Z]))\b                                  # Agent 2
      | (?:other|another|first|second|third|both|one)
        \ (?:agent|model|solution|response)s?                                # the other agents
      | they | others | some | someone | you )
"""
_SAYS = r"""
    (?:\ \w{1,12}){0,3}
    \ (?: sa(?:y|id) | claim | think | thought | argue | state | suggest | believe | conclude
        | wr[io]te | insist | propose | report )
"""
# A sentence that opens by reporting what someone else said.
QUOTES = re.compile(
    rf"(?:the\ )? (?!they|you|some) {_OTHERS} (?: {_SAYS} | \ got | \ computed )",
    re.IGNORECASE | re.VERBOSE,
)
# Looked for in the clause before a marker.
_NOT_OWN = re.compile(
    rf"""
      \b(?:{_OTHERS}|who) {_SAYS}                                # Agent 2 says
    | \b(?!they|you|some) {_OTHERS} \ (?:g[ia]ve|got)
    | \b{_OTHERS} (?:['’]s?|:) | \baccording\ to\ {_OTHERS}      # Agent 2's
    | \b(?: (?:assistant|student|response|model|user|candidate)['’]s | reference )\ (?:final\ )?$
    | \b(?: if | whether | unless | suppose | assume | otherwise | at\ first | initially
          | originally | previously | I\ thought | (?:might|may|could)\ (?:think|say|guess)
          | tempting | wrong(?:ly)?\ to )\b                      # one might think
    | (?:not|n['’]t)\ (?:think|believe|mean)\b
    | \b(?: whose | their | his | her | your | previous | earlier | original | initial | first
          | old | wrong | incorrect )\ (?:final\ )?$             # my earlier [answer was]
    | \b(?:form|format)(?:\ of)?:?\ ["'“‘`]$                     # in the form '[Answer:]
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Where the clause before a marker begins.
_OWN_AGAIN = re.compile(
    r"""
      [.!?;\n] (?<![0-9]\.(?=[0-9]))
    | \b(?:but|however|so|therefore|thus|hence|I\ agree|and\ I|now)\b
    | \b(?=my\ (?:final\ |own\ )?$)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Looked for after a marker: "[the answer is] 9, which is wrong".
_DISOWNED = re.compile(
    r"""
    [^.\n'"]{0,30}?
    (?: \? | \b(?:which|that|this) (?:\ is|\ was|['’]s)
             \ (?:wrong|incorrect|a\ mistake|not\ (?:right|correct)) )
    """,
    re.IGNORECASE | re.VERBOSE,
)
# What stands between the boxes of "$\boxed{2}$ and $x = \boxed{5}$".
_BETWEEN_BOXES = re.compile(
    r"""
    (?: [\s$] | \\[()\[\],;\ ] | \\q?quad | \\text\{ )*+
    (?: ,?\ ?(?:and|or)\b | , )
    (?: [\s$}] | \\[()\[\],;\ ] | \\q?quad )*+
    (?P<name>[a-z]\ ?=\ ?)?
    """,
    re.VERBOSE,
)
_BOX = r"\boxed{"
# The text up to the brace that closes an open one.
_BRACED = regex.compile(r"((?:[^{}]++|(?<=\\)[{}]|\{(?1)\})*+)\}")
_LEAD = re.compile(r"(?:[\s:：]|[*_]{1,3}(?=[\s:]|$)|\\\[|\$\$)*+")
CODE_BLOCK = re.compile(r"^ *+```(?P<language>[\w+#-]*+) *+\n(?P<code>.*?)\n? *```", re.M | re.S)
_PROSE = ("", "text", "plaintext", "markdown", "json", "latex")  # as the language of a block
_ITEM = r"(?:[^\s:=]++\ ?){1,4} (?<![.]) (?:\n|$)"
_ITEMS = re.compile(
    rf"""
      (?:\ *+[-•*]\ ++{_ITEM})++ (?!\ *+[-•*]\ [^:\n]*+(?:\n|$))      # but not half of a list
    | (?:[0-9]++[.)]\ ++{_ITEM}){{2,}}+ (?=\n|$)
    """,
    re.VERBOSE,
)
# The lines of a table or a grid are one answer. These show that a line is none of them.
_ENDS_BLOCK = re.compile(r"^\W*+(?:confidence|reason|explanation|$)|[=\\]|[.!]$", re.I | re.M)
# A label such as "Answer:" may head a whole worked solution, or a list of the options.
_WORKING = re.compile(
    r"""
      (?: First(?:,|\ we|\ I) | Let(?:['’]s|\ me|\ us) | We\ (?:first\ |need\ to\ )
        | To\ (?:find|solve|answer|determine|calculate)\ )
    | [#*]*+\ ? (?:Step\ )? 1[.):][*\ ] (?:.*+\n){1,12}? [#*\s]*+ (?:Step\ )? 2[.):][*\ ]
    | [-*•]\ .*+\n \s*+[-*•]\ (?![^:\n]{1,20}:)         # two bullets, but not "- Confidence:"
    | \(?A[.):][*\ ] .*+\n (?:.*+(?<!:)\n){0,6}? \(?B[.):][*\ ] (?!.*\b(?:wrong|incorrect))
    """,
    re.VERBOSE,
)
# So many characters are read before a marker.
_CLAUSE_LENGTH, _LINE_LENGTH = 120, 600
# Only the last markers of a loop are read.
_MAX_MARKERS = 100


def find_marker(text: str) -> re.Match[str] | None:
    """The first words by which a text announces an answer, its own or not."""
    return _CUES.search(text.lower()) and _MARKER.search(text)


def marked_spans(text: str) -> Iterator[Span]:
    """What follows each announcement of an answer, last first."""
    programs = [
        block.span() for block in CODE_BLOCK.finditer(text) if block["language"] not in _PROSE
    ]
    for match in islice(_matches_backward(text), _MAX_MARKERS):
        rest = text[match.end() : match.end() + MAX_LITERAL_CHARACTERS]
        is_in_program = any(start < match.start() < end for start, end in programs)
        if is_in_program or (match[0] == "A:" and "\nB:" in rest):
            continue
        before = text[max(0, match.start() - _LINE_LENGTH) : match.start()]
        delimited = _delimited_tail(before, match, rest)
        tail = _open_tail(rest) if delimited is None else delimited
        line = before.rpartition("\n")[2]
        clause = _OWN_AGAIN.split(line[-_CLAUSE_LENGTH:])[-1]
        in_block_quote = line.startswith(">") and match["phrase"]
        is_own = not (in_block_quote or _NOT_OWN.search(clause) or _DISOWNED.match(rest))
        yield Span(tail, rest, delimited is not None, labelled=not match["phrase"], own=is_own)


def _delimited_tail(before: str, match: re.Match[str], rest: str) -> str | None:
    """What a box, a pair of tags or brackets, or a block of code holds."""
    if match["box"]:
        box = _BRACED.match(rest)
        return _with_earlier_boxes(before, box[1].strip()).replace("\n", " ") if box else ""
    if match["tag"]:
        return re.split(r"</|\[/", rest)[0].strip()
    block = CODE_BLOCK.match(_LEAD.sub("", rest, count=1))
    return block["code"] if block else match["verdict"]


def _open_tail(rest: str) -> str:
    """The line, list or block that follows a marker, or nothing if a worked solution does."""
    is_below = not rest.partition("\n")[0].strip(" :*_")
    rest = _LEAD.sub("", rest, count=1)
    if (items := listed_items(rest)) or _WORKING.match(rest):
        return items
    tail, _, more = rest.partition("\n\n")[0].partition("\n")
    is_block = more and (is_program(tail) or (is_below and not _ENDS_BLOCK.search(more)))
    return f"{tail}\n{more}" if is_block else tail


def listed_items(text: str) -> str:
    """The short bullets or numbered items with which a text opens, on one line."""
    items = _ITEMS.match(text)
    return ", ".join(re.findall(r"\S++ ++(.*\S)", items[0])) if items else ""


def _matches_backward(text: str) -> Iterator[re.Match[str]]:
    end = len(text)
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        if _CUES.search(text[start:end].lower()):
            yield from reversed(list(_MARKER.finditer(text, start, end)))
        end = start - 1


def _with_earlier_boxes(before: str, tail: str) -> str:
    """What a box holds, along with any boxes that are listed just `before` it."""
    items = [tail]
    while tail and _BOX in before:
        before, _, inside = before.rpartition(_BOX)
        box = _BRACED.match(inside)
        item, gap = box and box[1].strip(), box and _BETWEEN_BOXES.fullmatch(inside[box.end() :])
        if not item or not gap or item in items:
            break
        if gap["name"] and (name := re.search(r"\b[a-z] ?= ?$", before)):
            items[0], item = gap["name"] + items[0].rpartition("=")[2], name[0] + item
        items.insert(0, item)
    return ", ".join(items)
