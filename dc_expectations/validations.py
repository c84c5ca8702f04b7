"""What must happen before and after GX validates a list of expectations."""

import copy
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from . import internals
from .expectations import STORED_TYPES, ExpectTableToMatchHistory
from .locations import shown_location
from .result_formats import ASKS_FOR_ROWS, asks_for_rows


def attend_validations() -> None:
    internals.wrap_validation(_attended)


def _attended(run: Callable[..., Any], configurations: Sequence[Any], runtime: dict[str, Any]) -> Any:
    configurations = list(map(_keeping_batch_id, configurations))
    _refuse_rival_records(configurations)
    # GX fills in the format's defaults, after which they look like requests.
    results = run(configurations, runtime | {ASKS_FOR_ROWS: asks_for_rows(runtime.get("result_format"))})
    for result in results:  # also those that GX itself makes of an error
        _hide_credentials(result.expectation_config)
    return results


def records_history(configuration: Any) -> bool:
    return _is_history(configuration) and configuration.kwargs.get("record", True)


def _is_history(configuration: Any) -> bool:
    return configuration.type == ExpectTableToMatchHistory.expectation_type


def _keeping_batch_id(configuration: Any) -> Any:
    """GX is about to overwrite `batch_id` with the id of the batch that it loaded."""
    if not _is_history(configuration):
        return configuration
    expectation, kept = configuration.to_domain_obj(), copy.deepcopy(configuration)
    kept.kwargs["recorded_as"] = expectation.recorded_as or expectation.batch_id
    return kept


def _refuse_rival_records(configurations: Sequence[Any]) -> None:
    """The second would supersede the first, and a pass could then end the other's incident."""
    records = Counter(
        (str(each.kwargs["history"]), each.kwargs["name"], each.kwargs["recorded_as"])
        for each in configurations
        if records_history(each)
    )
    for (_, name, _), count in records.items():
        if count > 1:
            raise ValueError(
                f"More than one expectation would record this batch for the monitor {name!r}. "
                "Give each a `name` of its own, or all but one `record=False`."
            )


def _hide_credentials(configuration: Any) -> None:
    if expectation := STORED_TYPES.get(configuration.type):
        for key in expectation.location_keys:
            configuration.kwargs[key] = shown_location(str(configuration.kwargs[key]))
