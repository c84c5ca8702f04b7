"""A SQL batch as a source, read through GX's own connection and never loaded whole."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import pandas as pd
import sqlalchemy as sa
from great_expectations.execution_engine import SqlAlchemyExecutionEngine

from dc_dask.sources.databases.postgres_copy import copied_blocks, copyable_columns
from dc_dask.sources.records import block_rows, record_blocks
from dc_dask.sources.source import Stream

from .conditions import named_columns, parse_condition, require_columns


def sql_stream(engine: SqlAlchemyExecutionEngine, domain: Mapping[str, Any]) -> Stream:
    def source(**kwargs: Any) -> Any:
        records = engine.get_domain_records(kwargs)
        return records.subquery() if isinstance(records, sa.SelectBase) else records

    with engine.get_connection() as connection:
        no_rows = sa.select(sa.text("*")).select_from(source(batch_id=domain["batch_id"])).where(sa.false())
        with connection.execute(no_rows) as result:
            names, description = list(result.keys()), result.cursor.description
        copyable = copyable_columns(connection, description)
    # SQLite takes a quoted name that matches no column for a string, and would keep all rows or none.
    named = [name.strip('"`[]').casefold() for name in named_columns(parse_condition(domain))]
    require_columns(named, [name.casefold() for name in names])
    rows = source(**domain)

    def read(columns: list[Hashable]) -> Iterator[pd.DataFrame]:
        with engine.get_connection() as connection:
            if all(name in copyable for name in columns):
                yield from copied_blocks(connection, rows, [copyable[str(name)] for name in columns])
                return
            query: sa.Select = sa.select(*(sa.column(str(name)) for name in columns)).select_from(rows)
            with connection.execute(query.execution_options(yield_per=block_rows(columns))) as result:
                yield from record_blocks(result, columns)

    return Stream(names, read)
