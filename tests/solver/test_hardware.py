"""The kernels in the shapes of other hardware, run on a CPU or only lowered."""

from functools import partial

import jax
import numpy as np
import pytest

import credax
from credax.solver.compiler.from_tables import NoisyOr
from credax.solver.device import launch
from credax.solver.device.launch import ACCELERATOR, CPU, UNFUSED_CPU, Hardware
from credax.solver.inner import batch as driver
from credax.solver.propagation import graph_bounds, pack_graphs
from credax.solver.propagation.graphs import _without
from tests.solver.reference import chain
from tests.solver.test_tables import make_batch, table_bounds


def tuned(monkeypatch, tuning, devices=1):
    chosen = Hardware(tuple(jax.local_devices()[:1]) * devices, tuning)
    monkeypatch.setattr(launch, "_hardware", lambda _: chosen)
    monkeypatch.setattr(driver, "staged_hardware", lambda: chosen)


def solve_some():
    text = ".3 <= P(a) <= .5\n.2 <= P(b | a) <= .6\n{} <= P(b) <= .7"
    many = credax.bounds_many([(credax.parse(text.format(k / 10)), "a", "b") for k in (2, 4, 6)])
    *_, batch, lower, upper = make_batch(2, 2)
    return np.concatenate([many.lower, many.upper, table_bounds(batch, lower, upper).upper])


def test_this_jax_honours_the_tag_that_fuses_a_kernel():
    assert launch.can_fuse()


def test_without_the_tag_the_same_bounds_come_from_kernels_in_lockstep(monkeypatch):
    fused = solve_some()
    monkeypatch.setattr(launch, "fuse", lambda kernel: kernel)
    monkeypatch.setattr(launch, "can_fuse", launch.can_fuse.__wrapped__)
    assert launch.hardware_for(1).tuning == UNFUSED_CPU
    np.testing.assert_allclose(solve_some(), fused, atol=1e-4)


def test_an_accelerators_fixed_loops_give_the_same_bounds(monkeypatch):
    usual = solve_some()
    tuned(monkeypatch, ACCELERATOR)
    np.testing.assert_allclose(solve_some(), usual, atol=1e-4)


def test_four_devices_get_near_equal_shares():
    shares = (launch.deal(np.arange(261), 4, 32) >= 0).reshape(-1, 4, 32).sum((0, 2))
    assert shares.tolist() == [66, 65, 65, 65]


def test_small_solves_and_float64_leave_an_accelerator_for_the_cpu(monkeypatch):
    class Device:
        platform = "tpu"

    cpus, tpus = jax.local_devices(), [Device()]
    launch.can_fuse()
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: cpus if backend else tpus)
    large, small = launch.hardware_for(1000), launch.hardware_for(3)
    assert (large.tuning, small.tuning) == (ACCELERATOR, CPU)
    assert not large.has_float64 and launch.float64_hardware(large) == small


def lowered(function, *arguments):
    text = jax.export.export(jax.jit(function), platforms=("cuda", "tpu"))(*arguments).mlir_module()
    assert "custom_call" not in text and "f64" not in text
    return text


@pytest.mark.parametrize(
    ("network", "query"),
    [
        (chain(3), "x2"),
        (chain(40), "x39"),
        (credax.parse(".3 <= P(a) <= .5\n.2 <= P(b | a) <= .6\n.3 <= P(b) <= .4"), "a and b"),
    ],
    ids=["tape", "boxes", "sequential LP and augmented Lagrangian"],
)
def test_every_search_lowers_for_cuda_and_tpu(monkeypatch, network, query):
    tuned(monkeypatch, ACCELERATOR)
    compiled = credax.compile(network, query)
    slopes = jax.vmap(jax.grad(lambda upper: compiled(network.lower, upper).upper))
    assert "stablehlo.while" in lowered(slopes, np.float32([network.upper] * 2))


def test_claim_graphs_and_propagation_lower_for_cuda_and_tpu(monkeypatch):
    tuned(monkeypatch, ACCELERATOR)
    *_, batch, lower, upper = make_batch(0, 3)
    lowered(partial(table_bounds, batch), lower, upper)

    graph = NoisyOr(3, 2, np.array([0, 0]), np.array([1, 2]), np.zeros(2, bool))
    ends = np.full(graph.slots, 0.5, np.float32)
    lowered(partial(graph_bounds, pack_graphs([graph], [0])), ends, ends)
    sheet, slots, _ = pack_graphs([graph], [0])
    lowered(_without, sheet, np.zeros((len(slots), 2), np.float32), np.zeros(4, np.int32), 1)
    network = chain(3)
    propagated = credax.compile(network, "x0", "x2", method="propagate")
    lowered(propagated, np.float32(network.lower), np.float32(network.upper))
