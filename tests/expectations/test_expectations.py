"""What the three expectations decide, and how they behave as GX expectations."""

import json
from pathlib import Path

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pytest
from great_expectations.compatibility.pydantic import ValidationError
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from tests.expectations.support import dask_batch, drifted, error_of, orders, pandas_batch, validate

ON_PANDAS_AND_DASK = pytest.mark.parametrize("make_batch", [pandas_batch, dask_batch])


def all_three(baseline, **options):
    return [
        dce.ExpectTableToMatchBaseline(baseline=baseline, **options),
        dce.ExpectColumnsToBeIndependent(x_columns=["weight"], y_columns=["items", "discount"], **options),
        dce.ExpectColumnsToBeDependent(x_columns="weight", y_columns="price", **options),
    ]


def test_results_are_those_of_the_checks(context, baseline):
    frame, options = drifted(), {"tolerance": 0.02, "alpha": 0.01, "seed": 3}
    direct = [
        dc_dask.check_drift(frame, baseline, **options),
        dc_dask.check_independence(frame, x=["weight"], y=["items", "discount"], **options),
        dc_dask.check_independence(frame, x=["weight"], y=["price"], **options),
    ]
    results = validate(pandas_batch(context, frame), all_three(baseline, **options))
    assert [result.success for result in results] == [False, True, True]
    for result, check in zip(results, direct, strict=True):
        assert result.result == {"observed_value": check.changed_share, "details": check.to_dict()}
        json.dumps(result.to_json_dict(), allow_nan=False)


def test_a_bad_join_and_a_leak_fail(context, baseline):
    frame = orders()
    frame["items"] = frame["weight"].round()
    frame["price"] = np.roll(frame["price"], 1)
    _, independent, dependent = validate(pandas_batch(context, frame), all_three(baseline))
    assert not independent.success
    assert independent.result["details"]["dependent_pairs"] == [["weight", "items"]]
    assert not dependent.success
    assert not error_of(dependent)


@ON_PANDAS_AND_DASK
def test_min_share_catches_a_partly_bad_join(context, make_batch):
    def results(frame):
        shares = [None, 0.2, {"$PARAMETER": "least"}]
        expectations = [
            dce.ExpectColumnsToBeDependent(x_columns="weight", y_columns="price", min_share=share)
            for share in shares
        ]
        return validate(make_batch(context, frame), expectations, expectation_parameters={"least": 0.2})

    frame = orders(4000)
    assert [result.success for result in results(frame)] == [True, True, True]
    frame.loc[:2399, "price"] = np.roll(frame["price"][:2400], 1)
    lenient, strict, by_parameter = results(frame)
    assert (lenient.success, strict.success, by_parameter.success) == (True, False, False)
    assert 0 < strict.result["observed_value"] < 0.2
    assert "min_share" in strict.result["details"]["reason"]
    assert "min_share" not in lenient.result["details"]["reason"]


@pytest.mark.parametrize("share", [-0.1, 30, float("nan")])
def test_min_share_must_be_a_share(share):
    with pytest.raises(ValidationError, match="min_share"):
        dce.ExpectColumnsToBeDependent(x_columns="a", y_columns="b", min_share=share)


@ON_PANDAS_AND_DASK
@pytest.mark.parametrize("fault", ["empty", "no rows match", "missing column", "too few rows"])
def test_what_cannot_be_judged_fails_all_three(context, baseline, make_batch, fault):
    frame = {
        "empty": orders()[:0],
        "missing column": orders().drop(columns="weight"),
        "too few rows": orders(2),
    }
    options = {"row_condition": Column("weight") < 0} if fault == "no rows match" else {}
    for result in validate(make_batch(context, frame.get(fault, orders())), all_three(baseline, **options)):
        assert result.success is False
        assert result.result["observed_value"] is None
        assert ("weight" if fault == "missing column" else "row") in result.result["details"]["reason"]


@ON_PANDAS_AND_DASK
def test_a_missing_baseline_or_condition_column_fails_alone(context, baseline, make_batch, tmp_path):
    missing, conditional, *rest = validate(
        make_batch(context, orders()),
        [
            dce.ExpectTableToMatchBaseline(baseline=tmp_path / "gone.baseline"),
            dce.ExpectTableToMatchBaseline(baseline=baseline, row_condition=Column("absent") > 0),
            dce.ExpectTableToMatchBaseline(baseline=baseline),
            gxe.ExpectTableRowCountToEqual(value=2000),
        ],
    )
    assert (missing.success, conditional.success) == (False, False)
    assert "gone.baseline" in error_of(missing)
    assert "absent" in error_of(conditional)
    assert all(result.success for result in rest)


