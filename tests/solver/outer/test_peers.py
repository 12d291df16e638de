"""The benchmark's peers must solve the same problem as credax, or its ratios mean nothing."""

import pytest

from benchmarks.solver.networks import FAMILIES, batch
from benchmarks.solver.peers import PEERS
from credax.solver.outer.proofs import outer_bounds
from tests.solver.outer.members import NAN


@pytest.mark.parametrize("query", batch(len(FAMILIES), [4], seed=0), ids=FAMILIES)
def test_each_peer_reaches_the_proved_bounds(query):
    proved = outer_bounds(*query.parsed(), NAN, 30)
    for name, solve in PEERS.items():
        assert solve(*query.parsed()) == pytest.approx(proved, abs=2e-4), name
