"""Asking several agents at the same time."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from credax.lm import Agent
from credax.runs.store.calls import Calls
from credax.runs.store.history import Served

Result = TypeVar("Result")


def together(jobs: Sequence[tuple[Agent, Callable[[], Result]]], calls: Calls) -> list[Result]:
    """Do each agent's job, and give the results in the order of `jobs`.

    Each server has a thread, and local models take turns in the caller's, as they share a device.
    Agents on one server take turns too, so that its `concurrency` holds. An error halts the other
    agents, and is raised once the calls that they have under way are stored.
    """
    lanes: dict[str | None, list[int]] = {}
    for position, (agent, _) in enumerate(jobs):
        server = agent.url.rstrip("/") if isinstance(agent, Served) else None
        lanes.setdefault(server, []).append(position)
    results: dict[int, Result] = {}
    errors: list[Exception] = []

    def work(lane: Sequence[int]) -> None:
        try:
            for position in lane:
                if not errors:
                    _, job = jobs[position]
                    results[position] = job()
        except Exception as error:
            errors.append(error)
            calls.halted.set()

    own = lanes.pop(None if None in lanes else next(iter(lanes), None), [])
    # Daemon threads, where an executor would hold up Ctrl-C until each call had timed out.
    threads = [threading.Thread(target=work, args=(lane,), daemon=True) for lane in lanes.values()]
    try:
        for thread in threads:
            thread.start()
        work(own)
        for thread in threads:
            thread.join()
    except BaseException:
        calls.close()
        raise
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(jobs))]
