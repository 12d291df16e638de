"""What the report's scripts know of each question.

The list's fields are plain JSON. Each question's page is compressed on its own and unpacked when
it is opened, so that a browser parses little to start with.

The scripts read no answers. What they say of a typed label, the run's own reader said here.
"""

import base64
import gzip
import json
import re
import shlex
import unicodedata
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.answers import AnswerForm
from credax.answers.readers import EMPTY_SET
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.plumbing.images import data_url, image_bytes
from credax.runs.chain import only
from credax.runs.result import Run
from credax.runs.review.sheets import read_label
from credax.runs.store.jsonl import digest
from credax.selection.explanation import Explanation
from credax.views.formulas import on_a_line
from credax.views.markup import render
from credax.views.prose import plain_text
from credax.views.question import preamble, ranked_answers, reason_in_brief, shorten

_CHECK = 200  # questions of the random order that a report offers
ENOUGH = 30  # random labels, with fewer of which a run counts as unchecked
_SHOWN = 20_000  # characters of each reply
_PREVIEW = 200  # characters of a question in the list
_PREAMBLE = 40  # characters, from which an opening that all questions share is left out there
_BUTTONS = 100  # answers that a click can label
_CLASSES_IN_A_LINE = 100  # of the download; more would make it huge
_NON_ANSWERS = (
    *("idk", "i don't know", "don't know", "dunno", "not sure", "unsure", "can't tell", "unknown"),
    *("n/a", "na", "nan", "null", "#n/a", "#ref!"),
    *(sign * count for sign in "!?.-" for count in range(1, 6)),
)

Entry = dict[str, Any]


def next_to_check(run: Run) -> list[str]:
    """The ids that come next in the run's random order and have no known answer."""
    return [id for id in run.sample.to_label()[:_CHECK] if id not in run.sample.golds]


