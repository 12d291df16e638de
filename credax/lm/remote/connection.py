"""One exchange with a server: the way there, who may see the key, and what an error means.

An error asks to try again, to slow down, to give the call up, or to stop the run.
"""

import ipaddress
import json
import math
import os
import re
import socket
import ssl
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from credax.errors import CredaxError
from credax.lm.records import Failure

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

MAX_REPLY_BYTES = 16 << 20
_MOST_REDIRECTS = 20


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


class Address:
    """A base `url`, and the environment variable that holds its key."""

    def __init__(self, url: str, api_key_env: str | None) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
            self._url = httpx2.URL(url)
        except (ValueError, httpx2.InvalidURL):
            valid = False
        if not valid:
            raise CredaxError("url must look like http://localhost:8000/v1")
        # Azure wants the version of its API in the query.
        if parts.username or parts.password or set(self._url.params) - {"api-version"}:
            raise CredaxError("url must hold no login or query; name the key with api_key_env")
        if api_key_env and not api_key_env.isidentifier():
            raise CredaxError("api_key_env takes the name of an environment variable, not the key")
        # OpenAI's key goes to no other host, nor by plain http, unless the panel file says so.
        if api_key_env is None and (parts.scheme, parts.hostname) == ("https", "api.openai.com"):
            api_key_env = "OPENAI_API_KEY"
        self.base, self.api_key_env = url.partition("?")[0].rstrip("/"), api_key_env
        self.is_openai = f".{parts.hostname}".endswith(".api.openai.com")
        self._is_local = _is_this_machine(self._url.host)

    def __str__(self) -> str:
        """For messages. It names any proxy, since a fault may be the proxy's."""
        proxies = {} if self._is_local or proxy_bypass(self._url.host) else getproxies()
        if proxy := proxies.get(self._url.scheme) or proxies.get("all"):
            return f"{self.base} through the proxy {proxy.rpartition('@')[2]}"
        return self.base

    def without_key(self, text: str) -> str:
        """Some servers quote the key that they refuse."""
        return text.replace(self._key(), "[key]") if self.api_key_env else text

    def client(self) -> httpx2.AsyncClient:
        """A pool of connections, for one event loop."""
        headers = httpx2.Headers({"Content-Type": "application/json", "User-Agent": "credax"})
        headers["Authorization"] = f"Bearer {self._key()}"
        gateway = urlsplit(os.environ.get("OPENAI_BASE_URL", "")).netloc
        serves_openai = self.is_openai or urlsplit(self.base).netloc == gateway
        if serves_openai and self.api_key_env == "OPENAI_API_KEY":
            headers.update(_openai_headers())
        certificates = _certificates(os.environ.get("SSL_CERT_FILE"))
        try:
            return httpx2.AsyncClient(
                headers=headers,
                params=self._url.params,
                verify=certificates,
                trust_env=not self._is_local,
                # Its own limits are for each read, which a trickle of bytes never reaches.
                timeout=None,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise CredaxError(
                "cannot use the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY: give it as "
                "http://HOST:PORT, or for socks5:// run `pip install socksio`"
            ) from None

    async def fetch(
        self, client: httpx2.AsyncClient, path: str, body: Any = None
    ) -> tuple[httpx2.Response, str]:
        """The response to a POST of `body`, or without one to a GET, and its text."""
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body, default=str))
        request = client.build_request(method, f"{self.base}/{path}", content=content)
        for _ in range(_MOST_REDIRECTS):
            async with aclosing(await client.send(request, stream=True)) as response:
                if response.next_request is None:
                    return response, await _text(response, self)
            request = response.next_request
            # After 301 and 302 the request would go on without its body.
            if request.url.origin != self._url.origin or response.status_code in (301, 302):
                break
        raise CredaxError(
            f"{self} redirects to {self.without_key(str(request.url.copy_with(query=None)))}. "
            "Nothing was sent there: if that is the server, give its address as the url"
        )

    def _key(self) -> str:
        key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else "none"
        if not (key and key.isascii() and key.isprintable()):
            raise CredaxError(
                f"set the environment variable {self.api_key_env} to the key for {self.base}"
            )
        return key


async def _text(response: httpx2.Response, address: Address) -> str:
    content = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                reason = f"the reply of {address} passes the limit of {MAX_REPLY_BYTES >> 20} MB"
                raise Refusal(reason, stubborn=True)
    return content.decode("utf-8-sig", errors="replace")


def _is_this_machine(host: str) -> bool:
    with suppress(OSError, ValueError):
        # This reads every spelling of an address, such as 127.1, and looks up no name.
        [(*_, (number, *_)), *_] = socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)
        address = ipaddress.ip_address(number)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return f".{host}".rstrip(".").endswith(".localhost")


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
def _certificates(file: str | None) -> ssl.SSLContext:
    """Shared, as they are slow to load. httpx2 reads the name of the `file` by itself."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise CredaxError(
            f"cannot load the certificates in SSL_CERT_FILE, {file}: {error}"
        ) from None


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
