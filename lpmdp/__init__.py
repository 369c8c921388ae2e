"""Robust Markov decision problems, solved exactly as linear programs.

Each name is imported when first used, so that no command waits for libraries it does not need.
The stub file beside this one lists them.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
