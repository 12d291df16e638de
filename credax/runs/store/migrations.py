"""From the run folders of earlier releases to today's format, one version at a time."""

from collections.abc import Callable

from credax.runs.store.schema import VERSION, Manifest


def _from_version_1(manifest: Manifest) -> None:
    manifest.reading_rules = 1
    # The calibrations that were bundled then no longer are, so the folder's copy is the only one.
    manifest.keeps_calibration = True
    # Stopping early ended a debate after a round in which all agreed, and at no other point.
    if debate := manifest.settings.debate:
        debate.in_waves = not debate.early_stop


_STEPS: dict[int, Callable[[Manifest], None]] = {1: _from_version_1}

READABLE = (*_STEPS, VERSION)


def upgraded(manifest: Manifest, version: int) -> Manifest:
    """The manifest of a folder of `version`, as today's format would have recorded that run."""
    manifest = manifest.model_copy(deep=True)
    for step in range(version, VERSION):
        _STEPS[step](manifest)
    return manifest
