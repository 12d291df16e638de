"""`decide`: replies in, decision out, in memory."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from os import PathLike
from typing import Any, Unpack, overload

from credax.errors import CredaxError
from credax.inputs import Declarations, Question, read_records
from credax.plumbing.forks import refuse_after_fork
from credax.runs import chain
from credax.runs.arguments import BATCH_WITHOUT_MODELS, find_calibration, options_among
from credax.selection import Calibration, Decision, Options
from credax.selection.deciding import give_notices

Record = Mapping[str, Any] | Question
Replies = Mapping[str, Any] | Sequence[Any]
GivenCalibration = Calibration | str | PathLike[str] | None


@overload
def decide(
    question: str | Record,
    candidates: Replies | None = None,
    calibration: GivenCalibration = None,
    **options: Any,
) -> Decision: ...
@overload
def decide(
    question: Iterable[Record],
    candidates: None = None,
    calibration: GivenCalibration = None,
    **options: Any,
) -> list[Decision]: ...
def decide(  # type: ignore[misc]
    question: str | Record | Iterable[Record],
    candidates: Replies | None = None,
    calibration: GivenCalibration = None,
    *,
    choices: Sequence[str] | None = None,
    learn: bool = True,
    early_stop: bool = False,
    stop_margin: float | None = None,
    beta: float | None = None,
    min_confidence: float | None = None,
    max_width: float | None = None,
    method: str = "auto",
    prune: bool = False,
    semantics: str = "noisy-or",
    **declared: Unpack[Declarations],
) -> Decision | list[Decision]:
    """Pick an answer from a question's replies, or flag it. No file is written and no model loads.

    >>> replies = {"ada": "The answer is 14.", "bo": "The answer is 9.", "cy": "14"}
    >>> decide("3 bags of 4 apples, then 2 more?", replies).answer
    '14'

    Args:
        question: The question's text, or a dict as in an input file. A list of dicts or a
            DataFrame gives a list of the decisions that `run` would make.
        candidates: The replies, unless `question` has them: a dict from agent to text, a list of
            texts, or a list of dicts with `agent`, `text` and perhaps `answer` and `scores`.
        calibration: A calibration or its file; by default the bundled one.
        choices: The options of a multiple-choice question that is given as text.
        learn: Learn from the agents' agreement whom to trust, given ten questions or more.
        early_stop: Hear only the replies that it takes to settle the pick.
        stop_margin: The lead that settles it, as in `run`.
        beta: How many widths the confidence lies below the midpoint.
        min_confidence: Review picks that are less confident than this.
        max_width: Review picks with a wider interval than this.
        method: "auto", "exact" or "propagate".
        prune: Drop the edges that change little.
        semantics: "noisy-or" or "pairwise".
        **declared: What you know of the answers, as in `run`. With `fields`, even one question
            gives a list, of a decision for each field.

    Raises:
        CredaxError: For a faulty record. In a list, a question past a limit fails alone.
    """
    refuse_after_fork()
    options = options_among(locals())
    is_single = isinstance(question, str | Mapping | Question)
    if not is_single and (candidates is not None or choices is not None):
        raise CredaxError("in a list of questions, each one has its own `candidates` and `choices`")
    records = _record(question, candidates, choices) if is_single else question
    if not (questions := list(read_records(records, **declared))):
        return []
    if not any(each.candidates for each in questions):
        raise CredaxError("there are no replies to decide between: give them as `candidates`")

    decisions = _decide(questions, find_calibration(calibration), options, learn)
    if not is_single or declared.get("fields") or len(decisions) > 1:
        return decisions
    if decisions[0].status == "error" and decisions[0].errors:
        raise CredaxError(decisions[0].errors[0])
    return decisions[0]


def _record(question: Any, candidates: Replies | None, choices: Sequence[str] | None) -> Record:
    if isinstance(question, Question):
        question = question.to_json()
    record = {"question": question} if isinstance(question, str) else dict(question)
    given = {"candidates": candidates, "choices": choices}
    return record | {name: value for name, value in given.items() if value is not None}


def _decide(
    questions: Sequence[Question], calibration: Calibration, options: Options, learn: bool
) -> list[Decision]:
    calibration, stopping = chain.learnt(questions, calibration, options.stop_margin, learn)
    found: dict[str, Decision] = {}
    numbered, told = enumerate(questions), set[str]()
    while batch := list(islice(numbered, BATCH_WITHOUT_MODELS)):
        cases = []
        for index, question in batch:
            try:
                heard = chain.replay(question, stopping.at(index)) if stopping else None
                cases.append(chain.read_case(question, heard))
            except CredaxError as error:
                found[question.id] = Decision.failed(question.id, str(error))
        give_notices(cases, calibration, options, told)
        found |= chain.decisions(cases, calibration, options)
    return [found[question.id] for question in questions]
