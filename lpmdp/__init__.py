"""Robust Markov decision problems, solved exactly as linear programs.

Each name is imported when first used, so that no command waits for libraries it does not need.
The stub file beside this one lists them.
"""

import lazy_loader

from lpmdp.routing import routed as _routed

__version__ = "0.2.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    globals()[name] = _routed(_load(name), __name__)
    return globals()[name]
