"""The statistics as the paper writes them, in float64 on whole matrices."""

import numpy as np
from scipy.spatial.distance import cdist


def gram(rows, kernel="gaussian", bandwidth=1.0):
    rows = np.asarray(rows, dtype=float).reshape(len(rows), -1)
    broken = ~np.isfinite(rows).all(axis=1)
    clean = np.where(broken[:, None], 0.0, rows)
    with np.errstate(over="ignore"):
        if kernel == "laplace":
            matrix = np.exp(-cdist(clean, clean, "cityblock") / bandwidth)
        else:
            squares = cdist(clean, clean, "sqeuclidean") / bandwidth**2
            matrix = np.exp(-squares) if kernel == "gaussian" else (1 + squares) ** -0.5
    return np.where(broken[:, None] | broken, broken[:, None] & broken, matrix)


def mmd(x, y, kernel="gaussian", bandwidth=1.0):
    weights = np.concatenate([np.full(len(x), 1 / len(x)), np.full(len(y), -1 / len(y))])
    return np.sqrt(max(0.0, weights @ gram(np.concatenate([x, y]), kernel, bandwidth) @ weights))


def hsic_of_grams(left, right):
    centred = left - left.mean(axis=0) - left.mean(axis=1)[:, None] + left.mean()
    return np.sqrt(max(0.0, (centred * right).sum())) / len(left)


def hsic(x, y, kernel="gaussian", bandwidth=1.0):
    return hsic_of_grams(gram(x, kernel, bandwidth), gram(y, kernel, bandwidth))


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def assert_same_result(found, expected):
    assert (found.method, found.pvalue) == (expected.method, expected.pvalue)
    np.testing.assert_allclose(found.statistic, expected.statistic, rtol=1e-5)
    np.testing.assert_allclose(found.null_distribution, expected.null_distribution, rtol=1e-4, atol=1e-7)
