"""How a run's work is planned, and shared out over passes, batches and hosts."""
