"""How each of PostgreSQL's types is fetched."""

import pyarrow as pa

from dc_dask.sources.databases.database import Column, Holds, cell_of, finite, microseconds

_PLAIN = {
    **dict.fromkeys(["int2", "int4", "int8"], Holds.INTEGERS),
    **dict.fromkeys(["text", "varchar"], Holds.TEXT),
    **dict.fromkeys(["bool", "bytea", "float4", "time"], Holds.OTHER),
    "float8": Holds.FRACTIONS,
}
PLAIN_ARRAYS = {"_bool", "_int2", "_int4", "_int8", "_float4", "_float8", "_text", "_varchar"}
_MOST_DIGITS = 38


def column_of(name: str, kind: str, precision: int | None = None, scale: int | None = None) -> Column:
    """`kind` is the type's name in `pg_type`. A `numeric` may have a `precision` and a `scale`."""
    cell = cell_of(name)
    if kind in _PLAIN or kind in PLAIN_ARRAYS:
        return Column(name, _PLAIN.get(kind, Holds.OTHER), cell)
    match kind:
        case "date" | "timestamp":
            return Column(name, Holds.TIMES, finite(cell, kind))
        case "timestamptz":
            return Column(name, Holds.ZONED_TIMES, finite(cell, kind))
        case "numeric" if precision and scale is not None and 0 <= scale <= precision <= _MOST_DIGITS:
            return Column(name, Holds.FRACTIONS, f"NULLIF({cell}, 'NaN')", pa.decimal128(precision, scale))
        case "numeric" | "money":  # no decimal holds them all, and a float would round long codes
            return Column(name, Holds.TEXT, f"CAST(trim_scale(CAST({cell} AS numeric)) AS text)")
        case "interval":
            return Column(name, Holds.OTHER, microseconds(cell), pa.duration("us"))
        case "timetz":
            return Column(name, Holds.OTHER, f"CAST({cell} AS time)")
        case "uuid" | "bpchar":  # which drops the spaces that fill a `char(n)`
            return Column(name, Holds.TEXT, f"CAST({cell} AS text)")
        case "json" | "jsonb":
            return Column(name, Holds.TEXT, f"({cell} #>> '{{}}')")
    # Enums, addresses and ranges become their text; records and other arrays become JSON.
    return Column(name, Holds.TEXT, f"(to_json({cell}) #>> '{{}}')")
