"""Joining answers recorded one to a row, usually one file per model, by their question.

Rows belong together if their question and options read the same, since tools number questions
differently. Where a file asks the same thing under two ids, those stay apart. Options may come in
any order: that of a question's first row is kept, and the other rows' letters are changed to fit.
"""

import hashlib
import json
import pickle
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from string import ascii_uppercase
from typing import NamedTuple

from credax.answers import same_answer
from credax.claims import candidate_answers
from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError, notify
from credax.inputs.logs import harness
from credax.inputs.question import Question
from credax.inputs.rows import Notices, Origin, Row, excerpt, temporary_database

_SCHEMA = """
CREATE TABLE ids (id PRIMARY KEY, place) WITHOUT ROWID;
CREATE TABLE questions (number INTEGER PRIMARY KEY, digest);
CREATE INDEX by_digest ON questions (digest);
CREATE TABLE parts (question INTEGER, file INTEGER, id, turn, place, part);
CREATE INDEX by_question ON parts (question, file);
CREATE INDEX by_id ON parts (file, id);
"""
# The index is named because `by_id` would scan a whole file for each question.
_MATCH = """
SELECT number FROM questions
WHERE digest = :digest AND NOT EXISTS (
    SELECT 1 FROM parts INDEXED BY by_question
    WHERE question = number AND file = :file AND id != :id
)
ORDER BY EXISTS (
    SELECT 1 FROM parts INDEXED BY by_question WHERE question = number AND id = :id
) DESC, number
LIMIT 1
"""
_EARLIER = "SELECT place FROM parts WHERE file = ? AND id = ? AND turn = ?"
_IN_ORDER = "SELECT question, part FROM parts ORDER BY question, rowid"

# A letter that can only be an option's. "Compound (A)" and "A cat" are left alone.
_LETTER = re.compile(
    r"""
    (?: \b(?i:answer|option|choice) (?:\ is)? [ \t:*$("]{1,6}     # option B, "Answer: **(B)**"
      | \\boxed\{ (?:\\text(?:bf)?\{)? \(?                        # \boxed{B}
      | \A \s{0,4} \(? (?=.[.)]{0,2}\s*\Z)                        # B
    )
    (?P<letter>[A-Z]) (?![\w'’]) (?!(?<=[AI])\ (?!is\b)[a-z])
    """,
    re.VERBOSE,
)


class Entry(NamedTuple):
    """What a `row` says. Where it gives no id or agent, that name is "".

    `sample` is None for a whole question, and set for one agent's part of a question.
    """

    row: Row
    question: Question
    sample: str | None
    split: str | None = None


class _Part(NamedTuple):
    """What waits of an `Entry`. Files are numbered in the order in which they came."""

    question: Question
    sample: str
    file: int
    place: str


def assembled(entries: Iterable[Entry], spills: bool = True) -> Iterator[Question]:
    """The questions, each with an id of its own and all its replies. Joined ones come last."""
    with temporary_database(_SCHEMA, spills) as database:
        assembly = _Assembly(database)
        for row, question, sample, _ in entries:
            if sample is None:
                yield assembly.with_id(question, row.place, row.origin)
            else:
                assembly.add(question, sample, row)
        yield from assembly.questions()


