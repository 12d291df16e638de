"""Chats and texts as tokens. Only the chat template can write a control token."""

import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import TemplateError

from credax._text import well_formed
from credax.errors import CredaxError, CredaxWarning
from credax.lm.checkpoint import Checkpoint
from credax.lm.records import Message

# Llama 3.2's template would print today's date, and Qwen3's would open a reasoning block.
_TEMPLATE_DEFAULTS = {"date_string": "26 Jul 2024", "enable_thinking": False}
# Stand-ins for control tokens in a message. No message holds surrogates by then.
_STAND_IN = re.compile("\ud800([0-9]+)\ud801")


class Tokenizer:
    """A checkpoint's tokenizer and chat template, with `template` as the template's variables."""

    def __init__(self, checkpoint: Checkpoint, template: Mapping[str, Any] | None = None):
        loader = _auto_tokenizer()
        try:
            self._backend = loader.from_pretrained(str(checkpoint.folder), trust_remote_code=False)
        except Exception as error:  # `tokenizers` raises the bare class.
            cause = str(error).strip().partition("\n")[0]
            raise CredaxError(f"{checkpoint.model}: cannot load its tokenizer: {cause}") from None
        added = self._backend.added_tokens_decoder.values()
        if len(self._backend) <= len(added):
            raise CredaxError(f"{checkpoint.model} has no tokenizer.json; save its tokenizer there")
        if not self._backend.chat_template:
            warnings.warn(
                f"{checkpoint.model} has no chat template, so chats are written as plain text; "
                "an instruction-tuned checkpoint follows prompts better",
                CredaxWarning,
                stacklevel=2,
            )
        self._variables = {**_TEMPLATE_DEFAULTS, **(template or {})}
        control = sorted((token.content for token in added if token.special), key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, control)) or "(?!)")

    @property
    def stop_ids(self) -> set[int]:
        return {self._backend.eos_token_id} - {None}

    def token_id(self, token: str) -> int | None:
        return self._backend.get_vocab().get(token)

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """The chat up to where the assistant's next turn starts."""
        quoted: list[str] = []

        def stand_in(match: re.Match[str]) -> str:
            quoted.append(match[0])
            return f"\ud800{len(quoted) - 1}\ud801"

        safe = [
            {**message, "content": self._control.sub(stand_in, well_formed(message["content"]))}
            for message in messages
        ]
        tokens: list[int] = []
        for i, part in enumerate(_STAND_IN.split(self._render(safe))):
            if i % 2:
                tokens += self.text(quoted[int(part)])[0]
            else:
                tokens += self._encode(part, split_special_tokens=False)["input_ids"]
        return tokens

    def text(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """The tokens of untrusted text, and the characters that each covers."""
        encoded = self._encode(
            well_formed(text), split_special_tokens=True, return_offsets_mapping=True
        )
        return encoded["input_ids"], encoded["offset_mapping"]

    def decode(self, tokens: Sequence[int]) -> str:
        return self._backend.decode(
            list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _encode(self, text: str, **options: bool) -> Any:
        return self._backend(text, add_special_tokens=False, verbose=False, **options)

    def _render(self, messages: Sequence[Message]) -> str:
        if not messages:
            raise CredaxError("the chat has no messages")
        if not self._backend.chat_template:
            return (self._backend.bos_token or "") + plain_chat(messages)
        try:
            return self._backend.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **self._variables
            )
        except TemplateError as error:
            raise CredaxError(f"the model's chat template refuses this chat: {error}") from None


def _auto_tokenizer() -> Any:
    """Imported without the notice that PyTorch is missing: credax does not need it."""

    def relevant(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()

    logger = logging.getLogger("transformers")
    logger.addFilter(relevant)
    try:
        from transformers import AutoTokenizer
    finally:
        logger.removeFilter(relevant)
    return AutoTokenizer


def plain_chat(messages: Sequence[Message]) -> str:
    """A chat for a model whose template is not known."""
    turns = "".join(f"{turn['role'].title()}: {turn['content']}\n\n" for turn in messages)
    return f"{turns}Assistant:\n"
