"""The same rows give the same results on every engine, from few reads, in any thread."""

import collections
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from unittest import mock

import dask.dataframe as dd
import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy as sa
from deltalake import write_deltalake
from great_expectations.exceptions.exceptions import BuildBatchRequestError
from great_expectations.expectations.row_conditions import Column
from great_expectations.validator.validator import Validator

import dc_dask
import dc_expectations as dce
from dc_dask.sources import records
from dc_dask.sources.calendar import value_labels
from dc_dask.sources.databases import postgres_copy
from dc_expectations import streams
from tests.checks.test_nested import as_objects, baskets
from tests.expectations.support import (
    dask_batch,
    drifted,
    error_of,
    file_batch,
    frame_definition,
    name,
    orders,
    pandas_batch,
    sql_batch,
    validate,
)
from tests.services import postgres_url, spark  # noqa: F401

SERVICES = [pytest.param(engine, marks=pytest.mark.services) for engine in ("postgres", "spark")]


@pytest.fixture
def load(request, context, tmp_path, monkeypatch):
    """Puts a pandas frame in the engine that the test names, and returns it as a batch."""
    monkeypatch.setattr(records, "BLOCK_CELLS", 1)  # several blocks, even from small tables
    monkeypatch.setattr(postgres_copy, "CHUNK_BYTES", 10_000)

    def load_frame(frame):
        path = tmp_path / f"{name()}.{request.param}"
        match request.param:
            case "dask":
                return dask_batch(context, frame)
            case "parquet" | "csv":
                getattr(frame, f"to_{request.param}")(path, index=False)
                return file_batch(context, request.param, path)
            case "sqlite":
                source = context.data_sources.add_sqlite(name(), connection_string=f"sqlite:///{path}")
                return sql_batch(source, frame)
            case "postgres":
                url = request.getfixturevalue("postgres_url")
                return sql_batch(context.data_sources.add_postgres(name(), connection_string=url), frame)
            case "spark":
                frame.to_parquet(path, index=False)
                rows = request.getfixturevalue("spark").read.parquet(str(path))
                return frame_definition(context, "spark").get_batch({"dataframe": rows})

    return load_frame


def our_expectations(baseline):
    return [
        dce.ExpectTableToMatchBaseline(baseline=baseline),
        dce.ExpectTableToMatchBaseline(baseline=baseline, row_condition=Column("weight") > 9),
        dce.ExpectColumnsToBeIndependent(x_columns=["Wait Time"], y_columns=["discount", "price"]),
        dce.ExpectColumnsToBeIndependent(x_columns=["weight"], y_columns=["items", "price"]),
        dce.ExpectColumnsToBeDependent(
            x_columns="weight", y_columns="price", row_condition=Column("items") > 9
        ),
    ]


def findings(result):
    details = result.result["details"]
    named = [details.get(key) for key in ("drifted_columns", "drifted_pairs", "dependent_pairs")]
    # Independence sets rows aside by position, and PostgreSQL returns them in an order of its own.
    share = pytest.approx(details["changed_share"], abs=1e-6) if details["check"] == "drift" else None
    return result.success, error_of(result), details["rows"], named, share


