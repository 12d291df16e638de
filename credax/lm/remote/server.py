"""One request to an OpenAI-compatible server: its headers, its time limit and its retries."""

import asyncio
import json
import os
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import tenacity

from credax.errors import CredaxError
from credax.lm.records import Failure

Result = TypeVar("Result")

CHAT, COMPLETIONS = "/chat/completions", "/completions"

_BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=8) + tenacity.wait_random(0, 0.25)
# Seconds of Retry-After that are waited out even under a shorter `timeout`.
_PATIENCE = 120.0
# Seconds after which a pause looks whether its batch was halted.
_GLANCE = 0.1
_LONGEST_QUOTE = 400
# How llama.cpp and `transformers serve` say that they were started with too short a context.
_SHORT_CONTEXT = ("exceed_context_size_error", "--max-model-len")


@dataclass(frozen=True)
class Refusal(Failure):
    """The server turned the request down, and would do so again right now."""


@dataclass(frozen=True)
class _Busy(Failure):
    """The server asked for `pause` seconds before the next try."""

    pause: float | None = None


@dataclass(frozen=True)
class _Unreachable(Failure):
    """No connection came about."""


@dataclass(eq=False)
class Server:
    """An address, and the settings of a panel file that say how to call it."""

    url: str
    api_key_env: str | None
    timeout: float
    retries: int
    reached: bool = False

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            httpx2.URL(self.url)
        except (ValueError, httpx2.InvalidURL):
            valid = False
        if not valid:
            raise CredaxError("url must look like http://localhost:8000/v1")
        if parts.username or parts.password or parts.query:
            raise CredaxError("url must hold no login or query; name the key with api_key_env")
        if self.api_key_env and not self.api_key_env.isidentifier():
            raise CredaxError("api_key_env takes the name of an environment variable, not the key")
        # OpenAI's key goes to no other host unless the panel file says so.
        if self.api_key_env is None and parts.hostname == "api.openai.com":
            self.api_key_env = "OPENAI_API_KEY"

    @property
    def is_openai(self) -> bool:
        return f".{urlsplit(self.url).hostname}".endswith(".api.openai.com")

    def client(self) -> httpx2.AsyncClient:
        """A pool of connections, for one event loop."""
        headers = httpx2.Headers({"Content-Type": "application/json", "User-Agent": "credax"})
        headers["Authorization"] = f"Bearer {self._key()}"
        gateway = urlsplit(os.environ.get("OPENAI_BASE_URL", "")).netloc
        serves_openai = self.is_openai or urlsplit(self.url).netloc == gateway
        if serves_openai and self.api_key_env == "OPENAI_API_KEY":
            headers.update(_openai_headers())
        return httpx2.AsyncClient(
            base_url=self.url,
            headers=headers,
            verify=_certificates(),
            follow_redirects=True,
            # Its own limits are for each read, which a trickle of bytes never reaches.
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        )

    async def post(
        self,
        client: httpx2.AsyncClient,
        path: str,
        body: Mapping[str, Any],
        read: Callable[[Any], Result | Failure],
        halt: threading.Event,
        retries: int,
    ) -> Result | Failure:
        """What `read` makes of the reply's JSON. After a passing fault it is asked for again.

        Raises:
            CredaxError: For a fault that plainly fails every request, such as a refused key.
        """

        async def sleep(seconds: float) -> None:
            end = time.monotonic() + seconds
            while not halt.is_set() and (left := end - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _GLANCE))
            if halt.is_set():
                raise self.not_sent()

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_result(_may_pass),
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=_pause,
            sleep=sleep,
            retry_error_callback=_last_result,
        )
        result: Result | Failure = await retrying(self._try, client, path, body, read)
        if isinstance(result, _Unreachable) and not self.reached:
            raise CredaxError(f"{result.reason}; start the server, or mend the url")
        return result

    def not_sent(self) -> CredaxError:
        """The error for a request that is held back, as its batch has been stopped."""
        return CredaxError(f"the calls to {self.url} were stopped")

    async def _try(
        self,
        client: httpx2.AsyncClient,
        path: str,
        body: Mapping[str, Any],
        read: Callable[[Any], Result | Failure],
    ) -> Result | Failure:
        tries = self._tries
        try:
            async with asyncio.timeout(self.timeout):
                response = await client.post(path, content=json.dumps(body, default=str))
        except TimeoutError:
            return Failure(f"{self.url} timed out after {self.timeout:g} s {tries}", transient=True)
        except httpx2.ConnectError:
            return _Unreachable(f"cannot connect to {self.url} {tries}", transient=True)
        except (httpx2.RequestError, OSError):
            return Failure(f"the connection to {self.url} broke {tries}", transient=True)
        self.reached = True
        if not response.is_success:
            return self._explain(response, path)
        try:
            return read(response.json())
        except CredaxError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):
            return Failure(f"{self.url} sent a cut-off or malformed reply", transient=True)

    def _explain(self, response: httpx2.Response, path: str) -> Failure:
        status, message = response.status_code, _message(response)
        if self.api_key_env:
            # Some servers quote the key that they refuse.
            message = message.replace(self._key(), "[key]")
        said = f"{self.url} answered {status}: {message[:_LONGEST_QUOTE].rstrip('.')}"
        if status == 401:
            where = self.api_key_env or "an environment variable, and name it with api_key_env"
            raise CredaxError(f"{said}. Put a valid key in {where}")
        # Many servers have no /completions, which only rules out scoring.
        if status in (404, 405) and path == CHAT:
            raise CredaxError(f"{said}. Check the model, and that the url ends in /v1")
        # OpenAI answers 429 for an empty account as well as for a rate limit.
        unpaid = status == 402 or "insufficient_quota" in response.text
        if any(sign in response.text for sign in _SHORT_CONTEXT):
            return Refusal(f"{said}. Restart it with a longer context, and resume", transient=True)
        may_pass = status in (408, 409, 429) or (status >= 500 and status != 501)
        if unpaid or not may_pass:
            return Refusal(said, transient=(unpaid or status == 403) and path == CHAT)
        pause = _retry_after(response.headers.get("Retry-After", ""))
        if pause is not None and pause > max(self.timeout, _PATIENCE):
            raise CredaxError(
                f"{said}. It asks for a pause of {pause:,.0f} s: repeat the command then, "
                "or raise `timeout` above that to wait"
            )
        return _Busy(f"{said} {self._tries}", transient=True, pause=pause)

    @property
    def _tries(self) -> str:
        return f"(retries = {self.retries})"

    def _key(self) -> str:
        key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else "none"
        if not (key and key.isascii() and key.isprintable()):
            raise CredaxError(
                f"set the environment variable {self.api_key_env} to the key for {self.url}"
            )
        return key


