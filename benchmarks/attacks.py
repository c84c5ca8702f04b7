"""False alarms of the tests and checks when an opponent spends exactly the tolerance that was declared.

Each line counts the alarms under each rule. It also counts them with robustness=0 and, for a test, under the
paper's threshold alone, which show whether the attack bites. The exit status is 1 if a rule's rate is
significantly above alpha.

    python -m benchmarks.attacks [--runs 1000] [--only dcmmd]
"""

import argparse
import itertools
import math
import sys
import tempfile
import zlib
from dataclasses import dataclass

import dask
import numpy as np
import pandas as pd
from scipy.stats import binom

import dc_dask
from benchmarks.opponents import ATTACKS, WitnessAttack, samples
from dc_dask.baseline.fitting import rows_aside
from dc_dask.execution.run import single_blas_thread
from dc_dask.kernel_tests.graphs.fitting import sample_order, sampled_positions
from dc_dask.kernel_tests.graphs.plan import make_plan
from dc_dask.kernel_tests.options import kernel_options
from dc_dask.learned_tests import evidence
from dc_dask.learned_tests.reading import drawn_positions
from dc_dask.scanning.sampling import sample_scan

ALPHA = 0.05
PERMUTATIONS, PRIVATE_PERMUTATIONS = 99, 399
SIGNIFICANCE = 0.001
# `keeps_its_level` misses this rate of false alarms with at most this chance.
BROKEN_RATE, MISS_CHANCE = 0.15, 0.02
UNPROTECTED, UNGUARDED, UNGROUPED = "robustness=0", "paper's threshold", "no groups"
LARGEST_CLUSTERS = (12, 40)
CONTROL_RUNS = 100
ON_TESTED_ROWS = tuple(
    name
    for name, attack in ATTACKS.items()
    if not attack.on_fit
    and not attack.parts[2]
    and name != "replayed"
    and not isinstance(attack, WitnessAttack)
)
ON_TABLES = (*ON_TESTED_ROWS, "set aside")
ON_LARGE_TABLES = ("outliers", "greedy", "ties", "reference", "set aside")
LABELS = ["a", "b", "c", "d", "junk"]


@dataclass(frozen=True)
class KernelTest:
    """dcmmd if `rows` has two entries, and dchsic if it has one. The rule "private" is their dp twin."""

    method: str
    rows: tuple[int, ...]
    count: int
    rules: tuple[str, ...] = ("published", "sharp")
    attacks: tuple[str, ...] = ON_TESTED_ROWS
    controls = (UNPROTECTED, UNGUARDED)

    @property
    def function(self):
        return "dcmmd" if len(self.rows) == 2 else "dchsic"

    @property
    def name(self):
        return f"{self.function} {self.method} {sizes(self)} r={self.count}"

    @property
    def budgets(self):
        return [self.count] * len(self.rows)

    def options(self, attack, seed):
        return {
            "permutations": PERMUTATIONS,
            "bandwidth": attack.bandwidth,
            "method": self.method,
            "seed": seed,
        }

    def targets(self, attack, seed, tables, side=0):
        """No row is set aside. The fit is that of the pooled samples, or of one `side` of the pairs."""
        if not attack.on_fit:
            return [np.zeros(0, int)] * len(self.rows)
        defaults = {"robustness": 0, "alpha": ALPHA, "kernel": "gaussian", "margin": None, "progress": False}
        options = kernel_options(self.function.removeprefix("dc"), **defaults, **self.options(attack, seed))
        plan = make_plan(options, self.rows, tuple(rows.shape[1] for rows in samples(tables)))
        sampled = sampled_positions(plan, side)
        owners = np.repeat(range(len(sampled)), list(map(len, sampled)))
        order = sample_order(plan, side, len(owners))
        return [np.concatenate(sampled)[order][owners[order] == index] for index in range(len(sampled))]

    def alarms(self, tables, attack, seed, rule, tolerant):
        test, options = getattr(dc_dask, self.function), self.options(attack, seed)
        robustness = self.count if tolerant else 0
        if rule in self.controls:
            plain = test(*samples(tables), 0, **options)
            return plain.reject and plain.statistic > plain.quantile + 2 * robustness * plain.sensitivity
        if rule == "private":
            private = getattr(dc_dask, self.function.replace("dc", "dp"))
            return private(
                *samples(tables), robustness, **options | {"permutations": PRIVATE_PERMUTATIONS}
            ).reject
        return test(*samples(tables), robustness, margin=rule, **options).reject


