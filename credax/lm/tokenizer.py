"""Chats and texts as tokens. Only the chat template can write a control token."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from jinja2 import TemplateError

from credax.errors import CredaxError, notify
from credax.lm.checkpoint import Checkpoint
from credax.lm.records import Message
from credax.plumbing.text import well_formed

IMAGE = "<image>"
"""The token that holds an image's place in a chat."""

_DATE = datetime(2024, 7, 26)
_TEMPLATE_DEFAULTS = {
    # Left alone, Llama 3.2's template prints today's date, and Qwen3's has the model think.
    "date_string": _DATE.strftime("%d %b %Y"),
    "enable_thinking": False,
    "fixed_date": {f"%{code}": _DATE.strftime(f"%{code}") for code in "aAbBcdHIjmMpSxXyY"}
    | {"%-d": "26", "%e": "26", "%-m": "7", "%F": "2024-07-26"},
}
# Takes the place of transformers' clock, which SmolLM3's template reads. It has to be a macro,
# since a template's variables may hold only plain data.
_STOPPED_CLOCK = """\
{%- macro strftime_now(format) -%}
    {%- set date = namespace(text=format) -%}
    {%- for code, value in fixed_date.items() -%}
        {%- set date.text = date.text.replace(code, value) -%}
    {%- endfor -%}
    {{- date.text -}}
{%- endmacro -%}{{ "" }}"""
# DeepSeek-R1's template opens a thought whatever it is told.
_THOUGHT_START, _THOUGHT_END = "<think>", "</think>"
# Their tokenizer.json may split words by another pattern than the one they were trained with.
_MISTRAL_TYPES = ("mistral", "ministral", "mistral3")
# Stand-ins for control tokens in a message. No message holds surrogates by then.
_STAND_IN = re.compile("\ud800([0-9]+)\ud801")
# transformers loads its parts lazily, which fails if two threads do so at once.
_importing = threading.Lock()