@pytest.mark.parametrize("load", ["dask", "parquet", "csv", "sqlite", *SERVICES], indirect=True)
class TestEveryEngine:
    def test_agrees_with_pandas(self, context, baseline, load):
        frame = drifted(3000).assign(**{"odd `%:name.": 1})
        expected = validate(pandas_batch(context, frame), our_expectations(baseline))
        assert [result.success for result in expected] == [False, False, True, False, True]
        assert expected[0].result["details"]["drifted_columns"] == ["items"]
        actual = validate(load(frame), our_expectations(baseline))
        assert list(map(findings, actual)) == list(map(findings, expected))

    def test_reads_types_that_each_engine_stores_differently(self, load, tmp_path):
        def table(seed, cents=1):
            rng = np.random.default_rng(seed)
            start = pd.Timestamp("2024-01-01") + pd.Timedelta(days=seed)
            return pd.DataFrame(
                {
                    "paid": pd.Series(rng.choice([True, False, None], 1500), dtype="boolean"),
                    "code": pd.Series(rng.choice([10, 20, 30, None], 1500), dtype="Int64"),
                    "amount": rng.gamma(4, 2, 1500).round(2) * cents,
                    "at": (start + pd.to_timedelta(rng.integers(0, 86_400, 1500), "s")).as_unit("us"),
                    "late": [None] * 1100 + ["yes"] * 400,  # a whole block holds only nulls
                }
            )

        dc_dask.Baseline.fit(table(0)).save(str(tmp_path / "b.baseline"))
        expectation = dce.ExpectTableToMatchBaseline(baseline=tmp_path / "b.baseline")
        details = load(table(1, cents=100)).validate(expectation).result["details"]
        assert (details["drifted_columns"], details["drifted_pairs"]) == (["amount"], [])

    def test_fails_what_it_cannot_judge(self, baseline, load):
        missing, no_rows, no_condition_column = validate(
            load(orders().drop(columns="Wait Time")),
            [
                dce.ExpectTableToMatchBaseline(baseline=baseline),
                *(
                    dce.ExpectColumnsToBeDependent(
                        x_columns="weight", y_columns="price", row_condition=condition
                    )
                    for condition in (Column("weight") < 0, Column("Wait Time") != 0)
                ),
            ],
        )
        assert (missing.success, no_rows.success, no_condition_column.success) == (False, False, False)
        assert missing.result["details"]["missing_columns"] == ["Wait Time"]
        assert no_rows.result["details"]["rows"] == 0
        assert "wait" in error_of(no_condition_column).lower()


@pytest.mark.parametrize("load", ["sqlite", SERVICES[0]], indirect=True)
def test_sql_checks_share_a_streamed_query(baseline, load, monkeypatch):
    batch, queries = load(orders()), []
    copy = mock.Mock(wraps=postgres_copy.copied_blocks)
    monkeypatch.setattr(streams, "copied_blocks", copy)

    def record(connection, cursor, statement, parameters, execution, many):
        if "weight" in statement:
            queries.append(execution.execution_options.get("yield_per"))

    expectations = [dce.ExpectTableToMatchBaseline(baseline=baseline, seed=seed) for seed in range(3)]
    sa.event.listen(sa.Engine, "before_cursor_execute", record)
    try:
        assert all(result.success for result in validate(batch, expectations))
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", record)
    is_postgres = batch.datasource.type == "postgres"
    assert (queries, copy.call_count) == (([], 1) if is_postgres else ([records.SMALLEST_BLOCK_ROWS], 0))


def postgres_batch(context, request, driver, *statements):
    """The table `t`, on an engine whose one connection has run the statements."""
    url = request.getfixturevalue("postgres_url").replace("psycopg2", driver)
    source = context.data_sources.add_postgres(
        name(), connection_string=url, kwargs={"poolclass": sa.StaticPool}
    )
    batch = source.add_query_asset("t", "select * from t").add_batch_definition_whole_table("all").get_batch()
    with batch.data.execution_engine.get_connection() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
        connection.commit()
    return batch


def stream_of(batch, **domain):
    return streams.sql_stream(batch.data.execution_engine, {"batch_id": loaded(batch), **domain})


COPIED_CELLS = {
    "text": ["''", "'NULL'", "E'a,\"b\"\\r\\n\\\\.'", "'Köln'"],
    "bigint": [str(2**62 + 1)],
    "real": ["0.1", "'Infinity'", "'-Infinity'", "'NaN'"],
    "numeric": ["1.50", "1e30"],
    "numeric(6, 2)": ["1.5", "'NaN'"],
    "boolean": ["true", "false"],
    "date": ["'2024-02-29'", "'infinity'"],
    "timestamp": ["'2024-02-29 01:02:03.5'"],
    "timestamptz": ["'2024-02-29 23:00+00'"],
    "uuid": ["'12345678-1234-5678-1234-567812345678'"],
    "jsonb": ["""'{"b": [1, 2.0], "a": null}'""", """'"word"'""", "'null'"],
    "mood": ["'glad'"],
}


