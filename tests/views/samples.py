"""Questions for the views' tests, and readers for what the views write."""

import base64
import gzip
import json
import random
from html.parser import HTMLParser

from tests.runs.fakes import sums

MARKUP = '</script><img class="stray" src=x onerror="window.ran = 1"><b class="stray">bold</b><!--'
CLASSES = ["billing", "delivery", "fault"]
MATHTEXT = r"$\nocommand{$ or $x_$"

# Any address here is on a port of this machine where nothing listens.
HOSTILE = [
    r"$\href{http://127.0.0.1:9/}{x} \includegraphics{http://127.0.0.1:9/a.png}$",
    r"$\text{</math><img class=stray src=x onerror='window.ran = 1'>}$",
    r"$\style{background:url(http://127.0.0.1:9/)}{x}$ $\color{white}x$ $\eqref{page}$",
    r"\begin{align}x\label{page}\end{align} $\hspace{99999em}x\hspace{-99999em}y$",
    r"$\def\a{\a\a}\a$ $\newcommand{\b}[1]{#1#1#1#1#1#1#1#1}\b{\b{\b{xxxxxxxx}}}$",
    "$" + "x^{" * 900 + "$",
    "$" + r"\left(" * 150 + "x" + r"\right)" * 150 + "$",
    "$" + r"\left(\frac{1}{" * 13 + "x" + r"}\right)" * 13 + "$",
    r"\[" * 2000 + r"\begin{a}" * 300 + "$" * 999,
]


def odd_questions():
    """Markup in every field, a choice, a split vote, no answer, and more agents than allowed."""
    marked = {
        f"{MARKUP} agent": f"So 2 + 2 = 5. See {MARKUP} {MATHTEXT} \x1b\ud800. The answer is 5.",
        "bob": "So 2 + 2 = 4 zebras. The answer is 4.",
        "cat": "So 2 + 1 = 3. The answer is 3.",
    }
    return [
        {"id": MARKUP, "question": f"Two and two? {MARKUP}", "group": MARKUP, "candidates": marked},
        {
            "id": "planet",
            "question": "Which planet is hottest?",
            "choices": [MARKUP, "Venus", "Mars"],
            "candidates": {"ann": "The answer is (A).", "bob": "The answer is (C)."},
        },
        {"id": "silent", "question": "Anything?", "candidates": {"ann": "I cannot say."}},
        {
            "id": "crowd",
            "question": "How many?",
            "candidates": {f"agent{n}": "A quokka says 1." for n in range(101)},
        },
    ]


def maths_questions():
    """Typeset maths with step scores, hostile LaTeX, and long numbers for the graph's boxes."""
    steps = [r"**Halve** it: $\frac{6}{2} = 3$.", r"So 3 + 4 = 8.", r"\[\boxed{\sqrt{8}}\]"]
    stepped = {"steps": steps, "step_scores": {"prm": [0.9, 0.125, 0.6]}, "scores": {"rm": 0.75}}
    wide = (
        "So "
        + "+".join(str(8000 + n) for n in range(12))
        + " = 96066. Then WWWW＠⟹ 888888 = 888888."
    )
    long_answers = [rf"\boxed{{({'1, ' * 30}{n})}}" for n in (7, 8)]
    return [
        {
            "id": "roots",
            "question": r"What is $\frac{6}{2} + \sqrt{x}$?",
            "gold": 7,
            "candidates": [
                {"agent": "ann", "text": "\n\n".join(steps), **stepped},
                {"agent": "W" * 40, "text": f"{wide} The answer is 0.5."},
                *({"agent": f"long{n}", "text": text} for n, text in enumerate(long_answers)),
            ],
        },
        {"id": "hostile", "question": "\n\n".join(HOSTILE), "candidates": HOSTILE},
    ]


def messages(count):
    """Questions to classify, on which three agents often slip, and the right class of each."""
    draw, questions, truth = random.Random(0), [], {}
    for id in (f"m{number}" for number in range(count)):
        truth[id] = right = draw.choice(CLASSES)
        care = {"ann": 0.7, "bob": 0.5, "cat": 0.4}
        replies = {a: right if draw.random() < p else draw.choice(CLASSES) for a, p in care.items()}
        questions.append({"id": id, "question": f"Message {id}", "candidates": replies})
    return questions, truth


def unlabelled(count):
    return [{**question, "gold": None} for question in sums(count, recorded=True)]


class Page(HTMLParser):
    """A page's elements with their attributes, its text, and a report's entries by id."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.entries = [], "", {}
        self._hidden = False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self._hidden = tag in ("script", "style") or ("class", "latex") in attributes

    def handle_endtag(self, tag):
        self._hidden = False
        self.text += " " * (tag in ("td", "th"))

    def handle_data(self, data):
        if not self._hidden:
            self.text += data
        elif self.elements[-1][1].get("class") == "entry":
            entry = json.loads(data)
            packed = gzip.decompress(base64.b64decode(entry["packed"]))
            self.entries[entry["id"]] = entry | json.loads(packed)

    def of_class(self, name):
        return [found for _, found in self.elements if name in found.get("class", "").split()]
