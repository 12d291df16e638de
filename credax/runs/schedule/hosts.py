"""Several processes on one run. Each takes every n-th batch and uses its own devices.

They share the run folder, and exchange only short messages through the coordinator of
`jax.distributed`; no array crosses a host.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import jax

from credax.errors import CredaxError

_POLL_SECONDS = 0.1
_runs = count()


class _PeerStopped(CredaxError):
    pass


@dataclass(frozen=True)
class Hosts:
    """This process's place among those that share a run. Process 0 leads."""

    process: int = 0
    size: int = 1
    _client: Any = None
    _prefix: str = ""

    @classmethod
    def current(cls) -> "Hosts":
        """All processes of `jax.distributed` if that is initialised, or else this one alone."""
        if not jax.distributed.is_initialized():
            return cls()
        # JAX has no public name for the coordinator's key-value store.
        from jax._src.distributed import global_state as state

        if state.num_processes == 1:
            return cls()
        # Starting the backend is the one step that all processes must take at the same time.
        jax.local_devices()
        return cls(state.process_id, state.num_processes, state.client, f"credax/{next(_runs)}")

    @property
    def leads(self) -> bool:
        return self.process == 0

    def owns(self, batch: int) -> bool:
        return batch % self.size == self.process

    def send(self, topic: str, message: Any) -> None:
        if self._client:
            self._client.key_value_set(
                f"{self._prefix}/{topic}/{self.process}", json.dumps(message)
            )

    def poll(self, topic: str) -> Any:
        """The message on `topic`, or None if there is none yet."""
        if not self._client:
            return None
        found = self._client.key_value_dir_get(f"{self._prefix}/{topic}/")
        return json.loads(found[0][1]) if found else None

    def wait(self, topic: str) -> Any:
        while (message := self.poll(topic)) is None:
            self.check()
            time.sleep(_POLL_SECONDS)
        return message

    def check(self) -> None:
        """Raise if another process has stopped."""
        if message := self.poll("stopped"):
            raise _PeerStopped(message)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Tell the others why this process stops, so that none waits for it."""
        try:
            yield
        except _PeerStopped:
            raise
        except BaseException as error:
            with suppress(RuntimeError):
                cause = str(error) or type(error).__name__
                self.send("stopped", f"process {self.process} stopped: {cause}")
            raise
