"""What evaluation tools and batch services write, as the fields of questions."""
