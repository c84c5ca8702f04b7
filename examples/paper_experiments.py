"""The four experiments of Schrab and Kim, "Robust Kernel Hypothesis Testing under Data Corruption".

Each corrupts more and more rows of data that satisfies the null, and records how often the dc, dp and plain
tests reject. Runs are saved as they finish, so an interrupted experiment carries on where it stopped.
"""

import argparse
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from distributed import Client, as_completed
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track
from scipy import sparse

import dc_dask
from dc_dask.kernel_tests.arithmetic.results import Statistics
from dc_dask.kernel_tests.arithmetic.verdicts import Rule

ALPHA = 0.05
NOISE_DRAWS = 50
POLARITY = 2.5
COLOURS = {"dc": "#0072b2", "dp": "#d55e00", "plain": "#777777"}
PANEL = ["experiment", "r", "test"]
RUN_COLUMNS = ["experiment", "corrupted", "repetition", "r", "test", "rejected"]


@functools.cache
def load_reviews(path: Path):
    """Counts of polar words in the positive and the negative reviews that have any.

    `path` is the aclImdb folder, or a SciPy sparse matrix whose first half is the positive reviews.
    """
    if path.is_dir():
        polarity = np.loadtxt(path / "imdbEr.txt")
        lines = [line.split() for line in (path / "train" / "labeledBow.feat").read_text().splitlines()]
        cells = [np.array([cell.split(":") for cell in line[1:]], int).reshape(-1, 2) for line in lines]
        words, times = np.concatenate(cells).T
        starts = np.cumsum([0, *map(len, cells)])
        counts = sparse.csr_array((times, words, starts), (len(lines), len(polarity)))
        counts = counts[:, np.r_[np.flatnonzero(polarity > POLARITY), np.flatnonzero(polarity < -POLARITY)]]
        positive = np.array([int(line[0]) > 5 for line in lines])
    else:
        counts = sparse.csr_array(sparse.load_npz(path))
        positive = np.arange(counts.shape[0]) < counts.shape[0] // 2
    used = counts.sum(axis=1) > 0
    return [counts[np.flatnonzero(used & side)].astype(np.float32) for side in (positive, ~positive)]


def draw_reviews(rng, reviews, rows):
    return reviews[rng.choice(reviews.shape[0], rows, replace=False)].toarray()


def mmd_synthetic(rng, corrupted, _):
    x, y = rng.normal(0, 0.1, (2, 2000, 50))
    y[:corrupted] += 1000
    return x, y


