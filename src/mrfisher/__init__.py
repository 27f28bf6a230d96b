"""Cramér-Rao bounds, fits and inference for Markov random fields."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so that `mrfisher --help` does not
# wait for NumPy and Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
