"""Drift and independence checks that tolerate bad rows.

Names load on first use, so that importing the package, and `dc-dask --help`, stay quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
