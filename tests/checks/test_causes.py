"""What a failure says of its cause, and the rows that it hands over, against a reference and a window."""

import json
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client

import dc_dask

TODAY = 30
DATE = "2024-01-31"


def orders(day, rows=3000, shares=(0.09, 0.5, 0.41)):
    rng = np.random.default_rng(day)
    country = rng.choice(["DE", "US", "FR"], rows, p=shares)
    seconds = day * 86_400 + np.sort(rng.integers(0, 86_400, rows))
    return pd.DataFrame(
        {
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
            "country": country,
            "store": rng.integers(1, 13, rows),
            "price": (rng.lognormal(3, 0.5, rows) * np.where(country == "US", 2, 1)).round(2),
            "weight": rng.normal(10, 2, rows).round(2),
            "channel": rng.choice(["web", "app"], rows),
        }
    )


PAST = pd.concat(map(orders, range(TODAY)), ignore_index=True)
BATCH = orders(TODAY)
GERMAN = BATCH.country == "DE"
SOME = pd.Series(np.random.default_rng(0).random(len(BATCH)) < 0.1)
IN_CENTS = BATCH.assign(price=BATCH.price.mask(GERMAN, BATCH.price * 100))


@pytest.fixture(scope="module")
def baseline():
    return dc_dask.Baseline.fit(PAST)


@pytest.fixture(scope="module", params=["reference", "past batches", "monitor"])
def check(request, baseline, tmp_path_factory):
    if request.param == "monitor":
        monitor = dc_dask.Monitor(history=tmp_path_factory.mktemp("causes") / "drift.db")
        monitor.learn(PAST, batch_by="at")
        return lambda batch: monitor.check(batch, DATE, record=False)
    fitted = baseline if request.param == "reference" else dc_dask.Baseline.fit(PAST, batch_by="at")
    return lambda batch: dc_dask.check_drift(batch, fitted)


def only(result):
    (finding,) = result.findings
    assert finding.sentence in result.reason
    assert set(finding.columns) <= set(result.drifted_columns)
    return finding


def suspects(batch, result):
    return dc_dask.suspect_rows(batch, result).index.tolist()


def rows(mask):
    return np.flatnonzero(mask).tolist()


def test_a_unit_that_changed_in_one_segment_is_named_with_its_rows(check):
    result = check(IN_CENTS)
    assert only(result).segment == {"country": "DE"}
    assert result.reason.startswith(
        f"price is about 100 times its usual size where country is DE ({GERMAN.mean():.1%} of rows)"
    )
    found = dc_dask.suspect_rows(IN_CENTS, result)
    pd.testing.assert_frame_equal(found.drop(columns="dc_reason"), IN_CENTS[GERMAN])
    assert set(found.dc_reason) == {"price is about 100 times its usual size where country is DE"}
    assert json.loads(json.dumps(result.to_dict()))["findings"][0]["segment"] == {"country": "DE"}
    assert "the rows where country is DE" in dc_dask.render_html(result.to_dict())


def test_a_segment_may_be_a_code_or_a_stretch_of_time(check):
    in_store = BATCH.assign(weight=BATCH.weight.mask(BATCH.store == 7))
    assert only(check(in_store)).segment == {"store": 7}
    at_night = BATCH["at"].dt.hour.between(3, 5)
    outage = BATCH.assign(weight=BATCH.weight.mask(at_night))
    result = check(outage)
    assert only(result).segment == {
        "at": [str(BATCH["at"][at_night].min()), str(BATCH["at"][at_night].max())]
    }
    assert suspects(outage, result) == rows(at_night)


def test_a_segment_may_be_a_file(check, tmp_path):
    for part in range(6):
        piece = BATCH[part::6]
        piece.assign(weight=-999 if part == 4 else piece.weight).to_csv(tmp_path / f"{part}.csv", index=False)
    result = check(tmp_path)
    assert only(result).segment == {"(file)": str(tmp_path / "4.csv")}
    assert dc_dask.suspect_rows(tmp_path, result).compute().weight.tolist() == ["-999"] * 500


