"""What the command line tells JAX about GPUs. No GPU is needed to see that."""

import os

import jax
import pytest

from credax.cli import cluster

MEMORY = "XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_CLIENT_MEM_FRACTION"
SLURM = {"SLURM_NTASKS": "4", "SLURM_STEP_NUM_NODES": "4"}
DETECTED, LOCAL, FAR = (True, None, None, None), (False, "127.0.0.1:9", 2, 1), (False, "n0:9", 2, 1)


@pytest.fixture
def started(monkeypatch):
    """The arguments that `jax.distributed.initialize` would have had."""
    arguments = {}
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(jax.config, "update", lambda *_: None)
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **named: arguments.update(named))
    return arguments


def test_memory_is_taken_as_needed_unless_the_user_says_otherwise(started):
    cluster.join_cluster(False, None, None, None)
    assert [os.environ[name] for name in MEMORY] == ["false", "0.9"]
    os.environ.clear()
    os.environ.update({MEMORY[0]: "true", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"})
    cluster.join_cluster(False, None, None, None)
    assert [os.environ.get(name) for name in MEMORY] == ["true", None]


@pytest.mark.parametrize(
    ("flags", "visible", "environment", "gpus"),
    [
        (LOCAL, "4,5,6,7", {}, [1, 3]),
        (LOCAL, "5", {}, None),
        (LOCAL, "0,1", {"JAX_LOCAL_DEVICE_IDS": "0"}, None),
        (FAR, "0,1", {}, None),
        (DETECTED, "0,1", SLURM, [0, 1]),
        (DETECTED, "3", SLURM | {"SLURM_NTASKS": "8"}, [0]),
        (DETECTED, "0,1", SLURM | {"SLURM_NTASKS": "8"}, None),
        (DETECTED, "0,1", {}, None),
    ],
)
def test_each_process_gets_gpus_of_its_own(started, flags, visible, environment, gpus):
    os.environ.update(environment, CUDA_VISIBLE_DEVICES=visible)
    cluster.join_cluster(*flags)
    assert started["local_device_ids"] == gpus


def test_processes_on_one_gpu_share_its_memory(started, monkeypatch):
    monkeypatch.setattr(cluster, "_visible_gpus", lambda: 1)
    cluster.join_cluster(*LOCAL)
    assert (started["local_device_ids"], os.environ[MEMORY[1]]) == ([0], "0.45")
