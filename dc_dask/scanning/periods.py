"""The calendar: periods such as days and weeks, and the dates in batch ids. Times are seconds since 1970."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dc_dask.sources.calendar import SECONDS, WEEKS, WORDS, bounds_of, label_of, period_code, periods_of

__all__ = [
    "SECONDS",
    "WORDS",
    "bounds_of",
    "guess_period",
    "label_of",
    "period_code",
    "periods_of",
    "time_in",
]

# 2024-04-01, 20240401, 2024/04/01, year=2024/month=4/day=1 or 2024-04, and then perhaps a time of day.
_DATE = re.compile(
    r"""(?<!\d)(?<!\d\.)(?P<year>(?:19|20)\d\d)
    (?: (?:[-/_.]|/m\w*=)(?P<month>\d\d?) (?:(?:[-/_.]|/d\w*=)(?P<day>\d\d?))?
      | (?P<month2>\d\d)(?P<day2>\d\d) )
    (?: (?:[T\ _]|/h\w*=|(?<=/\d\d)/|(?<=\d{8})) (?P<hour>[01]\d|2[0-3]|(?<==)\d)
        (?:[:-]?(?P<minute>[0-5]\d) (?:[:-]?(?P<second>[0-5]\d))? )? )?
    (?!\d)""",
    re.VERBOSE,
)
_RANDOM_TOKEN = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{16,}")


def time_in(batch_id: str) -> float | None:
    """The last date or time that a batch's id holds, by its wall clock."""
    for found in reversed(list(_DATE.finditer(_RANDOM_TOKEN.sub("#", batch_id)))):
        month, day = found["month"] or found["month2"], found["day"] or found["day2"] or 1
        clock = (int(found[part] or 0) for part in ("hour", "minute", "second"))
        try:
            return pd.Timestamp(int(found["year"]), int(month), int(day), *clock).timestamp()
        except ValueError:
            continue
    return None


def guess_period(times: Sequence[float]) -> str | None:
    """The period that batches at these times come in. None if they are too few or too frequent to tell."""
    distinct = np.unique(times)
    if len(distinct) < 2:
        return None
    # Weekends and missed loads lengthen the other gaps.
    gap = np.quantile(np.diff(distinct), 1 / 4, method="lower")
    code = next((code for code, seconds in SECONDS.items() if 0.8 * seconds <= gap <= 1.2 * seconds), None)
    if code == "W":  # the week that starts on the day of the latest batch
        return WEEKS[pd.Timestamp(distinct[-1], unit="s").weekday()]
    return code