@pytest.mark.services
@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_copied_cells_are_those_that_the_driver_gives(context, request, monkeypatch, driver):
    definitions = ", ".join(f'"{kind} %" {kind}' for kind in COPIED_CELLS)
    inserts = [
        f'insert into t ("{kind} %") values ({cell})' for kind in COPIED_CELLS for cell in COPIED_CELLS[kind]
    ]
    batch = postgres_batch(
        context,
        request,
        driver,
        "set timezone = 'Asia/Tokyo'",
        "create type pg_temp.mood as enum ('glad')",
        f"create temporary table t ({definitions})",
        *[each for each in inserts if driver == "psycopg2" or "infinity" not in each],  # the other refuses it
    )

    def labels():
        stream = stream_of(batch)
        found = [value_labels(pd.concat(stream.blocks([column]))[column]) for column in stream.columns]
        return [[texts[index] for index in indices] for indices, texts in found]

    with monkeypatch.context() as patch:
        patch.setattr(streams, "record_blocks", None)  # every column must be copied
        copied = labels()
    monkeypatch.setattr(streams, "copyable_columns", lambda *_: {})
    assert copied == labels()
    assert "2024-03-01 08:00:00" in copied[list(COPIED_CELLS).index("timestamptz")]


@pytest.mark.services
@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_a_copy_sees_the_session_and_reports_its_errors(context, request, monkeypatch, driver):
    monkeypatch.setattr(postgres_copy, "CHUNK_BYTES", 100)
    monkeypatch.setattr("dc_dask.sources.arrow.PIECE_BYTES", 100)
    batch = postgres_batch(
        context,
        request,
        driver,
        "set shop.tenant = '1'",
        "create temporary view t as select n, 'it''s ' || n % 4 || '%' as label, 1 / (n - 2001) as fails "
        "from generate_series(1, 4000) n where n % 2 = current_setting('shop.tenant')::int",
    )
    stream = stream_of(batch, row_condition=Column("label").is_in(["it's 3%", "it's 2%"]))
    assert pd.concat(stream.blocks(["n"]))["n"].tolist() == list(range(3, 4000, 4))
    with pytest.raises(Exception, match="division by zero"):
        list(stream_of(batch).blocks(["fails"]))
    unfinished = iter(stream.blocks(["n"]))
    next(unfinished)
    unfinished.close()
    assert sum(map(len, stream.blocks(["n"]))) == 1000


@pytest.mark.parametrize("load", ["sqlite", SERVICES[0]], indirect=True)
def test_sql_query_assets_and_daily_batches(baseline, load):
    days = [orders().assign(day=pd.Timestamp("2024-01-01")), drifted().assign(day=pd.Timestamp("2024-01-02"))]
    table = load(pd.concat(days)).data_asset
    expectation = dce.ExpectTableToMatchBaseline(baseline=baseline)
    daily = table.add_batch_definition_daily("daily", column="day")
    batches = [daily.get_batch({"year": 2024, "month": 1, "day": day}) for day in (1, 2)]
    query = table.datasource.add_query_asset(
        "query", f"select * from {table.table_name} where day < '2024-01-02'"
    )
    batches.append(query.add_batch_definition_whole_table("all").get_batch())
    results = [batch.validate(expectation) for batch in batches]
    assert [(result.success, result.result["details"]["rows"]) for result in results] == [
        (True, 2000),
        (False, 2000),
        (True, 2000),
    ]


