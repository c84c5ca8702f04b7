"""Writes suspect rows to a CSV or Parquet file."""

import csv
import fnmatch
import mmap
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import dc_dask
from dc_dask.cli.printing import print_line
from dc_dask.report.text import counted
from dc_dask.sources.urls import redact
from dc_dask.sources.writing import Kind, check_destination, write_file

if TYPE_CHECKING:
    import pandas as pd

_REASON, _BATCH = "dc_reason", "dc_batch"
# A spreadsheet runs a cell that starts like this, unless it is only a number.
_FORMULA = r"^(?![-+]?[\d.,]+(?:[eE][-+]?\d+)?$)(?=\s*[=+\-@＝＋－＠]|[\t\r\n])"


class Failure(NamedTuple):
    batch_id: str | None
    table: Any
    result: "dc_dask.DriftResult"  # noqa: UP037  # a NamedTuple would load it at once, and NumPy too


def recorded_failures(monitor: dc_dask.Monitor, tables: Mapping[str, Any]) -> list[Failure]:
    return [Failure(batch_id, table, monitor.result(batch_id)) for batch_id, table in tables.items()]


def _starts_with_reasons(file: IO[bytes]) -> bool:
    import pyarrow.parquet as pq

    return pq.read_schema(file).names[0] == _REASON


_KINDS = {
    ".csv": Kind("file of suspect rows", rb'\xef\xbb\xbf"dc_reason"'),
    ".parquet": Kind("file of suspect rows", rb"PAR1", _starts_with_reasons),
}


def check_suspects_file(url: str, inputs: list[str]) -> None:
    check_destination(url, _kind_of(url), inputs)
    path = os.path.abspath(url)
    for source in map(os.path.abspath, inputs):
        if (
            path.startswith(source + os.sep)
            or fnmatch.fnmatch(path, source)
            or fnmatch.fnmatch(path, source + "/*")
        ):
            raise ValueError(
                f"{redact(url)} would be read as part of the table next time. Choose another folder."
            )


def write_suspects(url: str, failures: Iterable[Failure], encoding: str | None) -> None:
    """The file is written even if there are none, so that it is never stale."""
    frames, kind = _frames(failures, encoding), _kind_of(url)
    with tempfile.TemporaryFile() as file:
        count = _write_csv(frames, file) if kind is _KINDS[".csv"] else _write_parquet(frames, file)
        file.flush()
        with mmap.mmap(file.fileno(), 0) as content:
            write_file(url, kind, content)
    print_line(f"Wrote {counted(count, 'suspect row', 'suspect rows')} to {redact(url)}.", stderr=True)


def _kind_of(url: str) -> Kind:
    if (kind := _KINDS.get(os.path.splitext(url)[1].lower())) is None:
        raise ValueError(f"--suspect-rows takes a .csv or .parquet file, not {redact(url)}.")
    return kind


def _frames(failures: Iterable[Failure], encoding: str | None) -> Iterator[pd.DataFrame]:
    """One partition at a time, all with the same columns."""
    import pandas as pd

    from dc_dask.checks.suspects import rowless_note

    lazy = []
    for batch_id, table, result in failures:
        if note := rowless_note(result):
            print_line(note if batch_id is None else f"{batch_id}: {note}", stderr=True)
        with warnings.catch_warnings(action="ignore", category=dc_dask.NoParticularRowsWarning):
            rows = dc_dask.suspect_rows(table, result, encoding=encoding)
        lazy.append((rows, {} if batch_id is None else {_BATCH: batch_id}))
    names = dict.fromkeys([_REASON, *(name for rows, marks in lazy for name in [*marks, *rows.columns])])
    if not lazy:
        yield pd.DataFrame({_REASON: pd.array([], "string")})
    for rows, marks in lazy:
        for partition in rows.to_delayed():
            yield partition.compute().assign(**marks).reindex(columns=list(names))


def _write_csv(frames: Iterable[pd.DataFrame], file: IO[bytes]) -> int:
    import pandas as pd

    count = 0
    file.write("\N{BYTE ORDER MARK}".encode())  # without it, a spreadsheet garbles accents
    for place, frame in enumerate(frames):
        plain = {
            name: cells if cells.dtype.kind in "biufmM" else _as_text(cells) for name, cells in frame.items()
        }
        header = _as_text(pd.Series(frame.columns)).tolist() if place == 0 else False
        text = pd.DataFrame(plain).to_csv(index=False, header=header, quoting=csv.QUOTE_NONNUMERIC)
        file.write(text.encode(errors="backslashreplace"))
        count += len(frame)
    return count


def _as_text(cells: pd.Series) -> pd.Series:
    texts = cells.astype(object).map(str, na_action="ignore").astype("string[python]")
    return texts.str.replace(_FORMULA, "'", regex=True)


def _write_parquet(frames: Iterable[pd.DataFrame], file: IO[bytes]) -> int:
    """Batches may store a column in different types, so their rows are held until all types are known."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from dc_dask.sources.files.schemas import conform, unite

    tables = [pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata() for frame in frames]
    schema = unite([table.schema for table in tables], set())
    pq.write_table(pa.concat_tables(conform(table, schema) for table in tables), file)
    return sum(map(len, tables))
