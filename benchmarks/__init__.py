"""Measurements of credax beside its peers. Run each as `python -m benchmarks.NAME --help`."""
