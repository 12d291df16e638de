"""What is shown of a question: its answers, claims and replies cut to fit, and codes as words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from credax.claims.graph import Candidate, ClaimGraph, Reading
from credax.claims.markup import unbroken_spans
from credax.plumbing.printing import counted, plain, showable
from credax.selection import AnswerInterval, Decision
from credax.selection.calibration.parameters import Trust
from credax.selection.calibration.parts import Review
from credax.selection.explanation import Explanation
from credax.views.prose import Mark, Prose, prose

_MOVERS = 5
_STEP_LENGTH = 4_000  # characters that are shown of a reply's weakest step
_LEAST_SLOPE = 5e-4  # a smaller one would be shown as 0.000
_REASONS = {
    "low_confidence": "The best answer's confidence is below the threshold",
    "wide_interval": "The best answer's interval is wider than the limit",
    "unread": "Replies whose answer could not be read might overturn the pick",
    "no_answer": "No reply has a readable answer",
    "not_converged": "The solver did not converge",
    "inconsistent": "The claims' intervals contradict each other",
    "no_feasible_point": "The solver found no distribution that fits the claims' intervals",
    "impossible_evidence": "The network rules out that at most one answer holds",
    "judge_no_choice": "The judge's reply names no answer",
    "judge_off_shortlist": "The judge chose an answer that the bounds rule out",
    "judge_changed": "The judge changed the pick, so the risk guarantee does not cover it",
    "error": "Something failed",
}
_BRIEF_REASONS = {
    "low_confidence": "not sure enough",
    "wide_interval": "bounds too wide",
    "unread": "unread replies",
}
_NOTABLE_TRUST = 0.1  # in the logarithm of a vote's weight; a smaller change is not put into words
_NOTES = {
    "held_out": "This decision comes from a fit that did not see the question's label",
    "final_steps": "Only each reply's final steps were kept, as the whole graph is too wide",
    "no_claims": "The replies count as wholes, as the graph of their claims is too wide",
}


def shorten(text: str, length: int) -> str:
    """`text` on one line of at most `length` columns, where East Asian characters take two."""
    line = showable(" ".join(text.split()))
    return line if cell_len(line) <= length else f"{set_cell_size(line, length - 1).rstrip()}…"


def told_apart(answers: Sequence[str], length: int) -> list[str]:
    """Answers cut to `length` characters, each around where it parts from the one most like it."""
    head = length // 4
    found = []
    for answer in answers:
        others = (other for other in answers if other != answer)
        shared = max((len(commonprefix([answer, other])) for other in others), default=0)  # noqa: RUF071
        if len(answer) > length and shared >= length - 2:
            start = min(shared - head, len(answer) - (length - head - 1))
            answer = f"{answer[:head]}…{answer[start:]}"
        found.append(plain(answer if len(answer) <= length else f"{answer[: length - 1]}…"))
    return found


def preamble(texts: Sequence[str], least: int) -> str:
    """The whole lines that open every one of `texts`, if they come to `least` characters."""
    shared = commonprefix(texts) if len(set(texts)) > 1 else ""  # noqa: RUF071
    lines = shared[: shared.rfind("\n") + 1]
    return lines if len(lines) >= least else ""


def some(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shorten(name, 60) for name in names[:most]) + more


def reason_in_brief(code: str) -> str:
    return _BRIEF_REASONS.get(code, code.replace("_", " "))


def reason_in_words(reason: str, review: Review | None = None) -> str:
    """A review reason as a sentence, with the threshold that was missed if `review` is known."""
    code, _, detail = reason.partition(":")
    words = _REASONS.get(code, code.replace("_", " "))
    if review and code == "low_confidence":
        if review.min_confidence > 1:
            return "The calibration sends every question to review."
        words += f" of {review.min_confidence:.3g}"
    if review and code == "wide_interval":
        words += f" of {review.max_width:.3g}"
    return f"{words}: {shorten(detail, 600)}" if detail else f"{words}."


def trust_in_words(trust: Trust) -> str:
    """Why an agent's vote has the weight that it has."""
    causes = []
    if abs(trust.from_agreement) >= _NOTABLE_TRUST:
        how_often = "more" if trust.from_agreement > 0 else "less"
        causes.append(f"Agrees with the others {how_often} than most.")
    if abs(trust.from_labels) >= _NOTABLE_TRUST:
        causes.append(f"Labels {'raised' if trust.from_labels > 0 else 'lowered'} its weight.")
    if trust.copies:
        causes.append(f"Counts as one with {some(trust.copies)}.")
    return " ".join(causes) or "Nothing sets it apart."


def note_in_words(note: str) -> str:
    return f"{_NOTES.get(note, note.replace('_', ' '))}."


def authors(graph: ClaimGraph) -> dict[int | str | None, list[str]]:
    """The agents behind each claim, by its number, and behind each answer, by its text."""
    found: dict[int | str | None, list[str]] = defaultdict(list)
    for reading in graph.readings:
        for made in (reading.answer, *(mention.claim for mention in reading.mentions)):
            if reading.agent not in found[made]:
                found[made].append(reading.agent)
    return found


def ranked_answers(decision: Decision) -> list[AnswerInterval]:
    """The pick, then the other answers by falling midpoint."""
    return sorted(
        decision.answers,
        key=lambda a: (a.answer != decision.answer, -(a.lower or 0) - (a.upper or 0)),
    )


def movers(explanation: Explanation) -> list[tuple[int, float]]:
    """The claims that move the pick's bounds most, either way, each with its influence."""
    found = [each for each in enumerate(explanation.influence) if abs(each[1]) >= _LEAST_SLOPE]
    return sorted(found, key=lambda each: -abs(each[1]))[:_MOVERS]


def marked_reply(reading: Reading, graph: ClaimGraph, length: int, maths: bool) -> Prose:
    """A reply with its claims marked. Past `length` characters, its middle is left out."""

    def part(first: int, stop: int) -> Prose:
        marks = [
            Mark(start - first, end - first, claim, graph.claims[claim].arithmetic is False)
            for claim, start, end in reading.mentions
        ]
        return prose(reading.text[first:stop], marks, maths)

    size, half = len(reading.text), length // 2
    if size <= length:
        return part(0, size)
    head, tail = part(0, half), part(size - half, size)
    cut = Markup(' <em class="dim">[… {} left out …]</em> ')
    cut = cut.format(counted(size - 2 * half, "character"))
    return Prose(head.rendered + cut + tail.rendered, head.source + cut + tail.source)


def weakest_steps(candidate: Candidate) -> Iterator[tuple[str, int, float, str]]:
    """Each scorer of the reply's steps, with the index, score and text of its lowest one."""
    for scorer, scores in candidate.step_scores.items():
        scored = [(score, index) for index, score in enumerate(scores) if score is not None]
        if scored:
            score, index = min(scored)
            yield scorer, index, score, _step(candidate, index)


def _step(candidate: Candidate, index: int) -> str:
    """A step's text, with the rest of any formula in which it starts or ends."""
    start = end = 0
    for step in candidate.steps[: index + 1]:
        start = candidate.text.find(step, end)
        end = start + len(step)
    if start >= 0:
        for first, last in unbroken_spans(candidate.text):
            if first < end and start < last:
                start, end = min(start, first), max(end, last)
        step = candidate.text[start:end]
    return step if len(step) <= _STEP_LENGTH else f"{step[:_STEP_LENGTH]}…"
