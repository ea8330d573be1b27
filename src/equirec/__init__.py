"""Find unequal service between groups of users, close the gap, and prove it on unseen data."""

import lazy_loader

__version__ = "0.3.0"

# The exports are listed in __init__.pyi. They load on first use, so that `equirec --help` imports
# neither Numba nor Polars.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
