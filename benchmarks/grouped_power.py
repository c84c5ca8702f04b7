"""The power of grouped permutations against exact ones, on the same samples.

    python benchmarks/grouped_power.py [REPETITIONS]

Each effect is sized so that the exact test rejects about half of the time, where a loss shows most.
"""

import sys

import dask
import numpy as np

import dc_dask

COLUMNS = 5

# test, rows of x, rows of y, robustness, effect
CASES = [
    (dc_dask.dcmmd, 2048, 2048, 0, 0.095),
    (dc_dask.dcmmd, 2048, 2048, 20, 0.245),
    (dc_dask.dcmmd, 2048, 2048, 200, 1.43),
    (dc_dask.dcmmd, 1000, 3000, 10, 0.26),
    (dc_dask.dcmmd, 1000, 3000, 100, 1.49),
    (dc_dask.dcmmd, 2500, 7500, 250, 1.44),
    (dc_dask.dchsic, 600, 600, 0, 0.22),
    (dc_dask.dchsic, 600, 600, 1, 0.73),
]


def draw(test, m, n, effect, ordered, seed):
    """A shift or a correlation in the first column. `ordered` sorts the rows by that column."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(m, COLUMNS)), rng.normal(size=(n, COLUMNS))
    paired = test is dc_dask.dchsic
    y[:, 0] += effect * (x[:, 0] if paired else 1)
    if ordered:
        x, y = x[np.argsort(x[:, 0])], y[np.argsort((x if paired else y)[:, 0])]
    return x, y


def verdicts(test, m, n, robustness, effect, seed):
    """Exact, grouped, and grouped on sorted rows. Uniform permutations are blind to the rows' order."""
    return [
        test(
            *draw(test, m, n, effect, ordered, seed),
            robustness,
            bandwidth=COLUMNS**0.5,
            method=method,
            seed=seed,
        ).reject
        for method, ordered in (("exact", False), ("grouped", False), ("grouped", True))
    ]


def main(repetitions=500):
    print("| Test | Rows | `robustness` | Exact | Grouped | Loss | Grouped, sorted | Loss |")
    print("| --- " * 8 + "|")
    for test, m, n, robustness, effect in CASES:
        runs = [dask.delayed(verdicts)(test, m, n, robustness, effect, seed) for seed in range(repetitions)]
        exact, *grouped = 100.0 * np.array(dask.compute(*runs)).T
        size = f"{m:,} + {n:,}" if test is dc_dask.dcmmd else f"{m:,} pairs"
        cells = [f"`{test.__name__}`", size, str(robustness), f"{exact.mean():.1f}%"]
        for rejected in grouped:
            loss = exact - rejected
            cells += [f"{rejected.mean():.1f}%", f"{loss.mean():.1f} ± {loss.std() / repetitions**0.5:.1f}"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
