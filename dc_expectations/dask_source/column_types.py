"""The type of a column, for the two built-ins that ask for it."""

from collections.abc import Hashable
from typing import Any

import pandas as pd
from great_expectations.validator.metric_configuration import MetricConfiguration
from pandas.core.dtypes.cast import find_common_type

from dc_dask import Scan

from ..internals import COLUMN_TYPES
from ..promises import Promise
from .work import BatchWork, Domain


def column_types(work: BatchWork, metric: MetricConfiguration) -> Promise:
    """Of the domain's column if it has one, so that no other is read."""
    domain = metric.metric_domain_kwargs
    names = [domain["column"]] if "column" in domain else work.table.columns
    found = {name: partition_types(work, domain, work.column(name)) for name in names}
    return lambda: [{"name": name, "type": find_common_type(dtypes())} for name, dtypes in found.items()]


def partition_types(work: BatchWork, domain: Domain, column: Hashable) -> Promise:
    """The types that the column really has. Those that a Dask frame declares may be wrong."""

    def summarize(block: pd.DataFrame) -> dict[Any, bool]:
        """For each type, whether any row has it."""
        dtype = block[column].dtype
        # Each partition may have labels of its own, and Dask joins them as one category.
        return {pd.CategoricalDtype() if isinstance(dtype, pd.CategoricalDtype) else dtype: len(block) > 0}

    def merge(earlier: dict[Any, bool], later: dict[Any, bool]) -> dict[Any, bool]:
        return {dtype: earlier.get(dtype, False) or later.get(dtype, False) for dtype in later | earlier}

    key = (COLUMN_TYPES, column)
    if key not in work.shared:  # a row condition changes no type
        work.shared[key] = work.scan({"batch_id": domain.get("batch_id")}, Scan([column], summarize, merge))
    found = work.shared[key]
    return lambda: [dtype for dtype, has_rows in found().items() if has_rows] or list(found())[:1]
