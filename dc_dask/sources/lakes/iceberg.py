"""Iceberg tables. PyIceberg plans the live files, and reads each with its deletes applied."""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import pyarrow as pa

from dc_dask.sources.extents import Extent
from dc_dask.sources.extras import import_extra
from dc_dask.sources.files.lakehouse import ICEBERG_SUFFIXES
from dc_dask.sources.files.locations import File, naming
from dc_dask.sources.files.pieces import Block, Piece
from dc_dask.sources.stamps import digest
from dc_dask.sources.urls import redact

ScanTask = Any

# 00007-<uuid>.metadata.json from a catalog, v7.metadata.json from Hadoop.
_VERSION = re.compile(r"v?(\d+)[-.]")
_DECODED_CELL_BYTES = 8
_GIVE_METADATA = (
    "Give the path of its current metadata file, or load the table from its catalog and pass that."
)


class IcebergSnapshot:
    def __init__(self, table: Any) -> None:
        from pyiceberg.io.pyarrow import schema_to_pyarrow

        self._name = f"the Iceberg table {redact(table.location())}"
        self._scan, self._metadata, self._io = table.scan(), table.metadata, table.io
        self.schema = schema_to_pyarrow(table.schema(), include_field_ids=False)
        self.stamp = digest(
            str(self._metadata.table_uuid),
            self._metadata.current_snapshot_id,
            self._metadata.current_schema_id,
        )

    @classmethod
    def of_metadata(cls, url: str) -> Self:
        with naming(f"the Iceberg table {url}"):
            return cls(_load(url))

    @classmethod
    def at(cls, filesystem: Any, folder: str, url: str) -> Self:
        """Only a catalog knows which version is current. Here it is the last, unless that is in doubt."""
        with naming(f"the Iceberg table {url}"):
            versions = defaultdict(list)
            for path in filesystem.ls(f"{folder}/metadata", detail=False):
                name = path.rpartition("/")[2]
                if name.endswith(ICEBERG_SUFFIXES) and (found := _VERSION.match(name)):
                    versions[int(found[1])].append(f"{url.rstrip('/')}/metadata/{name}")
            latest = versions[max(versions, default=0)]
            if len(latest) != 1:
                raise ValueError(f"it has no one latest version. {_GIVE_METADATA}")
            # Writers that raced leave a number twice, but so does a table that was dropped and made again.
            repeated = [number for number, urls in versions.items() if len(urls) > 1]
            if repeated and len({_load(each).metadata.table_uuid for each in versions[max(repeated)]}) > 1:
                raise ValueError(f"its folder holds more than one table. {_GIVE_METADATA}")
            table = _load(latest[0])
            if _place(table.location()) != _place(url):
                raise ValueError(
                    f"it was copied from {table.location()}, and its metadata names the files there."
                )
        return cls(table)

    @cached_property
    def files(self) -> list[ScanTask]:
        with naming(self._name):
            try:
                tasks = [task for task in self._scan.plan_files() if task.file.record_count]
            except (ValueError, NotImplementedError) as error:
                if "equality deletes" not in str(error):
                    raise
                raise ValueError(
                    "it has equality deletes, which PyIceberg can't apply. "
                    "Compact it with `rewrite_data_files`, or read it with Spark and pass the frame."
                ) from error
        return sorted(tasks, key=lambda task: task.file.file_path)

    def extents(self, files: Sequence[ScanTask], column: str) -> list[Extent | None]:
        field = self._metadata.schema().find_field(column)
        if not field.field_type.is_primitive:
            return [None] * len(files)
        identities = {
            number: position
            for number, spec in self._metadata.specs().items()
            for position, key in enumerate(spec.fields)
            if key.source_id == field.field_id and str(key.transform) == "identity"
        }
        kind = self.schema.field(column).type
        return [_extent(task.file, field, kind, identities.get(task.file.spec_id)) for task in files]

    def mark(self, file: ScanTask) -> str:
        return digest(file.file.file_path, sorted(deletes.file_path for deletes in file.delete_files))

    def pieces(self, files: Sequence[ScanTask]) -> list[Piece]:
        # Each task carries the metadata, most of which is the table's history.
        metadata = self._metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": []})
        return [
            Piece(
                File(redact(task.file.file_path), task.file.file_path, None, None, {}, frozenset()),
                self.schema,
                max(
                    task.file.file_size_in_bytes,
                    _DECODED_CELL_BYTES * task.file.record_count * len(self.schema),
                ),
                partial(_read, metadata, self._io, task),
            )
            for task in files
        ]


def _load(url: str) -> Any:
    tables = import_extra("pyiceberg.table", "iceberg")
    # Remote files are then opened with the same credentials as those of any other URL.
    properties = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"} if "://" in url else {}
    return tables.StaticTable.from_metadata(url, properties)


def _place(location: str) -> str:
    """The same for every spelling of a folder, such as s3:// and s3a://."""
    scheme, _, path = re.sub("^file:/+", "/", location).rpartition("://")
    return path.rstrip("/") if scheme else os.path.realpath(path)


def _extent(file: Any, field: Any, kind: pa.DataType, partition: int | None) -> Extent | None:
    from pyiceberg.conversions import from_bytes

    nulls = (file.null_value_counts or {}).get(field.field_id)
    ends: list[Any] = [
        (bounds or {}).get(field.field_id) for bounds in (file.lower_bounds, file.upper_bounds)
    ]
    try:
        if partition is not None:
            return Extent.constant(pa.scalar(file.partition[partition], kind).as_py())
        if None in ends:
            return Extent.constant(None) if nulls == file.record_count else None
        low, high = pa.array([from_bytes(field.field_type, end) for end in ends], kind).to_pylist()
    except OverflowError, ValueError, TypeError, struct.error, pa.ArrowException:
        return None  # such as a year that Python lacks, or a bound from before the column was widened
    return Extent.of(low, high, has_nulls=nulls != 0)


def _read(metadata: Any, io: Any, task: ScanTask, names: list[str]) -> Iterator[Block]:
    from pyiceberg.expressions import AlwaysTrue
    from pyiceberg.io.pyarrow import ArrowScan

    scan = ArrowScan(metadata, io, metadata.schema().select(*names), AlwaysTrue())
    yield Block(scan.to_table([task]).select(names))
