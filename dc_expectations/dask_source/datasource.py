"""The datasource and its assets: what a project stores."""

import codecs
import datetime
import os
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal
from urllib.parse import unquote

import dask.dataframe as dd
from great_expectations.core.batch import BatchMarkers, LegacyBatchDefinition
from great_expectations.core.batch_definition import BatchDefinition
from great_expectations.core.id_dict import BatchSpec, IDDict
from great_expectations.datasource.fluent import BatchRequest, DataAsset, Datasource
from great_expectations.datasource.fluent.interfaces import Batch, HeadData
from great_expectations.exceptions.exceptions import BuildBatchRequestError

from dc_dask import redact

from .. import internals
from .engine import DaskBatchData, DaskExecutionEngine
from .tables import BatchPath, BatchTable, csv_table, frame_table, parquet_table

# `{day}` is a batch parameter; `${DAY}` is one of GX's configuration variables.
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
FOLDER_KEY = re.compile(r"([^/=]+)=")
PARAMETER_KEY = re.compile(r"([^/=]+)=\{\w+\}")


class DaskBatch(internals.StorableBatch):
    """GX's own `columns` and `head` would hide why a batch can't be read."""

    data: Any

    def columns(self) -> list[str]:
        return self.data.open_table().columns

    def head(self, n_rows: int = 5, fetch_all: bool = False) -> HeadData:
        return HeadData(self.data.open_table().head(n_rows, fetch_all))


class _DaskAsset(DataAsset):
    def _open_table(self, options: dict[str, Any]) -> BatchTable:
        raise NotImplementedError

    def _describe(self, options: dict[str, Any]) -> dict[str, str]:
        """What a result says of its batch."""
        raise NotImplementedError

    def add_batch_definition_whole_dataframe(self, name: str) -> BatchDefinition:
        """A batch definition of all the asset's rows."""
        return self.add_batch_definition(name)

    def test_connection(self) -> None:
        """Nothing to test: the files of a batch may not exist until it is validated."""

    def build_batch_request(
        self, options: dict[str, Any] | None = None, batch_slice: Any = None, partitioner: Any = None
    ) -> BatchRequest:
        if batch_slice is not None or partitioner is not None:
            raise BuildBatchRequestError(message="A Dask asset takes no partitioner or batch slice.")
        request: BatchRequest = BatchRequest(
            datasource_name=self.datasource.name, data_asset_name=self.name, options=options or {}
        )
        self._require_parameters(request.options)
        return request

    def _require_parameters(self, options: dict[str, Any]) -> None:
        needed, given = sorted(self.get_batch_parameters_keys()), sorted(options)
        if needed != given:
            raise BuildBatchRequestError(
                message=f"The asset {self.name!r} needs the batch parameters {needed}, but was given {given}."
            )

    def get_batch_identifiers_list(self, batch_request: BatchRequest) -> list[dict]:
        return [IDDict({key: value for key, value in batch_request.options.items() if key != "dataframe"})]

    def get_batch(self, batch_request: BatchRequest) -> Batch:
        options = batch_request.options
        self._require_parameters(options)
        now = datetime.datetime.now(datetime.UTC)
        return DaskBatch(
            datasource=self.datasource,
            data_asset=self,
            batch_request=batch_request,
            data=DaskBatchData(self.datasource, partial(self._open_table, options)),
            metadata=internals.batch_metadata(self, batch_request),
            batch_markers=BatchMarkers(ge_load_time=now.strftime("%Y%m%dT%H%M%S.%fZ")),
            batch_spec=BatchSpec(self._describe(options), data_asset_name=self.name),
            batch_definition=LegacyBatchDefinition(
                datasource_name=self.datasource.name,
                data_connector_name="fluent",
                data_asset_name=self.name,
                batch_identifiers=IDDict(self.get_batch_identifiers_list(batch_request)[0]),
            ),
        )


