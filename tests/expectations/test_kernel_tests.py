"""The expectations that run `dcmmd` and `dchsic` themselves."""

import json
import os
import tracemalloc

import dask.dataframe as dd
import great_expectations as gx
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from great_expectations.compatibility.pydantic import ValidationError
from great_expectations.expectations.row_conditions import Column

import dc_dask
import dc_expectations as dce
from dc_expectations import matrices
from tests.expectations.support import (
    ENGINES,
    batch_on,
    checkpoint_of,
    cut,
    dask_batch,
    error_of,
    pandas_batch,
    quiet,
    validate,
    visible_text,
)

WIDTH = 4
FEW = {"permutations": 99}


def features(seed, rows=300, shift=0.0):
    """`score` follows the embedding, and `age` is independent of both."""
    rng = np.random.default_rng(seed)
    vectors = (rng.normal(size=(rows, WIDTH)) + shift).astype(np.float32)
    return pd.DataFrame(
        {
            "embedding": list(vectors),
            "score": vectors.sum(axis=1, dtype=float),
            "age": rng.integers(18, 90, rows),
        }
    )


def matrix(frame, *columns):
    return np.column_stack([np.stack(frame[name]) for name in columns])


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("reference") / "train.parquet"
    features(0, 400).to_parquet(path)
    return str(path)


def mmd(reference, **options):
    return dce.ExpectColumnsToPassDcMMD(
        **{"columns": ["embedding", "age"], "reference": reference} | FEW | options
    )


def hsic(y_columns="score", **options):
    return dce.ExpectColumnsToPassDcHSIC(**{"x_columns": "embedding", "y_columns": y_columns} | FEW | options)


def assert_is(result, direct):
    details = result.result["details"]
    assert (result.success, details["method"]) == (not direct.reject, direct.method)
    assert result.result["observed_value"] == pytest.approx(direct.statistic, rel=1e-4)
    assert (details["threshold"], details["pvalue"]) == pytest.approx(
        (direct.threshold, direct.pvalue), rel=1e-4
    )
    json.dumps(result.to_json_dict(), allow_nan=False)


@pytest.mark.parametrize("engine", ENGINES)
def test_results_are_those_of_the_tests(context, reference, tmp_path, engine):
    frame = features(1, shift=3)
    as_text = frame.assign(embedding=[json.dumps(each.tolist()) for each in frame["embedding"]])
    stored = {"csv": as_text, "sqlite": as_text, "dask": cut(frame, [100, 100])}.get(engine, frame)
    batch = batch_on(engine, context, stored, tmp_path)
    two_sample = {"kernel": "laplace", "alpha": 0.02, "seed": 3, "margin": "sharp"}
    paired = {"kernel": ("gaussian", "imq"), "bandwidth": (2.0, "auto"), "method": "grouped"}
    drift, related, unrelated = validate(
        batch,
        [
            mmd(reference, tolerance=0.02, row_condition=Column("age") > 30, **two_sample),
            hsic(robustness=0, **paired),
            hsic("age"),
        ],
    )
    train, older = matrix(features(0, 400), "embedding", "age"), frame[frame["age"] > 30]
    x = matrix(frame, "embedding")
    assert_is(
        drift, dc_dask.dcmmd(train, matrix(older, "embedding", "age"), len(older) // 50, **two_sample, **FEW)
    )
    assert_is(related, dc_dask.dchsic(x, frame["score"], 0, **paired, **FEW))
    assert_is(unrelated, dc_dask.dchsic(x, frame["age"], 3, **FEW))
    assert [result.success for result in (drift, related, unrelated)] == [False, False, True]


def test_bad_cells_are_bad_rows_and_too_many_never_pass(context, reference):
    frame = features(1).astype({"age": object})
    frame.loc[:3, "embedding"] = pd.Series([None, [1.0], "oops", [1, 2, 3, np.inf]])
    frame.loc[4:5, "age"] = [None, "n/a yet"]
    allowed, too_many = validate(
        pandas_batch(context, frame), [mmd(reference, robustness=count) for count in (6, 5)]
    )
    assert (allowed.success, too_many.success) == (True, False)
    assert "6 row(s)" in error_of(too_many)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame[:0], "The batch has no rows"),
        (lambda frame: frame[:1], "no data could make the test reject"),
        (lambda frame: frame.drop(columns="age"), "names 'age', which is not a column"),
        (lambda frame: frame.assign(age=None), "only nulls in 'age'"),
        (lambda frame: frame.assign(age="old"), "neither numbers nor vectors of one length in 'age'"),
        (lambda frame: frame.assign(age=pd.Timestamp("2024")), "neither numbers nor vectors"),
    ],
    ids=["empty", "one row", "missing", "null", "text", "times"],
)
@pytest.mark.parametrize("on_dask", [False, True])
def test_what_cannot_be_tested_fails_with_its_cause(context, reference, change, cause, on_dask):
    frame = change(features(1))
    batch = dask_batch(context, cut(frame, [1])) if on_dask else pandas_batch(context, frame)
    for result in validate(batch, [mmd(reference, robustness=3), hsic("age", robustness=3)]):
        assert not result.success
        assert cause in error_of(result)


