"""What a network's graph says before any circuit is built: its rows, parts and cycles."""
