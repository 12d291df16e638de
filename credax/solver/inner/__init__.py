"""Inner bounds: local searches among a network's members, and the driver that runs them."""
