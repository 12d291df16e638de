"""Worlds over a scope: assignments to its atoms, numbered so that atom k is bit k."""

from functools import lru_cache

import numpy as np
from jaxtyping import Int

from credax.solver.compiler.structure.rows import Scope


def project(scope: Scope, subset: Scope) -> Int[np.ndarray, " worlds"]:
    """For each world over `scope`, its restriction to `subset`."""
    return _project(len(scope), tuple(map(scope.index, subset)))


@lru_cache(maxsize=1024)
def _project(atoms: int, bits: tuple[int, ...]) -> Int[np.ndarray, " worlds"]:
    worlds = np.arange(1 << atoms)
    return sum(((worlds >> bit & 1) << k for k, bit in enumerate(bits)), 0 * worlds)
