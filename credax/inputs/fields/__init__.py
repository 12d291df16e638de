"""Which cells of a row hold the fields of a question, and how their values are read."""
