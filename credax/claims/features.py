"""What the text alone tells about a candidate or a claim."""

CANDIDATE_FEATURES = ("failed_arithmetic", "round")
CLAIM_FEATURES = ("failed_arithmetic",)


def candidate_features(problem, replies):
    return [
        {
            "round": r.candidate.round / 2,
            "failed_arithmetic": float(any(s.arithmetic is False for s in r.statements)),
        }
        for r in replies
    ]


def claim_features(problem, node, replies):
    return {"failed_arithmetic": float(node.statement.arithmetic is False)}
