"""Kernels, tiles and permutations. Nothing here knows of Dask or pandas."""
