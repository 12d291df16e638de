"""Calls to an OpenAI-compatible server: keys, retries, a bound on concurrency, failure as data."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai

from credax.errors import CredaxError
from credax.lm.records import Failure

Item = TypeVar("Item")
Result = TypeVar("Result")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


@dataclass(eq=False)
class Server:
    """The client retries time-outs, 429 and 5xx itself, and waits as long as Retry-After asks."""

    url: str
    api_key_env: str | None
    concurrency: int
    timeout: float
    retries: int
    _client: openai.OpenAI | None = field(default=None, repr=False)
    _reached: bool = False

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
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

    def post(
        self, path: str, body: dict[str, Any], read: Callable[[Any], Result | Failure]
    ) -> Result | Failure:
        """What `read` makes of the reply's JSON. A reply that it cannot use is asked for again."""
        client = self._connect()
        attempt = 0
        while True:
            try:
                reply = client.post(path, cast_to=object, body=body)
                self._reached = True
                result = read(reply)
            except openai.APIError as error:
                return self._explain(error, path)
            except (ValueError, LookupError, TypeError, AttributeError):
                result = Failure(f"{self.url} sent a cut-off or malformed reply", transient=True)
            if not (isinstance(result, Failure) and result.transient) or attempt == self.retries:
                return result
            time.sleep(min(_FIRST_PAUSE * 2**attempt, _LONGEST_PAUSE))
            attempt += 1

    def each(
        self, call: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result]]:
        """Results as they finish. After an error, calls under way still deliver theirs."""
        if items:
            self._connect()
        waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
        finished: queue.SimpleQueue[tuple[int, Result] | Exception | None] = queue.SimpleQueue()
        stop = threading.Event()
        for i in range(len(items)):
            waiting.put(i)

        def work() -> None:
            try:
                while not stop.is_set():
                    i = waiting.get_nowait()
                    finished.put((i, call(items[i])))
            except queue.Empty:
                finished.put(None)
            except Exception as error:
                stop.set()
                finished.put(error)
            else:
                finished.put(None)

        # Daemon threads, where an executor would hold up Ctrl-C until each call had timed out.
        working = min(self.concurrency, len(items))
        for _ in range(working):
            threading.Thread(target=work, daemon=True).start()
        fault = None
        try:
            while working:
                outcome = finished.get()
                if isinstance(outcome, tuple):
                    yield outcome
                else:
                    working, fault = working - 1, fault or outcome
        finally:
            stop.set()
        if fault:
            raise fault

    def _connect(self) -> openai.OpenAI:
        if self._client is None:
            key = os.environ.get(self.api_key_env, "").strip() if self.api_key_env else "none"
            if not (key and key.isascii() and key.isprintable()):
                raise CredaxError(
                    f"set the environment variable {self.api_key_env} to the key for {self.url}"
                )
            client = openai.OpenAI(
                base_url=self.url, api_key=key, timeout=self.timeout, max_retries=self.retries
            )
            if self.api_key_env != "OPENAI_API_KEY":
                client.organization = client.project = None
            self._client = client
        return self._client

    def _explain(self, error: openai.APIError, path: str) -> Failure:
        tries = f"retries = {self.retries}"
        if not isinstance(error, openai.APIStatusError):
            # Told by name, since the client's releases differ in their HTTP library.
            cause = type(error.__cause__).__name__
            if cause in ("ConnectError", "ConnectTimeout") and not self._reached:
                raise CredaxError(
                    f"cannot connect to {self.url} ({tries}); start the server, or mend the url"
                ) from None
            if isinstance(error, openai.APITimeoutError):
                return Failure(f"{self.url} timed out after {self.timeout:g} s ({tries})", True)
            return Failure(f"the connection to {self.url} broke ({tries})", transient=True)

        self._reached, status = True, error.status_code
        detail = error.body.get("message") if isinstance(error.body, dict) else None
        said = f"{self.url} answered {status}: {self._without_key(str(detail or error.body))[:400]}"
        if status in (408, 409, 429) or (status >= 500 and status != 501):
            return Failure(f"{said} ({tries})", transient=True)
        if status == 401:
            where = self.api_key_env or "an environment variable, and name it with api_key_env"
            raise CredaxError(f"{said}. Put a valid key in {where}") from None
        # Many servers have no /completions, which only rules out scoring.
        if status in (404, 405) and path != "/completions":
            raise CredaxError(f"{said}. Check the model, and that the url ends in /v1") from None
        return Failure(said, transient=status in (402, 403) and path != "/completions")

    def _without_key(self, text: str) -> str:
        """Some servers quote the key that they refuse."""
        return text.replace(self._connect().api_key, "[key]") if self.api_key_env else text
