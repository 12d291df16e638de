"""What the text alone tells about a candidate or a claim."""

CANDIDATE_FEATURES = ("failed_arithmetic", "round")
CLAIM_FEATURES = ("failed_arithmetic",)
