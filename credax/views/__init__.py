"""What people look at: notebook displays, plots, and the report of a run."""

from typing import TYPE_CHECKING

from credax._lazy import lazy_exports

if TYPE_CHECKING:
    from credax.views.display import to_html
    from credax.views.graph_plot import plot_graph
    from credax.views.plots import plot_answers, plot_beta, plot_fit, plot_risk
    from credax.views.report import write_report

# Names load on first use, so that showing a record needs no matplotlib.
_EXPORTS = {
    "plot_answers": "plots",
    "plot_beta": "plots",
    "plot_fit": "plots",
    "plot_graph": "graph_plot",
    "plot_risk": "plots",
    "to_html": "display",
    "write_report": "report",
}
__all__ = [
    "plot_answers",
    "plot_beta",
    "plot_fit",
    "plot_graph",
    "plot_risk",
    "to_html",
    "write_report",
]
__getattr__ = lazy_exports(__name__, _EXPORTS)


def __dir__() -> list[str]:
    return __all__
