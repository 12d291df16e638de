"""What one reply claims: its calculations, the quantities it derives, or else its sentences."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from credax.answers import Found, as_options
from credax.answers.numbers.numerals import numbers_in, spelled_numbers_in
from credax.answers.replies.markers import QUOTES, find_marker
from credax.answers.words import content_words, is_negated, sentences
from credax.claims.arithmetic import fairly_judged, find_calculations
from credax.claims.extraction import read_extraction
from credax.claims.graph import Candidate, StatedClaim
from credax.claims.markup import unbroken_spans
from credax.plumbing.limits import MAX_CLAIMS, MAX_EQUALS_SIGNS, MAX_SENTENCES, refuse_past

# Agreement and features look at this much of a question, and of the end of a reply.
_LOOKED_AT = 50_000

REMEMBERED = 1024
"""How many texts a cache keeps. Short replies and sentences repeat from question to question."""

_PLAN = re.compile(
    r"""
    (?:\w{1,12},\ )?                                                    # "First, we need to"
    (?: let(?:['’]s|\ me|\ us) | we\ (?:need|refer|will|want|must|have\ to) | here['’]s
      | I\ (?:will|need) | to\ (?:find|solve|determine|calculate) )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CLAUSE_BREAK = re.compile(r"[,;] (?:and )?(?:so |then )?| and | so ")
_LIST_NUMBER = re.compile(
    r"\b(?i:step|agent|option|statement|day|week|year) [0-9]{1,2}\b|^\*\*[0-9]{1,2}[.)](?!\S)"
)
# Only this much of a run-on sentence is compared with others.
_COMPARED_LENGTH = 2000
_OPENING_LENGTH = 120  # of a sentence that does little more than announce the answer
# Markup is looked for in this much of a reply, since unclosed markup is slow to rule out.
_MARKED_LENGTH = 200_000


class Givens:
    """What a question gives. `digits` are those of its `numbers` that it does not spell out."""

    def __init__(self, question: str, choices: Sequence[str] | None) -> None:
        self.text = question[-_LOOKED_AT:]
        self.options = as_options(choices)
        self.digits = frozenset(numbers_in(self.text))
        self.numbers = self.digits.union(spelled_numbers_in(self.text))
        self.words = content_words(self.text)


class ParsedReply:
    """What a candidate says in its clean `text`. `results` are the numbers that it derives.

    `edges` relate its statements if a model's `output` gave those, and are None if the rules did.
    """

    def __init__(
        self, givens: Givens, candidate: Candidate, text: str, found: Found, output: str | None
    ) -> None:
        self.candidate, self.text = candidate, text
        self.answer, self.source = found
        self.statements = read_statements(text, givens.numbers, bool(givens.options), givens.text)
        failed = [(each.start, each.end) for each in self.statements if each.arithmetic is False]
        extraction = read_extraction(output, text, required=failed)
        if extraction:
            self.statements = statements_at(text, extraction.spans, givens.text)
        self.edges = extraction.edges if extraction else None
        self.fails = any(each.arithmetic is False for each in self.statements)
        self.results = frozenset(each.result for each in self.statements) - {None}
        self.numbers = frozenset(numbers_in(text[-_LOOKED_AT:]))
        self.words = content_words(text[-_LOOKED_AT:])


def read_statements(
    text: str, given: frozenset[float], by_sentence: bool, question: str = ""
) -> list[StatedClaim]:
    """The statements of a reply, in order. `given` are the numbers of the `question`.

    Sentences without a number of their own count if `by_sentence`, or if nothing else does.
    """
    spans: dict[str, tuple[int, int]] = {}
    for start, end in sentences(text):
        spans.setdefault(text[start:end], (start, end))
    refuse_past(MAX_SENTENCES, len(spans), "different sentences in one reply", "shorten it")
    equals = sum(sentence.count("=") for sentence in spans)
    refuse_past(MAX_EQUALS_SIGNS, equals, "equals signs in one reply", "shorten it")

    known = set(given)
    statements: list[StatedClaim] = []
    count = 0
    for sentence, (start, end) in spans.items():
        if QUOTES.match(sentence):
            continue
        found = _calculated(sentence, start) or _worded(sentence, start, end, known)
        results = [statement.result for statement in found if statement.result is not None]
        known.update(results)
        count += len(results)
        refuse_past(MAX_CLAIMS, count, "claims in one reply", "shorten it")
        statements += found
    if count and not by_sentence:
        statements = [statement for statement in statements if statement.result is not None]
    refuse_past(MAX_CLAIMS, len(statements), "claims in one reply", "shorten it")
    return fairly_judged(_in_whole_markup(statements, text), text, question) if statements else []


def _in_whole_markup(statements: Sequence[StatedClaim], text: str) -> list[StatedClaim]:
    """Each statement with all of any formula that it cuts. Those that then overlap become one."""
    spans = unbroken_spans(text[:_MARKED_LENGTH])

    def uncut(position: int) -> tuple[int, int]:
        before = bisect_left(spans, (position,)) - 1
        is_inside = before >= 0 and position < spans[before][1]
        return spans[before] if is_inside else (position, position)

    groups: list[list[StatedClaim]] = []
    for statement in statements:
        start, end = uncut(statement.start)[0], uncut(statement.end)[1]
        if (start, end) != (statement.start, statement.end):
            statement = statement._replace(start=start, end=end)
        if groups and start < groups[-1][-1].end:
            groups[-1].append(statement)
        else:
            groups.append([statement])
    return [_as_one(group) if group[1:] else group[0] for group in groups]


def _as_one(steps: Sequence[StatedClaim]) -> StatedClaim:
    """Steps that share a formula or a quotation. A failed one counts, or else the last."""
    ranked = sorted(steps, key=lambda s: (s.arithmetic is False, bool(s.operators), bool(s.result)))
    return ranked[-1]._replace(start=steps[0].start, end=steps[-1].end)


def statements_at(text: str, spans: Sequence[tuple[int, int]], question: str) -> list[StatedClaim]:
    """One statement for each span. Of several calculations in one, a failed one counts."""
    statements = []
    for start, end in spans:
        quoted = text[start:end][:_COMPARED_LENGTH]
        calculated = _calculated(quoted, start)
        whole = _as_one(calculated) if calculated else _prose(quoted, start, end)
        words = whole.words or frozenset([quoted])
        statements.append(whole._replace(start=start, end=end, words=words))
    return fairly_judged(statements, text, question)


def _calculated(sentence: str, offset: int) -> list[StatedClaim]:
    """Share out a sentence among its calculations, cutting at the clause breaks between them."""
    calculations = find_calculations(sentence)
    ends, starts = [], [0]
    for before, after in pairwise(calculations):
        gap = _CLAUSE_BREAK.search(sentence, before.end, after.start)
        ends.append(gap.start() if gap else before.end)
        starts.append(gap.end() if gap else after.start)
    statements = []
    for found, start, end in zip(calculations, starts, [*ends, len(sentence)], strict=False):
        words = content_words(sentence[start:end])
        statements.append(found._replace(start=offset + start, end=offset + end, words=words))
    return statements


def _worded(sentence: str, start: int, end: int, known: set[float]) -> list[StatedClaim]:
    """The statement of a sentence without a calculation, if it makes one."""
    sentence = sentence[:_COMPARED_LENGTH]
    if _claims_nothing(sentence):
        return []
    prose = _prose(sentence, start, end)
    counted = numbers_in(_LIST_NUMBER.sub("", sentence)) if prose.operands else []
    if new := [number for number in counted if number not in known]:
        operands = tuple(number for number in prose.operands if number != new[-1])
        return [prose._replace(operands=operands, result=new[-1])]
    return [prose] if prose.words and sentence.split()[2:] and not _PLAN.match(sentence) else []


@lru_cache(maxsize=REMEMBERED)
def _claims_nothing(sentence: str) -> bool:
    return sentence.endswith(("?", ":", ":**")) or bool(find_marker(sentence[:_OPENING_LENGTH]))


@lru_cache(maxsize=REMEMBERED)
def _prose(sentence: str, start: int, end: int) -> StatedClaim:
    numbers = tuple(sorted(set(numbers_in(sentence))))
    return StatedClaim(start, end, content_words(sentence), numbers, negated=is_negated(sentence))
