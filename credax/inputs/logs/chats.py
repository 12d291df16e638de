"""The text and images of chat messages, as OpenAI's API and inspect_ai write them."""

from collections.abc import Callable, Mapping
from typing import Any

from credax.inputs.rows import CutOff
from credax.plumbing.images import IMAGE_URLS

_TEXT_PARTS = ("text", "input_text", "output_text")
_TOKEN_LIMITS = ("length", "model_length", "max_tokens", "max_output_tokens")

Resolve = Callable[[str], str]
"""From what a log has in the place of a text or an image to the thing itself."""


def content_text(content: Any, resolve: Resolve = str) -> str:
    """A message's text, without the parts that hold thinking, tool calls or media."""
    if content is None or isinstance(content, str):
        return resolve(content or "")
    return "\n".join(resolve(part["text"]) for part in content if part.get("type") in _TEXT_PARTS)


def as_reply(text: str, stop_reason: str | None) -> str:
    """The text, marked if the model stopped because it had no tokens left."""
    return CutOff(text) if stop_reason in _TOKEN_LIMITS else text


def as_chat(prompt: Any) -> list[Mapping[str, Any]]:
    """The messages of a prompt, which is a text or a chat."""
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def asked(chat: list[Mapping[str, Any]], resolve: Resolve = str) -> dict[str, Any]:
    """A chat as a question and its images. In a dialogue, each turn is named by its role."""
    turns = [(each.get("role"), content_text(each.get("content"), resolve)) for each in chat]
    is_dialogue = any(role == "assistant" for role, _ in turns)
    texts = [f"{role}: {text}" if is_dialogue else text for role, text in turns if text]
    parts = (
        part for each in chat if isinstance(each.get("content"), list) for part in each["content"]
    )
    images = filter(None, (part.get("image") or part.get("image_url") for part in parts))
    sources = (resolve(image if isinstance(image, str) else image["url"]) for image in images)
    # Any other source is a path on another machine, or marks an image that was not logged.
    urls = [source for source in sources if source.startswith(IMAGE_URLS)]
    return {"question": "\n\n".join(texts), "images": urls}
