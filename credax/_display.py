"""Jupyter display for records in every layer: the one place that reaches up to `views`."""

from importlib import import_module


class Displayed:
    """Mixin that shows an object in a notebook through `credax.views.to_html`."""

    __slots__ = ()

    def _repr_html_(self) -> str | None:
        html: str | None = import_module("credax.views").to_html(self)
        return html
