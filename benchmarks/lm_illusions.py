"""An example with images: a debate on Müller-Lyer figures whose two lines really differ.

python -m benchmarks.lm_illusions --out illusions

In the familiar illusion the lines are equal, so a model that answers from memory is wrong here.
The folder gets the figures, their questions, a panel file and the run.
"""

import argparse
import json
from itertools import product
from pathlib import Path

from PIL import Image, ImageDraw

import credax

SIDE, SHORT, LONG, FIN = 512, 200, 300, 36
CHOICES = ["The top line", "The bottom line", "They are equally long"]
PANEL = f"""\
[sampling]
max_tokens = 24

[prompts]
multiple_choice = "{{question}}\\n{{choices}}\\nAnswer with the letter."
debate = "Others answered:\\n{{answers}}\\n\\n{{question}}\\n{{choices}}\\nAnswer with the letter."

[agents.smolvlm]
model = "HuggingFaceTB/SmolVLM-256M-Instruct"
image_size = {SIDE}
"""


def draw_figure(top_is_longer: bool, fins_mislead: bool) -> Image.Image:
    """Fins that point outwards make a line look longer. Misleading ones are on the shorter."""
    image = Image.new("RGB", (SIDE, SIDE), "white")
    pen = ImageDraw.Draw(image)
    for y, longer in ((SIDE // 3, top_is_longer), (2 * SIDE // 3, not top_is_longer)):
        half = (LONG if longer else SHORT) // 2
        reach = FIN if longer != fins_mislead else -FIN
        pen.line([(SIDE // 2 - half, y), (SIDE // 2 + half, y)], "black", width=5)
        for side in (-1, 1):
            end = SIDE // 2 + side * half
            tip = end + side * reach
            pen.line([(tip, y - FIN), (end, y), (tip, y + FIN)], "black", width=5, joint="curve")
    return image


def write_questions(folder: Path) -> Path:
    lines = []
    for top_is_longer, fins_mislead in product([True, False], repeat=2):
        name = f"{'top' if top_is_longer else 'bottom'}-{'misleading' if fins_mislead else 'plain'}"
        draw_figure(top_is_longer, fins_mislead).save(folder / f"{name}.png")
        question = {
            "id": name,
            "question": "Which horizontal line is longer, not counting the fins at its ends?",
            "choices": CHOICES,
            "images": [f"{name}.png"],
            "gold": "A" if top_is_longer else "B",
        }
        lines.append(json.dumps(question) + "\n")
    (folder / "questions.jsonl").write_text("".join(lines))
    return folder / "questions.jsonl"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--panel", help="a panel of your own, in place of SmolVLM-256M")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "smolvlm.toml").write_text(PANEL)
    run = credax.run(
        write_questions(args.out),
        panel=args.panel or args.out / "smolvlm.toml",
        samples=2,
        rounds=2,
        out=args.out / "run",
    )
    for question, decision in zip(run.questions, run, strict=True):
        outcome = f"review ({', '.join(decision.reasons)})" if decision.review else "accepted"
        print(f"{question.id:18} gold {question.gold}, picked {decision.answer}: {outcome}")


if __name__ == "__main__":
    main()
