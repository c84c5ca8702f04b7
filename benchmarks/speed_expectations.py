"""Times the GX plugin: its overhead on a large Dask frame, and each expectation on each engine.

    python benchmarks/speed_expectations.py [--large 10000000] [--small 200000] [--repeats 3] [--postgres URL]

Spark is timed if pyspark is installed. With `--postgres`, a table is made in that database and dropped.
"""

import argparse
import contextlib
import importlib.util
import os
import tempfile
import uuid
from functools import partial
from pathlib import Path

os.environ["GX_ANALYTICS_ENABLED"] = "false"

import dask.dataframe as dd
import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import sqlalchemy as sa
from great_expectations.data_context.types.base import ProgressBarsConfig
from timing import best_seconds

import dc_dask
import dc_expectations as dce

PARTITION_ROWS = 500_000


def draw(seed, count):
    random = np.random.default_rng(seed)
    numbers = pd.DataFrame(random.normal(size=(count, 8))).add_prefix("x")
    return numbers.assign(
        y=numbers["x0"] + random.normal(size=count), label=random.choice(list("abcdefgh"), count)
    )


def our_checks(baseline):
    """Each expectation, and the direct call that it stands for."""
    return [
        (dce.ExpectTableToMatchBaseline(baseline=baseline), partial(dc_dask.check_drift, baseline=baseline)),
        (
            dce.ExpectColumnsToBeIndependent(x_columns="x1", y_columns=["x2", "label"]),
            partial(dc_dask.check_independence, x="x1", y=["x2", "label"]),
        ),
        (
            dce.ExpectColumnsToBeDependent(x_columns="x0", y_columns="y"),
            partial(dc_dask.check_independence, x="x0", y="y"),
        ),
    ]


def builtins():
    return [
        gxe.ExpectTableRowCountToBeBetween(min_value=1),
        gxe.ExpectColumnValuesToNotBeNull(column="x3"),
        gxe.ExpectColumnValuesToBeBetween(column="x4", min_value=-3, max_value=3, mostly=0.9),
        gxe.ExpectColumnValuesToBeInSet(column="label", value_set=list("abcdefgh")),
        gxe.ExpectColumnValuesToMatchRegex(column="label", regex="^[a-h]$"),
        gxe.ExpectColumnValuesToBeUnique(column="x5", mostly=0.99),
        gxe.ExpectColumnMeanToBeBetween(column="x6", min_value=-1, max_value=1),
    ]


def rarer_builtins():
    return [
        gxe.ExpectColumnValuesToBeOfType(column="x3", type_="float64"),
        gxe.ExpectColumnValueLengthsToEqual(column="label", value=1),
        gxe.ExpectColumnValuesToNotBeInSet(column="label", value_set=["z"]),
        gxe.ExpectColumnPairValuesAToBeGreaterThanB(column_A="y", column_B="x0", mostly=0.4),
        gxe.ExpectColumnDistinctValuesToEqualSet(column="label", value_set=list("abcdefgh")),
        gxe.ExpectColumnStdevToBeBetween(column="x6", min_value=0.9, max_value=1.1),
        gxe.ExpectCompoundColumnsToBeUnique(column_list=["x5", "label"], mostly=0.99),
    ]


def kernel_tests(reference):
    """Each expectation, and the direct call that it stands for."""
    x, y, options = ["x1", "x2", "x3"], ["x4", "x5"], {"robustness": 100}
    return [
        (
            dce.ExpectColumnsToPassDcMMD(columns=x, reference=reference, **options),
            lambda frame: dc_dask.dcmmd(dd.read_parquet(reference, columns=x), frame[x], **options),
        ),
        (
            dce.ExpectColumnsToPassDcHSIC(x_columns=x, y_columns=y, **options),
            lambda frame: dc_dask.dchsic(frame[x], frame[y], **options),
        ),
    ]


def history_check(history):
    """After the first run each is a retry, which reads the batch in full and judges nothing anew."""
    monitor = dc_dask.Monitor(history=history, name="direct")
    return (
        dce.ExpectTableToMatchHistory(history=history, name="suite", batch_id="today"),
        partial(monitor.check, batch_id="today"),
    )


def best_of(repeats, *jobs):
    return [best_seconds(job, repeats) for job in jobs]


def checkpoint(context, definition, parameters, expectations):
    """A function that runs a stored checkpoint, and raises unless it passes."""
    name = uuid.uuid4().hex
    suite = context.suites.add(
        gx.ExpectationSuite(name, [each.copy(update={"id": None}) for each in expectations])
    )
    validation = context.validation_definitions.add(
        gx.ValidationDefinition(name=name, data=definition, suite=suite)
    )
    stored = context.checkpoints.add(gx.Checkpoint(name=name, validation_definitions=[validation]))

    def run():
        result = stored.run(batch_parameters=parameters)
        if not result.success:
            raise RuntimeError(result.describe())

    return run


def frame_batch(source, frame):
    return source.add_dataframe_asset("rows").add_batch_definition_whole_dataframe("all"), {
        "dataframe": frame
    }