def test_a_reference_that_does_not_fit_fails_with_its_cause(context, reference, tmp_path):
    frame = features(1).assign(extra=1.0, embedding=lambda rows: [each[:3] for each in rows["embedding"]])
    expectations = [mmd(reference), mmd(reference, columns="extra"), mmd(tmp_path / "gone.parquet")]
    causes = [
        "vectors of 3 numbers in 'embedding', and the reference vectors of 4",
        "no column 'extra'",
        "gone",
    ]
    for result, cause in zip(validate(pandas_batch(context, frame), expectations), causes, strict=True):
        assert not result.success
        assert cause in error_of(result)


def test_the_work_runs_on_the_cluster_and_pairs_survive_a_shuffle(context, reference, client):
    here = os.getpid()

    def part(number):
        assert os.getpid() != here
        return features(number + 1, 100).drop(columns="embedding").assign(twin=lambda rows: rows["score"])

    frame = dd.from_map(part, range(3), meta={"score": float, "age": int, "twin": float})
    expectations = [mmd(reference, columns=["score", "age"]), hsic("twin", x_columns="score")]
    for rows in (frame.persist(), frame.shuffle("age", shuffle_method="tasks")):
        with get_task_stream(client) as stream:
            results = validate(dask_batch(context, rows), expectations)
        assert [(result.success, error_of(result)) for result in results] == [(True, ""), (False, "")]
        stages = " ".join(str(task["key"]) for task in stream.data)
        assert "mmd" in stages
        assert "hsic" in stages


def test_a_long_stream_waits_on_disk(monkeypatch):
    monkeypatch.setattr(matrices, "MOST_BYTES_IN_MEMORY", 2**20)
    rows, count = 2**14, 64
    blocks = dc_dask.Stream(["x"], lambda _: (pd.DataFrame({"x": np.full(rows, at)}) for at in range(count)))
    tracemalloc.start()
    try:
        values = matrices.read_matrix(blocks, ["x"], "batch", on_dask=False).values
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(values[:, 0], np.repeat(range(count), rows))
    assert peak < values.nbytes / 4


@pytest.mark.parametrize(
    "bad",
    [
        {"columns": []},
        {"reference": np.zeros(3)},
        {"permutations": 0},
        {"kernel": "cubic"},
        {"kernel": ["gaussian", "imq"]},
        {"bandwidth": -1},
        {"method": "fast"},
        {"margin": "wide"},
        {"tolerance": {"age": 0.1}},
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_bad_arguments_are_refused_at_once(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))):
        mmd(**{"reference": "train.parquet"} | bad)


def test_a_stored_checkpoint_takes_parameters_and_explains_itself(tmp_path, reference):
    values = {"reference": reference, "columns": "embedding", "bandwidth": 2, "permutations": 49}
    expectations = [
        mmd(**{name: {"$PARAMETER": name} for name in values}, robustness=2),
        hsic("age", kernel=("gaussian", "imq"), bandwidth=(np.float32(2), "auto")),
    ]
    context = quiet(gx.get_context(mode="file", project_root_dir=tmp_path))
    checkpoint = checkpoint_of(context, expectations, [gx.checkpoint.UpdateDataDocsAction(name="docs")])
    assert not checkpoint.run({"dataframe": features(1, shift=1)}, values).success
    (page,) = (tmp_path / "gx/uncommitted/data_docs/local_site/validations").rglob("*.html")
    text = visible_text(page.read_text())
    assert (
        f"embedding must be distributed as in {reference}, by the dcMMD test, allowing for 2 bad rows" in text
    )
    assert "Failed. The distribution of embedding differs from the reference's: MMD is 0." in text
    assert "Passed. No dependence was found between embedding and age, allowing for 3 bad rows" in text
