"""Builds task graphs and runs them on the current Dask scheduler."""