def hsic_synthetic(rng, corrupted, _):
    x, y = rng.normal(0, 0.1, (2, 2000, 50))
    x[: corrupted // 2] += 1000
    x[corrupted // 2 : corrupted] -= 1000
    y[:corrupted] += x[:corrupted]
    return x, y


def mmd_imdb(rng, corrupted, imdb):
    x, y = (draw_reviews(rng, load_reviews(imdb)[0], 1000) for _ in range(2))
    y[:corrupted] = rng.geometric(0.05, y[:corrupted].shape) - 1
    return x, y


def hsic_imdb(rng, corrupted, imdb):
    x, y = (draw_reviews(rng, reviews, 3000) for reviews in load_reviews(imdb))
    x[:corrupted] = rng.geometric(0.05, x[:corrupted].shape) - 1
    x[corrupted // 2 : corrupted] += 5
    y[:corrupted] = rng.normal(x[:corrupted], 0.1)
    return x, y


class Experiment(NamedTuple):
    title: str
    draw: Callable
    grids: dict[int, list[int]]  # for each robustness, the numbers of corrupted rows


def grid(last, *extra):
    return sorted([*range(0, last + 1, last // 20), *extra])


EXPERIMENTS = {
    "mmd_synthetic": Experiment("MMD, Gaussian", mmd_synthetic, dict.fromkeys((200, 500, 800), grid(2000))),
    "hsic_synthetic": Experiment(
        "HSIC, Gaussian", hsic_synthetic, {25: grid(500, 5), 50: grid(500), 100: grid(1000)}
    ),
    "mmd_imdb": Experiment("MMD, IMDb", mmd_imdb, dict.fromkeys((100, 200, 300), grid(1000))),
    "hsic_imdb": Experiment("HSIC, IMDb", hsic_imdb, dict.fromkeys((25, 50, 75), grid(1000, 5))),
}


def dp_rejects(plain, robustness, seed):
    """The verdict of `dpmmd` or `dphsic`, which add noise to the plain test's statistics."""
    values = Statistics(plain.statistic, plain.null_distribution, 0.0)
    return (
        Rule.published(plain.sensitivity)
        .decide_privately(values, robustness, ALPHA, plain.method, seed)
        .reject
    )


def run_once(name, corrupted, repetition, method, imdb):
    """One data set's verdicts. All the tests share its statistics, and differ only in how they judge them."""
    rng = np.random.default_rng([list(EXPERIMENTS).index(name), corrupted, repetition])
    x, y = EXPERIMENTS[name].draw(rng, corrupted, imdb)
    seed, *noise_seeds = rng.integers(2**32, size=1 + NOISE_DRAWS).tolist()
    test = dc_dask.dcmmd if name.startswith("mmd") else dc_dask.dchsic
    plain = test(x, y, 0, alpha=ALPHA, bandwidth=math.sqrt(x.shape[1]), method=method, seed=seed)
    return [
        (name, corrupted, repetition, robustness, kind, float(rejected))
        for robustness, counts in EXPERIMENTS[name].grids.items()
        if corrupted in counts
        for kind, rejected in {
            "dc": plain.reject and plain.max_robustness >= robustness,
            "dp": np.mean([dp_rejects(plain, robustness, noise) for noise in noise_seeds]),
            "plain": plain.reject,
        }.items()
    ]


def run_points(client, points, repetitions, method, imdb, log: Path):
    """Bring each (experiment, corrupted) point up to `repetitions` runs in the log, and return its curves."""
    if not log.exists():
        pd.DataFrame(columns=RUN_COLUMNS).to_csv(log, index=False)
    done = set(pd.read_csv(log)[RUN_COLUMNS[:3]].itertuples(index=False, name=None))
    wanted = [(*point, repetition) for repetition in range(repetitions) for point in sorted(points)]
    futures = [client.submit(run_once, *run, method, imdb) for run in wanted if run not in done]
    for future in track(as_completed(futures), "Testing", len(futures), console=Console(stderr=True)):
        pd.DataFrame(future.result()).to_csv(log, mode="a", header=False, index=False)
    rejections = pd.read_csv(log).groupby([*PANEL, "corrupted"])["rejected"]
    return rejections.agg(rejection_rate="mean", repetitions="size").reset_index()


def crossing(curve):
    """How many corrupted rows bring the curve to 50%, by interpolation; NaN if it never gets there."""
    rates, corrupted = curve["rejection_rate"].to_numpy(), curve["corrupted"].to_numpy()
    if rates.max() < 0.5:
        return math.nan
    first = int(np.argmax(rates >= 0.5))
    step = slice(max(0, first - 1), first + 1)
    return float(np.interp(0.5, rates[step], corrupted[step]))


def near_crossings(curves):
    """The clean point, and for each robust test the two nearest to its crossing, or else the last."""
    points = {(name, 0) for name in curves["experiment"]}
    for (name, _, _), curve in curves[curves["test"] != "plain"].groupby(PANEL):
        at, counts = crossing(curve), curve["corrupted"].tolist()
        nearest = counts[-1:] if math.isnan(at) else sorted(counts, key=lambda count: abs(count - at))[:2]
        points.update((name, count) for count in nearest)
    return points


def describe(curves):
    robust = curves[curves["test"] != "plain"].sort_values("corrupted").groupby(PANEL)
    return robust.apply(
        lambda curve: pd.Series({"crossing": crossing(curve), "last rate": curve["rejection_rate"].iloc[-1]})
    )


def draw_figure(curves, paper=None):
    names = [name for name in EXPERIMENTS if name in set(curves["experiment"])]
    figure = Figure(figsize=(9, 0.6 + 1.8 * len(names)), layout="constrained")
    sources = [("here", curves, {"marker": "o", "markersize": 3, "linewidth": 0})]
    if paper is None:
        sources[0][2]["linewidth"] = 1
    else:
        sources.insert(0, ("paper", paper, {"linewidth": 2, "alpha": 0.45}))
    for name, row in zip(names, figure.subplots(len(names), 3, sharey=True, squeeze=False), strict=True):
        for robustness, axes in zip(EXPERIMENTS[name].grids, row, strict=True):
            for source, table, style in sources:
                for test, colour in COLOURS.items():
                    curve = table[(table[PANEL] == [name, robustness, test]).all(axis=1)]
                    label = f"{test}, {source}"
                    axes.plot(curve["corrupted"], curve["rejection_rate"], color=colour, label=label, **style)
            axes.axvline(robustness, color="black", linestyle=":", linewidth=1, label="r")
            axes.set_title(f"{EXPERIMENTS[name].title}, r = {robustness}", fontsize=10)
    figure.supxlabel("corrupted rows", fontsize=10)
    figure.supylabel("rejection rate", fontsize=10)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7, fontsize=8)
    return figure


def read_arguments(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--output", type=Path, default=Path("paper-results"), help="folder for runs, curves and the figure")
    add("--imdb", type=Path, help="the aclImdb folder or a .npz matrix; without it only two experiments run")
    add("--paper", type=Path, help="CSV of curves to overlay: experiment,test,r,corrupted,rejection_rate")
    add("--repetitions", type=int, default=200, help="runs at the points next to a crossing of 50%%")
    add("--elsewhere", type=int, help="runs at the other points (default: as many)")
    add("--quick", action="store_true", help="one run at each point, with the grouped method")
    add("--workers", type=int, help="processes to start (default: one for each core)")
    add("--scheduler", help="address of a Dask cluster, whose workers must see the --imdb path")
    options = parser.parse_args(arguments)
    if options.quick:
        options.repetitions = options.elsewhere = 1
    if options.elsewhere is None:
        options.elsewhere = options.repetitions
    if min(options.repetitions, options.elsewhere) < 1:
        parser.error("--repetitions and --elsewhere must be at least 1")
    if options.imdb and not options.imdb.exists():
        parser.error(f"{options.imdb} does not exist")
    return options


def main(arguments=None):
    options = read_arguments(arguments)
    paper = pd.read_csv(options.paper) if options.paper else None
    method, imdb = "grouped" if options.quick else "exact", options.imdb and options.imdb.resolve()
    points = {
        (name, corrupted)
        for name, experiment in EXPERIMENTS.items()
        if imdb or "imdb" not in name
        for counts in experiment.grids.values()
        for corrupted in counts
    }
    options.output.mkdir(parents=True, exist_ok=True)
    local = {"n_workers": options.workers, "threads_per_worker": 1, "dashboard_address": None}
    with Client(options.scheduler) if options.scheduler else Client(**local) as client:
        log = options.output / f"runs-{method}.csv"
        curves, refined = run_points(client, points, options.elsewhere, method, imdb, log), set()
        while pending := (near_crossings(curves) & points) - refined:  # more runs can move a crossing
            curves = run_points(client, pending, options.repetitions, method, imdb, log)
            refined |= pending
    curves.to_csv(options.output / "curves.csv", index=False)
    draw_figure(curves, paper).savefig(options.output / "paper.png", dpi=100)
    table = describe(curves)
    print(
        (table if paper is None else table.join(describe(paper).add_suffix(" (paper)"))).round(2).to_string()
    )


if __name__ == "__main__":
    main()