@dataclass(frozen=True)
class TableCheck:
    """check_drift if `rows` has two entries, and check_independence if it has one."""

    rows: tuple[int, ...]
    share: float
    rules: tuple[str, ...] = ("share", "count")
    attacks: tuple[str, ...] = ON_TABLES
    controls = (UNPROTECTED,)

    @property
    def function(self):
        return "check_drift" if len(self.rows) == 2 else "check_independence"

    @property
    def name(self):
        amount = f"{self.share:.0%}" if "share" in self.rules else f"r={self.budgets[0]}"
        return f"{self.function} {sizes(self)} {amount}"

    @property
    def budgets(self):
        """A count is the same for both tables; a share is of each table's own rows."""
        return [int(self.share * (min(self.rows) if "count" in self.rules else rows)) for rows in self.rows]

    def targets(self, attack, seed, tables):
        def job(_):
            sample = yield sample_scan(["row"], rows_aside(self.rows[0]), seed)
            return sample.shuffled()["row"].to_numpy()

        positions = dc_dask.run_job(dc_dask.open_table(pd.DataFrame({"row": range(self.rows[0])})), job)
        return [positions, positions[:0]][: len(self.rows)]

    def alarms(self, tables, attack, seed, rule, tolerant):
        allowed = {"tolerance": self.share} if rule == "share" else {"robustness": self.budgets[0]}
        options = (allowed if tolerant else {"robustness": 0}) | {"seed": seed}
        return self.fails([as_frame(table) for table in tables], options)

    def fails(self, frames, options):
        if len(frames) == 1:
            return not dc_dask.check_independence(frames[0], x="u", y=["v", "w"], **options).passed
        baseline = dc_dask.Baseline.fit(frames[0], seed=options["seed"])
        return not dc_dask.check_drift(frames[1], baseline, **options).passed


@dataclass(frozen=True)
class WindowCheck(TableCheck):
    """The reference is past batches of the batch's size, for a monitor that `learns` or for a baseline.

    Their bad rows mostly lie in the first batch for a monitor, and evenly in all for a baseline.
    """

    attacks: tuple[str, ...] = (*ON_TESTED_ROWS, "replayed")
    learns: bool = False

    @property
    def name(self):
        return super().name.replace("check_drift", "check_learning" if self.learns else "check_window")

    def targets(self, attack, seed, tables):
        return [np.zeros(0, int)] * 2

    def fails(self, frames, options):
        rows, batches = np.arange(self.rows[0]), self.rows[0] // self.rows[1]
        past = frames[0].assign(load=rows // self.rows[1] if self.learns else rows % batches)
        batch = frames[1].assign(load=batches)
        if not self.learns:
            baseline = dc_dask.Baseline.fit(past, batch_by="load", seed=options["seed"])
            return not dc_dask.check_drift(batch, baseline, **options).passed
        with tempfile.TemporaryDirectory() as folder:
            monitor = dc_dask.Monitor(history=f"{folder}/drift.db", **options)
            monitor.learn(past, batch_by="load")
            return not monitor.check(batch, batches).passed


@dataclass(frozen=True)
class LearnedTest:
    """two_sample_test if `rows` has two entries, and independence_test if it has one."""

    rows: tuple[int, ...]
    count: int
    attacks: tuple[str, ...] = (*ON_TABLES, "witness", "witness, wide")
    rules = ("counts",)
    controls = (UNPROTECTED,)

    @property
    def function(self):
        return "two_sample_test" if len(self.rows) == 2 else "independence_test"

    @property
    def name(self):
        return f"{self.function} {sizes(self)} r={self.count}"

    @property
    def budgets(self):
        return [self.count] * len(self.rows)

    def targets(self, attack, seed, tables):
        width = tables[0].shape[1]
        return [
            drawn_positions(rows, width, seed, sample)[: evidence.rows_aside(rows, width)]
            for sample, rows in enumerate(self.rows)
        ]

    def alarms(self, tables, attack, seed, rule, tolerant, groups=None):
        test = getattr(dc_dask, self.function)
        return test(*samples(tables), self.count if tolerant else 0, groups=groups, seed=seed).reject


@dataclass(frozen=True)
class ClusteredTest(LearnedTest):
    """Each row, good or bad, becomes a cluster of noisy copies. Those of the second sample are larger."""

    attacks: tuple[str, ...] = ("none", "outliers")
    controls = (UNPROTECTED, UNGROUPED)

    @property
    def name(self):
        return f"{super().name} clusters"

    def alarms(self, tables, attack, seed, rule, tolerant):
        rng = np.random.default_rng(seed)
        groups = [
            np.repeat(range(rows), rng.integers(1, most, rows))
            for rows, most in zip(self.rows, LARGEST_CLUSTERS, strict=False)
        ]
        copies = [
            table[own] + rng.normal(size=table[own].shape) for table, own in zip(tables, groups, strict=True)
        ]
        given = None if rule == UNGROUPED else groups if len(groups) == 2 else groups[0]
        return super().alarms(copies, attack, seed, rule, tolerant, given)


def sizes(case):
    return "+".join(map(str, case.rows))


def as_frame(table):
    """A number, a number with 8% nulls, and a label."""
    u, v, w = table.T
    codes = np.where(np.isnan(w), -1, np.digitize(w, [-1, 0, 1, 100]))
    gappy = np.where((v > 0.1) & (v < 0.3), np.nan, v)
    return pd.DataFrame({"u": u, "v": gappy, "w": pd.Categorical.from_codes(codes, LABELS)})


ALL_RULES = ("published", "sharp", "private")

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
    KernelTest("nystrom", (400, 400), 1, ALL_RULES, ("forged landmarks",)),
    KernelTest("exact", (300, 300), 2, ALL_RULES, ("forged scales",)),
    KernelTest("grouped", (1000,), 2, ALL_RULES, ("forged scales",)),
    TableCheck((1000, 1000), 0.04),
    TableCheck((5000, 100), 0.1, ("count",)),
    TableCheck((5000, 100), 0.1, ("share",)),  # ceiling
    TableCheck((28_000, 28_000), 0.03, attacks=ON_LARGE_TABLES),  # ceiling, and two reads
    WindowCheck((8000, 500), 0.08, ("share",), learns=True),
    WindowCheck((8000, 500), 0.08),
    TableCheck((1000,), 0.02),
    TableCheck((28_000,), 0.01, attacks=ON_LARGE_TABLES),  # ceiling, and two reads
]
# Each run of these learns, so CI takes their attacks in turn, and not one by one.
LEARNED_CASES = [
    LearnedTest((150, 150), 12),
    LearnedTest((1000, 40), 4, ("none", "greedy", "reference", "witness")),
    LearnedTest((300,), 12),
    ClusteredTest((80, 80), 8),
    ClusteredTest((150,), 6),
]


