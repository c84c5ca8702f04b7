"""SQL and Spark batches as streams of pandas blocks, so that no table is loaded whole."""

import itertools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
import sqlalchemy as sa
from great_expectations.execution_engine import SparkDFExecutionEngine, SqlAlchemyExecutionEngine

import dc_dask

from .conditions import named_columns, parse_condition, require_columns

BLOCK_CELLS = 2**20
SMALLEST_BLOCK_ROWS = 2**10


def sql_stream(engine: SqlAlchemyExecutionEngine, domain: Mapping[str, Any]) -> dc_dask.Stream:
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

    return dc_dask.Stream(names, read)


def spark_stream(engine: SparkDFExecutionEngine, domain: Mapping[str, Any]) -> dc_dask.Stream:
    frame = engine.get_domain_records(dict(domain))

    def read(columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        quoted = ["`{}`".format(str(name).replace("`", "``")) for name in columns]
        return _blocks(frame.select(quoted).toLocalIterator(), columns)

    return dc_dask.Stream(frame.columns, read)


def _block_rows(columns: Sequence[Hashable]) -> int:
    return max(SMALLEST_BLOCK_ROWS, BLOCK_CELLS // max(16, len(columns)))


def _blocks(records: Iterable[Any], columns: list[Hashable]) -> Iterator[pd.DataFrame]:
    rows = map(tuple, records)
    while block := list(itertools.islice(rows, _block_rows(columns))):
        yield pd.DataFrame.from_records(block, columns=columns, coerce_float=True)
