"""Reading a network from a file, in the format that its suffix names, and contaminating it."""

import re
from collections import defaultdict
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path

import numpy as np

from credax.errors import CredaxError
from credax.lcn.network import Network
from credax.lcn.sentences import VertexList
from credax.lcn.table_files import parse_bif, parse_uai
from credax.lcn.text import parse
from credax.plumbing.text import read_text, unzipped

MAX_CHARACTERS = 32_000_000

_READERS = {".bif": parse_bif, ".uai": parse_uai}
# Other tools' formats, by a line near the start. Their suffixes vary: XMLBIF is often called .bif.
_NOT_READ = {
    "XMLBIF": r"<BIF\b|<!DOCTYPE BIF",
    "GeNIe's XDSL": r"<smile\b",
    "XML": r"<\?xml",
    "Hugin's .net": r"(?:net|class \w+)\s*\{",
    "GeNIe's DSL": r"net \w+\s*\{",
}
_START = 4096

# Lower ends that sum to within this of 1 leave a row a single distribution.
_PRECISE = 1e-6


def load(path: str | PathLike[str], *, contamination: float = 0.0) -> Network:
    """Read a network from a file.

    Args:
        path: A BIF file (`.bif`), a V-CREDAL or BAYES file (`.uai`), or else `.lcn` text.
        contamination: The share ε of each row that any distribution may replace. A probability p
            then becomes the interval from (1 − ε)·p to (1 − ε)·p + ε.

    Raises:
        CredaxError: If the file cannot be read. The message gives the line and the cause.

    Example:
        network = credax.load("alarm.bif", contamination=0.05)
    """
    text = read_text(path, most=MAX_CHARACTERS)
    reader = _READERS.get(unzipped(Path(path)).suffix.lower(), parse)
    try:
        network = reader(text, str(path))
    except CredaxError:
        for name, mark in _NOT_READ.items():
            if re.search(rf"(?:^|>)[ \t]*(?:{mark})", text[:_START], re.MULTILINE):
                advice = "Save the network as BIF, in a .bif file"
                raise CredaxError(f"{path} is {name}, which credax cannot read. {advice}") from None
        raise
    return _contaminated(network, contamination)


def _contaminated(network: Network, share: float) -> Network:
    """The network in which any distribution may take the place of `share` of each row."""
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise CredaxError(f"the contamination must be a number from 0 to 1, not {share!r}")
    if share == 0:
        return network
    kept = 1 - share
    lower, upper = kept * network.lower, np.minimum(kept * network.upper + share, 1)
    widened = network.with_bounds(lower.tolist(), upper.tolist())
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