@pytest.mark.parametrize("load", ["sqlite", SERVICES[0]], indirect=True)
def test_threads_that_share_a_sql_asset(baseline, load):
    frames = [orders(2500), drifted(2501), orders(2502), drifted(2503)]
    days = [frame.assign(day=pd.Timestamp(2024, 1, day)) for day, frame in enumerate(frames, 1)]
    daily = load(pd.concat(days)).data_asset.add_batch_definition_daily("daily", column="day")

    def check(day):
        batch = daily.get_batch({"year": 2024, "month": 1, "day": day})
        result = batch.validate(dce.ExpectTableToMatchBaseline(baseline=baseline))
        return result.success, result.result["details"].get("rows")

    with ThreadPoolExecutor(4) as pool:
        assert (
            list(pool.map(check, [1, 2, 3, 4] * 2))
            == [(True, 2500), (False, 2501), (True, 2502), (False, 2503)] * 2
        )


def load_all_before_validating(monkeypatch, threads):
    """The worst timing: every thread has loaded its batch before any of them looks at one."""
    loaded, graph_validate = threading.Barrier(threads, timeout=60), Validator.graph_validate

    def wait_and_validate(*args, **kwargs):
        loaded.wait()
        return graph_validate(*args, **kwargs)

    monkeypatch.setattr(Validator, "graph_validate", wait_and_validate)


@pytest.mark.parametrize("load", ["sqlite", SERVICES[0]], indirect=True)
def test_threads_whose_batch_definitions_share_an_id(baseline, load, monkeypatch):
    first, second = pd.Timestamp("2024-01-01"), pd.Timestamp("2024-01-02")
    days = [orders(2500).assign(sold=first, sent=second), drifted(2501).assign(sold=second, sent=first)]
    table = load(pd.concat(days)).data_asset
    definitions = [table.add_batch_definition_daily(column, column=column) for column in ("sold", "sent")]
    engines = set()

    def check(definition):
        batch = definition.get_batch({"year": 2024, "month": 1, "day": 1})
        engines.add(batch.data.execution_engine)
        drift, count = validate(
            batch,
            [dce.ExpectTableToMatchBaseline(baseline=baseline), gxe.ExpectTableRowCountToEqual(value=0)],
        )
        return drift.success, drift.result["details"]["rows"], count.result["observed_value"]

    load_all_before_validating(monkeypatch, 2)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(check, definitions * 3)) == [(True, 2500, 2500), (False, 2501, 2501)] * 3
    # Each engine has its own connections, so there must be no more than GX's own caching would make.
    gx_caches = table.datasource.get_execution_engine() is table.datasource.get_execution_engine()
    assert len(engines) == (2 if gx_caches else 6)


def test_every_kind_of_datasource_keeps_threads_apart():
    source = gx.datasource.fluent.PandasS3Datasource(name="s3", bucket="unused")
    with (
        mock.patch.object(type(source), "_get_s3_client", return_value="client"),
        ThreadPoolExecutor(1) as pool,
    ):
        mine = source.get_execution_engine()
        assert pool.submit(source.get_execution_engine).result() is not mine
        assert source.get_execution_engine() is mine


def codes(seed, choices, rows=3000):
    """Nulls lie only in the last block, so that a type guessed for each block would differ."""
    picks = np.random.default_rng(seed).integers(len(choices), size=rows)
    return [choices[pick] for pick in picks[:-30]] + [None] * 30


def assert_matches_its_file(batch, table, tmp_path):
    pq.write_table(table, tmp_path / "reference.parquet")
    reference = dc_dask.Baseline.fit(
        tmp_path / "reference.parquet", types=dict.fromkeys(table.column_names, "category")
    )
    reference.save(str(tmp_path / "b.baseline"))
    result = batch.validate(dce.ExpectTableToMatchBaseline(baseline=tmp_path / "b.baseline"))
    assert (result.success, result.result["observed_value"]) == (True, 0), result.result["details"]["reason"]


