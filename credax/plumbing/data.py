"""Where the bundled panels and calibrations lie."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]

# A wheel carries models/ inside the package; a checkout keeps it beside the package.
MODELS = _PACKAGE / "models" if (_PACKAGE / "models").is_dir() else _PACKAGE.parent / "models"