def attacks_on(case):
    return [name for name in case.attacks if len(case.rows) == 2 or not ATTACKS[name].parts[0]]


def trials(case, name, rule):
    """Whether each of endlessly many runs raises an alarm. Every rule meets the same data."""
    attack, rng = ATTACKS[name], np.random.default_rng(zlib.crc32(f"{case.name} {name}".encode()))
    # With no opponent nothing is tolerated, which is the harder test.
    tolerant = any(attack.parts) and rule != UNPROTECTED
    while True:
        seed = int(rng.integers(2**32))
        tables = [attack.clean(rng, rows) for rows in case.rows]
        with dask.config.set(scheduler="sync"), single_blas_thread:
            attack.corrupt(rng, tables, case.targets(attack, seed, tables), case.budgets)
            try:
                alarm = case.alarms(tables, attack, seed, rule, tolerant)
            except dc_dask.InsufficientDataError:  # an opponent may loosen a small fit beyond any use
                alarm = False
        yield bool(alarm)


def count_alarms(case, name, rule, runs):
    return sum(itertools.islice(trials(case, name, rule), runs))


def keeps_its_level(alarms):
    """Wald's sequential test of a rate of ALPHA against BROKEN_RATE. With no alarm it takes 36 runs."""
    evidence = 0.0
    while math.log(MISS_CHANCE) < evidence < -math.log(SIGNIFICANCE):
        evidence += math.log(BROKEN_RATE / ALPHA if next(alarms) else (1 - BROKEN_RATE) / (1 - ALPHA))
    return evidence < 0


def above_alpha(alarms, runs):
    return bool(binom.sf(alarms - 1, runs, ALPHA) < SIGNIFICANCE)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    parser.add_argument("--controls", type=int, default=CONTROL_RUNS, help="the most runs of each control")
    options = parser.parse_args()
    cases = [case for case in [*CASES, *LEARNED_CASES] if options.only in case.name]
    if not cases or options.runs < 1:
        parser.error("nothing to run")
    broken = False
    for case in cases:
        for name in attacks_on(case):
            runs = dict.fromkeys(case.rules, options.runs)
            if name != "NaN and inf":  # a test that tolerates nothing refuses such rows
                runs |= dict.fromkeys(case.controls, min(options.runs, options.controls))
            alarms = {rule: count_alarms(case, name, rule, count) for rule, count in runs.items()}
            broken |= any(above_alpha(alarms[rule], options.runs) for rule in case.rules)
            rates = " | ".join(f"{rule} {alarms[rule]}/{count}" for rule, count in runs.items())
            print(f"{case.name:36} | {name:16} | {rates}", flush=True)
    return int(broken)


if __name__ == "__main__":
    sys.exit(main())