def test_tolerance_by_column_and_robustness(context, baseline):
    frame = orders()
    frame.loc[:399, "items"] = 50
    options = [
        {},
        {"tolerance": {"items": 0.3, "*": 0.01}},
        {"tolerance": {"price": 0.3}},
        {"robustness": 450},
    ]
    expectations = [dce.ExpectTableToMatchBaseline(baseline=baseline, **each) for each in options]
    results = validate(pandas_batch(context, frame), expectations)
    assert [error_of(result) for result in results] == [""] * 4
    assert [result.success for result in results] == [False, True, False, True]


def test_a_reference_table_serves_as_the_baseline(context, tmp_path):
    orders(seed=5).to_parquet(tmp_path / "reference.parquet")
    expectation = dce.ExpectTableToMatchBaseline(baseline=tmp_path / "reference.parquet")
    assert pandas_batch(context, drifted()).validate(expectation).result["details"]["drifted_columns"] == [
        "items"
    ]


def test_a_replaced_baseline_is_read_again(context, tmp_path):
    path = tmp_path / "orders.baseline"
    batch, verdicts = dask_batch(context, drifted()), []
    for reference in (orders(seed=1), drifted(seed=1)):
        dc_dask.Baseline.fit(reference).save(str(path))
        verdicts.append(batch.validate(dce.ExpectTableToMatchBaseline(baseline=path)).success)
    assert verdicts == [False, True]


def test_every_argument_may_be_a_suite_parameter(context, baseline):
    values = {"baseline": baseline, "tolerance": {"items": 0.02, "*": 0.03}, "alpha": 0.01, "seed": 4}
    values |= {"x_columns": "weight", "y_columns": ["price"], "robustness": 7, "types": {"price": "number"}}

    def parameters(*names):
        return {name: {"$PARAMETER": name} for name in names}

    drift, dependence = validate(
        dask_batch(context, orders()),
        [
            dce.ExpectTableToMatchBaseline(**parameters("baseline", "tolerance", "alpha", "seed")),
            dce.ExpectColumnsToBeDependent(**parameters("x_columns", "y_columns", "robustness", "types")),
        ],
        expectation_parameters=values,
    )
    assert (drift.success, dependence.success) == (True, True)
    assert (drift.result["details"]["tolerance"], drift.result["details"]["alpha"]) == (0.03, 0.01)
    assert dependence.result["details"]["robustness"] == 7


def test_severity_reaches_the_suite_result(context, baseline):
    suite = gx.ExpectationSuite("s", [dce.ExpectTableToMatchBaseline(baseline=baseline, severity="warning")])
    assert pandas_batch(context, drifted()).validate(suite).get_max_severity_failure() == "warning"


def test_json_round_trip():
    condition = (Column("items") > 1) & Column("price").is_not_null()
    expectations = [
        *all_three(
            Path("b.baseline"), robustness=np.int64(5), alpha=np.float32(0.5), row_condition=condition
        ),
        dce.ExpectTableToMatchBaseline(baseline="b", tolerance={"a": np.float32(0.25), "*": 0}, seed=None),
    ]
    for expectation in expectations:
        stored = json.loads(json.dumps(expectation.configuration.to_json_dict()))
        assert ExpectationConfiguration(**stored).to_domain_obj().configuration == expectation.configuration
    assert (expectations[0].robustness, expectations[0].alpha) == (5, 0.5)
    assert expectations[-1].tolerance == {"a": 0.25, "*": 0}


@pytest.mark.parametrize(
    ("stored_type", "kwargs"),
    [
        ("expect_table_to_match_baseline", {"baseline": "b"}),
        ("expect_columns_to_be_independent", {"x_columns": ["a"], "y_columns": ["b"]}),
        ("expect_columns_to_be_dependent", {"x_columns": ["a"], "y_columns": ["b"]}),
    ],
)
def test_stored_suites_keep_their_meaning(stored_type, kwargs):
    loaded = ExpectationConfiguration(type=stored_type, kwargs=kwargs).to_domain_obj()
    assert (loaded.tolerance, loaded.robustness, loaded.alpha, loaded.seed) == (0.01, None, 0.05, 0)


@pytest.mark.parametrize(
    "bad",
    [
        {"tolerance": 5},
        {"tolerance": float("nan")},
        {"tolerance": {"a": -0.1}},
        {"robustness": 0.5},
        {"robustness": -1},
        {"alpha": 0},
        {"baseline": orders(5)},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_arguments_are_refused_at_once(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        dce.ExpectTableToMatchBaseline(**{"baseline": "b", **bad})


@pytest.mark.parametrize("bad", [{"x_columns": []}, {"y_columns": [1]}, {"tolerance": {"a": 0.1}}])
def test_bad_independence_arguments_are_refused_at_once(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        dce.ExpectColumnsToBeIndependent(**{"x_columns": "a", "y_columns": "b", **bad})
