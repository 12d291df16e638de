"""The run folder: its files, their format, and the model calls kept in it."""
