"""Where in a reply its answer stands."""
