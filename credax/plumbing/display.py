"""Jupyter display for records in every layer: the one place that reaches up to `views`."""

from importlib import import_module
from typing import Any


class Displayed:
    """Mixin that shows an object in a notebook through `credax.views.to_html`."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        html: str | None = import_module("credax.views").to_html(self)
        return html

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook stores this text beside the HTML, so a large record is cut short."""
        text = repr(self)
        printer.text(text if len(text) <= 500 else f"{text[:500]}…")