class Tokenizer:
    """A checkpoint's tokenizer and chat template, with `template` as the template's variables."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        template: Mapping[str, Any] | None = None,
        reads_images: bool = False,
    ):
        with without_pytorch_notice():
            from transformers import AutoTokenizer

        options = {"trust_remote_code": False}
        if checkpoint.json("config.json").get("model_type") in _MISTRAL_TYPES:
            options["fix_mistral_regex"] = True
        try:
            self._backend = AutoTokenizer.from_pretrained(str(checkpoint.folder), **options)
        except Exception as error:  # `tokenizers` raises the bare class.
            cause = str(error).strip().partition("\n")[0]
            raise CredaxError(f"{checkpoint.model}: cannot load its tokenizer: {cause}") from None
        added = self._backend.added_tokens_decoder.values()
        if len(self._backend) <= len(added):
            raise CredaxError(f"{checkpoint.model} has no tokenizer.json; save its tokenizer there")
        self._checkpoint, self._reads_images = checkpoint, reads_images
        if reads_images and (own := checkpoint.json("chat_template.json").get("chat_template")):
            self._backend.chat_template = own
        if not self._backend.chat_template:
            notify(
                f"{checkpoint.model} has no chat template, so chats are written as plain text; "
                "an instruction-tuned checkpoint follows prompts better"
            )
        self._encode = partial(self._backend, add_special_tokens=False, verbose=False)
        self._variables = {**_TEMPLATE_DEFAULTS, **(template or {}), "add_generation_prompt": True}
        control = sorted((token.content for token in added if token.special), key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, control)) or "(?!)")

    def stop_ids(self, more: Sequence[str]) -> set[int]:
        """The tokens that end a reply. Each of three files may name some, and the user `more`."""
        stops, vocabulary = {self._backend.eos_token_id} - {None}, self._backend.get_vocab()
        for file in ("config.json", "generation_config.json"):
            named = self._checkpoint.json(file).get("eos_token_id")
            stops.update([named] if isinstance(named, int) else named or ())
        if unknown := [token for token in more if token not in vocabulary]:
            model = self._checkpoint.model
            raise CredaxError(f"stop token {unknown[0]!r} is not in the vocabulary of {model}")
        return stops | {vocabulary[token] for token in more}

    def prompt(
        self,
        messages: Sequence[Message],
        images: Sequence[Sequence[int]] = (),
        may_think: bool = False,
        **variables: Any,
    ) -> list[int]:
        """The chat up to where the assistant's next turn starts, with the tokens of its `images`.

        Unless the model `may_think`, a thought that the template opens is closed, so that what
        follows is read as the answer. `variables` overrule those of the template.
        """
        if not messages:
            raise CredaxError("the chat has no messages")
        quoted: list[str] = []

        def stand_in(control: re.Match[str]) -> str:
            quoted.append(control[0])
            return f"\ud800{len(quoted) - 1}\ud801"

        chat = [
            {**message, "content": self._control.sub(stand_in, well_formed(message["content"]))}
            for message in messages
        ]
        text = self._render(chat, len(images), self._variables | variables)
        if not may_think and text.rstrip().endswith(_THOUGHT_START):
            text += f"\n{_THOUGHT_END}\n\n"
        tokens: list[int] = []
        for i, part in enumerate(_STAND_IN.split(text)):
            tokens += self.text(quoted[int(part)])[0] if i % 2 else self.markup(part)
        return self._with_images(tokens, images) if images else tokens

    @staticmethod
    def ends_a_thought(text: str) -> bool:
        """Whether the text closes a thought that it did not open."""
        thought, end, _ = text.partition(_THOUGHT_END)
        return bool(end) and _THOUGHT_START not in thought

    def text(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The tokens of untrusted text, and the characters that each covers."""
        encoded = self._encode(
            well_formed(text), split_special_tokens=True, return_offsets_mapping=True
        )
        return encoded["input_ids"], encoded["offset_mapping"]

    def markup(self, text: str) -> list[int]:
        """The tokens of trusted text, in which control tokens count."""
        return self._encode(text, split_special_tokens=False)["input_ids"]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._backend.decode(
            list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _render(self, chat: Sequence[Message], images: int, variables: Mapping[str, Any]) -> str:
        if not self._backend.chat_template:
            turns = plain_chat(chat, variables["add_generation_prompt"])
            return (self._backend.bos_token or "") + turns
        template = self._backend.get_chat_template()
        try:
            return self._backend.apply_chat_template(
                _in_parts(chat, images) if self._reads_images else chat,
                chat_template=_STOPPED_CLOCK + template if "strftime_now" in template else template,
                tokenize=False,
                **variables,
            )
        except TemplateError as error:
            raise CredaxError(f"the model's chat template refuses this chat: {error}") from None

    def _with_images(self, tokens: list[int], images: Sequence[Sequence[int]]) -> list[int]:
        placeholder = self.markup(IMAGE)
        places = [at for at, token in enumerate(tokens) if [token] == placeholder]
        if len(places) != len(images):
            raise CredaxError(f"the model's chat template has no {IMAGE} token for each image")
        for place, image in zip(reversed(places), reversed(images), strict=True):
            tokens[place : place + 1] = image
        return tokens


def _in_parts(messages: Sequence[Message], images: int) -> list[dict[str, Any]]:
    """The chat as a vision model's template takes it, with the images in its first user turn."""
    chat: list[dict[str, Any]] = []
    for message in messages:
        parts = [{"type": "text", "text": message["content"]}]
        if message["role"] == "user":
            parts, images = [{"type": "image"}] * images + parts, 0
        chat.append({**message, "content": parts})
    return chat


@contextmanager
def without_pytorch_notice() -> Iterator[None]:
    """For importing transformers, which would say that PyTorch is missing. credax needs none."""

    def relevant(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()

    logger = logging.getLogger("transformers")
    logger.addFilter(relevant)
    try:
        with _importing:
            yield
    finally:
        logger.removeFilter(relevant)


def plain_chat(messages: Sequence[Message], add_generation_prompt: bool = True) -> str:
    """A chat for a model whose template is not known."""
    turns = "".join(f"{turn['role'].title()}: {turn['content']}\n\n" for turn in messages)
    return f"{turns}Assistant:\n" if add_generation_prompt else turns.strip()
