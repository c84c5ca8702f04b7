"""What all our expectations share."""

import operator
import os
import traceback
from abc import ABC
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import SuiteParameterDict, is_suite_parameter
from great_expectations.expectations.model_field_types import ConditionParser
from great_expectations.expectations.row_conditions import RowConditionType

from dc_dask import redact

from ..internals import ExpectationHooks
from ..metrics import DOMAIN_KEYS
from ..promises import Promise
from ..rendering import CheckRenderers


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
    observed_detail: ClassVar[str] = "changed_share"
    location_keys: ClassVar[tuple[str, ...]] = ()
    """The arguments that are paths or URLs, and so may hold credentials."""

    @pydantic.validator("tolerance", pre=True)
    def _require_shares(cls, value: Any) -> Any:
        if is_suite_parameter(value):
            return value
        if not isinstance(value, dict):
            return as_share(value)
        if not cls.tolerance_by_column:
            raise ValueError("must be one share; only drift takes a tolerance by column")
        return {column: as_share(share) for column, share in value.items()}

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

    @pydantic.validator("columns", "x_columns", "y_columns", pre=True, check_fields=False)
    def _require_columns(cls, value: Any) -> Any:
        names = as_names(value)
        if names == []:
            raise ValueError("must be a column name or a list of them")
        return names

    def _accepts(self, details: dict[str, Any]) -> bool:
        """Whether a check's result is what this expectation expects."""
        return details["passed"]

    def judge(self, metric: Promise, runtime: dict[str, Any]) -> dict[str, Any]:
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
            "result": {"observed_value": details[self.observed_detail], "details": details},
        }


def as_share(value: Any) -> float:
    if not 0 <= float(value) < 1:
        raise ValueError(f"must be a share of rows, at least 0 and under 1, but is {value}")
    return float(value)


def as_names(value: Any) -> Any:
    if value is None or is_suite_parameter(value):
        return value
    names = [value] if isinstance(value, str) else list(value)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("must be a column name or a list of them")
    return names


def as_location(value: Any, advice: str) -> Any:
    if is_suite_parameter(value):
        return value
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"must be a path or URL, since suites are stored; {advice}")
    return os.fspath(value)