EANS = [Decimal(code) for code in (4006381333931, 5012345678900, 8712345678906)]
LONG_CODES = [10**18 + last for last in (1, 2, 3)]
SQL_COLUMNS = {
    "BIGINT": (pa.int64(), LONG_CODES),
    "NUMERIC(13, 0)": (pa.decimal128(13, 0), EANS),
    "NUMERIC(19, 0)": (pa.decimal128(19, 0), list(map(Decimal, LONG_CODES))),
    "NUMERIC(6, 2)": (pa.decimal128(6, 2), [Decimal("1.50"), Decimal("2.00"), Decimal("9.99")]),
}


@pytest.mark.parametrize("load", ["sqlite", SERVICES[0]], indirect=True)
@pytest.mark.parametrize("sql_type", SQL_COLUMNS)
def test_sql_codes_keep_their_digits(load, tmp_path, sql_type):
    arrow_type, choices = SQL_COLUMNS[sql_type]
    cells, source = codes(0, choices), load(orders(1)).datasource
    table = name()
    with source.get_engine().begin() as connection:
        connection.execute(sa.text(f"create table {table} (code {sql_type})"))
        values = ", ".join(f"({'null' if cell is None else cell})" for cell in cells)
        connection.execute(sa.text(f"insert into {table} values {values}"))
    batch = (
        source.add_table_asset(table, table_name=table).add_batch_definition_whole_table("all").get_batch()
    )
    blocks = streams.sql_stream(batch.data.execution_engine, {"batch_id": loaded(batch)}).blocks(["code"])
    assert [
        None if pd.isna(cell) else Decimal(str(cell)) for block in blocks for cell in block["code"]
    ] == cells
    assert_matches_its_file(batch, pa.table({"code": pa.array(cells, arrow_type)}), tmp_path)


@pytest.mark.parametrize("load", ["sqlite", *SERVICES], indirect=True)
def test_a_field_of_a_nested_column_is_named(load, request, tmp_path):
    def batch_of(cells):
        if request.node.callspec.params["load"] == "spark":
            return load(as_objects(cells))
        source, table = (
            load(orders(1)).datasource,
            sa.Table(name(), sa.MetaData(), sa.Column("basket", sa.JSON)),
        )
        with source.get_engine().begin() as connection:
            table.create(connection)
            connection.execute(table.insert(), [{"basket": cell} for cell in cells])
        asset = source.add_table_asset(table.name, table_name=table.name)
        return asset.add_batch_definition_whole_table("all").get_batch()

    dc_dask.Baseline.fit(as_objects(baskets(0))).save(tmp_path / "b.baseline")
    expectation = dce.ExpectTableToMatchBaseline(baseline=tmp_path / "b.baseline")
    clean, broken = baskets(1), baskets(1, lambda basket: basket.update(currency="XXX"))
    found = [
        batch_of(cells).validate(expectation).result["details"]["drifted_columns"]
        for cells in (clean, broken)
    ]
    assert found == [[], ["basket.currency"]]


def loaded(batch):
    batch.data.execution_engine.load_batch_data(batch.id, batch.data)
    return batch.id


SPARK_COLUMNS = {
    "long": (pa.int64(), LONG_CODES),
    "decimal": (pa.decimal128(13, 0), EANS),
    "struct": (
        pa.struct({"os": pa.string(), "version": pa.int64()}),
        [{"os": "ios", "version": 1}, {"os": "android", "version": None}],
    ),
    "map": (pa.map_(pa.string(), pa.int64()), [[("b", 1), ("a", 2)], [("c", 3)]]),
    "array of structs": (pa.list_(pa.struct({"sku": pa.string()})), [[{"sku": "a"}], [{"sku": "b"}] * 2]),
    "binary": (pa.binary(), [b"\xff\x00", b"ab"]),
    "float": (pa.float32(), [0.1, 0.7]),
}


