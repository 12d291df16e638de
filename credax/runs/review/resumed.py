"""What a `run` command owes a folder that holds decisions or labels already."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from credax.errors import CredaxError, CredaxWarning
from credax.runs.result import Run
from credax.runs.review.labelling import fit_key, refit, verdicts
from credax.runs.store.folder import Folder


@contextmanager
def following_up(folder: Folder, leads: bool, progress: bool) -> Iterator[None]:
    """Around a run's work: bring the fit to its labels up to date, and count what changed."""
    before = {}
    if leads and folder.manifest.exists():
        with suppress(CredaxError):  # the run is about to write a damaged file again
            before = verdicts(Run(folder.path))
    yield
    if not leads or not (before or folder.labels.exists()):
        return
    run = Run(folder.path)
    fit = run.manifest.fit
    if run.sample.labels and not (fit and fit.key == fit_key(run)):
        try:
            refit(run, fit.risk if fit else None, progress)
        except CredaxError as error:
            warnings.warn(f"the labels were not fitted: {error}", CredaxWarning, stacklevel=2)
    after = verdicts(run)
    changed = sum(after.get(id) != verdict for id, verdict in before.items())
    if changed or len(before) < len(after):
        counts = {"earlier": len(before), "changed": changed}
        folder.write_manifest(run.manifest.model_copy(update=counts))
