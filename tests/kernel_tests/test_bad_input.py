import re

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from dc_dask import InsufficientDataError, dc_test, dchsic, dcmmd, dpmmd
from tests.kernel_tests.formulas import normal

X = normal(100, 2)
TEXT = pd.DataFrame({"a": X[:, 0], "city": "Oslo"})


@pytest.mark.parametrize("test", [dcmmd, dchsic])
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"robustness": -1}, ValueError, "robustness must be a whole number"),
        ({"robustness": 0.01}, ValueError, "robustness must be a whole number"),
        ({"robustness": np.nan}, ValueError, "robustness must be a whole number"),
        ({"robustness": True}, TypeError, "robustness must be a number"),
        ({"alpha": 1}, ValueError, "alpha must be between"),
        ({"permutations": 10**6}, ValueError, "at most 100,000"),
        ({"permutations": 18}, InsufficientDataError, "permutations=19 or more"),
        ({"kernel": "rbf"}, ValueError, "Unknown kernel 'rbf'"),
        ({"kernel": ("imq",) * 3}, ValueError, "one "),
        ({"method": "fast"}, ValueError, "Unknown method"),
        ({"margin": None}, ValueError, "Unknown margin"),
        ({"bandwidth": 0}, ValueError, "bandwidth must be positive"),
        ({"bandwidth": "median"}, ValueError, "positive number or 'auto'"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"x": np.zeros((100, 2, 2))}, ValueError, "x must be 1-D or 2-D"),
        ({"x": np.zeros((100, 0))}, ValueError, "between 1 and 100,000 columns"),
        ({"x": X[:0], "y": X[:0]}, InsufficientDataError, "With 0"),
        ({"x": X * 1j}, TypeError, "real numbers, not complex"),
        ({"x": [[1, 2], [3]]}, TypeError, "all of one length"),
        ({"x": "table.csv"}, TypeError, "not a str"),
        ({"x": dask.delayed(X)}, TypeError, "an array or a frame"),
        ({"x": None}, TypeError, "not a NoneType"),
        ({"x": scipy.sparse.csr_array(X)}, TypeError, "toarray"),
        ({"y": TEXT}, TypeError, "column 'city'"),
        ({"y": TEXT.astype(object)}, TypeError, "Oslo"),
        ({"y": dd.from_pandas(TEXT, npartitions=2)}, TypeError, "column 'city'"),
    ],
)
def test_errors_name_the_cause(test, arguments, error, message):
    with pytest.raises(error, match=message):
        test(**{"x": X, "y": X, "robustness": 1, **arguments})


def test_mismatched_shapes():
    with pytest.raises(ValueError, match="same number of columns, not 2 and 1"):
        dcmmd(X, X[:, 0], 1)
    with pytest.raises(ValueError, match="same number of rows, not 100 and 99"):
        dchsic(X, X[1:], 1)


def test_dp_tests_need_more_permutations():
    with pytest.raises(InsufficientDataError, match="permutations=399 or more"):
        dpmmd(X, X, 1, permutations=398)


@pytest.mark.parametrize("test", [dcmmd, dchsic])
@pytest.mark.parametrize("margin", ["published", "sharp"])
@pytest.mark.parametrize("method", ["exact", "grouped", "nystrom"])
def test_too_few_rows_says_what_would_be_enough(test, margin, method):
    def run(rows):
        halves = 100.0 * (np.arange(rows) % 2)
        x, y = (np.zeros(rows), np.full(rows, 100.0)) if test is dcmmd else (halves, halves)
        return test(x, y, 4, bandwidth=1.0, margin=margin, method=method)

    with pytest.raises(InsufficientDataError, match="no data could make the test reject") as caught:
        run(9)
    enough = int(re.search(r"at least (\d+)", str(caught.value))[1])
    with pytest.raises(InsufficientDataError):
        run(enough - 1)
    assert run(round(1.15 * enough)).reject


def test_a_handful_of_rows_is_refused_even_without_robustness():
    with pytest.raises(InsufficientDataError, match="at least 4 rows in each sample"):
        dcmmd([0, 0, 0], [9, 9, 9], 0, bandwidth=1)
    with pytest.raises(InsufficientDataError, match="at least 4 pairs"):
        dc_test([1, 2, 3], [1, 2, 3], np.dot, sensitivity=1, robustness=0, null="independent")


@pytest.mark.parametrize(
    ("test", "rows", "method", "better"),
    [
        (dcmmd, 500_000, "exact", "grouped"),
        (dchsic, 200_000, "exact", "grouped"),
        (dcmmd, 10**9, "exact", "nystrom"),
        (dchsic, 10**8, "grouped", "nystrom"),
    ],
)
def test_huge_jobs_are_refused_before_any_read(test, rows, method, better):
    unreadable = da.zeros((rows, 3), chunks=10**7).map_blocks(lambda _: 1 // 0, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=f'Use method="{better}"'):
        test(unreadable, unreadable, 1, method=method)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"statistic": "ks"}, TypeError, "must be a function"),
        ({"statistic": lambda a, b: a}, TypeError, "one real number"),
        ({"statistic": lambda a, b: np.nan}, ValueError, "returned nan"),
        ({"sensitivity": 0}, ValueError, "sensitivity must be positive"),
        ({"null": "equal"}, ValueError, "Unknown null"),
        ({"x": X * np.nan}, ValueError, "100 row.* NaN"),
    ],
)
def test_dc_test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        dc_test(
            **{"x": X, "y": X, "statistic": lambda a, b: 0, "sensitivity": 1, "robustness": 1, **arguments}
        )
