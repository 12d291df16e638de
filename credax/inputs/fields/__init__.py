"""Which cells of a row hold a question and its replies, and how their values are read."""