@pytest.mark.parametrize(
    ("column", "cell", "words"),
    [
        ("weight", None, "null share rose"),
        ("weight", -999, "-999 looks like a placeholder"),
        ("price", 0, "0 looks like a placeholder"),
        ("at", pd.Timestamp(0), "1970-01-01 looks like a placeholder"),
        ("channel", "unknown", "new label 'unknown'"),
    ],
)
def test_faults_in_random_rows_get_their_rows_and_no_segment(check, column, cell, words):
    batch = BATCH.assign(**{column: BATCH[column].mask(SOME, cell)})
    result = check(batch)
    assert only(result).segment is None
    assert words in result.reason
    assert suspects(batch, result) == rows(SOME)


@pytest.mark.parametrize(
    ("batch", "columns", "words"),
    [
        (BATCH.eval("price = price / 1000"), {"price"}, "about 0.001 times its usual size"),
        (BATCH.eval("price = -price"), {"price"}, "of the opposite sign"),
        (BATCH.eval("weight = weight + 32"), {"weight"}, "about 32 above its usual values"),
        (BATCH.eval("price = price * 100\nweight = weight * 100"), {"price", "weight"}, "changed alike"),
        (BATCH.assign(price=BATCH.weight, weight=BATCH.price), {"price", "weight"}, "are swapped"),
        (BATCH.assign(country=BATCH.channel, channel=BATCH.country), {"country", "channel"}, "are swapped"),
        (BATCH.replace({"channel": {"web": "www"}}), {"channel"}, "'web' seems renamed to 'www'"),
        (
            BATCH.assign(price=BATCH.price.mask(SOME), weight=BATCH.weight.mask(SOME)),
            {"price", "weight"},
            "same rows",
        ),
        (orders(TODAY, shares=(0.09, 0.88, 0.03)), {"country", "price"}, "price changed only with the mix"),
    ],
)
def test_one_cause_is_one_finding(check, batch, columns, words):
    finding = only(check(batch))
    assert (set(finding.columns), finding.segment) == (columns, None)
    assert words in finding.sentence


def test_two_causes_stay_two_findings(check):
    batch = IN_CENTS.assign(weight=BATCH.weight.mask(SOME))
    result = check(batch)
    assert {each.columns: each.segment for each in result.findings} == {
        ("price",): {"country": "DE"},
        ("weight",): None,
    }
    found = dc_dask.suspect_rows(batch, result)
    assert found.index.tolist() == rows(GERMAN | SOME)
    assert found.dc_reason.str.contains(";").tolist() == (GERMAN & SOME)[found.index].tolist()


def test_a_few_garbage_rows_are_not_taken_for_the_rows_behind_another_change(baseline):
    batch = orders(TODAY, rows=20_000)
    batch.loc[np.random.default_rng(0).random(len(batch)) < 0.12, "channel"] = "web"
    batch.loc[:150, "channel"] = "garbage"
    assert not only(dc_dask.check_drift(batch, baseline)).has_rows


def test_a_moved_mix_excuses_no_change_within_the_segments(check):
    batch = orders(TODAY, shares=(0.09, 0.88, 0.03)).eval("price = price * 3")
    assert "only with the mix" not in check(batch).reason


def test_a_missing_segment_has_no_rows_and_says_so(check):
    batch = BATCH[~GERMAN]
    result = check(batch)
    assert only(result).segment == {"country": "DE"}
    assert not only(result).has_rows
    with pytest.warns(dc_dask.NoParticularRowsWarning, match="country is DE are missing"):
        assert dc_dask.suspect_rows(batch, result).empty


def test_a_segment_that_is_always_null_is_not_blamed():
    def sparse(table):
        return table.assign(weight=table.weight.mask(table.country == "FR"))

    batch = sparse(BATCH).assign(weight=lambda table: table.weight.mask(GERMAN))
    result = dc_dask.check_drift(batch, sparse(PAST))
    assert only(result).segment == {"country": "DE"}
    assert suspects(batch, result) == rows(GERMAN)


def test_random_faults_seldom_get_a_segment(baseline):
    named = 0
    for seed in range(30):
        batch, rng = orders(100 + seed, rows=600), np.random.default_rng(seed)
        batch.loc[rng.random(len(batch)) < rng.uniform(0.06, 0.4), "price"] = rng.choice([np.nan, -999, 1e6])
        named += only(dc_dask.check_drift(batch, baseline)).segment is not None
    assert named <= 1


@pytest.mark.parametrize(("batch", "reads"), [(BATCH, 1), (IN_CENTS, 2)])
def test_only_a_failing_batch_is_read_again(check, batch, reads):
    calls = []
    check(dc_dask.Stream(list(batch), lambda columns: calls.append(columns) or [batch[columns]]))
    assert len(calls) == reads


