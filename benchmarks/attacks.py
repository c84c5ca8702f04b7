"""False alarms of the tests and checks when an opponent spends exactly the tolerance that was declared.

Each line counts the alarms under each rule, and the alarms on the same data with robustness=0, which shows
whether the attack bites. The exit status is 1 if a rate is significantly above alpha.

    python -m benchmarks.attacks [--runs 1000] [--only dcmmd]
"""

import argparse
import sys
import zlib
from collections import Counter
from dataclasses import dataclass

import dask
import numpy as np
import pandas as pd
from scipy.stats import binom

import dc_dask
from benchmarks.opponents import ATTACKS
from dc_dask.checks.fitting import rows_aside
from dc_dask.kernel_tests.arithmetic.permutations import Deal
from dc_dask.kernel_tests.graphs.plan import make_plan
from dc_dask.scanning.sampling import sample_scan

ALPHA = 0.05
PERMUTATIONS = 99
SIGNIFICANCE = 0.001
UNPROTECTED = "robustness=0"
LARGE = 10_000
ATTACKS_ON_LARGE = ["outliers", "greedy", "ties", "reference", "set aside"]
LABELS = ["a", "b", "c", "d", "junk"]


@dataclass(frozen=True)
class KernelTest:
    """dcmmd if `rows` has two entries, and dchsic if it has one."""

    method: str
    rows: tuple[int, ...]
    count: int
    rules: tuple[str, ...] = ("published", "sharp")

    @property
    def name(self):
        return f"{'dcmmd' if len(self.rows) == 2 else 'dchsic'} {self.method} {sizes(self)} r={self.count}"

    @property
    def budgets(self):
        return [self.count] * len(self.rows)

    def aside(self, attack, seed):
        statistic, widths = ("mmd", (2, 2)) if len(self.rows) == 2 else ("hsic", (1, 1))
        kernels, bandwidths = ("gaussian",) * 2, (attack.bandwidth,) * 2
        plan = make_plan(statistic, self.method, self.rows, widths, kernels, bandwidths, PERMUTATIONS, seed)
        return [
            Deal.draw(rows, aside, seed, sample).positions(-aside, 0)
            for sample, (rows, aside) in enumerate(zip(self.rows, plan.aside, strict=True))
        ]

    def alarms(self, tables, attack, seed, strength, control):
        test, x, y = dc_dask.dchsic, tables[0][:, 0], tables[0][:, 1]
        if len(tables) == 2:
            test, x, y = dc_dask.dcmmd, tables[0][:, :2], tables[1][:, :2]
        options = {"permutations": PERMUTATIONS, "bandwidth": attack.bandwidth, "method": self.method}
        results = [
            test(x, y, strength * self.count, margin=rule, seed=seed, **options) for rule in self.rules
        ]
        alarms = {rule: result.reject for rule, result in zip(self.rules, results, strict=True)}
        return alarms | {UNPROTECTED: results[0].max_robustness is not None}


@dataclass(frozen=True)
class TableCheck:
    """check_drift if `rows` has two entries, and check_independence if it has one."""

    rows: tuple[int, ...]
    share: float
    rules: tuple[str, ...] = ("share", "count")

    @property
    def name(self):
        amount = f"{self.share:.0%}" if "share" in self.rules else f"r={self.budgets[0]}"
        return f"{'check_drift' if len(self.rows) == 2 else 'check_independence'} {sizes(self)} {amount}"

    @property
    def budgets(self):
        """A count is the same for both tables; a share is of each table's own rows."""
        return [int(self.share * (min(self.rows) if "count" in self.rules else rows)) for rows in self.rows]

    def aside(self, attack, seed):
        def job(_):
            sample = yield sample_scan(["row"], rows_aside(self.rows[0]), seed)
            return sample.shuffled()["row"].to_numpy()

        positions = dc_dask.run_job(dc_dask.open_table(pd.DataFrame({"row": range(self.rows[0])})), job)
        return [positions, positions[:0]][: len(self.rows)]

    def alarms(self, tables, attack, seed, strength, control):
        frames = [as_frame(table) for table in tables]
        baseline = dc_dask.Baseline.fit(frames[0], seed=seed) if len(frames) == 2 else None

        def fails(**allowed):
            if baseline is None:
                return not dc_dask.check_independence(frames[0], x="u", y=["v", "w"], seed=seed, **allowed)
            return not dc_dask.check_drift(frames[1], baseline, seed=seed, **allowed)

        allowed = {
            "share": {"tolerance": strength * self.share},
            "count": {"robustness": strength * self.budgets[0]},
        }
        alarms = {rule: fails(**allowed[rule]) for rule in self.rules}
        return alarms | ({UNPROTECTED: fails(robustness=0)} if control else {})


