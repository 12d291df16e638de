"""Made-up questions with known answers, on which the demo's three agents can be graded."""

import random
from typing import Any

# How often each agent sets up the sum correctly, and how often a question misleads them all.
_CARE = {"ada": 0.6, "bo": 0.8, "cy": 0.9}
_TRAPS = 0.05


def practice_question(number: int) -> dict[str, Any]:
    """A shopping question with its gold answer, and a reply from each agent."""
    draw = random.Random(number)
    count, price, spare = draw.randint(3, 9), draw.randint(11, 40), draw.randint(2, 30)
    paid = count * price + spare
    misleads = draw.random() < _TRAPS

    def reply(care: float) -> str:
        bought = count if draw.random() < care else draw.randint(1, count - 1)
        if misleads:
            bought = count - 1
        cost = bought * price
        return (
            f"The books cost {bought} * {price} = {cost} dollars. "
            f"The change is {paid} - {cost} = {paid - cost} dollars. The answer is {paid - cost}."
        )

    return {
        "id": f"practice-{number}",
        "question": f"Books cost ${price}. Kim buys {count} and pays ${paid}. What is the change?",
        "gold": spare,
        "candidates": {agent: reply(care) for agent, care in _CARE.items()},
    }
