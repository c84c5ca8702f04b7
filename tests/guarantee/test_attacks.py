"""Seeded runs of every attack, as many as tell 15% of false alarms from 5%."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dc_dask
from benchmarks.attacks import (
    ALPHA,
    BROKEN_RATE,
    CASES,
    ON_LARGE_TABLES,
    UNGUARDED,
    UNPROTECTED,
    KernelTest,
    TableCheck,
    above_alpha,
    attacks_on,
    count_alarms,
    keeps_its_level,
    trials,
)
from benchmarks.opponents import ATTACKS

RUNS = [(case, attack, rule) for case in CASES for attack in attacks_on(case) for rule in case.rules]
SMALL_RUNS = [run for run in RUNS if run[0].attacks != ON_LARGE_TABLES]
# Every function is judged under each attack, and every case under all of its attacks in turn.
GROUPS = {
    **{
        f"{case.function} {attack}": [
            run for run in SMALL_RUNS if (run[0].function, run[1]) == (case.function, attack)
        ]
        for case, attack, _ in SMALL_RUNS
    },
    **{case.name: [run for run in RUNS if run[0] is case] for case in CASES},
}


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def in_turn(runs):
    return map(next, itertools.cycle([trials(*run) for run in runs]))


@pytest.mark.parametrize("group", GROUPS)
def test_no_attack_within_the_tolerance_raises_false_alarms(group):
    assert keeps_its_level(in_turn(GROUPS[group]))


@pytest.mark.parametrize(("rate", "fewest", "most"), [(BROKEN_RATE, 1950, 2000), (ALPHA, 0, 6)])
def test_too_many_false_alarms_are_nearly_always_noticed(rate, fewest, most):
    rng = np.random.default_rng(0)
    alarms = (rng.random() < rate for _ in itertools.count())
    assert fewest <= sum(not keeps_its_level(alarms) for _ in range(2000)) <= most


@pytest.mark.parametrize("function", ["dcmmd", "dchsic"])
def test_a_broken_test_fails_the_attacks(function, monkeypatch):
    rng, sound = np.random.default_rng(0), getattr(dc_dask, function)

    def broken(*arguments, **options):
        return replace(sound(*arguments, **options), reject=rng.random() < BROKEN_RATE)

    monkeypatch.setattr(dc_dask, function, broken)
    assert not keeps_its_level(in_turn(GROUPS[f"{function} outliers"]))


@named([case for case in CASES if "greedy" in case.attacks and case.rules != ("published", "sharp")])
@pytest.mark.parametrize("attack", ["outliers", "greedy"])
def test_the_attacks_break_an_unprotected_test(case, attack):
    assert not keeps_its_level(trials(case, attack, UNPROTECTED))


def test_a_forged_landmark_breaks_the_papers_threshold():
    (case,) = (case for case in CASES if "forged landmarks" in case.attacks)
    assert not keeps_its_level(trials(case, "forged landmarks", UNGUARDED))


def test_forged_scales_break_a_test_that_takes_its_scales_on_trust():
    rng, attack = np.random.default_rng(0), ATTACKS["forged scales"]
    tables = [attack.clean(rng, 300) for _ in range(2)]
    attack.corrupt(rng, tables, [np.arange(2)] * 2, [2, 2])
    scales = np.maximum(tables[1][:16, :-2].std(axis=0), 1)
    assert dc_dask.dcmmd(*(table[:, :-2] / scales for table in tables), 2, bandwidth=1.0).reject


@named(
    [KernelTest(method, rows, 0) for method in ("exact", "grouped", "nystrom") for rows in [(40, 40), (110,)]]
)
def test_clean_data_is_rejected_about_as_often_as_alpha_allows(case):
    alarms = count_alarms(case, "none", "published", runs=400)
    assert alarms >= 8
    assert not above_alpha(alarms, 400)


@named([TableCheck((200, 200), 0), TableCheck((200,), 0)])
def test_clean_tables_fail_sometimes_and_no_more_often_than_alpha_allows(case):
    alarms = count_alarms(case, "none", "count", runs=200)
    assert alarms > 0
    assert not above_alpha(alarms, 200)


@named([KernelTest("exact", (100, 100), 8), KernelTest("grouped", (240,), 4), TableCheck((1000, 1000), 0.04)])
def test_an_opponent_who_overspends_is_not_forgiven(case, monkeypatch):
    monkeypatch.setitem(ATTACKS, "overspent", ATTACKS["ties"]._replace(parts=(0, 12, 0)))
    assert all(above_alpha(count_alarms(case, "overspent", rule, runs=5), 5) for rule in case.rules)


@named(CASES)
def test_opponents_spend_their_budget_and_no_more(case):
    rng = np.random.default_rng(0)
    for name in attacks_on(case):
        attack = ATTACKS[name]
        clean = [attack.clean(rng, rows) for rows in case.rows]
        tables = [table.copy() for table in clean]
        attack.corrupt(rng, tables, case.targets(attack, 0, tables), case.budgets)
        spent = sum(
            (table != original).any(axis=1).sum() / budget
            for table, original, budget in zip(tables, clean, case.budgets, strict=True)
        )
        assert spent == 1 if attack.on_fit or name in ("outliers", "greedy", "reference") else spent <= 1


def test_opponents_know_which_rows_a_check_sets_aside():
    def passes_with_nulls_in(rows):
        reference, batch = (
            pd.DataFrame({"u": side}) for side in np.random.default_rng(0).normal(size=(2, 1000))
        )
        reference.loc[rows[:100], "u"] = np.nan
        return dc_dask.check_drift(batch, dc_dask.Baseline.fit(reference, seed=7), robustness=0).passed

    aside, _ = TableCheck((1000, 1000), 0).targets(ATTACKS["none"], 7, [])
    assert passes_with_nulls_in(aside)
    assert not passes_with_nulls_in(np.delete(np.arange(1000), aside))
