"""Moved to `app`."""

from credax.cli.app import use_compilation_cache as use_compilation_cache
