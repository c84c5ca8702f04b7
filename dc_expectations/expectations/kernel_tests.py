"""Expectations that run the paper's tests themselves, on columns of numbers or vectors."""

from abc import ABC
from typing import Any, ClassVar

from great_expectations.compatibility import pydantic
from great_expectations.core.suite_parameters import SuiteParameterDict, is_suite_parameter

from dc_dask.kernel_tests.options import MARGINS, kernel_options, one_of

from ..metrics import DcHSIC, DcMMD
from .base import CheckExpectation, as_location


class KernelExpectation(CheckExpectation, ABC):
    permutations: pydantic.StrictInt | SuiteParameterDict = 500
    kernel: Any = "gaussian"
    bandwidth: Any = "auto"
    method: pydantic.StrictStr | SuiteParameterDict = "auto"
    margin: pydantic.StrictStr | SuiteParameterDict = "published"

    statistic: ClassVar[Any]
    observed_detail: ClassVar[str] = "statistic"

    @pydantic.validator("permutations", "kernel", "bandwidth", "method", pre=True)
    def _require_option(cls, value: Any, field: Any) -> Any:
        """The test's own code checks each option, beside the defaults of the others."""
        if is_suite_parameter(value):
            return value
        names = ("permutations", "kernel", "bandwidth", "method", "margin", "alpha", "seed")
        options = {name: cls.__fields__[name].default for name in names} | {field.name: value}
        kernel_options(cls.statistic, **options, robustness=0, progress=False)
        return int(value) if field.name == "permutations" else _as_json(value)

    @pydantic.validator("margin", pre=True)
    def _require_margin(cls, value: Any) -> Any:
        return value if is_suite_parameter(value) else one_of("margin", value, MARGINS)

    @classmethod
    def observed_text(cls, value: float) -> str:
        return f"{cls.statistic.upper()} {value:.3g}"


def _as_json(value: Any) -> Any:
    """A stored suite must equal the one in memory, and JSON has no tuples and none of NumPy's numbers."""
    if isinstance(value, tuple | list):
        return list(map(_as_json, value))
    return value if isinstance(value, str) else float(value)


class ExpectColumnsToPassDcMMD(KernelExpectation):
    """Expect `dc_dask.dcmmd` not to reject that the batch and a reference come from one distribution.

    Args:
        columns: Columns of numbers or of vectors, which both tables have. They are tested together.
        reference: The path or URL of the reference table.
        robustness: How many rows, in both tables together, may be bad.
        tolerance: That count as a share of the batch's rows, if `robustness` is not given.

    The other arguments are those of `dc_dask.dcmmd`.
    """

    columns: list[str] | SuiteParameterDict
    reference: pydantic.StrictStr | SuiteParameterDict

    metric_dependencies: ClassVar[tuple[str, ...]] = (DcMMD.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = DcMMD.value_keys
    args_keys: ClassVar[tuple[str, ...]] = ("columns", "reference")
    location_keys: ClassVar[tuple[str, ...]] = ("reference",)
    statistic: ClassVar[str] = "mmd"
    sentence: ClassVar[str] = "$columns must be distributed as in $reference, by the dcMMD test"

    @pydantic.validator("reference", pre=True)
    def _require_location(cls, value: Any) -> Any:
        return as_location(value, "write the reference to Parquet first")


class ExpectColumnsToPassDcHSIC(KernelExpectation):
    """Expect `dc_dask.dchsic` not to reject that two groups of columns are independent.

    Args:
        x_columns, y_columns: Columns of numbers or of vectors.
        robustness: How many rows may be bad.
        tolerance: That count as a share of the rows, if `robustness` is not given.

    The other arguments are those of `dc_dask.dchsic`.
    """

    x_columns: list[str] | SuiteParameterDict
    y_columns: list[str] | SuiteParameterDict

    metric_dependencies: ClassVar[tuple[str, ...]] = (DcHSIC.metric_name,)
    success_keys: ClassVar[tuple[str, ...]] = DcHSIC.value_keys
    args_keys: ClassVar[tuple[str, ...]] = ("x_columns", "y_columns")
    statistic: ClassVar[str] = "hsic"
    sentence: ClassVar[str] = "$x_columns must be independent of $y_columns, by the dcHSIC test"