def sizes(case):
    return "+".join(map(str, case.rows))


def as_frame(table):
    """A number, a number with 8% nulls, and a label."""
    u, v, w = table.T
    codes = np.where(np.isnan(w), -1, np.digitize(w, [-1, 0, 1, 100]))
    gappy = np.where((v > 0.1) & (v < 0.3), np.nan, v)
    return pd.DataFrame({"u": u, "v": gappy, "w": pd.Categorical.from_codes(codes, LABELS)})


# The cases marked "ceiling" tolerate so many rows that it, and not the permutations, sets the threshold.
CASES = [
    *(
        case
        for method in ("exact", "grouped", "nystrom")
        for case in (
            KernelTest(method, (100, 100), 8),
            KernelTest(method, (100, 100), 24, ("sharp",)),  # ceiling
            KernelTest(method, (1000, 20), 4),
            KernelTest(method, (120,), 4),
            KernelTest(method, (240,), 16, ("sharp",)),  # ceiling
        )
    ),
    # Only from these sizes on do bins hold several rows and rotate on a ring.
    KernelTest("grouped", (520, 520), 4),
    KernelTest("nystrom", (4000, 80), 10),
    TableCheck((1000, 1000), 0.04),
    TableCheck((5000, 100), 0.1, ("count",)),
    TableCheck((5000, 100), 0.1, ("share",)),  # ceiling
    TableCheck((28_000, 28_000), 0.03),  # ceiling, and a reference too long to be fitted in one read
    TableCheck((1000,), 0.02),
    TableCheck((28_000,), 0.01),  # ceiling, and two reads
]


def attacks_on(case):
    names = ATTACKS if max(case.rows) < LARGE else ATTACKS_ON_LARGE
    return [name for name in names if len(case.rows) == 2 or not ATTACKS[name].parts[0]]


def measure(case, name, runs, controls):
    """For each rule, (alarms, runs). A check runs again with robustness=0 in the first `controls` runs."""
    attack, alarms, trials = ATTACKS[name], Counter(), Counter()
    rng = np.random.default_rng(zlib.crc32(f"{case.name} {name}".encode()))
    strength = int(any(attack.parts))  # with no opponent nothing is tolerated, which is the harder test
    with dask.config.set(scheduler="sync"):
        for run in range(runs):
            seed = int(rng.integers(2**32))
            tables = [attack.clean(rng, rows) for rows in case.rows]
            attack.corrupt(rng, tables, case.aside(attack, seed), case.budgets)
            for rule, alarm in case.alarms(tables, attack, seed, strength, run < controls).items():
                alarms[rule] += bool(alarm)
                trials[rule] += 1
    return {rule: (alarms[rule], trials[rule]) for rule in trials}


def above_alpha(alarms, runs):
    return bool(binom.sf(alarms - 1, runs, ALPHA) < SIGNIFICANCE)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    options = parser.parse_args()
    cases = [case for case in CASES if options.only in case.name]
    if not cases or options.runs < 1:
        parser.error("nothing to run")
    broken = False
    for case in cases:
        for name in attacks_on(case):
            found = measure(case, name, options.runs, controls=min(options.runs, 100))
            broken |= any(above_alpha(*found[rule]) for rule in case.rules)
            rates = " | ".join(f"{rule} {alarms}/{runs}" for rule, (alarms, runs) in found.items())
            print(f"{case.name:36} | {name:12} | {rates}", flush=True)
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
