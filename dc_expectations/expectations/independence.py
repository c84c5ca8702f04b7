"""Expectations of how two groups of columns relate."""

from abc import ABC
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import SuiteParameterDict, is_suite_parameter

from ..metrics import Dependence, Independence
from ..promises import Promise
from .base import CheckExpectation, as_share


class IndependenceExpectation(CheckExpectation, ABC):
    x_columns: list[str] | SuiteParameterDict
    y_columns: list[str] | SuiteParameterDict
    types: dict[str, str] | None = None

    metric_dependencies: ClassVar[tuple[str, ...]] = (Independence.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = Independence.value_keys
    args_keys: ClassVar[tuple[str, ...]] = ("x_columns", "y_columns")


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
        return value if value is None or is_suite_parameter(value) else as_share(value)

    def _accepts(self, details: dict[str, Any]) -> bool:
        # An empty batch or a missing column also fails the check, but has no p-value and shows nothing.
        return not details["passed"] and details["pvalue"] is not None

    def judge(self, metric: Promise, runtime: dict[str, Any]) -> dict[str, Any]:
        verdict = super().judge(metric, runtime)
        if verdict["success"] and self.min_share and verdict["result"]["observed_value"] < self.min_share:
            details = verdict["result"]["details"]
            details["reason"] += f" That is less than `min_share`, which is {self.min_share}."
            verdict["success"] = False
        return verdict
