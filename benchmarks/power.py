"""The smallest effect that dcmmd and dchsic find with 80% power on clean data, by rows and robustness.

The effect is a shift of a standard normal column for MMD, and the correlation of two for HSIC. Each run keeps
its noise and finds the effect at which each rule starts to reject; 80% of runs reject at the 80th percentile
of those. The figures at 1% are then confirmed on fresh data.

    python -m benchmarks.power [--figures FOLDER]
"""

import argparse
import bisect
import functools
import math
from dataclasses import replace
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import dc_dask
from dc_dask.kernel_tests import running
from dc_dask.kernel_tests.options import MARGINS, kernel_options

ALPHA = 0.05
POWER = 0.8
METHOD = "nystrom"
RUNS = {10**3: 200, 10**4: 200, 10**5: 100, 10**6: 40}
SHARES = [0, 0.001, 0.01]
SWEPT_ROWS, SWEPT_SHARES = 10**5, [0, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03]
EFFECTS = [0, *(0.999 * 1.4 ** np.arange(-20.0, 1))]
TESTS = {"mmd": dc_dask.dcmmd, "hsic": dc_dask.dchsic}


def with_effect(statistic, noise, effect):
    x, other = noise
    return x, other + effect if statistic == "mmd" else effect * x + math.sqrt(1 - effect**2) * other


def run_test(statistic, noise, effect, robustness, seed, margin):
    x, y = with_effect(statistic, noise, effect)
    return TESTS[statistic](x, y, robustness, alpha=ALPHA, method=METHOD, margin=margin, seed=seed)


def judge_for(statistic, noise, effect, seed):
    """A function from a robustness and a margin to a result, all from one measurement."""
    defaults = {"kernel": "gaussian", "bandwidth": "auto", "permutations": 500, "progress": False}
    options = kernel_options(
        statistic, robustness=0, alpha=ALPHA, method=METHOD, margin="published", seed=seed, **defaults
    )
    found = running.measure(*with_effect(statistic, noise, effect), options)
    rules = {
        margin: replace(found.plan, options=replace(options, margin=margin)).rule(found.scales, found.columns)
        for margin in MARGINS
    }
    return lambda robustness, margin: rules[margin].decide(found.statistics, robustness, ALPHA, METHOD)


def turning_points(statistic, rows, shares, seed):
    """For one draw of noise, the effect at which each rule starts to reject. The rules share statistics."""
    noise = np.random.default_rng([rows, seed]).normal(size=(2, rows))
    judge_at = functools.cache(lambda effect: judge_for(statistic, noise, effect, seed))

    def turning_point(margin, robustness):
        def excess(effect):
            result = judge_at(effect)(robustness, margin)
            return result.statistic - result.threshold

        def crossing(effects):
            return float(np.interp(0, [excess(effect) for effect in effects], effects))

        first = bisect.bisect_left(EFFECTS, True, key=lambda effect: excess(effect) > 0)
        if first == len(EFFECTS):
            return math.inf
        bracket = EFFECTS[max(0, first - 1) : first + 1]
        # The statistic curves between two effects of the grid, so the first estimate is tried too.
        bracket = sorted([*bracket, crossing(bracket)])
        return crossing(bracket)

    return {
        (share, margin): turning_point(margin, round(share * rows)) for share in shares for margin in MARGINS
    }


def smallest_effects(statistic, rows, shares, runs):
    points = pd.DataFrame([turning_points(statistic, rows, shares, seed) for seed in range(runs)])
    return points.quantile(POWER, interpolation="higher").to_dict()


def measure_power(statistic, rows, effect, robustness, margin, runs):
    rng = np.random.default_rng(rows)
    noises = (rng.normal(size=(2, rows)) for _ in range(runs))
    results = (
        run_test(statistic, noise, effect, robustness, seed, margin) for seed, noise in enumerate(noises)
    )
    return sum(result.reject for result in results) / runs


def papers_rate(rows, robustness):
    return np.maximum(np.sqrt(math.log(1 / ALPHA) / rows), robustness / rows)


