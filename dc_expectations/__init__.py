"""Drift and independence checks, and a Dask datasource, for Great Expectations.

Importing the package registers them. docs/great-expectations.md is the manual.
"""

from .dask_source.datasource import DaskDatasource
from .expectations import (
    ExpectColumnsToBeDependent,
    ExpectColumnsToBeIndependent,
    ExpectColumnsToPassDcHSIC,
    ExpectColumnsToPassDcMMD,
    ExpectTableToMatchBaseline,
    ExpectTableToMatchHistory,
)
from .guard import guard_suite_json
from .loader import PluginLoader, add_loader_to_projects
from .notices import add_reasons_to_notices
from .passwords import keep_passwords_out_of_stores
from .threads import give_threads_their_own_engines
from .validations import attend_validations

__all__ = [
    "DaskDatasource",
    "ExpectColumnsToBeDependent",
    "ExpectColumnsToBeIndependent",
    "ExpectColumnsToPassDcHSIC",
    "ExpectColumnsToPassDcMMD",
    "ExpectTableToMatchBaseline",
    "ExpectTableToMatchHistory",
    "PluginLoader",
]

guard_suite_json()
keep_passwords_out_of_stores()
add_loader_to_projects()
give_threads_their_own_engines()
attend_validations()
add_reasons_to_notices()
