"""The places where a reply states its own final answer."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from credax.answers.replies.working import opens_working


class Marker(NamedTuple):
    """An announcement that stops at character `end`, and the `tail` of text that follows.

    It is the author's `own` unless it is quoted, supposed or taken back. A `delimited` tail holds
    the answer and nothing else; a `labelled` one follows a label such as "Answer:", not a verb.
    """

    end: int
    tail: str
    own: bool
    delimited: bool
    labelled: bool


_MARKER = re.compile(
    r"""
      (?P<box> \\(?:boxed|fbox)\ ?\{ )
    | (?P<tag> <(?:final_)?answer> | (?-i:\[ANSWER\]) )
    | (?P<label>
          # "#### 18", but not the heading "#### 1. Count the bags"
          (?<!\#) \#{4} (?!\#)
          (?= \ {0,9} (?: [-−$]{0,2}\.?[0-9]++ (?![.)]\ {1,9}[^\W\d]) | \S{1,30}\ {0,9}$ ) )
        | ^(?-i:A):
        | 答案[是为:：]{1,2}
          # "Answer: 18", "**Answer (in dollars)** - 18"
        | \b(?:answer|ans|final\ (?:result|choice)) (?:\ ?\([^()\n]{1,30}\))?
          [*_\ ]{0,4} (?:[:：=]|[-–—]\ |→)
          # "## Final answer" on a line of its own
        | ^[#*_\ ]{0,9} (?:(?:the|my)\ )? (?:final\ )? answer [*_\ ]{0,4}$
        | \bfinal\ answer (?=\ [-$(]?[0-9])
        | \b(?:correct|best|my)\ (?:option|choice) [*_\ ]{0,4}:
      )
    | (?P<phrase>
          # "the answer to question 3 must be"
          \b(?:answer|final\ result|(?:correct|best|right|closest|my)\ (?:option|choice)) [*_]{0,2}
          (?: ,\ \w{1,12}, | \ \w{1,12}ly | \ still | \ now | \ therefore )?
          (?: \ (?:to|for|of|here|in|then|that|which|among|from)\b [^.:\n=]{0,80}? )?
          \ (?: is | are | was | equals | remains | stays | becomes | comes\ (?:out\ )?to
              | (?:would|should|must|will|has\ to|seems\ to)\ be )\b
          # "I change my answer from 9 to"
        | \b(?: change | changing | revise | revising | update | updating | switch | keep
              | maintain | stand\ by | stick\ (?:with|to) )
          \ my\ (?:\w{1,12}\ )? answer (?:\ from\ \S{1,20})? (?:\ to|\ of|\ as|,)
          # "I would go with"
        | \bI (?:['’]ll|['’]d|['’]m|\ will|\ would|\ am)?
          \ (?:pick|choose|select|(?:go|going)\ with|vote\ for)\b
      )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_CUES = ("ans", "box", "####", "a:", "答案", "final", "option", "choice", "i ", "i'", "i’")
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
_QUOTED = re.compile(
    rf"(?:the\ )? (?!they|you|some) {_OTHERS} (?: {_SAYS} | \ got | \ computed )",
    re.IGNORECASE | re.VERBOSE,
)
# Looked for in the clause before a marker.
_NOT_OWN = re.compile(
    rf"""
      \b(?:{_OTHERS}|who) {_SAYS}                                # Agent 2 says
    | \b(?!they|you|some) {_OTHERS} \ (?:g[ia]ve|got)
    | \b{_OTHERS} (?:['’]s?|:) | \baccording\ to\ {_OTHERS}      # Agent 2's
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
    [^.\n]{0,30}?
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
_BRACE = re.compile(r"(?<!\\)[{}]")
_LEAD = re.compile(r"(?:[\s:：]|[*_]{1,3}(?=[\s:]|$)|\\\[|\$\$|```\w*+\n)*+")
_BULLET = re.compile(r"[-•] ++")
_CLAUSE_LENGTH, _TAIL_LENGTH = 120, 600  # characters that are read before a marker, and after
# Only the last markers of a loop are read.
_MAX_MARKERS = 100


def has_marker(text: str) -> bool:
    """Whether a text announces an answer, its own or not."""
    return bool(_may_hold_marker(text) and _MARKER.search(text))


def _may_hold_marker(text: str) -> bool:
    """A test that is many times quicker than the full pattern."""
    lowered = text.lower()
    return any(map(lowered.__contains__, _CUES))


def markers(text: str) -> Iterator[Marker]:
    """Each announcement of an answer, last first."""
    for match in islice(_matches_backward(text), _MAX_MARKERS):
        rest = text[match.end() : match.end() + _TAIL_LENGTH]
        if match["box"]:
            tail = _with_earlier_boxes(text, match.start(), _braced(rest))
        elif match["tag"]:
            tail = re.split(r"</|\[/", rest)[0].strip()
        elif opens_working(text, *match.span(), labelled=not match["phrase"]):
            continue
        else:
            tail = _LEAD.sub("", rest, count=1).partition("\n")[0]
            if (bullet := _BULLET.match(tail)) and "\n" in rest[: rest.find(tail)]:
                tail = tail[bullet.end() :]
            if following := _may_hold_marker(tail) and _MARKER.search(tail, 1):
                tail = tail[: following.start()]
        clause = _OWN_AGAIN.split(text[max(0, match.start() - _CLAUSE_LENGTH) : match.start()])[-1]
        line = text[max(0, match.start() - _TAIL_LENGTH) : match.start()].rpartition("\n")[2]
        in_block_quote = line.startswith(">") and match["phrase"] is not None
        own = not (in_block_quote or _NOT_OWN.search(clause) or _DISOWNED.match(rest))
        yield Marker(
            end=match.end(),
            tail=tail,
            own=own,
            delimited=bool(match["box"] or match["tag"]),
            labelled=not match["phrase"],
        )


def _matches_backward(text: str) -> Iterator[re.Match[str]]:
    end = len(text)
    while end > 0:
        start = text.rfind("\n", 0, end) + 1
        if _may_hold_marker(text[start:end]):
            yield from reversed(list(_MARKER.finditer(text, start, end)))
        end = start - 1


def _with_earlier_boxes(text: str, start: int, tail: str) -> str:
    """The box at `start` along with any that are listed just before it."""
    items = [tail]
    before = text[max(0, start - _TAIL_LENGTH) : start]
    while tail and _BOX in before:
        before, _, inside = before.rpartition(_BOX)
        item = _braced(inside)
        gap = _BETWEEN_BOXES.fullmatch(inside.lstrip()[len(item) :].lstrip()[1:])
        if not item or not gap or item in items:
            break
        if gap["name"] and (name := re.search(r"\b[a-z] ?= ?$", before)):
            items[0], item = gap["name"] + items[0].rpartition("=")[2], name[0] + item
        items.insert(0, item)
    return ", ".join(items)


def _braced(text: str) -> str:
    """The text up to the brace that closes an open one; nothing if it is cut off before that."""
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return text[: brace.start()].strip()
    return ""


def states_answer(sentence: str) -> bool:
    """Whether a sentence does little more than announce the answer."""
    return has_marker(sentence[:_CLAUSE_LENGTH])


def before_marker(sentence: str) -> str:
    """A sentence up to where it announces an answer, or all of it."""
    marker = _may_hold_marker(sentence) and _MARKER.search(sentence)
    return sentence[: marker.start()] if marker else sentence


def is_quoted(sentence: str) -> bool:
    """Whether a sentence opens by reporting what someone else said."""
    return _QUOTED.match(sentence) is not None
