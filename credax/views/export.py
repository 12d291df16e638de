"""A run's decisions as one table, for a spreadsheet or a data frame."""

from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.answers import same_answer
from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.files import Output
from credax.plumbing.tables import SHEET_ROWS, SUFFIXES, table_chunks
from credax.runs.evaluation.polls import read_answers
from credax.runs.result import Run, as_run
from credax.selection import Decision

_COLUMNS = {
    "id": ("string", 16),
    "group": ("string", 12),
    "question": ("string", 50),
    "final": ("string", 14),
    "source": ("string", 10),
    "answer": ("string", 14),
    "option": ("string", 20),
    "lower": ("double", 9),
    "upper": ("double", 9),
    "confidence": ("double", 13),
    "review": ("bool", 10),
    "reasons": ("string", 18),
    "gold": ("string", 14),
    "correct": ("bool", 10),
    "votes": ("int64", 9),
    "used": ("int64", 8),
    "agent": ("string", 20),
    "reply": ("string", 80),
}

Record = dict[str, Any]


def write_decisions(
    run: Run | str | PathLike[str], out: str | PathLike[str], *, force: bool = False
) -> Path:
    """Write a row for each question: its final answer, the pick, its bounds and a reply.

    Args:
        run: What `credax.run` returned, or the path of a run folder.
        out: The file to write. Its ending, `.csv`, `.parquet` or `.xlsx`, sets the format.
        force: Replace `out` even if it is not an export, or was changed since it was written.

    Returns:
        The path of the file.
    """
    run, path = as_run(run, "an export"), Path(out).expanduser()
    if path.suffix.lower() not in SUFFIXES:
        raise CredaxError(f"cannot export to {path}: name a .csv, .parquet or .xlsx file")
    if path.suffix.lower() == ".xlsx" and len(run) >= SHEET_ROWS:
        raise CredaxError(f"a sheet cannot hold {len(run):,} questions: export .csv or .parquet")
    records = (_record(run, *pair) for pair in zip(run.questions, run.decisions, strict=True))
    Output("an export").write(path, table_chunks(path.suffix, _COLUMNS, records), force)
    return path


def _record(run: Run, question: Question, decision: Decision) -> Record:
    """A question without a pick has empty cells for its bounds, not zeros."""
    final = run.final(question.id)
    record: Record = {
        "id": question.id,
        "group": question.group,
        "question": question.question,
        "final": final.answer,
        "source": final.source,
        "review": final.source == "review",
        "reasons": "; ".join(decision.reasons) if final.source == "review" else None,
        "gold": question.gold,
        "correct": None if question.gold is None else question.is_right(decision.answer),
        "used": decision.used,
    }
    if decision.answer is None:
        return record

    backers = [question.candidates[place] for place in _backers(question, decision)]
    options = dict(zip(ascii_uppercase, question.choices or (), strict=False))
    return record | {
        "answer": decision.answer,
        "option": options.get(decision.answer),
        "lower": decision.lower,
        "upper": decision.upper,
        "confidence": decision.confidence,
        "votes": len(backers),
        "agent": backers[0].agent if backers else None,
        "reply": backers[0].text if backers else None,
    }


def _backers(question: Question, decision: Decision) -> list[int]:
    """Where the replies that were heard and give the pick stand among the question's."""
    for entry in decision.answers:
        if entry.answer == decision.answer and entry.candidates:
            return list(entry.candidates)
    # An older credax did not list them.
    return [
        place
        for place, answer in enumerate(read_answers(question, decision))
        if answer is not None and same_answer(answer, decision.answer or "", question.kind)
    ]
