"""Dask graphs over blocks of rows, and how they run."""
