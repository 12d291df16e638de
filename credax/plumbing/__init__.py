"""What any layer may need and none owns: files, text, limits, progress and statistics."""
