"""What people look at: notebook displays, plots, and the report and export of a run."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so a display needs no matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
