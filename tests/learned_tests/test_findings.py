"""What the learned tests find, on every kind of input, and what they refuse."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dc_dask import InsufficientDataError, independence_test, two_sample_test
from dc_dask.learned_tests import clusters, dependence, reading
from tests.kernel_tests.formulas import normal

both_tests = pytest.mark.parametrize("test", [two_sample_test, independence_test])


def related(rows, seed=0):
    """The second column of y is wider than that of x, and follows the square of x's first."""
    x, y = normal(rows, 3, [seed, 1]), normal(rows, 3, [seed, 2])
    y[:, 1] += 2 * (x[:, 0] ** 2 - 1)
    return x, y


def same(first, second):
    assert first.pvalue == pytest.approx(second.pvalue, rel=1e-6)
    assert (first.reject, first.max_robustness, first.columns) == (
        second.reject,
        second.max_robustness,
        second.columns,
    )


def test_a_difference_is_named_by_the_labels_of_x_whatever_the_order_of_columns():
    x, y = (pd.DataFrame(rows, columns=["a", "b", "c"]) for rows in related(400))
    result = two_sample_test(x, y[["c", "a", "b"]], 10)
    assert (result.reject, result.columns) == (True, ("b",))


def test_a_changed_relationship_is_found_though_no_column_changed():
    x, y = normal(500, 8, 1), normal(500, 8, 2)
    y[:, 5] = np.sign(y[:, 2]) * np.abs(y[:, 5])
    assert set(two_sample_test(x, y, 25).columns) == {2, 5}


def test_a_dependence_is_named_on_both_sides():
    x, y = normal(600, 5, 1), pd.DataFrame(normal(600, 2, 2), columns=["noise", "product"])
    y["product"] = x[:, 1] * x[:, 3]
    result = independence_test(x, y, 15)
    assert (set(result.x_columns), result.y_columns) == ({1, 3}, ("product",))


def test_a_faint_shift_of_all_columns_is_found_when_nothing_is_tolerated():
    result = two_sample_test(normal(500, 50, 1), normal(500, 50, 2) + 0.07, 0)
    assert result.reject
    assert len(result.columns) > 2


def test_junk_within_the_tolerance_hides_no_effect():
    x, y = related(500)
    y[:15], x[:5] = 1e300, np.nan
    assert two_sample_test(x, y, 20).reject
    assert independence_test(x, y, 20).reject


def test_a_small_sample_is_told_from_a_large_one():
    assert two_sample_test(normal(20_000, 2, 1), normal(40, 2, 2) + 4, 2).reject


def test_one_related_pair_is_found_among_too_many_columns(monkeypatch):
    monkeypatch.setattr(dependence, "MOST_COLUMNS", 16)
    x, y = normal(300, 200, 1), normal(300, 200, 2)
    y[:, 150] += 3 * x[:, 199]
    result = independence_test(x, y, 0)
    assert (result.x_columns[0], result.y_columns[0]) == (199, 150)


@both_tests
def test_max_robustness_is_the_last_that_rejects(test):
    x, y = related(300)
    most = test(x, y, 0).max_robustness
    at, beyond = test(x, y, most), test(x, y, most + 1)
    assert (at.reject, beyond.reject, beyond.columns) == (True, False, ())
    assert at.max_robustness == beyond.max_robustness == most > 5


@both_tests
def test_units_do_not_matter(test):
    x, y = related(200)
    same(test(x, y, 2), test(np.exp(x) * 1e-9, np.exp(y) * 1e-9, 2))


@both_tests
def test_constant_rows_show_nothing(test):
    result = test(np.zeros((60, 2)), np.zeros((60, 2), int), 0)
    assert (result.pvalue, result.max_robustness) == (1, None)


@both_tests
def test_sorted_rows_are_streamed_on_a_cluster_to_the_same_result(test, client):
    x, y = related(10_000)
    order = np.argsort(x[:, 0])
    x, y = x[order], y[order]
    here = test(x, y, 100)
    assert here.reject
    same(here, test(da.from_array(x, (3001, 2)), dd.from_pandas(pd.DataFrame(y), 4), 100))


