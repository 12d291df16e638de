"""The numbers that turn evidence into decisions: their file, and their fit."""
