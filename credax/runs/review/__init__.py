"""The review loop: which questions to label, reading the labels, and deciding again with them."""
