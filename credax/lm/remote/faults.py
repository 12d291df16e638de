"""What a server's error means: ask again, slow down, give the call up, or stop the run."""

import json
import math
import re
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from credax.errors import CredaxError
from credax.lm.records import Failure
from credax.lm.remote.connection import MAX_REPLY_BYTES, Address, EndlessReply

LONGEST_QUOTE = 400
# How llama.cpp, `transformers serve`, Ollama, vLLM and SGLang say that their context is too short.
_SHORT_CONTEXT = (
    "exceed_context_size_error",
    "--max-model-len",
    "input length exceeds the context",
    "maximum context length",
    "longer than the model's context length",
)
# Gemini gives its pause in the body: "retryDelay": "59s".
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([0-9.]+)s"')
# Seconds to pause for a rate limit that names no time.
_USUAL_PAUSE = 1.0


@dataclass(eq=False)
class Fault(Exception):
    """Why a request has no result. The fields are those of its `failure`."""

    reason: str
    transient: bool = True
    stubborn: bool = False

    @property
    def failure(self) -> Failure:
        return Failure(self.reason, self.transient, self.stubborn)


class Refusal(Fault):
    """The server turned the request down, and would do so again right now."""


class Unreachable(Fault):
    """No connection came about."""


@dataclass(eq=False)
class Busy(Fault):
    """The server wants no request for `pause` seconds."""

    pause: float = _USUAL_PAUSE


def connection_fault(error: BaseException, address: Address) -> Exception:
    """For a request that got no whole response. If no try will mend that, it is no `Fault`."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return CredaxError(
            f"the certificate of {address} is not trusted: {cause.verify_message}. If your own "
            "authority signed it, name that authority's certificate in SSL_CERT_FILE"
        )
    if isinstance(error, EndlessReply):
        reason = f"the reply of {address} passes the limit of {MAX_REPLY_BYTES >> 20} MB"
        return Refusal(reason, stubborn=True)
    if isinstance(error, httpx2.ProxyError):
        return Unreachable(f"cannot connect to {address}, which says {error}")
    if isinstance(error, httpx2.ConnectError):
        detail = f" by https: {cause.reason}" if isinstance(cause, ssl.SSLError) else ""
        return Unreachable(f"cannot connect to {address}{detail}")
    return Fault(f"the connection to {address} broke")


def check_response(response: httpx2.Response, text: str, address: Address, is_chat: bool) -> None:
    """Raise the error that a response reports, by its status or inside a 200."""
    status, error = response.status_code, _error(text, response.is_success)
    if response.is_success and not error:
        return
    words = address.without_key(_words(error) or text)
    said = f"{address} answered {status}: {words[:LONGEST_QUOTE].strip().rstrip('.')}"
    if status == 401:
        where = address.api_key_env or "an environment variable, and name it with api_key_env"
        raise CredaxError(f"{said}. Put a valid key in {where}")
    if status == 407:
        raise CredaxError(f"{said}. Give the proxy its login, or list the server in NO_PROXY")
    # Many servers have no /completions, which only rules out scoring.
    if status in (404, 405) and is_chat:
        raise CredaxError(f"{said}. Check the model, and that the url ends in /v1")
    if any(sign in text for sign in _SHORT_CONTEXT):
        advice = "If the server is yours, restart it with a longer context, and resume"
        raise Refusal(f"{said}. {advice}", stubborn=True)

    code = _code(error) if response.is_success else status
    pause = _pause(response.headers, text)
    # OpenAI answers 429 for an empty account too. OpenRouter's 402 with a pause is a rate limit.
    if "insufficient_quota" in text or (code == 402 and not pause):
        raise Refusal(said, transient=is_chat, stubborn=True)
    if code not in (402, 408, 409, 429) and (code < 500 or code == 501):
        raise Refusal(said, transient=status == 403 and is_chat, stubborn=True)
    if pause or code == 429:
        raise Busy(said, stubborn=response.is_success, pause=pause or _USUAL_PAUSE)
    raise Fault(said, stubborn=response.is_success)


def _error(text: str, is_success: bool) -> Any:
    """The part of a body that describes an error. Gemini's is in a list, OpenRouter's may be in
    a choice, and some servers send nothing around it."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(text)
        body = body[0] if isinstance(body, list) else body
        if not is_success or body.get("object") == "error":
            return body.get("error") or body
        return body.get("error") or body["choices"][0].get("error")
    return None


def _words(error: Any) -> str:
    """An error's message, with what a gateway quotes from the provider behind it."""
    if not isinstance(error, dict):
        return str(error or "")
    parts = [error.get("detail") or error.get("message"), error.get("metadata")]
    return " ".join(str(part) for part in parts if part)


def _code(error: Any) -> int:
    """The status that an error inside a 200 stands for. Without one, the fault may pass."""
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch("[45][0-9][0-9]", code) else 500


def _pause(headers: httpx2.Headers, text: str) -> float | None:
    """The seconds that a response asks for, in the first of their forms that it has."""

    def until_date() -> float:
        # By the server's clock, which may differ from ours.
        now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else None
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - (now or time.time())

    for read in (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        until_date,
        lambda: float(_RETRY_DELAY.findall(text)[0]),
    ):
        with suppress(ValueError, LookupError):
            if 0 < (seconds := read()) < math.inf:
                return seconds
    return None
