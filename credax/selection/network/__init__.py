"""A question's claim graph as a credal network, and the bounds of its answers."""
