"""What it costs to guard a fitted kernel against forged rows.

    python -m benchmarks.guard_cost [--runs 40]    the smallest effects found, with the guard and without
    python -m benchmarks.guard_cost --time         seconds with fitted scales, and with a numeric bandwidth

The effect is in the first of some normal columns: a shift in σ for dcmmd, and for dchsic the slope of y on x.
"""

import argparse
import bisect
import functools
import math

import dask
import numpy as np

import dc_dask
from benchmarks.timing import best_seconds

POWER = 0.8
EFFECTS = [*(8 * 1.06 ** np.arange(-126.0, 1)), math.inf]

# test, rows in each sample, columns, whether some are discrete or skewed, values of robustness
POWER_CASES = [
    (dc_dask.dcmmd, 500, 1, False, (1, 5, 25)),
    (dc_dask.dcmmd, 500, 10, False, (1, 5, 25)),
    (dc_dask.dcmmd, 500, 10, True, (1, 5, 25)),
    (dc_dask.dcmmd, 500, 50, False, (1, 5)),
    (dc_dask.dcmmd, 3000, 10, False, (1, 30, 150)),
    (dc_dask.dcmmd, 3000, 10, True, (1, 30, 150)),
    (dc_dask.dcmmd, 30_000, 10, False, (1, 30, 300)),
    (dc_dask.dchsic, 2000, 2, False, (1, 5, 20)),
    (dc_dask.dchsic, 20_000, 2, False, (1, 20, 200)),
]
TIME_CASES = [
    (dc_dask.dcmmd, 500, 10),
    (dc_dask.dcmmd, 2048, 50),
    (dc_dask.dcmmd, 10_240, 10),
    (dc_dask.dcmmd, 2**20, 10),
    (dc_dask.dcmmd, 33_000, 768),
    (dc_dask.dchsic, 4096, 10),
    (dc_dask.dchsic, 2**20, 10),
]


def draw_noise(rows, columns, mixed, seed):
    """`mixed` makes three flags, two counts, a skewed column and a constant one."""
    noise = np.random.default_rng(seed).normal(size=(2, rows, columns))
    if mixed:
        noise[..., 1:4] = noise[..., 1:4] > [0, 1.3, 2]
        noise[..., 4:6] = np.round(noise[..., 4:6] * [1, 3])
        noise[..., 6], noise[..., 7] = np.exp(noise[..., 6]), 0
    return noise


def with_effect(test, noise, effect):
    x, y = noise[0], noise[1].copy()
    y[:, 0] += effect if test is dc_dask.dcmmd else effect * x[:, 0]
    return x, y


def turning_points(test, noise, robustness, seed):
    """The effects at which the paper's threshold alone, and the test, start to reject."""

    @functools.cache
    def verdicts(effect):
        try:
            result = test(*with_effect(test, noise, effect), robustness, seed=seed)
        except dc_dask.InsufficientDataError:  # the guard alone refused
            return True, False
        return result.statistic > result.quantile + 2 * robustness * result.sensitivity, result.reject

    return [
        EFFECTS[bisect.bisect_left(EFFECTS[:-1], True, key=lambda effect, rule=rule: verdicts(effect)[rule])]
        for rule in (0, 1)
    ]


def print_power(runs):
    for test, rows, columns, mixed, counts in POWER_CASES:
        cells = []
        for robustness in counts:
            noises = (draw_noise(rows, columns, mixed, seed) for seed in range(runs))
            points = [turning_points(test, noise, robustness, seed) for seed, noise in enumerate(noises)]
            alone, guarded = np.quantile(points, POWER, axis=0, method="higher")
            cells.append(f"r = {robustness}: {alone:.2g} → {guarded:.2g}")
        width = f"{columns}, mixed" if mixed else columns
        print(f"| `{test.__name__}` | {rows:,} | {width} | {' | '.join(cells)} |", flush=True)


def print_times():
    """Data that is rejected takes longer, since `max_robustness` is searched for."""
    print("| Test | Rows | Columns | Numeric bandwidth | Fitted | Fitted, rejected |\n" + "| --- " * 6 + "|")
    for test, rows, columns in TIME_CASES:
        noise = draw_noise(rows, columns, False, 0)
        jobs = [(noise, columns**0.5), (noise, "auto"), (with_effect(test, noise, 1), "auto")]
        seconds = [
            best_seconds(functools.partial(test, *data, 1, bandwidth=width), 10) for data, width in jobs
        ]
        cells = " | ".join(f"{each:.3g}" for each in seconds)
        print(f"| `{test.__name__}` | {rows:,} | {columns} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    if options.time:
        print_times()
        return
    with dask.config.set(scheduler="sync"):
        print_power(options.runs)


if __name__ == "__main__":
    main()