@pytest.mark.services
@pytest.mark.parametrize("spark_type", SPARK_COLUMNS)
def test_spark_cells_match_their_parquet_file(context, request, tmp_path, monkeypatch, spark_type):
    monkeypatch.setattr(records, "BLOCK_CELLS", 1)
    arrow_type, choices = SPARK_COLUMNS[spark_type]
    table = pa.table({"code": pa.array(codes(0, choices), arrow_type)})
    pq.write_table(table, tmp_path / "batch.parquet")
    frame = request.getfixturevalue("spark").read.parquet(str(tmp_path / "batch.parquet"))
    assert_matches_its_file(
        frame_definition(context, "spark").get_batch({"dataframe": frame}), table, tmp_path
    )


def ten_expectations(baseline):
    return [
        dce.ExpectTableToMatchBaseline(baseline=baseline),
        dce.ExpectColumnsToBeIndependent(
            x_columns="weight", y_columns="items", row_condition=Column("price") > 9
        ),
        dce.ExpectColumnsToBeDependent(x_columns="weight", y_columns="price"),
        gxe.ExpectTableRowCountToEqual(value=3000),
        gxe.ExpectColumnValuesToNotBeNull(column="Wait Time", mostly=0.8),
        gxe.ExpectColumnValuesToBeBetween(column="items", min_value=0, max_value=6, mostly=0.9),
        gxe.ExpectColumnValuesToMatchRegex(column="discount", regex="^[a-zN]"),
        gxe.ExpectColumnValuesToBeUnique(column="weight"),
        gxe.ExpectColumnValuesToBeUnique(column="price", row_condition=Column("items") > 1),
        gxe.ExpectColumnMeanToBeBetween(column="price", min_value=20, max_value=30),
    ]


READS = collections.Counter()


def counted_part(part):
    READS[part] += 1
    return orders(1000, seed=part)


@pytest.mark.parametrize("broken", [0, 2])
def test_a_checkpoint_of_ten_reads_the_frame_three_times(context, baseline, broken):
    failing = [
        dce.ExpectTableToMatchBaseline(baseline="gone.baseline"),
        gxe.ExpectColumnSumToBeBetween(column="discount", min_value=0),
    ]
    suite = context.suites.add(gx.ExpectationSuite("ten", ten_expectations(baseline) + failing[:broken]))
    definition = gx.ValidationDefinition(name="ten", data=frame_definition(context, "dask"), suite=suite)
    checkpoint = gx.Checkpoint(
        name="ten", validation_definitions=[context.validation_definitions.add(definition)]
    )
    frame = dd.from_map(counted_part, range(3), meta=orders()[:0])
    READS.clear()
    (result,) = context.checkpoints.add(checkpoint).run({"dataframe": frame}).run_results.values()
    assert result.statistics["successful_expectations"] == 10
    assert result.statistics["unsuccessful_expectations"] == broken
    assert set(READS) == {0, 1, 2}
    assert max(READS.values()) <= 3


