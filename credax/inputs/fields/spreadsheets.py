"""Moved to `credax.inputs.notices`."""

from credax.inputs.notices import note_doubtful_marks

__all__ = ["note_doubtful_marks"]
