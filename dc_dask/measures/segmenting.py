"""Segments: the rows that share their values of some columns."""

from typing import Any

import numpy as np
import pandas as pd

Value = str | int | float | bool | None

_LONGEST_VALUE = 80


def plain_value(cell: Any) -> Value:
    """A cell as JSON holds it."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, float) and np.isfinite(cell):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, int) else str(cell)[:_LONGEST_VALUE]
