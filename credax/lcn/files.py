"""Reading a network from a file, in the format that its suffix names."""

import re
from os import PathLike
from pathlib import Path

from credax.errors import CredaxError
from credax.lcn.bif import parse_bif
from credax.lcn.contamination import contaminated
from credax.lcn.network import Network
from credax.lcn.text import parse
from credax.lcn.uai import parse_uai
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
    return contaminated(network, contamination)