class Entries:
    """The entries of the questions that a report holds, and then what they all share."""

    def __init__(self, run: Run, held: Collection[str]) -> None:
        self._run, self._held = run, held
        self.review = run.options.applied_to(run.calibration).review
        self._opening = preamble([q.question for q in run.questions if q.id in held], _PREAMBLE)
        # A question that the page lacks would be a gap, after which no label counts as random.
        check = takewhile(held.__contains__, next_to_check(run))
        self.turns = {id: turn for turn, id in enumerate(check)}
        self._forms: dict[tuple[AnswerForm, int], tuple[int, Entry]] = {}

    def __iter__(self) -> Iterator[Entry]:
        for explanation in self._run.explanations(self._held):
            question = self._run.question(explanation.decision.id)
            yield self._identity(question) | self._entry(question, explanation)

    def shared(self, checked: int) -> Entry:
        """Call it after the entries were read, as they refer to its `forms`."""
        path, here = self._run.path, Path.cwd()
        return {  # a page is passed on, so it names no folder outside the working one
            "folder": shlex.quote(str(path.relative_to(here))) if here in path.parents else "DIR",
            "checked": checked,
            "enough": ENOUGH,
            "emptySet": EMPTY_SET,
            "forms": [form for _, form in self._forms.values()],
            "others": [self._identity(q) for q in self._run.questions if q.id not in self._held],
        }

    def _identity(self, question: Question) -> Entry:
        """A browser keeps a label under `key`. The folder's label is `kept`: "" for can't tell."""
        labels = self._run.sample.labels
        return {
            "id": question.id,
            "key": digest([question.id, question.question, question.choices]),
            "kept": (labels[question.id] or "") if question.id in labels else None,
        }

    def _entry(self, question: Question, explanation: Explanation) -> Entry:
        decision, maths = explanation.decision, question.kind != "literal"
        readable = on_a_line if maths else str
        answers = [each.answer for each in ranked_answers(decision)[:_BUTTONS]]
        start = question.question.removeprefix(self._opening)[: 5 * _PREVIEW]  # LaTeX shrinks
        replies = [reply.text for reply in explanation.graph.readings or question.candidates]
        texts = [question.question, *(question.choices or ()), *replies]
        searched = [question.id, question.group or "", *decision.reasons]
        searched += [plain_text(text[:_SHOWN], maths) for text in texts]
        return {
            "preview": shorten(plain_text(start, maths), _PREVIEW),
            "pick": decision.answer,
            "gold": question.gold and shorten(readable(question.gold), _PREVIEW),
            "right": None if question.gold is None else question.is_right(decision.answer),
            "rightLabels": _labels_for(question, decision.answer, answers),
            "answers": [(answer, shorten(readable(answer), _PREVIEW)) for answer in answers],
            "confidence": decision.confidence,
            "review": decision.review,
            "failed": "error" in decision.codes,
            "reasons": ", ".join(map(reason_in_brief, decision.codes)),
            "turn": self.turns.get(question.id),
            "form": self._form(question),
            "text": unicodedata.normalize("NFC", " ".join(searched)),
            "packed": self._packed(question, explanation, answers),
        }

    def _packed(self, question: Question, explanation: Explanation, answers: list[str]) -> str:
        heard = only(question, explanation.decision.heard or None).candidates
        images = [_embedded(image) for image in question.images]
        label = self._run.sample.labels.get(question.id)
        record = replace(question, gold=None, aliases=(), images=())
        if question.classes_found or len(question.classes) > _CLASSES_IN_A_LINE:
            record = replace(record, classes=(), classes_found=False)
        shown = (question, explanation, label, heard, self.review, images, _SHOWN)
        parts = {
            "page": render("question.html", "question", *shown),
            "buttons": render("question.html", "buttons", question, answers),
            "record": record.to_json(),
        }
        return base64.b64encode(gzip.compress(json.dumps(parts).encode(), 6, mtime=0)).decode()

    def _form(self, question: Question) -> int:
        """Where the question's form stands in the shared list, which has its classes once."""
        options = len(question.choices or ())
        if (key := (question.form, options)) not in self._forms:
            form = {
                "names": list(ascii_uppercase[:options] or question.classes),
                "isClosed": bool(options or question.classes) and not question.classes_found,
                "isSet": question.kind == "set",
                "refused": [text for text in _NON_ANSWERS if _labelled(question, text) is None],
            }
            self._forms[key] = len(self._forms), form
        return self._forms[key][0]


def _labels_for(question: Question, pick: str | None, answers: Sequence[str]) -> list[str]:
    """Of the labels that a person is likely to give, those that make the pick right."""
    if pick is None or question.choices or question.classes:
        return [] if pick is None else [pick]
    with_unit = re.compile(rf"(?<![\w.,]){re.escape(pick)} [a-z]+")
    in_replies = {found for c in question.candidates for found in with_unit.findall(c.text)[-1:]}
    typed = (pick.lower(), pick.capitalize(), f"${pick}", f"{pick} dollars", f"{pick}%")
    likely = dict.fromkeys([*answers, *typed, *sorted(in_replies)])
    labelled = {text: _labelled(question, text) for text in likely if text != pick}
    return [pick, *(text for text, each in labelled.items() if each and each.is_right(pick))]


def _labelled(question: Question, text: str) -> Question | None:
    """The question as `credax label` would keep it with this label, unless it refuses that."""
    try:
        with warnings.catch_warnings(action="ignore", category=CredaxWarning):
            gold, aliases = read_label(question, text)
    except CredaxError:
        return None
    return replace(question, gold=gold, aliases=aliases)


def _embedded(image: str) -> tuple[str | None, str]:
    """An image as a data URL, or else the reason why the page lacks it."""
    if image.startswith("data:image/"):
        return image, ""
    if image.startswith(("http://", "https://")):
        return None, f"the page is offline, and omits {image}"
    try:
        data = image_bytes(image)
    except CredaxError as error:
        return None, str(error)
    return data_url(data), ""
