"""What the agents are asked. A panel file's `[prompts]` table replaces any of the templates."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from string import ascii_uppercase
from typing import Any

from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Message

_PLACEHOLDER = re.compile(r"\{(question|choices|opening|answers|number|answer)\}")
# Per template: the placeholders it needs, and those it may have besides.
_PLACEHOLDERS: dict[str, tuple[set[str], set[str]]] = {
    "system": (set(), set()),
    "question": ({"question"}, set()),
    "multiple_choice": ({"question", "choices"}, set()),
    "debate": ({"answers"}, {"question", "choices", "opening"}),
    "answer": ({"answer"}, {"number"}),
    "verdict": ({"answer"}, {"question", "choices"}),
}


@dataclass(frozen=True)
class Prompts:
    """Templates with `{placeholders}`. Other braces, as in `\\boxed{}`, stay as they are."""

    system: str = ""
    question: str = (
        "{question}\n\nReason step by step, then end with a line of the form "
        '"The answer is X.", where X is your final answer.'
    )
    multiple_choice: str = (
        "{question}\n\n{choices}\n\nReason step by step, then end with a line of the form "
        '"The answer is (X).", where X is the letter of your choice.'
    )
    # It ends with the first turn again, which a server may drop from a chat that has grown long.
    debate: str = (
        "These are answers that agents gave to the same question:\n\n{answers}\n\n"
        "Check their reasoning and your own, then answer the question again.\n\n{opening}"
    )
    answer: str = "Agent {number}:\n{answer}"
    # The question comes first, so that the replies to it share their start.
    verdict: str = (
        "{question}\n\nA proposed answer:\n{answer}\n\n"
        "Is the proposed answer correct? Reply with Yes or No only."
    )

    @classmethod
    def replacing(cls, templates: Mapping[str, str]) -> "Prompts":
        """The defaults, with a user's `templates` in place of those they name."""
        for name, template in templates.items():
            if name not in _PLACEHOLDERS:
                known = ", ".join(field.name for field in fields(cls))
                raise CredaxError(f"there is no prompt named {name!r}; the prompts are {known}")
            needed, optional = _PLACEHOLDERS[name]
            found = set(_PLACEHOLDER.findall(template))
            if missing := needed - found:
                raise CredaxError(f"the prompt {name!r} needs the placeholder {{{min(missing)}}}")
            if foreign := found - needed - optional:
                raise CredaxError(f"the prompt {name!r} cannot use {{{min(foreign)}}}")
        return cls(**templates)

    def opening(self, question: Question) -> list[Message]:
        """The chat that every agent starts from."""
        system: list[Message] = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": self._first_turn(question)}]

    def rejoinder(self, question: Question, texts: Sequence[str]) -> str:
        """The turn that shows an agent the answers `texts` and asks again."""
        answers = "\n\n".join(
            _fill(self.answer, number=str(number), answer=text)
            for number, text in enumerate(texts, 1)
        )
        return _fill(
            self.debate, answers=answers, opening=self._first_turn(question), **_parts(question)
        )

    def history(self, question: Question, rounds: Sequence[Sequence[str]]) -> list[Message]:
        """What all candidates of a round are scored after: the prompt and the earlier `rounds`.

        It is one user turn, as no earlier answer is the scorer's own.
        """
        *system, prompt = self.opening(question)
        parts = [prompt["content"], *(self.rejoinder(question, texts) for texts in rounds)]
        return [*system, {"role": "user", "content": "\n\n".join(parts)}]

    def verdict_chat(self, question: Question, reply: str) -> list[Message]:
        """Asks whether `reply` is right. Without a placeholder, choices follow the question."""
        parts = _parts(question)
        if question.choices and "{choices}" not in self.verdict:
            parts["question"] += f"\n\n{parts['choices']}"
        return [{"role": "user", "content": _fill(self.verdict, answer=reply, **parts)}]

    def _first_turn(self, question: Question) -> str:
        name = "multiple_choice" if question.choices else "question"
        template = getattr(self, name)
        closing = _declared_closing(question)
        if closing is None or template != getattr(Prompts, name):
            return _fill(template, **_parts(question))
        # The default template's last paragraph would ask for an answer in another form.
        return _fill(template.rpartition("\n\n")[0], **_parts(question)) + closing


def _parts(question: Question) -> dict[str, str]:
    """The values of the placeholders. The classes and the fields go with the question."""
    options = zip(ascii_uppercase, question.choices or (), strict=False)
    choices = "\n".join(f"({letter}) {text}" for letter, text in options)
    paragraphs = [question.question]
    # Found classes are what other agents said, which a new agent must not be told.
    if question.classes and not question.classes_found:
        listed = "".join(f"\n- {name}" for name in question.classes)
        paragraphs.append(f"The possible answers are:{listed}")
    if question.answer_at:
        shape = json.dumps(_shape(question.fields or [question.answer_at]), ensure_ascii=False)
        paragraphs.append(f"Answer with a JSON object of this form: {shape}")
    return {"question": "\n\n".join(paragraphs), "choices": choices}


def _declared_closing(question: Question) -> str | None:
    """How a default prompt ends for a question with declared answers; None for any other."""
    if question.answer_at:
        return "\n\nReply with that JSON object alone."
    if question.answer_pattern:
        return ""  # no words describe a pattern, so the question has to ask for its form
    if question.kind != "set":
        return None
    items = "the letters of all right options" if question.choices else "all right answers"
    return (
        '\n\nReason step by step, then end with a line of the form "The answer is X.", '
        f"where X lists {items}, with commas between them."
    )


def _shape(paths: Sequence[str]) -> Any:
    """An example of the JSON that has a value at each dotted path. A number leads into a list."""
    rests: dict[str, list[str]] = {}
    for key, _, rest in (path.partition(".") for path in paths if path):
        rests.setdefault(key, []).append(rest)
    inner = {key: _shape(rest) for key, rest in rests.items()}
    if inner and all(key.removeprefix("-").isdecimal() for key in inner):
        return list(inner.values())
    return inner or "..."


def _fill(template: str, **values: str) -> str:
    # One pass, so that a placeholder inside a question or an answer stays text.
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)
