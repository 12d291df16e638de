"""Reading a network from a file, in the format that its suffix names."""

from os import PathLike
from pathlib import Path

from credax.lcn.bif import parse_bif
from credax.lcn.network import Network
from credax.lcn.tables import contaminated
from credax.lcn.text import parse
from credax.lcn.uai import parse_uai
from credax.plumbing.text import read_text, unzipped

_READERS = {".bif": parse_bif, ".uai": parse_uai}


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
    reader = _READERS.get(unzipped(Path(path)).suffix.lower(), parse)
    return contaminated(reader(read_text(path), str(path)), contamination)
