import pandas as pd

import dc_dask
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import BAD_LINE


def rows_of(source, columns=None, **options):
    """All the rows that a check would see, through the same scan."""
    table = dc_dask.open_table(source, **options)
    wanted = list(table.columns) if columns is None else columns

    def job(names):
        scan = dc_dask.Scan(wanted, lambda block: [block[wanted]], lambda earlier, later: earlier + later)
        return pd.concat((yield scan), ignore_index=True)

    return dc_dask.run_job(table, job)


def cells_of(source, columns=None, **options):
    """The same as lists of Python values by column, with None for null."""
    return {
        name: [None if pd.isna(cell) is True else cell for cell in column.array.tolist()]
        for name, column in rows_of(source, columns, **options).items()
    }


def bad_lines_of(source, columns=None, **options):
    """The marker of each line that could not be read, by its row."""
    opened = open_source(source, **options)
    wanted = list(opened.columns) if columns is None else columns

    def markers(block):
        return list(block[BAD_LINE]) if BAD_LINE in block else [None] * len(block)

    def job(names):
        return (yield dc_dask.Scan(wanted, markers, lambda earlier, later: earlier + later))

    return {row: marker for row, marker in enumerate(dc_dask.run_job(opened, job)) if marker is not None}
