"""Numbers and arithmetic in prose and LaTeX, read exactly."""
