"""The expectations. Stored suites leave defaults out, so no default here may ever change."""

from .base import CheckExpectation
from .drift import ExpectTableToMatchBaseline, ExpectTableToMatchHistory
from .independence import ExpectColumnsToBeDependent, ExpectColumnsToBeIndependent
from .kernel_tests import ExpectColumnsToPassDcHSIC, ExpectColumnsToPassDcMMD

STORED_TYPES: dict[str, type[CheckExpectation]] = {
    expectation.expectation_type: expectation
    for expectation in (
        ExpectTableToMatchBaseline,
        ExpectTableToMatchHistory,
        ExpectColumnsToBeIndependent,
        ExpectColumnsToBeDependent,
        ExpectColumnsToPassDcMMD,
        ExpectColumnsToPassDcHSIC,
    )
}
