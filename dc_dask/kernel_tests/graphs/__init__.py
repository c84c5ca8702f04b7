"""The Dask graphs that spread a test's arithmetic over workers."""
