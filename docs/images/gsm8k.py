"""Draw gsm8k.png, the README's picture: `python docs/images/gsm8k.py DATA/pools`.

The pool's odd-numbered questions are decided without labels. Their gold only grades the picks.
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

import credax
from credax.views import plot_bounds, plot_risk

lines = (Path(sys.argv[1]) / "gsm8k_zeroeval.jsonl").read_text("utf-8").splitlines()
evaluation = credax.evaluate(credax.run(map(json.loads, lines[1::2]), progress=False))
print(evaluation)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(9.6, 3.4), layout="constrained")
plot_bounds(evaluation, left).set_title("Do the bounds hold?")
plot_risk(evaluation, right).set_title("How many of the surest picks are wrong?")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
