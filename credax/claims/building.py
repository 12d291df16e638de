"""From the replies to one question to its claim graph."""

from collections.abc import Sequence

from credax.claims.answers import as_options, read_answer
from credax.claims.cleaning import clean_text
from credax.claims.graph import Candidate, ClaimGraph, Reading


def build_graph(
    question: str, choices: Sequence[str] | None, candidates: Sequence[Candidate]
) -> ClaimGraph:
    """Read every candidate's answer."""
    options = as_options(choices)
    texts = [clean_text(candidate.text) for candidate in candidates]
    answers = [read_answer(text, options) for text in texts]
    pairs = list(zip(candidates, answers, strict=True))
    readings = tuple(
        Reading(
            c.agent,
            c.round,
            text,
            answer,
            (),
            {
                other.agent: float(theirs == answer)
                for other, theirs in pairs
                if other.agent != c.agent
            },
            {"round": c.round / 2},
        )
        for (c, answer), text in zip(pairs, texts, strict=True)
    )
    return ClaimGraph(readings, (), (), tuple(dict.fromkeys(a for a in answers if a is not None)))
