"""Finding files, and reading each format as rows."""
