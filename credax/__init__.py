"""Bound the probability of LLM answers with Logical Credal Networks, then pick one or flag it."""

import lazy_loader

# The names are listed in __init__.pyi. They load on first use, so `import credax` stays quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