def _may_pass(result: object) -> bool:
    return isinstance(result, Failure) and result.transient and not isinstance(result, Refusal)


def _last_result(state: tenacity.RetryCallState) -> Any:
    assert state.outcome is not None
    return state.outcome.result()


def _pause(state: tenacity.RetryCallState) -> float:
    result = _last_result(state)
    asked = result.pause if isinstance(result, _Busy) else None
    return asked if asked and asked > 0 else _BACKOFF(state)


def _retry_after(header: str) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return None


def _message(response: httpx2.Response) -> str:
    """The words of an error: `message`, inside `error` or not, `detail`, or the whole body."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        body = response.json()
        return str(body.get("detail") or body.get("error", body)["message"])
    return response.text


def _openai_headers() -> dict[str, str]:
    """The headers that OpenAI's own client takes from the environment."""
    lines = [
        line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    ]
    headers = {
        "OpenAI-Organization": os.environ.get("OPENAI_ORG_ID", ""),
        "OpenAI-Project": os.environ.get("OPENAI_PROJECT_ID", ""),
        **{name.strip(): value.strip() for name, _, value in lines},
    }
    return {name: value for name, value in headers.items() if value}


@cache
def _certificates() -> ssl.SSLContext:
    """Shared, as they are slow to load."""
    return httpx2.create_ssl_context()
