"""What GX's result formats ask for."""

from collections.abc import Mapping
from typing import Any

# Counts are exact, but the rows that are listed come to the client.
MAX_INDEX_LIST = 100_000
ROW_OPTIONS = (
    "include_unexpected_rows",
    "partial_unexpected_count",
    "return_unexpected_index_query",
    "unexpected_index_column_names",
)
ASKS_FOR_ROWS = "dc_expectations.asks_for_rows"
"""A key of GX's runtime configuration."""


def asks_for_rows(result_format: Any) -> bool:
    """Of a format as the user wrote it. SUMMARY alone does not, since that is what checkpoints default to."""
    options = result_format if isinstance(result_format, Mapping) else {"result_format": result_format}
    if options.get("result_format") == "BOOLEAN_ONLY":
        return bool(options.get("return_unexpected_index_query"))
    return options.get("result_format") == "COMPLETE" or any(map(options.get, ROW_OPTIONS))


def rows_to_list(result_format: Mapping[str, Any]) -> int:
    if result_format.get("result_format") == "COMPLETE" or result_format.get("return_unexpected_index_query"):
        return MAX_INDEX_LIST
    return result_format.get("partial_unexpected_count", 0)