def test_a_table_that_can_be_read_only_once_keeps_its_verdict(check):
    blocks = iter([IN_CENTS])
    assert check(dc_dask.Stream(list(BATCH), lambda columns: blocks)).drifted_columns == ["price"]
    tries = iter([[IN_CENTS]])

    def read(columns):
        if (blocks := next(tries, None)) is None:
            raise OSError("The connection was closed")
        return blocks

    assert check(dc_dask.Stream(list(BATCH), read)).drifted_columns == ["price"]


def test_a_large_batch_is_explained_alike_however_it_is_partitioned(baseline):
    batch = orders(TODAY, rows=40_000)
    batch.loc[batch.store == 3, "price"] *= 100
    whole = dc_dask.check_drift(batch, baseline)
    assert only(whole).segment == {"store": 3}
    assert dc_dask.check_drift(dd.from_pandas(batch, 7), baseline).findings == whole.findings


def test_rows_come_lazily_from_any_source_and_keep_their_index(baseline, tmp_path):
    result = dc_dask.check_drift(IN_CENTS, baseline)
    IN_CENTS.to_parquet(tmp_path / "batch.parquet")
    computed = []
    shifted = dd.from_pandas(IN_CENTS.set_axis(BATCH.index + 500), 3)
    spied = shifted.map_partitions(lambda part: computed.append(1) or part, meta=shifted._meta)
    lazy = dc_dask.suspect_rows(spied, result)
    assert not computed
    assert lazy.compute().index.tolist() == (BATCH.index[GERMAN] + 500).tolist()
    for table in (tmp_path / "batch.parquet", pa.table(IN_CENTS)):
        assert dc_dask.suspect_rows(table, result).compute().index.tolist() == rows(GERMAN)
    with Client(n_workers=1, processes=False, dashboard_address=None):
        stream = dc_dask.Stream(
            list(BATCH), lambda columns: [IN_CENTS[:900][columns], IN_CENTS[900:][columns]]
        )
        for table in (tmp_path / "batch.parquet", stream):
            assert dc_dask.suspect_rows(table, result).compute().index.tolist() == rows(GERMAN)


def test_repeated_rows_are_found_across_partitions():
    def keyed(table):
        return table.rename_axis("order").reset_index()

    batch = pd.concat([keyed(BATCH), keyed(BATCH)[SOME]], ignore_index=True)
    result = dc_dask.check_drift(batch, dc_dask.Baseline.fit(keyed(PAST), key="order"))
    assert suspects(batch, result) == list(range(len(BATCH), len(batch)))
    assert sorted(dc_dask.suspect_rows(dd.from_pandas(batch, 4), result).compute().order) == rows(SOME)


@pytest.mark.parametrize("on_same_rows", [False, True])
def test_the_repeats_of_each_identifier_are_found(on_same_rows):
    def identified(table, start):
        numbers = pd.Series(start + np.arange(len(table))).astype(str)
        return table.assign(order="o-" + numbers, ticket="t-" + numbers)

    batch = identified(BATCH, len(PAST))
    tickets = 1000 if on_same_rows else 2000
    batch.loc[1000:1299, "order"] = batch.order[:300].to_numpy()
    batch.loc[tickets : tickets + 299, "ticket"] = batch.ticket[:300].to_numpy()
    result = dc_dask.check_drift(batch, identified(PAST, 0))
    assert suspects(batch, result) == sorted({*range(1000, 1300), *range(tickets, tickets + 300)})
    left = batch.drop(dc_dask.suspect_rows(dd.from_pandas(batch, 4), result).compute().index)
    assert left.order.is_unique
    assert left.ticket.is_unique
    assert len(left) >= len(batch) - (300 if on_same_rows else 600)


def test_a_column_is_explained_alike_whatever_its_name():
    def sentence(name):
        past, batch = (table[["store"]].rename(columns={"store": name}) for table in (PAST, BATCH))
        return only(dc_dask.check_drift(batch + 1, past)).sentence.removeprefix(name)

    assert sentence("median_store") == sentence("store")


def test_a_dot_in_a_name_does_not_make_a_column_the_field_of_another():
    past, batch = (table.rename(columns={"weight": "price.1"}) for table in (PAST, BATCH))
    batch = batch.assign(**{"price": batch.price.mask(SOME), "price.1": batch["price.1"].mask(GERMAN)})
    assert sorted(dc_dask.check_drift(batch, past).drifted_columns) == ["price", "price.1"]


