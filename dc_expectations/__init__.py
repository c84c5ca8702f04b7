"""Drift and independence checks, and a Dask datasource, for Great Expectations.

Importing the package registers them. docs/great-expectations.md is the manual.
"""

from .dask_source.datasource import DaskDatasource
from .expectations import (
    ExpectColumnsToBeDependent,
    ExpectColumnsToBeIndependent,
    ExpectTableToMatchBaseline,
)
from .guard import guard_suite_json
from .loader import PluginLoader, add_loader_to_projects
from .threads import give_threads_their_own_engines

__all__ = [
    "DaskDatasource",
    "ExpectColumnsToBeDependent",
    "ExpectColumnsToBeIndependent",
    "ExpectTableToMatchBaseline",
    "PluginLoader",
]

guard_suite_json()
add_loader_to_projects()
give_threads_their_own_engines()
