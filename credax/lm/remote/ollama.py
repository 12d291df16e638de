"""Chats in the form of Ollama's own API. Under /v1 it cuts a long prompt, and lets models think."""

import re
from collections.abc import Mapping
from typing import Any

from credax.errors import CredaxError

VERSION, CHAT = "../api/version", "../api/chat"
# Earlier versions may lack `truncate` or `logprobs`. A build from source calls itself 0.0.
_OLDEST = (0, 13)

_SAME_OPTIONS = "temperature top_p top_k min_p seed presence_penalty frequency_penalty stop"
_OPTIONS = {name: name for name in _SAME_OPTIONS.split()} | {
    "repetition_penalty": "repeat_penalty",
    "max_tokens": "num_predict",
    "max_completion_tokens": "num_predict",
}


def is_recent(version: str) -> bool:
    """Whether this text, from the path `VERSION`, is that of an Ollama with all that is needed."""
    found = re.match(r'\s*\{\s*"version":\s*"(\d+)\.(\d+)', version)
    return found is not None and not (0, 0) < (int(found[1]), int(found[2])) < _OLDEST


def request(body: Mapping[str, Any]) -> dict[str, Any]:
    """From OpenAI's form. Ollama's own fields, such as `options` and `think`, are kept."""
    options = {_OPTIONS[name]: value for name, value in body.items() if name in _OPTIONS}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    try:
        wanted = body.get("response_format", {})
        schema = wanted.get("json_schema", {}).get("schema")
        effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
        thinks = body.get("chat_template_kwargs", {}).get("enable_thinking", False)
        options.update(body.get("options", {}).items())
    except AttributeError as error:
        raise CredaxError(f"Ollama needs a table in `extra` in place of {error.obj!r}") from None
    return {
        **{"stream": False, "truncate": False, "shift": False},
        "think": effort if effort and effort != "none" else thinks,
        "format": schema or ("json" if wanted.get("type") == "json_object" else None),
        **{name: value for name, value in body.items() if name not in _OPTIONS},
        "messages": [_message(message) for message in body["messages"]],
        "options": options,
    }


def reply(sent: Any) -> dict[str, Any]:
    """Into OpenAI's form."""
    choice = {
        "message": {**sent["message"], "reasoning": sent["message"].get("thinking")},
        "finish_reason": sent.get("done_reason") if sent.get("done", True) else "abort",
        "logprobs": sent.get("logprobs") and {"content": sent["logprobs"]},
    }
    counts = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}
    return {"choices": [choice], "usage": {name: sent.get(own) for name, own in counts.items()}}


def _message(message: Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(message["content"], str):
        return message
    *images, text = message["content"]
    encoded = [image["image_url"]["url"].rpartition(";base64,")[2] for image in images]
    return {**message, "content": text["text"], "images": encoded}
