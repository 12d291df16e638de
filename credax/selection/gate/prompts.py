"""What the gate says to a chooser, and how it reads the reply."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, product
from string import ascii_uppercase
from typing import NamedTuple

_LABEL = r"([A-Z]{1,2})"
# What may stand before and after a label, as in "**(B)** because".
_OPEN = r"[\s*_`\"'$:(\[{]*"
_CLOSE = r"(?=[ *_`\"'$]*(?:[)\]}.,:;!\n]|$)| because| since)"
# "The answer is", "My move:", "I choose" or "\boxed".
_VERDICT = r"(?i:\b(?:answer|choice|move)\b(?:\W+is)?|\b(?:choose|pick|select)\b|\\boxed)"
# "B." or "Option (B)".
_LEADING = re.compile(rf"{_OPEN}(?i:option\b)?{_OPEN}{_LABEL}{_CLOSE}")
_STATED = re.compile(_VERDICT + _LEADING.pattern)
_BRACKETED = re.compile(rf"\({_LABEL}\)")
_DECORATION = " \t\r\n*_`\"'$:.!(){}[]"


class Option(NamedTuple):
    """Something to choose, with bounds on its worth.

    `heuristic` ranks it without the graph, for that control. `detail` is shown under its name.
    A `label` stands in for the letter it would get; give one to all options or to none.
    """

    name: str
    lower: float
    upper: float
    heuristic: float = 0.0
    detail: str = ""
    label: str | None = None


class Belief(NamedTuple):
    """One line of a graph as a prompt shows it."""

    subject: str
    value: str


class Prompt(NamedTuple):
    """The text for the dilemma at `position`, with the labels and names of what it offers."""

    position: int
    text: str
    labels: tuple[str, ...]
    names: tuple[str, ...]


def write_prompt(
    position: int,
    situation: str,
    options: Sequence[Option],
    *,
    beliefs: Sequence[Belief] | None = None,
    advice: Sequence[int] = (),
    ranked: bool = False,
) -> Prompt:
    """With `beliefs`, even none, the options show their bounds. `advice` indexes `options`."""
    labels = [option.label or letter for option, letter in zip(options, _letters(), strict=False)]
    # What differs between conditions comes last, so that a scorer reads the rest once.
    parts = [situation]
    lines = ["Options, the most promising first:" if ranked else "Options:"]
    for label, option in zip(labels, options, strict=True):
        lines.append(f"({label}) {_one_line(option.name)}")
        lines += [f"    {_one_line(option.detail)}"] if option.detail else []
    parts.append("\n".join(lines))
    if beliefs is not None:
        lines = ["A belief graph says:", *(f"{subject}: {value}" for subject, value in beliefs)]
        worth = (
            f"({label}) {span(option.lower, option.upper)}"
            for label, option in zip(labels, options, strict=True)
        )
        parts.append("\n".join([*lines, f"Worth of the options: {', '.join(worth)}"]))
    if advice:
        listed = ", then ".join(f"({labels[index]})" for index in advice)
        parts.append(f"It recommends {listed}. You may choose another option.")
    parts.append("Which option is best? Reply with its letter in brackets.")
    text = "\n\n".join(filter(None, parts))
    return Prompt(position, text, tuple(labels), tuple(option.name for option in options))


def span(lower: float, upper: float) -> str:
    """An interval in two decimals, or one number where its ends print alike."""
    low, high = (f"{round(end, 2) + 0.0:.2f}" for end in (lower, upper))
    return low if low == high else f"{low} to {high}"


def read_reply(reply: str, prompt: Prompt) -> int | None:
    """The place among the offered options that `reply` names, by label or else by name."""
    reply = reply.rpartition("</think>")[2].strip()
    if "<think>" in reply:
        return None
    label = None
    if stated := _STATED.findall(reply):
        label = stated[-1]
    elif len(bracketed := set(_BRACKETED.findall(reply))) == 1:
        label = bracketed.pop()
    elif leading := _LEADING.match(reply):
        # A reply that walks through several options has chosen only if one stands alone.
        alone = reply.partition("\n")[0].strip(_DECORATION) == leading[1]
        label = leading[1] if alone or not bracketed else None
    if label is not None:
        return prompt.labels.index(label) if label in prompt.labels else None
    ending = _plain(re.split(_VERDICT, reply)[-1])
    for known in (prompt.names, prompt.labels):
        places = [at for at, name in enumerate(known) if _plain(name) == ending]
        if len(places) == 1:
            return places[0]
    return None


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_uppercase, repeat=length))


def _one_line(text: str) -> str:
    """A model's text must not be able to start a line that looks like another option."""
    return " ".join(text.split())


def _plain(text: str) -> str:
    return _one_line(text).strip(_DECORATION).casefold()
