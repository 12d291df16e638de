"""Runs: reading questions, debate, scoring, the run folder, fitting and evaluation."""
