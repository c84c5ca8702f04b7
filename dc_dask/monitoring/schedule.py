"""The levels at which a monitor tests its batches."""

from typing import Any

from dc_dask.checks.baseline import Baseline
from dc_dask.checks.drift import decide_drift
from dc_dask.checks.settings import Tolerance, read_settings
from dc_dask.checks.summary import Summary
from dc_dask.monitoring.records import describe_error, describe_result
from dc_dask.stats.errors import InsufficientDataError


class Schedule:
    """Decides step t at level alpha / (t(t + 1)). These add up to alpha, so it bounds any false alarm."""

    def __init__(
        self,
        baseline: Baseline,
        tolerance: Tolerance,
        robustness: int | None,
        alpha: float,
        seed: int | None,
    ) -> None:
        valid = read_settings(tolerance, robustness, alpha, seed, baseline.columns)
        shares = {"*": valid.share, **valid.by_column}
        self._limit: dict[str, Any] = (
            {"tolerance": shares} if valid.rows is None else {"robustness": valid.rows}
        )
        self._baseline, self._alpha, self._seed = baseline, valid.alpha, valid.seed
        # What a verdict depends on besides the data. Not the seed: a new one must not buy a second try.
        self.settings = self._limit | {"alpha": valid.alpha}

    def judge(self, reading: Summary | Exception, step: int) -> tuple[dict[str, Any], Exception | None]:
        """A row for the history, and the error that it records if the batch is unreadable or too small."""
        if isinstance(reading, Exception):
            return describe_error(reading, None), reading
        level = self._alpha / (step * (step + 1))
        try:
            result = decide_drift(reading, self._baseline, alpha=level, seed=self._seed, **self._limit)
        except InsufficientDataError as error:
            return describe_error(error, reading.rows), error
        return describe_result(result.to_dict(), step), None
