"""A few seeded runs of every attack. benchmarks/attacks.py makes 1,000 of each."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.attacks import (
    CASES,
    LARGE,
    UNPROTECTED,
    KernelTest,
    TableCheck,
    above_alpha,
    attacks_on,
    measure,
)
from benchmarks.opponents import ATTACKS
from dc_dask import Baseline, dcmmd


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


@named(CASES)
def test_no_attack_within_the_tolerance_raises_false_alarms(case):
    for attack in attacks_on(case):
        found = measure(case, attack, runs=5 if max(case.rows) > LARGE else 12, controls=0)
        assert not any(above_alpha(*found[rule]) for rule in case.rules), (attack, found)


@named([case for case in CASES if case.rules != ("published", "sharp")])
@pytest.mark.parametrize("attack", ["outliers", "greedy"])
def test_the_attacks_break_an_unprotected_test(case, attack):
    runs = 60 if (attack, getattr(case, "method", None)) == ("outliers", "nystrom") else 4
    # Far rows that are no landmarks have no features, so under Nyström they bite less often.
    assert above_alpha(*measure(case, attack, runs, controls=runs)[UNPROTECTED])


@named(
    [KernelTest(method, rows, 0) for method in ("exact", "grouped", "nystrom") for rows in [(40, 40), (110,)]]
)
def test_clean_data_is_rejected_about_as_often_as_alpha_allows(case):
    alarms, runs = measure(replace(case, rules=("published",)), "none", runs=400, controls=0)["published"]
    assert alarms >= 8
    assert not above_alpha(alarms, runs)


@named([KernelTest("exact", (100, 100), 8), KernelTest("grouped", (240,), 4), TableCheck((1000, 1000), 0.04)])
def test_an_opponent_who_overspends_is_not_forgiven(case, monkeypatch):
    monkeypatch.setitem(ATTACKS, "overspent", ATTACKS["ties"]._replace(parts=(0, 12, 0)))
    found = measure(case, "overspent", runs=5, controls=0)
    assert all(above_alpha(*found[rule]) for rule in case.rules)


@named(CASES)
def test_opponents_spend_their_budget_and_no_more(case):
    rng = np.random.default_rng(0)
    for name in attacks_on(case):
        attack = ATTACKS[name]
        clean = [attack.clean(rng, rows) for rows in case.rows]
        tables = [table.copy() for table in clean]
        attack.corrupt(rng, tables, case.aside(attack, 0), case.budgets)
        spent = sum(
            (table != original).any(axis=1).sum() / budget
            for table, original, budget in zip(tables, clean, case.budgets, strict=True)
        )
        assert spent == 1 if name in ("outliers", "greedy", "reference") else spent <= 1


def test_opponents_know_which_rows_are_set_aside():
    rng, attack = np.random.default_rng(0), ATTACKS["none"]
    table = rng.normal(size=1000)
    table[TableCheck((1000, 1000), 0).aside(attack, 7)[0]] = np.nan
    baseline = Baseline.fit(pd.DataFrame({"u": table}), seed=7)
    assert baseline.aside.counts[0, 0] == baseline.aside.rows == 250

    # With a numeric bandwidth, rows set aside reach the statistic only as landmarks, in any order.
    x, y = rng.normal(size=(2, 100, 2))
    options = {"method": "nystrom", "bandwidth": 1.0, "seed": 7}
    before = dcmmd(x, y, 0, **options).statistic
    in_x, in_y = KernelTest("nystrom", (100, 100), 0).aside(attack, 7)
    x[in_x], y[in_y] = y[in_y], x[in_x]
    assert dcmmd(x, y, 0, **options).statistic == pytest.approx(before, rel=1e-3)
