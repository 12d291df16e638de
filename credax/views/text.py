"""Making users' and models' text fit, and putting a decision's codes into words."""

from collections.abc import Sequence
from os.path import commonprefix

from rich.cells import cell_len, set_cell_size

from credax.plumbing.printing import plain, showable
from credax.selection.calibration.parameters import Review, Trust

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