def overhead(context, folder, checks, others, count, repeats):
    folder.mkdir()
    for part, start in enumerate(range(0, count, PARTITION_ROWS)):
        draw(part + 1, min(PARTITION_ROWS, count - start)).to_parquet(folder / f"{part:04}.parquet")
    frame = dd.read_parquet(folder)
    batch = frame_batch(context.data_sources.add_dask("large"), frame)
    cases = {type(check[0]).__name__: [check] for check in checks + others} | {"all three": checks}
    for job, chosen in cases.items():
        seconds, direct = best_of(
            repeats,
            checkpoint(context, *batch, [expectation for expectation, _ in chosen]),
            lambda chosen=chosen: [call(frame) for _, call in chosen],
        )
        job = f"{job}, {count:,} Dask rows"
        yield {"job": job, "seconds": seconds, "direct_seconds": direct}
    (seconds,) = best_of(repeats, checkpoint(context, *batch, [check[0] for check in checks] + builtins()))
    yield {"job": f"those and seven built-ins, {count:,} Dask rows", "seconds": seconds}
    (seconds,) = best_of(repeats, checkpoint(context, *batch, rarer_builtins()))
    yield {"job": f"seven other built-ins, {count:,} Dask rows", "seconds": seconds}


def files(context, folder, checks, count, repeats):
    """Built-ins on files need the types of their columns, which frames already have."""
    frame, source = draw(1, count).assign(number=np.arange(count)), context.data_sources.add_dask("files")
    suite = [
        *(check[0] for check in checks),
        *builtins(),
        gxe.ExpectColumnMaxToBeBetween(column="number", min_value=0),
    ]
    for kind in ("parquet", "csv"):
        path = folder / f"asset.{kind}"
        getattr(frame, f"to_{kind}")(path, index=False)
        definition = getattr(source, f"add_{kind}_asset")(kind, path).add_batch_definition_whole_dataframe(
            "all"
        )
        (seconds,) = best_of(repeats, checkpoint(context, definition, None, suite))
        yield {"job": f"all three and eight built-ins, {count:,} rows of a {kind} asset", "seconds": seconds}


def engines(context, folder, frame, postgres, cleanup):
    """Yields each engine's name, with a batch definition and parameters for `frame`."""
    sources = context.data_sources
    yield "pandas", frame_batch(sources.add_pandas("pandas"), frame)
    yield "Dask", frame_batch(sources.add_dask("dask"), dd.from_pandas(frame, chunksize=PARTITION_ROWS))
    databases = {"SQLite": sources.add_sqlite("sqlite", connection_string=f"sqlite:///{folder}/rows.db")}
    if postgres:
        databases["PostgreSQL"] = sources.add_postgres("postgres", connection_string=postgres)
    for engine, source in databases.items():
        table = f"rows_{uuid.uuid4().hex}"
        frame.to_sql(table, source.get_engine(), index=False)
        cleanup.callback(sa.Table(table, sa.MetaData()).drop, source.get_engine())
        yield (
            engine,
            (source.add_table_asset("rows", table_name=table).add_batch_definition_whole_table("all"), None),
        )
    if importlib.util.find_spec("pyspark"):
        from pyspark.sql import SparkSession

        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate()
        cleanup.callback(spark.stop)
        frame.to_parquet(folder / "rows.parquet")
        yield (
            "Spark",
            frame_batch(sources.add_spark("spark"), spark.read.parquet(str(folder / "rows.parquet"))),
        )


def rows(large=10_000_000, small=200_000, repeats=3, postgres=None):
    """Yields a dict for each measurement: `job`, `seconds`, and maybe `direct_seconds`."""
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as cleanup:
        folder = Path(temporary)
        baseline = str(folder / "rows.baseline")
        dc_dask.Baseline.fit(draw(0, min(large, 100_000))).save(baseline)
        checks = our_checks(baseline)
        draw(0, min(large, 100_000)).to_parquet(folder / "reference.parquet")
        others = [history_check(folder / "drift.db"), *kernel_tests(str(folder / "reference.parquet"))]
        yield from overhead(context, folder / "large", checks, others, large, repeats)
        yield from files(context, folder, checks, small, repeats)
        for engine, batch in engines(context, folder, draw(1, small), postgres, cleanup):
            for expectation, _ in checks + others:
                (seconds,) = best_of(repeats, checkpoint(context, *batch, [expectation]))
                yield {"job": f"{type(expectation).__name__}, {small:,} {engine} rows", "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option, kind in (("--large", int), ("--small", int), ("--repeats", int), ("--postgres", str)):
        parser.add_argument(option, type=kind, default=argparse.SUPPRESS)
    for row in rows(**vars(parser.parse_args())):
        ratio = f"  {row['seconds'] / row['direct_seconds']:.2f}× direct" if "direct_seconds" in row else ""
        print(f"{row['seconds']:8.3f} s  {row['job']}{ratio}", flush=True)
