"""SQL and Spark batches as streams of pandas blocks, so that no table is loaded whole."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa
from great_expectations.execution_engine import SparkDFExecutionEngine, SqlAlchemyExecutionEngine

from dc_dask.sources.source import Stream

from .conditions import named_columns, parse_condition, require_columns

# Each cell is a Python object, so blocks are smaller than those of frames.
BLOCK_CELLS = 2**20
SMALLEST_BLOCK_ROWS = 2**10
LARGEST_BLOCK_ROWS = 2**16


def sql_stream(engine: SqlAlchemyExecutionEngine, domain: Mapping[str, Any]) -> Stream:
    def source(**kwargs: Any) -> Any:
        records = engine.get_domain_records(kwargs)
        return records.subquery() if isinstance(records, sa.SelectBase) else records

    with engine.get_connection() as connection:
        no_rows = sa.select(sa.text("*")).select_from(source(batch_id=domain["batch_id"])).where(sa.false())
        with connection.execute(no_rows) as result:
            names = list(result.keys())
    # SQLite takes a quoted name that matches no column for a string, and would keep all rows or none.
    named = [name.strip('"`[]').casefold() for name in named_columns(parse_condition(domain))]
    require_columns(named, [name.casefold() for name in names])
    rows = source(**domain)

    def read(columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        query: sa.Select = sa.select(*(sa.column(str(name)) for name in columns)).select_from(rows)
        with (
            engine.get_connection() as connection,
            connection.execute(query.execution_options(yield_per=_block_rows(columns))) as result,
        ):
            yield from _blocks(result, columns)

    return Stream(names, read)


def spark_stream(engine: SparkDFExecutionEngine, domain: Mapping[str, Any]) -> Stream:
    frame = engine.get_domain_records(dict(domain))

    def read(columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        quoted = ["`{}`".format(str(name).replace("`", "``")) for name in columns]
        selected = frame.select(quoted)
        # Python has no 32-bit float, and in 64 bits their 0.1 would be the label 0.10000000149.
        narrow = {name: "float32" for name, kind in selected.dtypes if kind == "float"}
        return (block.astype(narrow) for block in _blocks(selected.toLocalIterator(), columns))

    return Stream(frame.columns, read)


def _block_rows(columns: Sequence[Hashable]) -> int:
    return max(SMALLEST_BLOCK_ROWS, min(LARGEST_BLOCK_ROWS, BLOCK_CELLS // len(columns)))


def _blocks(records: Iterable[Any], columns: list[Hashable]) -> Iterator[pd.DataFrame]:
    rows = map(tuple, records)
    while block := list(itertools.islice(rows, _block_rows(columns))):
        # Any type that pandas inferred would depend on the block: one null turns long codes into floats.
        yield pd.DataFrame(block, columns=columns, dtype=object)
