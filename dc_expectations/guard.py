"""Keeps a suite's JSON from passing in a process that never imported this package.

GX drops the expectations that it doesn't know, and saving the suite then erases them. So the JSON of a suite
with ours also holds a tripwire, which is a built-in expectation that always fails, and a spare copy of ours.
A process with this package takes both out as it loads the suite. (JSON that GX refuses to load would not do:
`context.checkpoints.all()` skips a checkpoint whose suite it can't load.)
"""

from collections.abc import Callable
from typing import Any

from . import internals
from .expectations import STORED_TYPES

# Both are in stored suites, so neither may change.
TRIPWIRE_COLUMN = "This suite needs `import dc_expectations` before it is loaded"
SPARE_KEY = "dc_expectations"


def guard_suite_json() -> None:
    internals.wrap_suite_json(_dump_with_guard, _load_without_guard)


def _dump_with_guard(dump: Callable[[], dict[str, Any]], _: Any) -> dict[str, Any]:
    suite = dump()
    if ours := [each for each in suite["expectations"] if each["type"] in STORED_TYPES]:
        tripwire = {"type": "expect_column_to_exist", "kwargs": {"column": TRIPWIRE_COLUMN}, "meta": {}}
        suite["expectations"].append(tripwire)
        suite["meta"] = suite.get("meta", {}) | {SPARE_KEY: {"spare_copy": ours}}
    return suite


def _load_without_guard(initialize: Callable[[], None], suite: Any) -> None:
    initialize()
    if SPARE_KEY in suite.meta:
        suite.meta = dict(suite.meta)  # it is the caller's
        spare = suite.meta.pop(SPARE_KEY)["spare_copy"]
        if any(map(_is_tripwire, suite.expectations)) and not any(map(_is_ours, suite.expectations)):
            for stored in spare:
                internals.restore_expectation(suite, stored)
    if any(map(_is_ours, suite.expectations)):
        suite.expectations = [each for each in suite.expectations if not _is_tripwire(each)]


def _is_ours(expectation: Any) -> bool:
    return expectation.expectation_type in STORED_TYPES


def _is_tripwire(expectation: Any) -> bool:
    return getattr(expectation, "column", None) == TRIPWIRE_COLUMN
