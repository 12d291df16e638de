"""How often a model prefers a right reply to a wrong one, by its verdict and by likelihood.

python -m benchmarks.lm_verdicts DATA/pools/gsm8k_openai.jsonl --out verdicts.jsonl

Scores are added to `--out` as they come, and the same command goes on where it was stopped.
"""

import argparse
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import binomtest

from credax.answers import clean_text, extract_answer, normalise_gold
from credax.inputs import Question, read_questions
from credax.lm import Request, ScoreRequest
from credax.lm.local import LocalAgent
from credax.runs.stages.prompts import Prompts

# More pairs at once pad less; fewer lose less when the command is stopped.
PAIRS_AT_ONCE = 25
# GSM8K's calls to a calculator, as in "<<16-3=13>>", which repeat the sum before them.
CALCULATOR = re.compile(r"<<[^<>]*>>")
MEASURES = {
    "verdict": "Verdict",
    "mean": "Likelihood, mean over the tokens",
    "total": "Likelihood of the whole reply",
}


@dataclass(frozen=True)
class Pair:
    question: Question
    right: str
    wrong: str

    @property
    def characters(self) -> int:
        return len(self.question.question) + len(self.right) + len(self.wrong)


def shortest_pairs(pool: Path, count: int) -> list[Pair]:
    """Of each question its shortest right and wrong replies, and the shortest of these pairs."""
    pairs = []
    for question in read_questions(pool):
        gold = normalise_gold(question.gold, question.choices)
        right, wrong = [], []
        for candidate in question.candidates:
            text = CALCULATOR.sub("", clean_text(candidate.text))
            if (answer := extract_answer(text, question.choices)) is not None:
                (right if answer == gold else wrong).append(text)
        if right and wrong:
            pairs.append(Pair(question, min(right, key=len), min(wrong, key=len)))
    return sorted(pairs, key=lambda pair: pair.characters)[:count]


def measure(agent: LocalAgent, pairs: list[Pair]) -> list[dict]:
    """For each pair, each measure of the right reply and of the wrong one."""
    likelihoods = agent.score(
        [ScoreRequest(Prompts().opening(pair.question), [pair.right, pair.wrong]) for pair in pairs]
    )
    asked = [
        Prompts.verdict.format(question=pair.question.question, answer=reply)
        for pair in pairs
        for reply in (pair.right, pair.wrong)
    ]
    verdicts = agent.verdicts([Request([{"role": "user", "content": a}]) for a in asked])
    return [
        {
            "model": agent.model,
            "id": pair.question.id,
            "verdict": [rating.value for rating in verdicts[2 * i : 2 * i + 2]],
            "mean": [scores.mean() for scores in likelihoods[i]],
            "total": [scores.total for scores in likelihoods[i]],
            "tokens": [len(scores) for scores in likelihoods[i]],
        }
        for i, pair in enumerate(pairs)
    ]


def print_table(records: list[dict]) -> None:
    prefers_right = {
        name: np.array([right > wrong for right, wrong in (record[name] for record in records)])
        for name in MEASURES
    }
    right, wrong = np.mean([record["tokens"] for record in records], axis=0)
    print(f"{len(records)} pairs; a right reply has {right:.0f} tokens and a wrong one {wrong:.0f}")
    for name, title in MEASURES.items():
        wins = int(prefers_right[name].sum())
        low, high = binomtest(wins, len(records)).proportion_ci(method="wilson")
        print(f"{title:36}{wins / len(records):5.0%}   95% interval {low:.0%} to {high:.0%}")
    verdict_only = int((prefers_right["verdict"] & ~prefers_right["mean"]).sum())
    mean_only = int((prefers_right["mean"] & ~prefers_right["verdict"]).sum())
    print(f"Right by the verdict alone: {verdict_only}; by the mean alone: {mean_only}")
    if verdict_only + mean_only:
        print(f"Sign test: p = {binomtest(verdict_only, verdict_only + mean_only).pvalue:.2g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pool", type=Path, help="recorded replies, with gold answers")
    parser.add_argument("--out", type=Path, required=True, help="where the scores are kept")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--pairs", type=int, default=100)
    args = parser.parse_args()

    args.out.touch()
    stored = map(json.loads, args.out.read_text().splitlines())
    done = {record["id"]: record for record in stored if record["model"] == args.model}
    pairs = shortest_pairs(args.pool, args.pairs)
    waiting = [pair for pair in pairs if pair.question.id not in done]
    agent = LocalAgent("judge", args.model)
    for start in range(0, len(waiting), PAIRS_AT_ONCE):
        records = measure(agent, waiting[start : start + PAIRS_AT_ONCE])
        with args.out.open("a") as file:
            file.writelines(json.dumps(record) + "\n" for record in records)
        done |= {record["id"]: record for record in records}
    print_table([done[pair.question.id] for pair in pairs])


if __name__ == "__main__":
    main()
