"""Moved to `deciding`."""

from credax.selection.deciding import give_notices as give_notices
