"""The solver beside Ipopt and SCIP. Run `python -m benchmarks.solver --help`."""
