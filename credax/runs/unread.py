"""Moved to `summary`."""

from credax.runs.summary import Unread as Unread
