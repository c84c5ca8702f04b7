"""GX's row conditions: which columns they read, and which rows of a block they keep."""

import ast
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.execution_engine.pandas_batch_data import PandasBatchData
from great_expectations.expectations.row_conditions import deserialize_row_condition
from numpy.typing import NDArray

ROW_WISE_METHODS = {"abs", "between", "isin", "isna", "isnull", "notna", "notnull", "round"}
ROW_WISE_ACCESSORS = {"dt", "str"}
WRITTEN_OUT = (ast.List, ast.Tuple, ast.Set, ast.Constant)


def parse_condition(domain: Mapping[str, Any]) -> Any:
    """The `Condition` in a metric's domain, or None."""
    return deserialize_row_condition(domain.get("row_condition") or None)


def named_columns(condition: Any) -> Iterator[str]:
    """The columns of a condition built from `Column`s. A query string names none."""
    for part in getattr(condition, "conditions", ()):
        yield from named_columns(part)
    for field in ("column", "other_column"):
        if hasattr(condition, field):
            yield getattr(condition, field).name


def columns_to_read(condition: Any, available: Sequence[Hashable], has_index: bool) -> list[Hashable]:
    """The columns that a block needs for `matching_rows`."""
    query = getattr(condition, "pass_through_filter", None)
    if query is not None:
        _require_row_wise(query, knows_index=has_index or "index" in available)
        return [name for name in available if str(name) in query]
    named = list(named_columns(condition))
    require_columns(named, available)
    return [name for name in available if name in named]


def require_columns(named: Sequence[str], available: Sequence[Hashable]) -> None:
    for name in named:
        if name not in available:
            raise ValueError(f"The row condition uses the column {name!r}, which the batch doesn't have.")


def matching_rows(block: pd.DataFrame, condition: Any) -> NDArray[np.intp]:
    """The positions of the rows that GX's pandas engine keeps. Index labels may repeat, so they won't do."""
    engine = PandasExecutionEngine()
    engine.load_batch_data("block", PandasBatchData(engine, block.assign(_position_=np.arange(len(block)))))
    kept = engine.get_domain_records({"batch_id": "block", "row_condition": condition})
    return kept["_position_"].to_numpy()


def _require_row_wise(query: str, knows_index: bool) -> None:
    """A query such as `x > x.mean()` would mean something else in each partition."""
    for node in ast.walk(ast.parse(re.sub("`[^`]*`", "column", query).strip(), mode="eval")):
        uses_position = isinstance(node, ast.Name) and node.id == "index" and not knows_index
        if uses_position or _looks_across_rows(node):
            raise ValueError(
                f"On Dask a row condition must judge each row by its own columns, and {query!r} doesn't. "
                "Filter the frame before validating it."
            )


def _looks_across_rows(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Attribute(attr=accessor)) if accessor in ROW_WISE_ACCESSORS:
            return False
        case ast.Attribute(attr=method):
            return method not in ROW_WISE_METHODS | ROW_WISE_ACCESSORS
        case ast.Subscript(value=indexed):  # `x[0]` is another row's cell, and `x.str[0]` a part of this one
            return not (isinstance(indexed, ast.Attribute) and indexed.attr in ROW_WISE_ACCESSORS)
    return not all(isinstance(members, WRITTEN_OUT) for members in _sets_searched(node))


def _sets_searched(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(func=ast.Attribute(attr="isin"), args=given, keywords=named):
            return [*given, *(keyword.value for keyword in named)]
        case ast.Compare(ops=operators, comparators=operands):
            pairs = zip(operators, operands, strict=True)
            return [operand for operator, operand in pairs if isinstance(operator, ast.In | ast.NotIn)]
    return []
