"""`between`, `among` and `stamps` mean the same in every store, and skip what they can."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dc_dask
from dc_dask.sources.conditions import Among, range_of
from dc_dask.sources.opening import open_source
from tests.files.reading import bad_lines_of, cells_of
from tests.sources.stores import DATABASES, LAKES, SPARK

LONG = 2**62
STORES = ["frame", "parquet", *LAKES, *DATABASES]
TIMES = [
    [dt.datetime(2024, 3, 1), dt.datetime(2024, 3, 1, 23, 59, 59, 999_999)],
    [dt.datetime(2024, 3, 2), dt.datetime(2024, 3, 2, 6, 30), None],
    [dt.datetime(2024, 3, 3), dt.datetime(2024, 3, 4, 12)],
]
TIME_COLUMNS = ["at", "zoned", "day", "iso", "epoch", "millis", "compact"]
SHOPS = ["DE", "DE", "it's; --", " DE", None, "7.0", "Köln"]


def piece(times, first):
    def each(spell):
        return [time and spell(time) for time in times]

    ids = list(range(first, first + len(times)))
    seconds = each(lambda time: int(time.replace(tzinfo=dt.UTC).timestamp()))
    return pa.table(
        {
            "id": ids,
            "at": pa.array(times, pa.timestamp("us")),
            "zoned": pa.array(times, pa.timestamp("us", "UTC")),
            "day": each(dt.datetime.date),
            "iso": each(dt.datetime.isoformat),
            "epoch": seconds,
            "millis": [second and second * 1000 for second in seconds],
            "compact": each(lambda time: int(f"{time:%Y%m%d}")),
            'the "shop"': [SHOPS[at] for at in ids],
            "code": [LONG + at for at in ids],
            "paid": [at == 3 for at in ids],
            "price": [at / 2 for at in ids],
        }
    )


PIECES = [piece(TIMES[0], 0), piece(TIMES[1], 2), piece(TIMES[2], 5)]


def ids(source):
    return sorted(cells_of(source, ["id"])["id"])


@pytest.mark.parametrize("store", STORES, indirect=True)
def test_every_store_keeps_the_same_rows(store):
    source = open_source(store.write(*PIECES))
    for column in TIME_COLUMNS:
        assert ids(source.between(column, "2024-03-02", dt.date(2024, 3, 3))) == [2, 3], column
        assert ids(source.between(column, None, np.datetime64("2024-03-02"))) == [0, 1], column
        assert ids(source.between(column, pd.Timestamp("2024-03-03", tz="Asia/Tokyo"))) == [5, 6], column
    assert ids(source.between("at", "2024-03-01T23:59:59.999999", "2024-03-02T06:30")) == [1, 2]
    assert ids(source.between("at", "2025-01-01")) == []
    assert ids(source.between("code", LONG + 1, LONG + 3)) == [1, 2]
    assert ids(source.between("price", 0.5, 1.75)) == [1, 2, 3]
    assert ids(source.between("ID", "5")) == [5, 6]
    assert ids(source.between('the "shop"', "DE", "L")) == [0, 1, 3, 6]
    for column, values, wanted in [
        ('the "shop"', ["DE"], [0, 1, 3]),
        ('the "shop"', ["it's; --", 7, "Köln"], [2, 5, 6]),
        ('the "shop"', [None], [4]),
        ("code", [LONG + 2, str(LONG + 6)], [2, 6]),
        ("paid", [True], [3]),
        ("price", [1, 2.5], [2, 5]),
        ("day", ["2024-03-02", dt.date(2024, 3, 4)], [2, 3, 6]),
        ("day", ["(null)"], [4]),
        ("at", [], []),
        ("id", [], []),
    ]:
        assert ids(source.among(column, values)) == wanted, (column, values)
    assert ids(source.between("day", "2024-03-02").among('the "shop"', ["DE", "Köln"])) == [3, 6]


@pytest.mark.parametrize("store", ["parquet", *LAKES, *DATABASES], indirect=True)
def test_the_store_does_the_filtering(store):
    source = open_source(store.write(*PIECES))
    has_files = store.kind in ("parquet", *LAKES)
    for column in [name for name in TIME_COLUMNS if name != "iso" or not has_files]:
        fetched = ids(source.narrowed(range_of(column, "2024-03-02T01:00", "2024-03-02T23:00")))
        assert set(fetched) <= {2, 3, 4}, column
    assert ids(source.narrowed(Among.of("id", [0, 1, None]))) == [0, 1]
    assert ids(source.narrowed(Among.of("at", [None]))) == ([2, 3, 4] if has_files else [4])
    assert set(ids(source.narrowed(range_of("code", LONG + 5, None)))) == {5, 6}


@pytest.mark.parametrize("store", [SPARK], indirect=True)
def test_spark_does_the_filtering_and_keeps_the_same_rows(store):
    source = open_source(store.write(*PIECES))
    for condition, fetched in [
        (range_of("zoned", "2024-03-02T01:00", "2024-03-03"), [2, 3]),
        (range_of("code", LONG + 5, None), [5, 6]),
        (Among.of("day", ["2024-03-01"]), [0, 1]),
        (Among.of("id", [4, 2**70]), [4]),
    ]:
        assert sorted(pd.concat(source.narrowed(condition).blocks(["id"]))["id"]) == fetched
    assert ids(source.between("at", "2024-03-01T23:59:59.999999", "2024-03-02T06:30")) == [1, 2]


@pytest.mark.parametrize("store", ["parquet", *LAKES, *DATABASES], indirect=True)
def test_stamps_name_the_batches(store):
    source = open_source(store.write(*PIECES))
    days = ["2024-03-01", "2024-03-02", "2024-03-03", "2024-03-04"]
    for column in TIME_COLUMNS:
        stamps = source.stamps(column, "D")
        if column == "iso" and store.kind in ("parquet", *LAKES):  # the order of text is not that of times
            assert stamps is None
        else:
            assert sorted(stamps) == ["(null)", *days], column
    assert sorted(source.stamps("at", "week")) == ["(null)", "2024-02-26", "2024-03-04"]
    assert {"2024-03-01T23:00", "2024-03-02T06:00"} <= source.stamps("epoch", "h").keys()
    assert sorted(source.stamps("code")) == [str(LONG + at) for at in range(7)]
    assert source.between("id", 5).stamps("id") == {label: source.stamps("id")[label] for label in "56"}
    whole = source.stamps("at")
    later = source.between("at", "2024-03-02", "2024-03-03T12:00").stamps("at")
    assert list(map(later.get, days[:2])) == [None, whole[days[1]]]
    assert later[days[2]] != whole[days[2]]  # only a part of that day is in it


@pytest.mark.parametrize("store", ["parquet", *LAKES], indirect=True)
def test_a_file_whose_highest_decimal_is_the_bound_is_read(store):
    discounts = pa.array([Decimal("0.04"), Decimal("0.10")], pa.decimal128(15, 2))
    source = open_source(store.write(pa.table({"id": [0, 1], "discount": discounts})))
    assert ids(source.between("discount", 0.1)) == [1]
    assert ids(source.narrowed(range_of("discount", 0.11, None))) == []


def test_a_frame_has_no_stamps():
    source = open_source(PIECES[0])
    assert (source.stamp(), source.stamps("at"), source.among("id", [1]).stamps("at")) == (None, None, None)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_folders_are_skipped_and_stamped_by_their_names(tmp_path, suffix):
    def write(day, *cells):
        (tmp_path / f"day={day}").mkdir(exist_ok=True)
        getattr(pd.DataFrame({"id": cells}), f"to_{suffix}")(tmp_path / f"day={day}/0.{suffix}", index=False)

    for day in (1, 2, 3):
        write(f"2024-03-0{day}", day)
    write("__HIVE_DEFAULT_PARTITION__", 4)
    source = open_source(tmp_path)
    stamp, stamps = source.stamp(), source.stamps("day")
    assert (open_source(tmp_path).stamp(), open_source(tmp_path).stamps("day")) == (stamp, stamps)
    write("2024-03-02", 2, 5)
    source = open_source(tmp_path)
    assert source.stamp() != stamp
    assert [day for day, token in source.stamps("day").items() if token != stamps[day]] == ["2024-03-02"]
    (tmp_path / f"day=2024-03-01/0.{suffix}").unlink()  # reading it would now fail
    assert list(map(int, ids(source.between("day", "2024-03-02", "2024-03-03")))) == [2, 5]
    assert list(map(int, ids(source.among("day", ["2024-03-03", None])))) == [3, 4]


def test_a_file_just_written_is_never_taken_for_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr("dc_dask.sources.files.versions.SETTLING_SECONDS", 3600)
    pq.write_table(PIECES[0], tmp_path / "0.parquet")
    source = open_source(tmp_path)
    assert source.stamp() is None
    assert source.stamps("day")["2024-03-01"] != source.stamps("day")["2024-03-01"]


def test_statistics_are_read_in_the_columns_own_zone(tmp_path):
    # The clocks went back from 03:00 to 02:00 between these two rows.
    instants = pd.to_datetime(["2024-10-27T00:50Z", "2024-10-27T01:10Z", "2024-10-27T23:30Z"])
    for at, rows in enumerate([slice(2), slice(2, 3)]):
        frame = pd.DataFrame({"id": range(3), "at": instants.tz_convert("Europe/Berlin")})
        frame[rows].to_parquet(tmp_path / f"{at}.parquet")
    source = open_source(tmp_path)
    assert ids(source.between("at", "2024-10-27T02:00", "2024-10-27T02:20")) == [1]
    assert ids(source.between("at", "2024-10-28")) == [2]
    assert sorted(source.stamps("at")) == ["2024-10-27", "2024-10-28"]


def test_a_bad_line_stays_with_its_neighbours(tmp_path):
    (tmp_path / "t.csv").write_text("day,id\n2024-03-01,0\n2024-03-02,1\n1,2,3\n2024-03-02,2\n2024-03-03,3\n")
    source = open_source(tmp_path / "t.csv")
    assert list(bad_lines_of(source.between("day", "2024-03-02", "2024-03-03"))) == [1]
    assert not bad_lines_of(source.between("day", "2024-03-03"))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda source: source.between("att", "2024-03-01"), ValueError, "Did you mean 'at'"),
        (lambda source: source.between("at", "2024-03-01", 5), TypeError, "must both be times"),
        (lambda source: source.between("at", pd.NaT), ValueError, "give None"),
        (lambda source: ids(source.between("at", 1.7e9)), ValueError, "holds times"),
        (lambda source: source.among("id", "12"), TypeError, "is a collection"),
        (lambda source: source.stamps("at", "fortnight"), ValueError, "`period` must be"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(open_source(PIECES[0]))


@pytest.mark.parametrize("store", ["delta", "sqlite"], indirect=True)
def test_what_open_table_returns_keeps_its_abilities(store):
    location = store.write(*PIECES)
    table = dc_dask.open_table(location)
    day = table.between("day", "2024-03-02", "2024-03-03")
    assert isinstance(day, dc_dask.Stream)
    assert [block.to_dict("list") for block in day.read(["id"])] == [{"id": [2, 3]}]
    assert (table.stamp(), table.stamps("day")) == (
        open_source(location).stamp(),
        open_source(table).stamps("day"),
    )
    assert ids(open_source(table).narrowed(Among.of("id", [0, 1]))) == [0, 1]
