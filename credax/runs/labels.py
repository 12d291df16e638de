"""Moved to `given`."""

from credax.runs.given import label_files as label_files
from credax.runs.given import with_labels as with_labels
