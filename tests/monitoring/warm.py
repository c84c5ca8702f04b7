"""Imported once by the fork server, so that each writer starts with the compiled loops loaded."""

import dc_dask
import dc_dask.monitoring.monitor
from tests.monitoring.orders import orders

dc_dask.check_drift(orders(1), orders(2))
