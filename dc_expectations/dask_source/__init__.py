"""A GX datasource and execution engine whose data stays on the Dask cluster."""
