"""The way to a server: its address, the key and who may see it, and the size of a reply."""

import ipaddress
import json
import os
import socket
import ssl
from contextlib import aclosing, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx2

from credax.errors import CredaxError

MAX_REPLY_BYTES = 16 << 20
_MOST_REDIRECTS = 20


class EndlessReply(OSError):
    """A reply has passed `MAX_REPLY_BYTES`."""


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
                    return response, await _text(response)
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


async def _text(response: httpx2.Response) -> str:
    content = bytearray()
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            content += chunk
            if len(content) > MAX_REPLY_BYTES:
                raise EndlessReply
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
