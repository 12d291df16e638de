"""Setting JAX up for a run: its share of the GPUs, and the other processes that take part."""

import os
from pathlib import Path

from credax.errors import CredaxError

# After this long without a sign from one process the others stop, and the run can be resumed.
_HEARTBEAT_SECONDS = 30
# The share of a GPU's memory that JAX may grow into. CUDA and its libraries need the rest.
_MEMORY_SHARE = 0.9


def join_cluster(
    detect: bool | None, coordinator: str | None, processes: int | None, process_id: int | None
) -> bool:
    """Start `jax.distributed` if the flags ask for it. Returns whether this process leads.

    Call it before JAX first looks for devices, since it also sets this process's share of them.
    """
    explicit = (coordinator, processes, process_id)
    if not detect and explicit == (None, None, None):
        _take_memory_as_needed()
        return True
    if not detect and None in explicit:
        raise CredaxError(
            "give --coordinator, --processes and --process-id together, "
            "or --distributed to have them detected"
        )
    if coordinator is not None:
        host, _, port = coordinator.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise CredaxError(f"--coordinator takes HOST:PORT, not {coordinator!r}")
    if processes is not None and not 0 <= (process_id or 0) < processes:
        raise CredaxError("--process-id counts from 0, and must be below --processes")

    gpus, sharers = None, 1
    if "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        if _is_loopback(coordinator) and processes and process_id is not None:
            gpus, sharers = _part_of_this_machine(process_id, processes)
        elif detect:
            gpus = _gpus_of_slurm_task()
    _take_memory_as_needed(sharers)

    import jax

    from credax.runs.schedule.hosts import Hosts

    # No array crosses hosts, so no collectives are set up; and SIGTERM should stop the run, where
    # the pre-emption service would swallow it.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            local_device_ids=gpus,
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=coordinator if _is_loopback(coordinator) else None,
            heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        )
    except (ValueError, RuntimeError) as error:
        raise CredaxError(
            f"could not join the other processes: {error} Outside Slurm, Open MPI, Kubernetes "
            "and TPU pods, give --coordinator, --processes and --process-id"
        ) from None
    return Hosts.current().leads


def _take_memory_as_needed(sharers: int = 1) -> None:
    """Left alone, JAX reserves 75% of a GPU at once, even beside a server, and never takes more."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # JAX refuses to start if the share is given under its older name as well.
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", f"{_MEMORY_SHARE / sharers:.3g}")


def _part_of_this_machine(process: int, processes: int) -> tuple[list[int] | None, int]:
    """The GPUs of one of the processes on this machine, and how many processes may use each."""
    count = _visible_gpus()
    if count >= processes:
        return list(range(process, count, processes)), 1
    # Fewer than processes in CUDA_VISIBLE_DEVICES: the user has shared them out already.
    if count == 0 or "CUDA_VISIBLE_DEVICES" in os.environ:
        return None, 1
    return [process % count], -(-processes // count)


def _gpus_of_slurm_task() -> list[int] | None:
    """All that a task sees, if they are its own. JAX would take only number `SLURM_LOCALID`."""
    tasks, count = os.environ.get("SLURM_NTASKS"), _visible_gpus()
    alone_on_its_node = tasks == os.environ.get("SLURM_STEP_NUM_NODES")
    if tasks and count and (count == 1 or alone_on_its_node):
        return list(range(count))
    return None


def _visible_gpus() -> int:
    """Counted without JAX, whose devices are fixed once it has looked."""
    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return sum(name.strip() not in ("", "-1") for name in named.split(","))
    return len(list(Path("/dev").glob("nvidia[0-9]*")))


def _is_loopback(address: str | None) -> bool:
    """A coordinator for this machine alone should not listen on every interface."""
    return address is not None and address.startswith(("127.", "localhost:", "[::1]"))
