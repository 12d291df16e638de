"""From the run folders of earlier releases to today's format, one version at a time."""

from collections.abc import Callable
from dataclasses import replace

from credax.inputs import Question
from credax.runs.store.schema import VERSION, Manifest


def _from_version_1(manifest: Manifest) -> None:
    manifest.reading_rules = 1
    manifest.capital_golds = True
    # The calibrations that were bundled then no longer are, so the folder's copy is the only one.
    manifest.keeps_calibration = True


def _from_version_2(manifest: Manifest) -> None:
    manifest.reading_rules = min(manifest.reading_rules, 2)


_STEPS: dict[int, Callable[[Manifest], None]] = {1: _from_version_1, 2: _from_version_2}

READABLE = (*_STEPS, VERSION)


def upgraded(manifest: Manifest, version: int) -> Manifest:
    """The manifest of a folder of `version`, as today's format would have recorded that run."""
    manifest = manifest.model_copy(deep=True)
    for step in range(version, VERSION):
        _STEPS[step](manifest)
    return manifest


def in_either_case(question: Question) -> Question:
    """A question of a folder with `capital_golds`, whose gold I may be the imaginary unit."""
    gold = question.gold or ""
    if question.choices or question.kind != "auto" or len(gold) != 1 or not gold.isupper():
        return question
    return replace(question, aliases=(*question.aliases, gold.lower()))