def measure(statistic, rows, runs):
    shares = SWEPT_SHARES if rows == SWEPT_ROWS else SHARES
    effects = smallest_effects(statistic, rows, shares, runs)
    for share in shares:
        robustness = round(share * rows)
        line = {"statistic": statistic, "rows": rows, "share": share, "rate": papers_rate(rows, robustness)}
        for margin in MARGINS:
            line[margin] = effect = effects[share, margin]
            if share == 0.01:
                line[f"{margin} power"] = measure_power(statistic, rows, effect, robustness, margin, runs)
        yield line | {"gain": line["published"] / line["sharp"]}


def draw_power(table):
    figure = Figure(figsize=(9, 5.4), layout="constrained")
    for (statistic, lines), (left, right) in zip(
        table.groupby("statistic", sort=False), figure.subplots(2, 2, sharey="row"), strict=True
    ):
        lines = lines.assign(r=lines["share"] * lines["rows"])
        lines["rate"] *= (lines["published"] / lines["rate"])[lines["share"] == 0].median()
        curves = [
            (left, "rows", lines[lines["share"] == share], colour, f"r = {share:.1%} of rows")
            for share, colour in zip(SHARES, ("#777777", "#d55e00", "#0072b2"), strict=True)
        ]
        curves.append((right, "r", lines[(lines["rows"] == SWEPT_ROWS) & (lines["r"] > 0)], "black", None))
        for axes, across, curve, colour, label in curves:
            for column, style in {"published": "o-", "sharp": "s--", "rate": ":"}.items():
                name = {"rate": "paper's rate, scaled"}.get(column, f"{column} margin")
                name = name if label is None else label if column == "published" else None
                axes.loglog(curve[across], curve[column], style, color=colour, markersize=3, label=name)
        left.set(xlabel="rows", ylabel="MMD: smallest shift" if statistic == "mmd" else "HSIC: correlation")
        right.set(xlabel=f"r, with {SWEPT_ROWS:,} rows")
        left.legend(fontsize=8)
        right.legend(fontsize=8)
    return figure


def draw_margins():
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    example, *panels = figure.subplots(1, 3)
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    y[:50] = 1000
    result = dc_dask.dcmmd(x, y, 50, bandwidth=1.0)
    example.hist(result.null_distribution, 25, color="#bbbbbb", label="permuted")
    example.axvline(result.quantile, color="black", linestyle=":", label="q")
    example.axvline(result.statistic, color="#d55e00", label="T")
    example.axvline(result.threshold, color="#0072b2", label="q + 2rΔ")
    example.set(title="50 outliers in 1,000, r = 50", xlabel="MMD", yticks=[])
    noise, counts = np.random.default_rng(0).normal(size=(2, SWEPT_ROWS)), range(0, 2001, 25)
    for statistic, axes in zip(TESTS, panels, strict=True):
        judge = judge_for(statistic, noise, 0, 0)
        for margin, style in zip(MARGINS, ("-", "--"), strict=True):
            thresholds = [judge(count, margin).threshold for count in counts]
            axes.plot(counts, thresholds, style, color="#0072b2", label=margin)
        axes.set(title=f"{statistic.upper()}, {SWEPT_ROWS:,} rows", xlabel="r", ylabel="threshold")
    for axes in figure.axes:
        axes.legend(fontsize=8, loc=(0.45, 0.6) if axes is example else "upper left")
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--figures", type=Path, help="a folder for power.png and margins.png")
    options = parser.parse_args()
    with dask.config.set(scheduler="sync"):
        table = pd.DataFrame(
            line
            for statistic in TESTS
            for rows, runs in RUNS.items()
            for line in measure(statistic, rows, runs)
        )
    print(table.to_csv(index=False, float_format="%.4g"))
    if options.figures:
        options.figures.mkdir(parents=True, exist_ok=True)
        draw_power(table).savefig(options.figures / "power.png", dpi=100)
        draw_margins().savefig(options.figures / "margins.png", dpi=100)


if __name__ == "__main__":
    main()
