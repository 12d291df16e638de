"""The templates, with everything that they print escaped."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from credax.plumbing.images import data_url
from credax.plumbing.printing import counted, showable, span
from credax.runs.evaluation import tables
from credax.views import formulas, palette, prose, question
from credax.views.graph import drawing


@cache
def static(*names: str) -> Markup:
    """Style sheets or scripts of the package, one after another."""
    folder = files("credax.views") / "static"
    return Markup("\n".join((folder / name).read_text(encoding="utf-8") for name in names))


def render(template: str, macro: str, *arguments: Any, **named: Any) -> str:
    """Call a macro of one of the templates."""
    module = environment().get_template(template).module
    return showable(str(getattr(module, macro)(*arguments, **named)))


@cache
def environment() -> Environment:
    found = Environment(
        loader=PackageLoader("credax.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    helpers = (
        *(counted, span, static, svg_url, drawing.draw),
        *(tables.thresholds, tables.evaluation_tables, tables.findings, tables.warnings_about),
        *(
            question.note_in_words,
            question.reason_in_brief,
            question.reason_in_words,
            question.trust_in_words,
        ),
        *(question.shorten, question.some, question.told_apart, question.authors),
        *(question.marked_reply, question.movers, question.ranked_answers, question.weakest_steps),
        *(formulas.on_a_line, prose.phrase, prose.prose, prose.sentence),
    )
    found.globals |= {helper.__name__: helper for helper in helpers}
    found.globals["palette"] = palette
    found.tests["right_for"] = lambda answer, asked: asked.is_right(answer)
    return found


def svg_url(svg: str) -> str:
    """An SVG document as the source of an image."""
    return data_url(svg.encode(), "svg+xml")
