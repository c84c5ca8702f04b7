"""The calendar: periods such as days and weeks, and the dates in batch ids. Times are seconds since 1970."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dc_dask.cells.times import DAY

Floats = NDArray[np.float64]

WORDS = {"h": "hour", "D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}
SECONDS = {"h": DAY / 24, "D": DAY, "W": 7 * DAY, "M": 30.44 * DAY, "Q": 91.3 * DAY, "Y": 365.25 * DAY}
_WEEKS = [f"W-{day}" for day in ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")]
_SPELLINGS = {spelling: code for code, word in WORDS.items() for spelling in (code.lower(), word, word + "s")}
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


def period_code(period: str) -> str:
    """One of h, D, W, M, Q and Y, or a week with its last day, such as W-SAT."""
    code = _SPELLINGS.get(str(period).lower(), str(period).upper())
    if code not in WORDS and code not in _WEEKS:
        raise ValueError(f"`period` must be one of {', '.join(WORDS)} or such as W-SAT, not {period!r}.")
    return code


def periods_of(seconds: Floats, period: str) -> pd.PeriodIndex:
    return pd.DatetimeIndex(np.asarray(seconds).astype("datetime64[s]")).to_period(period)


def bounds_of(seconds: Floats, period: str) -> tuple[Floats, Floats]:
    """When each time's period starts, and when the next one does."""
    periods = periods_of(seconds, period)
    starts, ends = (each.asfreq("h", "start").asi8 * SECONDS["h"] for each in (periods, periods + 1))
    return starts, ends


def label_of(seconds: Floats, period: str) -> list[str]:
    """The id of each time's period."""
    starts = bounds_of(seconds, period)[0].astype("datetime64[s]")
    return np.datetime_as_string(starts, "m" if period == "h" else "D").tolist()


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
        return _WEEKS[pd.Timestamp(distinct[-1], unit="s").weekday()]
    return code
