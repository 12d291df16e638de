"""Draw apples.png: `python docs/images/apples.py`.

Three replies that were written for it, judged from their text with the default calibration.
"""

from pathlib import Path

from matplotlib import pyplot

import credax
from credax.views import plot_answers, plot_graph

question = "Mia buys 3 bags of 4 apples, then picks 2 more. How many apples does she have?"
replies = {
    "ada": "The bags hold 3 * 4 = 12 apples. Then she has 12 + 2 = 14 apples. The answer is 14.",
    "bo": "The bags hold 3 + 4 = 7 apples. Then she has 7 + 2 = 9 apples. The answer is 9.",
    "cy": "Three bags are 4 * 3 = 12 apples. In all she has 12 + 2 = 14. The answer is 14.",
}
run = credax.run([{"id": "apples", "question": question, "candidates": replies}], progress=False)
explanation = run.explain("apples")

figure = pyplot.figure(figsize=(9.6, 3.9), layout="constrained")
axes = figure.subplot_mosaic(
    [["graph", "."], ["graph", "answers"], ["graph", "."]],
    width_ratios=[3, 2],
    height_ratios=[1, 3, 1],
)
figure.suptitle(question, size="medium", weight="bold")
plot_graph(explanation, axes["graph"])
plot_answers(explanation, axes["answers"])
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
