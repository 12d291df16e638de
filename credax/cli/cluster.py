"""Joining the other processes of a run, as the command line's flags describe them."""

from credax.errors import CredaxError

# After this long without a sign from one process the others stop, and the run can be resumed.
_HEARTBEAT_SECONDS = 30


def join_cluster(
    detect: bool, coordinator: str | None, processes: int | None, process_id: int | None
) -> bool:
    """Start `jax.distributed` if the flags ask for it. Returns whether this process leads."""
    explicit = (coordinator, processes, process_id)
    if not detect and explicit == (None, None, None):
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

    import jax

    from credax.runs.hosts import Hosts

    # No array crosses hosts, so no collectives are set up; and SIGTERM should stop the run, where
    # the pre-emption service would swallow it.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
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


def _is_loopback(address: str | None) -> bool:
    """A coordinator for this machine alone should not listen on every interface."""
    return address is not None and address.startswith(("127.", "localhost:", "[::1]"))
