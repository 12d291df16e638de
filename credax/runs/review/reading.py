"""Moved to `sheets`."""

from credax.runs.review.sheets import read_label as read_label
