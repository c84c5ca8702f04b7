"""The level of the learned tests, by seeded simulation. benchmarks/attacks.py runs each attack at length."""

import itertools

import numpy as np
import pytest

from benchmarks.attacks import (
    ALPHA,
    LEARNED_CASES,
    UNGROUPED,
    UNPROTECTED,
    ClusteredTest,
    above_alpha,
    attacks_on,
    keeps_its_level,
    trials,
)
from dc_dask.learned_tests.survey import survey_pairs, survey_samples

FUNCTIONS = ["two_sample_test", "independence_test"]


def in_turn(runs):
    return map(next, itertools.cycle([trials(*run) for run in runs]))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_no_attack_on_tested_rows_or_clusters_raises_false_alarms(function):
    cases = [case for case in LEARNED_CASES if case.function == function]
    assert keeps_its_level(in_turn((case, name, "counts") for case in cases for name in attacks_on(case)))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_attacks_break_a_test_that_is_not_told_of_them(function):
    plain, *_, clustered = (case for case in LEARNED_CASES if case.function == function)
    assert isinstance(clustered, ClusteredTest)
    assert not keeps_its_level(trials(plain, "witness", UNPROTECTED))
    assert not keeps_its_level(trials(clustered, "none", UNGROUPED))


@pytest.mark.parametrize("survey", [survey_samples, survey_pairs])
def test_a_survey_rejects_clean_rows_about_as_often_as_alpha_allows(survey):
    rng = np.random.default_rng(0)
    draws = (rng.normal(size=(2, 30, 1)).round(1) for _ in range(300))
    alarms = sum(survey(x, y, 39, rng).pvalue <= ALPHA for x, y in draws)
    assert alarms >= 5
    assert not above_alpha(alarms, 300)