def test_on_a_cluster_no_partition_reaches_the_client(context, baseline, client):
    here = os.getpid()

    def part(number):
        assert os.getpid() != here
        return orders(750, seed=number)

    frame = dd.from_map(part, range(4), meta=orders()[:0]).persist()
    results = validate(dask_batch(context, frame), ten_expectations(baseline))
    assert [(result.success, error_of(result)) for result in results] == [(True, "")] * 10


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_files_are_typed_and_judged_on_a_cluster(context, baseline, client, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("dc_dask.sources.arrow.PIECE_BYTES", 1)  # a partition for each file
    for part in range(4):
        getattr(orders(750, seed=part), f"to_{kind}")(tmp_path / f"{part}.{kind}", index=False)
    batch = file_batch(context, kind, tmp_path)
    results = validate(batch, ten_expectations(baseline))
    assert [(result.success, error_of(result)) for result in results] == [(True, "")] * 10
    assert batch.head(751).data.shape == (751, 5)


@pytest.mark.parametrize("engine", ["pandas", "dask", SERVICES[1]])
def test_threads_that_share_an_asset_each_judge_their_own_batch(
    context, baseline, engine, monkeypatch, request
):
    frames = [orders(1000), drifted(1001), orders(1002), drifted(1003)]
    if engine == "dask":
        frames = [dd.from_pandas(frame, 2) for frame in frames]
    elif engine == "spark":
        frames = list(map(request.getfixturevalue("spark").createDataFrame, frames))
    expectations = [dce.ExpectTableToMatchBaseline(baseline=baseline)]
    suite = context.suites.add(gx.ExpectationSuite("s", expectations))
    definition = gx.ValidationDefinition(name="v", data=frame_definition(context, engine), suite=suite)
    context.validation_definitions.add(definition)
    load_all_before_validating(monkeypatch, len(frames))
    with ThreadPoolExecutor(len(frames)) as pool:
        runs = pool.map(lambda frame: definition.run(batch_parameters={"dataframe": frame}), frames)
        seen = [(run.success, run.results[0].result["details"]["rows"]) for run in runs]
    assert seen == [(True, 1000), (False, 1001), (True, 1002), (False, 1003)]


def test_paths_take_batch_parameters_and_variables(context, tmp_path, monkeypatch):
    monkeypatch.setenv("LAKE", str(tmp_path))
    for day in (1, 2):
        orders(day).to_parquet(tmp_path / f"{day}.parquet")
    asset = context.data_sources.add_dask("lake").add_parquet_asset("orders", "${LAKE}/{day}.parquet")
    definition = asset.add_batch_definition_whole_dataframe("daily")
    suite = gx.ExpectationSuite("s", [gxe.ExpectTableRowCountToEqual(value=2)])
    result = definition.get_batch({"day": 2}).validate(suite)
    assert result.success
    assert result.meta["batch_spec"] == {"path": "${LAKE}/2.parquet", "data_asset_name": "orders"}
    with pytest.raises(BuildBatchRequestError, match="day"):
        definition.get_batch()
    for look in ("head", "columns"):
        with pytest.raises(FileNotFoundError, match=r"3\.parquet"):
            getattr(definition.get_batch({"day": 3}), look)()


def test_one_partition_keeps_its_folder_column(context, tmp_path):
    def shops(seed):
        return pd.concat([orders(seed=seed).assign(shop=1), orders(seed=seed + 1).assign(shop=2)])

    shops(0).to_parquet(tmp_path / "lake", partition_cols=["shop"], index=False)
    dc_dask.Baseline.fit(shops(2).query("shop == 2")).save(str(tmp_path / "b.baseline"))
    asset = context.data_sources.add_dask("lake").add_parquet_asset("orders", tmp_path / "lake/shop={shop}")
    results = validate(
        asset.add_batch_definition_whole_dataframe("each").get_batch({"shop": 2}),
        [
            dce.ExpectTableToMatchBaseline(baseline=tmp_path / "b.baseline"),
            gxe.ExpectColumnValuesToBeInSet(column="shop", value_set=[2]),
        ],
    )
    assert [result.success for result in results] == [True, True]


def test_a_parquet_asset_reads_the_live_rows_of_a_delta_table(context, baseline, tmp_path):
    write_deltalake(tmp_path, drifted())
    write_deltalake(tmp_path, orders(1500), mode="overwrite")
    results = validate(
        file_batch(context, "parquet", tmp_path),
        [dce.ExpectTableToMatchBaseline(baseline=baseline), gxe.ExpectTableRowCountToEqual(value=1500)],
    )
    assert [(result.success, error_of(result)) for result in results] == [(True, "")] * 2


def test_a_dataframe_asset_says_what_it_needs(context):
    with pytest.raises(BuildBatchRequestError, match=r"needs a Dask frame, not a pandas\.DataFrame"):
        frame_definition(context, "dask").get_batch({"dataframe": orders(5)})


def test_a_frame_that_cannot_be_read_fails_everything(context, baseline):
    def part(number):
        raise OSError("the disk is gone")

    batch = dask_batch(context, dd.from_map(part, range(2), meta=orders()[:0]))
    for result in validate(batch, ten_expectations(baseline)):
        assert not result.success
        assert "the disk is gone" in error_of(result)