def test_fields_of_nested_columns_have_rows_and_make_segments():
    def nested(table):
        return pd.DataFrame({"sale": table[["country", "price"]].to_dict("records")})

    batch = nested(IN_CENTS)
    result = dc_dask.check_drift(batch, nested(PAST[:9000]))
    assert only(result).segment == {"sale.country": "DE"}
    assert suspects(batch, result) == rows(GERMAN)


def test_a_recorded_result_keeps_its_segment_and_its_rows(tmp_path):
    monitor = dc_dask.Monitor(history=tmp_path / "drift.db")
    monitor.learn(PAST, batch_by="at")
    later = orders(TODAY + 1).assign(weight=lambda table: table.weight.mask(table.store == 2))
    frame = monitor.backfill(pd.concat([IN_CENTS, later]), batch_by="at")
    assert frame.reason.tolist() == monitor.history().reason.tolist()[-2:]
    assert "country is DE" in frame.reason[0]
    assert "store is 2" in frame.reason[1]
    assert suspects(IN_CENTS, dc_dask.Monitor(history=tmp_path / "drift.db").result(DATE)) == rows(GERMAN)
    monitor.report(tmp_path / "report.html")
    assert "where country is DE" in (tmp_path / "report.html").read_text()
    monitor.accept(DATE)
    assert suspects(IN_CENTS, monitor.check(IN_CENTS, DATE)) == []


@pytest.mark.parametrize("segment_by", [None, "country"])
def test_a_private_segment_is_not_shown_but_its_rows_are_found(tmp_path, segment_by):
    def secret(table):
        return table.replace({"country": {"DE": "Atlantis"}})

    monitor = dc_dask.Monitor(history=tmp_path / "drift.db", private="country", segment_by=segment_by)
    monitor.learn(secret(PAST), batch_by="at")
    result = monitor.check(secret(IN_CENTS), DATE)
    assert only(result).segment == {"country": "(hidden)"}
    assert suspects(secret(IN_CENTS), result) == rows(GERMAN)
    monitor.report(tmp_path / "report.html")
    shown = [json.dumps(result.to_dict()), (tmp_path / "report.html").read_text()]
    assert "Atlantis" not in "".join([*shown, *dc_dask.suspect_rows(secret(IN_CENTS), result).dc_reason])


def test_suspect_rows_says_why_it_cannot_answer(baseline):
    result = dc_dask.check_drift(IN_CENTS, baseline)
    with pytest.raises(ValueError, match="no column 'country'"):
        dc_dask.suspect_rows(IN_CENTS.drop(columns="country"), result)
    with pytest.raises(ValueError, match="rebuilt from a dictionary"):
        dc_dask.suspect_rows(IN_CENTS, dc_dask.DriftResult.from_dict(result.to_dict()))
    with pytest.raises(ValueError, match="already"):
        dc_dask.suspect_rows(IN_CENTS.assign(dc_reason=1), result)
    with pytest.raises(TypeError, match="drift check"):
        dc_dask.suspect_rows(BATCH, dc_dask.check_independence(BATCH, x="price", y="weight"))
    with warnings.catch_warnings(action="error"):
        assert dc_dask.suspect_rows(BATCH, dc_dask.check_drift(BATCH, baseline)).shape == (0, 7)


@pytest.mark.parametrize("seed", range(4))
def test_any_damage_is_explained_without_an_error_or_a_warning(check, seed):
    rng = np.random.default_rng(seed)
    batch = pd.concat([BATCH, BATCH[SOME]], ignore_index=True) if seed % 2 else BATCH
    gone, *broken = rng.permutation(list(BATCH))[:3]
    for column in broken:
        struck = [batch.index >= 0, batch.store == 2, batch.index < 500][rng.integers(3)]
        cell = [None, "junk", np.inf, 1e308, pd.Timestamp(0)][rng.integers(5)]
        batch = batch.assign(**{column: batch[column].astype(object).mask(struck, cell)})
    batch = batch.drop(columns=gone) if seed == 3 else batch
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        result = check(batch)
    assert not result.passed
    json.dumps(result.to_dict(), allow_nan=False)
    with warnings.catch_warnings(action="ignore", category=dc_dask.NoParticularRowsWarning):
        assert bool(suspects(batch, result)) == any(each.has_rows for each in result.findings)
