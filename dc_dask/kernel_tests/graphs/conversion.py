"""Turns arrays and frames into real numbers, or says why they hold none."""

import sys
from typing import Any

import numpy as np

from dc_dask.kernel_tests.arithmetic.arrays import Matrix

ADVICE = "For text, categories or times, use check_drift or check_independence."


def is_frame(source: Any) -> bool:
    pandas, example = sys.modules.get("pandas"), source._meta if hasattr(type(source), "_meta") else source
    return pandas is not None and isinstance(example, pandas.DataFrame | pandas.Series | pandas.Index)


def as_numbers(source: Any, name: str) -> Matrix:
    """A NumPy array of real numbers, with NaN for missing values. Numeric arrays are not copied."""
    if hasattr(type(source), "toarray"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray(), or a Dask array of dense blocks.")
    if not is_frame(source):
        return _array_of_numbers(source, name)
    frame = source if source.ndim == 2 else source.to_frame()
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        values = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        columns = []
        for label, column in frame.items():
            what = f"column {label!r} of {name}"
            if column.dtype.kind not in "biuf" and column.dtype != np.dtype(object):
                raise TypeError(f"{what} must hold real numbers, not {column.dtype}. {ADVICE}")
            columns.append(_array_of_numbers(column.to_numpy(), what))
        values = np.column_stack(columns)
    return values.reshape(source.shape)


def _array_of_numbers(source: Any, what: str) -> Matrix:
    try:
        values = (
            np.ma.filled(source.astype(np.float64), np.nan)
            if isinstance(source, np.ma.MaskedArray)
            else np.asarray(source)
        )
        if values.dtype.kind == "O" and values.ndim:
            import pandas as pd

            values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{what} must be rows of real numbers, all of one length: {error}") from error
    if values.dtype.kind not in "biuf":
        found = values.dtype if values.ndim else f"a {type(source).__name__}"
        raise TypeError(f"{what} must be rows of real numbers, not {found}. {ADVICE}")
    return values
