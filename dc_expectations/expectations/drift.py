"""Expectations that a table has not changed: from a baseline, or from its own past."""

import datetime
from abc import ABC
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import SuiteParameterDict, is_suite_parameter

from dc_dask.measures.choices import Choices
from dc_dask.monitoring.ids import LONGEST_NAME_BYTES, BatchId, storable
from dc_dask.scanning.periods import period_code

from ..locations import require_url_for_password
from ..metrics import Drift, History
from ..promises import Promise
from ..result_formats import ASKS_FOR_ROWS
from .base import CheckExpectation, as_location, as_names


class DriftExpectation(CheckExpectation, ABC):
    """Lists the suspect rows, if the result format asks for rows."""

    tolerance_by_column: ClassVar[bool] = True

    def judge(self, metric: Promise, runtime: dict[str, Any]) -> dict[str, Any]:
        verdict = super().judge(metric, runtime)
        if runtime.get(ASKS_FOR_ROWS) and "exception_info" not in verdict:
            listing = metric().unexpected(runtime["result_format"])
            verdict["result"] |= listing.fields
            verdict["result"]["details"]["unlisted"] = listing.notes
        return verdict


class ExpectTableToMatchBaseline(DriftExpectation):
    """Expect the batch not to have drifted from a baseline, beyond what the tolerated rows could cause.

    Args:
        baseline: The path or URL of a saved `dc_dask.Baseline`, or of a reference table.
        tolerance: The share of rows that may be bad, or shares by column: `{"delay": 0.3, "*": 0.01}`.
        robustness: A count of rows, in place of `tolerance`.
        alpha: The largest chance of a false alarm.
        seed: Fixes the random choices.
    """

    baseline: pydantic.StrictStr | SuiteParameterDict

    metric_dependencies: ClassVar[tuple[str, ...]] = (Drift.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = Drift.value_keys
    args_keys: ClassVar[tuple[str, ...]] = ("baseline",)
    location_keys: ClassVar[tuple[str, ...]] = ("baseline",)
    sentence: ClassVar[str] = "rows must match the baseline $baseline"

    @pydantic.validator("baseline", pre=True)
    def _require_location(cls, value: Any) -> Any:
        return as_location(value, "call `baseline.save(path)` first")


class ExpectTableToMatchHistory(DriftExpectation):
    """Expect the batch to be like the table's recent good batches, and record it as a `dc_dask.Monitor` does.

    Args:
        history: A SQLite path or a PostgreSQL URL. Give a password as `${VARIABLE}` or in a suite parameter.
        name: The monitor's name in that history.
        batch_id: Text, a whole number or a date. Usually a suite parameter, since each batch needs its own.
        record: If False, the batch is judged and the history is left as it is.

    The other arguments are those of `dc_dask.Monitor`.
    """

    history: pydantic.StrictStr | SuiteParameterDict
    name: pydantic.StrictStr | SuiteParameterDict
    batch_id: pydantic.StrictStr | SuiteParameterDict  # type: ignore[assignment]
    record: pydantic.StrictBool | SuiteParameterDict = True
    period: str | SuiteParameterDict | None = None
    columns: list[str] | SuiteParameterDict | None = None
    ignore: list[str] | SuiteParameterDict | None = None
    types: dict[str, str] | None = None
    key: list[str] | SuiteParameterDict | None = None
    segment_by: list[str] | SuiteParameterDict | None = None
    private: pydantic.StrictBool | list[str] | SuiteParameterDict | None = None
    recorded_as: str | None = None
    """Holds `batch_id` during a validation and in its result, where GX puts an id of its own in that one."""

    metric_dependencies: ClassVar[tuple[str, ...]] = (History.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = History.value_keys
    args_keys: ClassVar[tuple[str, ...]] = ("history", "name", "batch_id")
    location_keys: ClassVar[tuple[str, ...]] = ("history", "recorded_as")
    sentence: ClassVar[str] = "batch $batch_id must match the past batches of $name in $history"

    @pydantic.validator("history", pre=True)
    def _require_location(cls, value: Any) -> Any:
        location = as_location(value, "give a SQLite path or a postgresql:// URL as text")
        return location if is_suite_parameter(location) else require_url_for_password(location)

    @pydantic.validator("name", pre=True)
    def _require_name(cls, value: Any) -> Any:
        return value if is_suite_parameter(value) else storable(value, "name", LONGEST_NAME_BYTES)

    @pydantic.validator("batch_id", pre=True)
    def _require_id(cls, value: Any) -> Any:
        if is_suite_parameter(value):
            return value
        known = BatchId.of(value, by_time=True)
        return known.shown if isinstance(value, datetime.date) else str(value)

    @pydantic.validator("period")
    def _require_period(cls, value: Any) -> Any:
        return value if value is None or is_suite_parameter(value) else period_code(value)

    @pydantic.validator("ignore", "key", "segment_by", pre=True)
    def _require_names(cls, value: Any) -> Any:
        return as_names(value)

    @pydantic.validator("private", pre=True)
    def _require_names_or_all(cls, value: Any) -> Any:
        return value if isinstance(value, bool) else as_names(value)

    @pydantic.validator("types")
    def _require_kinds(cls, value: Any) -> Any:
        return value if is_suite_parameter(value) else Choices(types=value).types

    def sentence_parameters(self) -> dict[str, Any]:
        return super().sentence_parameters() | {"batch_id": self.recorded_as or self.batch_id}
