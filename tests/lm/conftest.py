from functools import cache

import pytest

from credax.lm.local import LocalAgent
from tests.lm.standin import StandIn


@pytest.fixture(scope="session")
def twins(tmp_path_factory):
    """For a family: an agent on a random checkpoint, and the same model in PyTorch."""
    from tests.lm.checkpoints import write_checkpoint

    @cache
    def build(family):
        folder = tmp_path_factory.mktemp("checkpoint")
        reference = write_checkpoint(folder, family)
        return LocalAgent(family, str(folder)), reference

    return build


@pytest.fixture
def agent(twins):
    return twins("smollm2")[0]


@pytest.fixture
def server():
    with StandIn() as running:
        yield running
