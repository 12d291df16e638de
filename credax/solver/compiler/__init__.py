"""From networks, tables and noisy-OR graphs to arithmetic circuits, on the host."""
