"""The three expectations. Stored suites leave defaults out, so no default here may ever change."""

import operator
import os
import traceback
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import SuiteParameterDict, is_suite_parameter
from great_expectations.expectations.model_field_types import ConditionParser
from great_expectations.expectations.row_conditions import RowConditionType

from dc_dask import redact

from .internals import ExpectationHooks
from .metrics import DOMAIN_KEYS, Dependence, Drift, Independence
from .promises import Promise
from .rendering import CheckRenderers


class CheckExpectation(CheckRenderers, ExpectationHooks, ABC):
    """Runs one of `dc_dask`'s checks. The check's documentation explains the arguments."""

    tolerance: float | SuiteParameterDict = 0.01
    robustness: int | SuiteParameterDict | None = None
    alpha: float | SuiteParameterDict = 0.05
    seed: int | SuiteParameterDict | None = 0
    row_condition: RowConditionType = None
    condition_parser: ConditionParser | None = None

    domain_keys: ClassVar[tuple[str, ...]] = DOMAIN_KEYS
    tolerance_by_column: ClassVar[bool] = False

    @pydantic.validator("tolerance", pre=True)
    def _require_shares(cls, value: Any) -> Any:
        if is_suite_parameter(value):
            return value
        if not isinstance(value, dict):
            return _share(value)
        if not cls.tolerance_by_column:
            raise ValueError("must be one share; only drift takes a tolerance by column")
        return {column: _share(share) for column, share in value.items()}

    @pydantic.validator("robustness", "seed", pre=True)
    def _require_count(cls, value: Any) -> Any:
        if value is None or is_suite_parameter(value):
            return value
        if operator.index(value) < 0:
            raise ValueError(f"must not be negative, but is {value}")
        return int(value)

    @pydantic.validator("alpha", pre=True)
    def _require_level(cls, value: Any) -> Any:
        if not is_suite_parameter(value) and not 0 < float(value) < 1:
            raise ValueError(f"must be between 0 and 1, but is {value}")
        return value

    @abstractmethod
    def _accepts(self, details: dict[str, Any]) -> bool:
        """Whether a check's result is what this expectation expects."""

    def shown_arguments(self) -> dict[str, Any]:
        return {}

    def judge(self, metric: Promise) -> dict[str, Any]:
        try:
            details = metric().to_dict()
        except Exception as error:  # reported as GX would, but without the credentials in any URL
            message = redact(f"{type(error).__name__}: {error}")
            return {
                "success": False,
                "result": {"observed_value": None, "details": {"reason": message}},
                "exception_info": {
                    "raised_exception": True,
                    "exception_message": message,
                    "exception_traceback": redact(traceback.format_exc()),
                },
            }
        return {
            "success": self._accepts(details),
            "result": {"observed_value": details["changed_share"], "details": details},
        }


def _share(value: Any) -> float:
    if not 0 <= float(value) < 1:
        raise ValueError(f"must be a share of rows, at least 0 and under 1, but is {value}")
    return float(value)


class ExpectTableToMatchBaseline(CheckExpectation):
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
    tolerance_by_column: ClassVar[bool] = True
    sentence: ClassVar[str] = "rows must match the baseline $baseline"

    @pydantic.validator("baseline", pre=True)
    def _require_location(cls, value: Any) -> Any:
        if is_suite_parameter(value):
            return value
        if not isinstance(value, str | os.PathLike):
            raise TypeError(
                "must be a path or URL, since suites are stored; call `baseline.save(path)` first"
            )
        return os.fspath(value)

    def _accepts(self, details: dict[str, Any]) -> bool:
        return details["passed"]

    def shown_arguments(self) -> dict[str, Any]:
        return {"baseline": redact(self.baseline)}


class IndependenceExpectation(CheckExpectation, ABC):
    x_columns: list[str] | SuiteParameterDict
    y_columns: list[str] | SuiteParameterDict
    types: dict[str, str] | None = None

    metric_dependencies: ClassVar[tuple[str, ...]] = (Independence.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = Independence.value_keys
    args_keys: ClassVar[tuple[str, ...]] = ("x_columns", "y_columns")

    @pydantic.validator("x_columns", "y_columns", pre=True)
    def _require_names(cls, value: Any) -> Any:
        if is_suite_parameter(value):
            return value
        names = [value] if isinstance(value, str) else list(value)
        if not names or not all(isinstance(name, str) for name in names):
            raise ValueError("must be a column name or a list of them")
        return names


class ExpectColumnsToBeIndependent(IndependenceExpectation):
    """Expect no dependence between two groups of columns, beyond what the tolerated rows could cause.

    Args:
        x_columns, y_columns: A column name or a list of them.
        types: Overrides the inferred kinds of columns, such as `{"zip": "category"}`.
        tolerance: The share of rows that may be bad.
        robustness: A count of rows, in place of `tolerance`.
        alpha: The largest chance of a false alarm.
        seed: Fixes the random choices.
    """

    sentence: ClassVar[str] = "$x_columns must be independent of $y_columns"

    def _accepts(self, details: dict[str, Any]) -> bool:
        return details["passed"]


class ExpectColumnsToBeDependent(IndependenceExpectation):
    """Expect some dependence between two groups of columns, beyond what the tolerated rows could cause.

    A wholly scrambled column fails this. A join that is only partly bad passes, unless `min_share` is set.
    Nulls are no evidence: only rows with a value on both sides count.

    Args:
        min_share: The least `changed_share` at which the columns still count as related.

    The other arguments are those of `ExpectColumnsToBeIndependent`.
    """

    min_share: float | SuiteParameterDict | None = None

    metric_dependencies: ClassVar[tuple[str, ...]] = (Dependence.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = (*IndependenceExpectation.success_keys, "min_share")
    sentence: ClassVar[str] = "$x_columns must be related to $y_columns"

    @pydantic.validator("min_share", pre=True)
    def _require_share(cls, value: Any) -> Any:
        return value if value is None or is_suite_parameter(value) else _share(value)

    def _accepts(self, details: dict[str, Any]) -> bool:
        # An empty batch or a missing column also fails the check, but has no p-value and shows nothing.
        return not details["passed"] and details["pvalue"] is not None

    def judge(self, metric: Promise) -> dict[str, Any]:
        verdict = super().judge(metric)
        if verdict["success"] and self.min_share and verdict["result"]["observed_value"] < self.min_share:
            details = verdict["result"]["details"]
            details["reason"] += f" That is less than `min_share`, which is {self.min_share}."
            verdict["success"] = False
        return verdict


STORED_TYPES = {
    expectation.expectation_type
    for expectation in (ExpectTableToMatchBaseline, ExpectColumnsToBeIndependent, ExpectColumnsToBeDependent)
}
