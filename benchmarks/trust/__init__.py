"""Whom to trust without labels: training the survey's network, and testing it on bare answers."""
