"""The datasource and its assets: what a project stores."""

import datetime
import os
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import dask.dataframe as dd
import fsspec
from great_expectations.core.batch import BatchMarkers, LegacyBatchDefinition
from great_expectations.core.batch_definition import BatchDefinition
from great_expectations.core.id_dict import BatchSpec, IDDict
from great_expectations.datasource.fluent import BatchRequest, DataAsset, Datasource
from great_expectations.datasource.fluent.interfaces import Batch
from great_expectations.datasource.fluent.sources import DataSourceManager
from great_expectations.exceptions.exceptions import BuildBatchRequestError

from dc_dask import redact

from .batch import DaskBatchData
from .engine import DaskExecutionEngine

# `{day}` is a batch parameter; `${DAY}` is one of GX's configuration variables.
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
FOLDER_COLUMN = re.compile(r"([^/=]+)=[^/]*/")


class _DaskAsset(DataAsset):
    def _open(self, engine: DaskExecutionEngine, options: dict[str, Any]) -> tuple[DaskBatchData, BatchSpec]:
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
        self._validate_batch_request(request)
        return request

    def _validate_batch_request(self, batch_request: BatchRequest) -> None:
        needed, given = sorted(self.get_batch_parameters_keys()), sorted(batch_request.options)
        if needed != given:
            raise BuildBatchRequestError(
                message=f"The asset {self.name!r} needs the batch parameters {needed}, but was given {given}."
            )

    def get_batch_identifiers_list(self, batch_request: BatchRequest) -> list[dict]:
        return [IDDict({key: value for key, value in batch_request.options.items() if key != "dataframe"})]

    def get_batch(self, batch_request: BatchRequest) -> Batch:
        self._validate_batch_request(batch_request)
        data, spec = self._open(self.datasource.get_execution_engine(), batch_request.options)
        now = datetime.datetime.now(datetime.UTC)
        return Batch(
            datasource=self.datasource,
            data_asset=self,
            batch_request=batch_request,
            data=data,
            metadata=self._get_batch_metadata_from_batch_request(
                batch_request, ignore_options=("dataframe",)
            ),
            batch_markers=BatchMarkers(ge_load_time=now.strftime("%Y%m%dT%H%M%S.%fZ")),
            batch_spec=BatchSpec(spec, data_asset_name=self.name),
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

    def _open(self, engine: DaskExecutionEngine, options: dict[str, Any]) -> tuple[DaskBatchData, BatchSpec]:
        frame = options["dataframe"]
        if not isinstance(frame, dd.DataFrame):
            kind = f"{type(frame).__module__.partition('.')[0]}.{type(frame).__name__}"
            raise BuildBatchRequestError(message=f"The asset {self.name!r} needs a Dask frame, not a {kind}.")
        return DaskBatchData(engine, frame), BatchSpec(batch_data="DaskDataFrame")


class _PathAsset(_DaskAsset):
    path: str

    def get_batch_parameters_keys(self, partitioner: Any = None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(PLACEHOLDER.findall(self.path)))

    def _open(self, engine: DaskExecutionEngine, options: dict[str, Any]) -> tuple[DaskBatchData, BatchSpec]:
        def fill(path: str) -> str:
            return PLACEHOLDER.sub(lambda found: str(options.get(found[1], found[0])), path)

        path = fill(self.datasource._config_provider.substitute_config(self.path))
        # `day={day}/` picks one partition of a dataset, whose baseline has the column `day`.
        data = DaskBatchData(engine, path, folder_columns=re.findall(r"([^/=]+)=\{\w+\}", self.path))
        self._mark_text(data, path)
        # Results show the path before its variables are filled in, since those may be secrets.
        return data, BatchSpec(path=redact(fill(self.path)))

    def _mark_text(self, data: DaskBatchData, path: str) -> None:
        raise NotImplementedError


class ParquetAsset(_PathAsset):
    """A Parquet file, folder or glob."""

    type: Literal["parquet"] = "parquet"

    def _mark_text(self, data: DaskBatchData, path: str) -> None:
        # Folders such as `year=2013` give columns of text, which `Column("year") == 2013` would never match.
        filesystem, root = fsspec.url_to_fs(path)
        files = filesystem.expand_path(root, recursive=True)
        data.text_columns = {name for file in files for name in FOLDER_COLUMN.findall(file)}


class CSVAsset(_PathAsset):
    """A CSV file, folder or glob."""

    type: Literal["csv"] = "csv"
    dtype: dict[str, str] | None = None

    def _mark_text(self, data: DaskBatchData, path: str) -> None:
        data.dtypes = self.dtype or {}
        data.text_columns = set(data.columns)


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
        return self._add_asset(DataFrameAsset(name=name, batch_metadata=batch_metadata or {}))

    def add_parquet_asset(
        self, name: str, path: str | os.PathLike[str], batch_metadata: dict | None = None
    ) -> ParquetAsset:
        """Add Parquet files. Each `{name}` in `path` is a batch parameter."""
        return self._add_asset(
            ParquetAsset(name=name, path=os.fspath(path), batch_metadata=batch_metadata or {})
        )

    def add_csv_asset(
        self,
        name: str,
        path: str | os.PathLike[str],
        dtype: dict[str, str] | None = None,
        batch_metadata: dict | None = None,
    ) -> CSVAsset:
        """Add CSV files. Each `{name}` in `path` is a batch parameter; `dtype` overrides inferred types."""
        return self._add_asset(
            CSVAsset(name=name, path=os.fspath(path), dtype=dtype, batch_metadata=batch_metadata or {})
        )


# GX names these methods after the stored type; users call `add_dask`, `update_dask` and so on.
for action in ("add", "update", "add_or_update"):
    getattr(DataSourceManager, f"_register_{action}_datasource")(DaskDatasource, "dask")
