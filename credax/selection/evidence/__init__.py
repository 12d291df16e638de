"""What speaks for each candidate and claim, before any calibration weighs it."""
