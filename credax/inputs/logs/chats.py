"""The text and images of chat messages, as OpenAI's API and inspect_ai write them."""

from typing import Any

from credax.plumbing.images import IMAGE_URLS

_TEXT_PARTS = ("text", "input_text", "output_text")


def content_text(content: Any) -> str:
    """A message's text, without the parts that hold thinking, tool calls or media."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part["text"] for part in content if part.get("type") in _TEXT_PARTS)


def asked(prompt: Any) -> tuple[str, list[str]]:
    """The text and the images of a prompt, which is a text or a chat. The user's last turn asks."""
    if isinstance(prompt, str):
        return prompt, []
    content = [message["content"] for message in prompt if message.get("role") == "user"][-1]
    if isinstance(content, str):
        return content, []
    images = (part.get("image") or part.get("image_url") for part in content)
    sources = [image if isinstance(image, str) else image["url"] for image in images if image]
    return content_text(content), sources


def urls_among(images: list[str]) -> list[str]:
    """Without the paths on another machine, and the marks of images that were not logged."""
    return [image for image in images if image.startswith(IMAGE_URLS)]
