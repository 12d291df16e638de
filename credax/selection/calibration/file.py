"""The calibration file: versioned JSON.

Version 3 adds `habits`, `tail` and most of the survey, and version 2 is the case without them.
Version 1 was another model, and is converted as it is read.
"""

import json
from pathlib import Path
from typing import Any

from credax.errors import CredaxError, notify
from credax.plumbing.data import MODELS

FORMAT, VERSION = "credax-calibration", 3
HEADING = {"format": FORMAT, "version": VERSION}


def read(path: Path) -> Any:
    """A file's JSON, unchecked."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise CredaxError(f"cannot read the calibration {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CredaxError(f"{path} is not a credax calibration: {error}") from None


def current_fields(data: Any, place: str) -> dict[str, Any]:
    """The fields of a file of any version, as today's has them. `place` names it in errors."""
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise CredaxError(f"{place} is not a credax calibration; `credax fit` writes one")
    if data.get("version") not in range(1, VERSION + 1):
        raise CredaxError(
            f"{place} has format version {data.get('version')!r}, and this credax reads versions "
            f"up to {VERSION}; upgrade credax"
        )
    risk = isinstance(data.get("review"), dict) and data["review"].get("risk")
    if data["version"] < VERSION and "doubt" not in data:
        data = _from_version_1(data, risk, place)
    elif data["version"] == 2 and (risk or (data.get("reliability") and data.get("survey"))):
        # Its labels have had their say on its bounds, and any risk was tested without a ceiling.
        data = data | {"tail": 0.0}
    return {key: value for key, value in data.items() if key not in HEADING}


def _from_version_1(data: dict[str, Any], risk: Any, place: str) -> dict[str, Any]:
    """The bundled prior, with the file's β, thresholds, trust and provenance."""
    kept = "beta", "temperature", "per", "review", "reliability", "fitted_on"
    own = {key: data[key] for key in kept if key in data}
    if isinstance(risk, float):
        own["review"] = own["review"] | {"risk": None}
        notify(
            f"{place} is of version 1, whose bounds credax no longer gives, so its {risk:.1%} risk "
            "is withdrawn; `credax fit --risk` tests a new one"
        )
    return {**read(MODELS / "default.json"), "fitted_on": {}, **own}
