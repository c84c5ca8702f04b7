"""The power of the learned tests beside the paper's, with 500 rows a sample and α = 5%.

    python -m benchmarks.learned_power [RUNS]

One run serves every robustness, since `max_robustness` says where a test stops rejecting.
"""

import sys

import dask
import numpy as np

import dc_dask

ROWS = 500
ROBUSTNESS = (0, 5, 25)


def normal(rng, columns):
    return rng.normal(size=(ROWS, columns))


def signs_multiply(rng):
    """Any two of the first three columns are still independent."""
    y = normal(rng, 5)
    y[:, 2] = np.abs(y[:, 2]) * np.sign(y[:, 0] * y[:, 1])
    return normal(rng, 5), y


def with_y(columns, follow):
    def draw(rng):
        x = normal(rng, columns)
        return x, follow(x, rng.normal(size=ROWS))

    return draw


TWO_SAMPLES = {
    "10 columns shift by 0.1σ": lambda rng: (normal(rng, 10), normal(rng, 10) + 0.1),
    "10 columns gain heavy tails": lambda rng: (normal(rng, 10), rng.standard_t(3, (ROWS, 10))),
    "10 columns gain a correlation of 0.5": lambda rng: (
        normal(rng, 10),
        (normal(rng, 10) + normal(rng, 1)) / 2**0.5,
    ),
    "15% of rows form a new cluster": lambda rng: (
        normal(rng, 10),
        np.where(rng.random((ROWS, 1)) < 0.15, 1 + normal(rng, 10) / 3, normal(rng, 10)),
    ),
    "3 of 100 flags go from 10% to 30%": lambda rng: (
        rng.random((ROWS, 100)) < 0.1,
        rng.random((ROWS, 100)) < np.where(np.arange(100) < 3, 0.3, 0.1),
    ),
    "3 of 5 columns interact": signs_multiply,
}
PAIRS = {
    "y follows the sum of 10 columns faintly": with_y(10, lambda x, noise: 0.07 * x.sum(axis=1) + noise),
    "y follows the sum of 10 columns": with_y(10, lambda x, noise: 0.4 * x.sum(axis=1) + noise),
    "y is a product of 2 of 10 columns": with_y(10, lambda x, noise: x[:, 0] * x[:, 1] + noise / 2),
    "y is a W of 1 of 50 columns": with_y(50, lambda x, noise: np.abs(np.abs(x[:, 0]) - 1) + noise / 5),
    "y is a flag for far rows of 5 columns": with_y(5, lambda x, noise: (x**2).sum(axis=1) + noise > 5),
}


def powers(test, draw, runs):
    results = (test(*draw(np.random.default_rng(run)), 0, seed=run) for run in range(runs))
    reach = np.array([-1 if result.max_robustness is None else result.max_robustness for result in results])
    return ", ".join(f"{100 * (reach >= count).mean():.0f}" for count in ROBUSTNESS)


def main(runs=50):
    print("| Problem | Learned | The paper's |\n" + "| --- " * 3 + "|")
    for problems, tests in [
        (TWO_SAMPLES, (dc_dask.two_sample_test, dc_dask.dcmmd)),
        (PAIRS, (dc_dask.independence_test, dc_dask.dchsic)),
    ]:
        for name, draw in problems.items():
            print(f"| {name} | {' | '.join(powers(test, draw, runs) for test in tests)} |", flush=True)


if __name__ == "__main__":
    with dask.config.set(scheduler="sync"):
        main(*map(int, sys.argv[1:]))
