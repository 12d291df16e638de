"""The contamination of a network's rows: a share of each may be any distribution."""

from collections import defaultdict
from dataclasses import replace
from numbers import Real

import numpy as np

from credax.errors import CredaxError
from credax.lcn.network import Network
from credax.lcn.sentences import VertexList

# Lower ends that sum to within this of 1 leave a row a single distribution.
_PRECISE = 1e-6


def contaminated(network: Network, share: float) -> Network:
    """The network in which any distribution may take the place of `share` of each row."""
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise CredaxError(f"the contamination must be a number from 0 to 1, not {share!r}")
    if share == 0:
        return network
    kept = 1 - share
    widened = network.with_bounds(
        (kept * network.lower).tolist(), np.minimum(kept * network.upper + share, 1).tolist()
    )
    _check_precise(network)

    def moved(row: VertexList) -> VertexList:
        corners = np.eye(len(row.vertices[0]))
        mixed = kept * np.array(row.vertices)[:, None] + share * corners
        vertices = np.minimum(mixed, 1).reshape(-1, len(corners)).tolist()
        return replace(row, vertices=tuple(map(tuple, vertices)))

    return replace(widened, vertex_lists=tuple(map(moved, network.vertex_lists)))


def _check_precise(network: Network) -> None:
    """With three values or more, widening the intervals of any other row would admit too much."""
    totals: dict[tuple, float] = defaultdict(float)
    for sentence in (each for each in network.sentences if not each.formula.operands):
        name, _ = network.places[sentence.formula.symbol]
        if len(network.values[name]) > 2:
            setting = network.setting(sentence.given)
            row = frozenset(setting.items()) if setting else sentence.given
            totals[name, row] += sentence.lower
    for (name, _), total in totals.items():
        if abs(total - 1) > _PRECISE:
            raise CredaxError(
                f"contamination needs each row of {name} as a list of vertices, "
                "or as one probability for each value"
            )
