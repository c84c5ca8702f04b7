"""Tables and batches for the plugin's tests."""

import collections
import html
import json
import re
import uuid

import dask
import dask.dataframe as dd
import great_expectations as gx
import numpy as np
import pandas as pd
from great_expectations.data_context.types.base import ProgressBarsConfig

import dc_expectations  # noqa: F401 (registers the datasource)

FORMATS = [
    "BOOLEAN_ONLY",
    "BASIC",
    "SUMMARY",
    "COMPLETE",
    {"result_format": "SUMMARY", "partial_unexpected_count": 2, "return_unexpected_index_query": True},
    {"result_format": "COMPLETE", "unexpected_index_column_names": ["key"], "include_unexpected_rows": True},
    {
        "result_format": "COMPLETE",
        "unexpected_index_column_names": ["key"],
        "exclude_unexpected_values": True,
    },
]


def orders(rows=2000, seed=0):
    """`price` follows `weight`; the other columns are independent."""
    rng = np.random.default_rng(seed)
    weight = rng.gamma(4, 2, rows)
    return pd.DataFrame(
        {
            "weight": weight,
            "price": 3 * weight + rng.normal(0, 1, rows),
            "items": rng.poisson(3, rows),
            "discount": rng.choice(["None", "staff", "coupon"], rows),
            "Wait Time": np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(5, rows)),
        }
    )


def drifted(rows=2000, seed=0):
    frame = orders(rows, seed)
    return frame.assign(items=frame["items"] * 12)


def quiet(context):
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    return context


def name():
    return f"n{uuid.uuid4().hex}"


def frame_definition(context, engine):
    source = getattr(context.data_sources, f"add_{engine}")(name())
    return source.add_dataframe_asset("orders").add_batch_definition_whole_dataframe("all")


def pandas_batch(context, frame):
    return frame_definition(context, "pandas").get_batch({"dataframe": frame})


def dask_batch(context, frame, partitions=3):
    if isinstance(frame, pd.DataFrame):
        frame = dd.from_pandas(frame, npartitions=partitions, sort=False)
    return frame_definition(context, "dask").get_batch({"dataframe": frame})


def file_batch(context, kind, path, engine="dask", **options):
    source = getattr(context.data_sources, f"add_{engine}")(name())
    asset = getattr(source, f"add_{kind}_asset")("orders", path, **options)
    return asset.add_batch_definition_whole_dataframe("all").get_batch()


def sql_batch(source, frame):
    table = name()
    frame.to_sql(table, source.get_engine(), index=False)
    return source.add_table_asset(table, table_name=table).add_batch_definition_whole_table("all").get_batch()


def validate(batch, expectations, **options):
    """The results in the order of `expectations`; GX returns them in an order of its own."""
    numbered = [each.copy(update={"meta": {"order": order}}) for order, each in enumerate(expectations)]
    results = batch.validate(gx.ExpectationSuite(name(), numbered), **options).results
    assert len(results) == len(expectations)
    return sorted(results, key=lambda result: result.expectation_config.meta["order"])


def error_of(result):
    """The message of the exception that failed an expectation, or an empty string."""
    info = result.exception_info
    infos = [info] if "raised_exception" in info else info.values()
    return " ".join(each["exception_message"] for each in infos if each["raised_exception"])


def outcome(result):
    values = dict(result.result)
    if isinstance(values.get("observed_value"), float | np.floating):
        values["observed_value"] = float(f"{values['observed_value'] + 0.0:.6g}")
    if "unexpected_rows" in values:
        rows = values["unexpected_rows"]
        values["unexpected_rows"] = [list(rows.index), rows.to_json(orient="records", date_format="iso")]
    text = json.dumps(gx.util.convert_to_json_serializable(values), sort_keys=True)
    return result.expectation_config.type, bool(result.success), bool(error_of(result)), text


def assert_agree(actual, expected, expectations, result_format="COMPLETE"):
    on_dask, on_pandas = (
        [outcome(result) for result in validate(batch, expectations, result_format=result_format)]
        for batch in (actual, expected)
    )
    for ours, theirs in zip(on_dask, on_pandas, strict=True):
        assert ours == theirs


def cut(frame, edges):
    """A Dask frame of these very rows and types; partitions may be empty."""
    edges = [0, *sorted(edges), len(frame)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(
            lambda i: frame.iloc[edges[i] : edges[i + 1]], range(len(edges) - 1), meta=frame[:0]
        )


def counted_frame(parts):
    """A Dask frame of these partitions, and how often each has been read."""
    reads = collections.Counter()

    def read(number):
        reads[number] += 1
        return parts[number]

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(read)(at) for at in range(len(parts))], meta=parts[0][:0]), reads


def sales(day, cents=False):
    """One small batch of a table whose past is in the fixture `history`."""
    rng = np.random.default_rng(day)
    rows = rng.poisson(400)
    return pd.DataFrame(
        {
            "price": rng.lognormal(3, 0.4, rows).round(2) * (100 if cents else 1),
            "items": rng.poisson(3, rows),
            "shop": rng.choice(["Lisbon", "Porto", "Faro"], rows),
        }
    )


def checkpoint_of(context, expectations, actions=(), engine="pandas", **options):
    suite = context.suites.add(gx.ExpectationSuite("sales", expectations))
    definition = gx.ValidationDefinition(name="sales", data=frame_definition(context, engine), suite=suite)
    definitions = [context.validation_definitions.add(definition)]
    return context.checkpoints.add(
        gx.Checkpoint(name="sales", validation_definitions=definitions, actions=list(actions), **options)
    )


def only_result(run):
    (suite_result,) = run.run_results.values()
    (result,) = suite_result.results
    return result


def visible_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


ENGINES = ["pandas", "dask", "parquet", "csv", "sqlite"]


def batch_on(engine, context, frame, folder):
    path = folder / f"batch.{engine}"
    if engine in ("parquet", "csv"):
        getattr(frame, f"to_{engine}")(path, index=False)
        return file_batch(context, engine, path)
    if engine == "sqlite":
        return sql_batch(context.data_sources.add_sqlite("db", connection_string=f"sqlite:///{path}"), frame)
    return {"pandas": pandas_batch, "dask": dask_batch}[engine](context, frame)