class _Assembly:
    """Keeps ids and parts in a database, so that files may list any number in any order."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._files: dict[Origin, int] = {}
        self._counts: Counter[str] = Counter()
        self._notices = Notices()

    def with_id(self, question: Question, place: str, origin: Origin) -> Question:
        """The question with an id that no earlier one has. One without is numbered in its file."""
        name = question.id or f"{origin.stem}-{self._counts[origin.stem]}"
        self._counts[origin.stem] += 1
        key = name.encode(errors="backslashreplace")
        if not self._run("INSERT OR IGNORE INTO ids VALUES (?, ?)", (key, place)).rowcount:
            (first,) = self._run("SELECT place FROM ids WHERE id = ?", (key,)).fetchone()
            raise CredaxError(f"{place}: duplicate id {excerpt(name)}, first at {first}")
        return question if question.id else replace(question, id=name)

    def add(self, question: Question, sample: str, row: Row) -> None:
        """Keep one agent's part of a question. `row` is where it was found."""
        file = self._files.setdefault(row.origin, len(self._files))
        turn = json.dumps([sample, *((c.agent, c.round) for c in question.candidates[:1])])
        if earlier := question.id and self._run(_EARLIER, (file, question.id, turn)).fetchone():
            raise CredaxError(
                f"{row.place}: duplicate id {excerpt(question.id)} for one agent, first at "
                f"{earlier[0]}. If these are several samples, number them in a 'sample' column"
            )
        key = {"digest": _digest(question), "file": file, "id": question.id}
        if match := self._run(_MATCH, key).fetchone():
            number = match[0]
        else:
            number = self._run("INSERT INTO questions VALUES (NULL, :digest)", key).lastrowid
        part = pickle.dumps(_Part(question, sample, file, row.place))
        values = (number, file, question.id, turn, row.place, part)
        self._run("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)", values)

    def questions(self) -> Iterator[Question]:
        """Each joined question, and then any notices about them all."""
        files = list(self._files)
        names = _agent_names(files)
        answered: Counter[str] = Counter()
        total = doubled = 0
        for _, rows in groupby(self._run(_IN_ORDER), key=lambda row: row[0]):
            parts = [pickle.loads(part) for _, part in rows]
            question = self._joined(parts, names)
            turns = {(c.agent, c.round) for c in question.candidates}
            turns_by_file = {
                (part.file, c.agent, c.round) for part in parts for c in part.question.candidates
            }
            doubled += len(turns_by_file) > len(turns)
            answered.update({agent for agent, _ in turns})
            total += 1
            yield self.with_id(question, parts[0].place, files[parts[0].file])
        if gaps := [f"{agent} {n:,}" for agent, n in sorted(answered.items()) if n < total]:
            notify(
                f"of {total:,} joined questions, some agents answered fewer: {', '.join(gaps)}. "
                "Rows are joined where their question and options read the same"
            )
        if doubled:
            notify(
                f"one agent answers in several files on {doubled:,} questions, and these count as "
                "its samples. If they are different models, give each its own name or folder"
            )

    def _joined(self, parts: list[_Part], names: list[str]) -> Question:
        """The first row's question, with all replies, and any gold or kind that others add."""
        first, gold_place = parts[0].question, parts[0].place
        gold, kind = first.gold, first.kind
        aliases, candidates = list[str](), list[Candidate]()
        # Rows without an id may be an agent's samples, or one row that was saved again.
        copies = Counter((part.file, part.sample, part.question.candidates) for part in parts)
        for question, sample, file, place in parts:
            if question.candidates and (count := copies[file, sample, question.candidates]) > 1:
                self._notices.give(
                    "copies",
                    f"{place}: this row stands {count} times, and each duplicate counts as a "
                    "sample of its agent. Remove them, or number them in a 'sample' column",
                )
            if first.choices and question.choices != first.choices:
                self._notices.give(
                    "order",
                    f"{place} has its options in another order than an earlier row. In such rows, "
                    "the letters of the gold and of the replies are changed to fit that order",
                )
                question = _reordered(question, first.choices)
            if gold is None:
                gold, gold_place = question.gold, place
            elif question.gold and gold in question.aliases:  # a list in another order
                aliases.append(question.gold)
            elif not _has_gold(question, gold):
                raise CredaxError(
                    f"{place}: the gold is {excerpt(question.gold)}, "
                    f"but {excerpt(gold)} for the same question at {gold_place}"
                )
            kind = question.kind if kind == "auto" else kind
            aliases += question.aliases
            candidates += [replace(c, agent=c.agent or names[file]) for c in question.candidates]
        distinct = tuple(dict.fromkeys(alias for alias in aliases if alias != gold))
        return replace(first, gold=gold, kind=kind, aliases=distinct, candidates=tuple(candidates))


def _digest(question: Question) -> bytes:
    """Equal for questions that differ only in their spacing and in the order of their options."""
    wording = [question.question.split(), sorted(question.choices or ()), question.images]
    return hashlib.blake2b(json.dumps(wording).encode(), digest_size=16).digest()


def _has_gold(question: Question, gold: str) -> bool:
    """Whether the question's gold, if any, is `gold`. Two options may have one text."""
    if question.gold is None or question.gold == gold:
        return True
    texts = dict(zip(ascii_uppercase, question.choices or (), strict=False))
    if question.gold in texts and gold in texts:
        return texts[question.gold] == texts[gold]
    return same_answer(question.gold, gold, question.kind)


def _agent_names(files: list[Origin]) -> list[str]:
    """For rows that name no agent: their file's name, or its folder's where that tells more."""
    stems = Counter(file.file_stem for file in files if file.path)
    return [
        file.folder.absolute().name
        if harness.task_of(file.path) or stems[file.file_stem] > 1
        else file.file_stem
        for file in files
    ]


def _reordered(question: Question, choices: Sequence[str]) -> Question:
    """The question with its options in the order of `choices`, and every letter changed to fit."""
    own = question.choices or ()
    letters = dict(zip(_letters_by_text(own), _letters_by_text(choices), strict=True))

    def moved(answer: str) -> str:
        """One letter, or a set of them such as "A, C"."""
        return ", ".join(sorted(letters.get(each, each) for each in answer.split(", ")))

    def reletter(text: str) -> str:
        return _LETTER.sub(lambda found: found[0][:-1] + moved(found[1]), text)

    def relettered(candidate: Candidate) -> Candidate:
        """The reply as if it had seen `choices`. If its text would mislead, it gets an `answer`."""
        steps = tuple(map(reletter, candidate.steps))
        changed = replace(candidate, text=reletter(candidate.text), steps=steps)
        with suppress(CredaxError):  # a reply past the limits fails its own question, later
            given = candidate_answers(own, [candidate], question.form)[0].answer
            meant = given and moved(given)
            now = candidate_answers(choices, [changed], question.form)[0].answer
            if candidate.answer is not NOT_GIVEN or now != meant:
                return replace(changed, answer=meant)
        return changed

    return replace(
        question,
        choices=tuple(choices),
        gold=question.gold and moved(question.gold),
        aliases=tuple(map(moved, question.aliases)),
        candidates=tuple(map(relettered, question.candidates)),
    )


def as_if_shown_in_order(question: Question, shown: Sequence[int]) -> Question:
    """For replies that saw the options at the positions `shown`, while the gold did not."""
    choices = question.choices or ()
    if list(shown) == sorted(shown) or len(shown) != len(choices):
        return question
    seen = replace(question, choices=tuple(choices[position] for position in shown))
    return replace(question, candidates=_reordered(seen, choices).candidates)


def _letters_by_text(choices: Sequence[str]) -> list[str]:
    return [letter for _, letter in sorted(zip(choices, ascii_uppercase, strict=False))]