class DataFrameAsset(_DaskAsset):
    """A Dask frame that comes with each run, as the batch parameter `dataframe`."""

    type: Literal["dataframe"] = "dataframe"

    def get_batch_parameters_keys(self, partitioner: Any = None) -> tuple[str, ...]:
        return ("dataframe",)

    def _require_parameters(self, options: dict[str, Any]) -> None:
        super()._require_parameters(options)
        if not isinstance(frame := options["dataframe"], dd.DataFrame):
            kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
            raise BuildBatchRequestError(message=f"The asset {self.name!r} needs a Dask frame, not a {kind}.")

    def _open_table(self, options: dict[str, Any]) -> BatchTable:
        return frame_table(options["dataframe"])

    def _describe(self, options: dict[str, Any]) -> dict[str, str]:
        return {"batch_data": "DaskDataFrame"}


class _PathAsset(_DaskAsset):
    path: str

    def get_batch_parameters_keys(self, partitioner: Any = None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(PLACEHOLDER.findall(self.path)))

    def _batch_path(self, options: dict[str, Any]) -> BatchPath:
        location = _filled(internals.with_variables(self.datasource, self.path), options)
        return BatchPath(location, FOLDER_KEY.findall(unquote(location)), PARAMETER_KEY.findall(self.path))

    def _describe(self, options: dict[str, Any]) -> dict[str, str]:
        # Results show the path before its variables are filled in, since those may be secrets.
        return {"path": redact(_filled(self.path, options))}


def _filled(path: str, options: dict[str, Any]) -> str:
    return PLACEHOLDER.sub(lambda found: str(options.get(found[1], found[0])), path)


class ParquetAsset(_PathAsset):
    """A Parquet file, folder or glob."""

    type: Literal["parquet"] = "parquet"

    def _open_table(self, options: dict[str, Any]) -> BatchTable:
        return parquet_table(self._batch_path(options))


class CSVAsset(_PathAsset):
    """A CSV file, folder or glob."""

    type: Literal["csv"] = "csv"
    dtype: dict[str, str] | None = None
    encoding: str | None = None

    def _open_table(self, options: dict[str, Any]) -> BatchTable:
        return csv_table(self._batch_path(options), self.dtype or {}, self.encoding)


class DaskDatasource(Datasource):
    """Dask frames, and Parquet and CSV files, validated on the current Dask scheduler."""

    asset_types: ClassVar[Sequence[type[DataAsset]]] = [DataFrameAsset, ParquetAsset, CSVAsset]

    # A process that hasn't imported this package can't open the project, and GX's error quotes the type.
    type: Literal["dc_expectations.dask"] = "dc_expectations.dask"
    assets: list[DataFrameAsset | ParquetAsset | CSVAsset] = []  # noqa: RUF012 (pydantic copies it)

    @property
    def execution_engine_type(self) -> Any:
        return DaskExecutionEngine

    def get_execution_engine(self) -> DaskExecutionEngine:
        """A fresh engine for each batch, so that threads can't see each other's data."""
        return DaskExecutionEngine()

    def test_connection(self, test_assets: bool = True) -> None:
        """Nothing to test: work runs on whichever scheduler is current when a batch is validated."""

    def add_dataframe_asset(self, name: str, batch_metadata: dict | None = None) -> DataFrameAsset:
        """Add an asset whose Dask frame is the batch parameter `dataframe`."""
        return internals.add_asset(self, DataFrameAsset(name=name, batch_metadata=batch_metadata or {}))

    def add_parquet_asset(
        self, name: str, path: str | os.PathLike[str], batch_metadata: dict | None = None
    ) -> ParquetAsset:
        """Add Parquet files. Each `{name}` in `path` is a batch parameter."""
        return internals.add_asset(
            self, ParquetAsset(name=name, path=os.fspath(path), batch_metadata=batch_metadata or {})
        )

    def add_csv_asset(
        self,
        name: str,
        path: str | os.PathLike[str],
        dtype: dict[str, str] | None = None,
        batch_metadata: dict | None = None,
        encoding: str | None = None,
    ) -> CSVAsset:
        """Add CSV files. Each `{name}` in `path` is a batch parameter; `dtype` overrides inferred types."""
        asset = CSVAsset(name=name, path=os.fspath(path), dtype=dtype, batch_metadata=batch_metadata or {})
        if encoding is not None:
            asset.encoding = codecs.lookup(encoding).name
        return internals.add_asset(self, asset)


# GX names these methods after the stored type; users call `add_dask`, `update_dask` and so on.
internals.name_datasource_methods(DaskDatasource, "dask")