def test_rows_set_aside_are_not_tested_though_a_second_read_has_another_order(monkeypatch):
    monkeypatch.setattr(reading, "MOST_DRAWN", 128)
    rng, (x, y) = np.random.default_rng(0), (normal(300, 300, seed) for seed in (1, 2))
    shuffled = [
        da.from_array(rows).map_blocks(lambda block: rng.permutation(block), dtype=float) for rows in (x, y)
    ]
    assert not two_sample_test(*shuffled, 0).reject


def test_rows_that_change_between_reads_are_refused(monkeypatch):
    monkeypatch.setattr(reading, "MOST_DRAWN", 128)
    shifts = iter([0, 50])
    moving = da.from_array(normal(300, 1, 1)).map_blocks(
        lambda block: block + next(shifts), meta=np.empty((0, 0))
    )
    with pytest.raises(ValueError, match="changed between two reads"):
        two_sample_test(moving, normal(300, 1, 2), 0)


def test_averaging_within_clusters_finds_what_single_rows_cannot(client):
    labels = np.repeat([f"shop {index}" for index in range(40)], 50)
    x, y = normal(2000, 2, 1), normal(2000, 2, 2) + np.array([0, 0.6])
    here = two_sample_test(x, y, 2, groups=(labels, labels.tolist()))
    assert (here.reject, here.columns) == (True, (1,))
    assert not two_sample_test(x[::50], y[::50], 2).reject
    table = dd.from_pandas(pd.DataFrame(x).assign(shop=labels), 3)
    same(here, two_sample_test(table[[0, 1]], y, 2, groups=(table["shop"], da.from_array(labels, 700))))


def test_a_whole_bad_cluster_counts_once():
    x, y, labels = normal(900, 1, 1), normal(900, 1, 2), np.minimum(np.arange(900) // 4, 100)
    x[labels == 100] = y[labels == 100] = 1000
    assert independence_test(x, y, 1).reject
    assert not independence_test(x, y, 1, groups=labels).reject


@both_tests
def test_bad_input_is_refused_with_its_cause(test, monkeypatch):
    x, y = normal(60, 2, 1), normal(60, 2, 2)

    def grouped(labels):
        return {"groups": (labels, labels) if test is two_sample_test else labels}

    shuffled = dd.from_pandas(pd.DataFrame({"label": range(60)}), 2).shuffle("label")["label"]
    for arguments, options, error, words in [
        ((x, y, 40), {}, InsufficientDataError, "robustness of at most"),
        ((x[:3], y[:3], 0), {}, InsufficientDataError, "needs at least"),
        ((x[:0], y[:0], 0), grouped([]), InsufficientDataError, "0 clusters"),
        ((x, y, 0), grouped(np.arange(60) % 2), InsufficientDataError, "2 clusters"),
        ((x * np.nan, y * np.nan, 1), {}, ValueError, "NaN or infinity"),
        ((x, y, -1), {}, ValueError, "robustness"),
        ((x, y, 0), {"alpha": 1}, ValueError, "alpha"),
        ((x.astype(str), y, 0), {}, TypeError, "real numbers"),
        ((x, y, 0), grouped(np.arange(59)), ValueError, "59 labels for the 60 rows"),
        ((x, y, 0), grouped(x), ValueError, "must be 1-D"),
        ((x, y, 0), grouped([None, *range(59)]), ValueError, "missing labels"),
        ((x, y, 0), grouped(shuffled), ValueError, "persist"),
    ]:
        with pytest.raises(error, match=words):
            test(*arguments, **options)
    monkeypatch.setattr(clusters, "MAX_CELLS", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        test(x, y, 0, **grouped(np.arange(60)))


def test_two_samples_need_the_clusters_of_each():
    with pytest.raises(ValueError, match="a pair of arrays"):
        two_sample_test(normal(60, 1, 1), normal(60, 1, 2), 0, groups=np.arange(60))
