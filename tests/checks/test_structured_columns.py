"""Identifiers, times, codes and text with numbers, against a reference and against past batches."""

import json
import uuid

import numpy as np
import pandas as pd
import pytest

from dc_dask import Baseline, check_drift
from dc_dask.cells.numbers import read_numbers
from dc_dask.cells.times import read_seconds

ROWS, DAYS = 1500, 30


def times(day, rng):
    return pd.Timestamp("2024-03-01") + pd.to_timedelta(
        day * 86_400 + rng.integers(8 * 3600, 18 * 3600, ROWS), unit="s"
    )


def counter(day):
    return 60_000 + day * ROWS + np.arange(ROWS)


def amounts(rng):
    return rng.lognormal(4, 0.4, ROWS)


def written(form, values):
    return [form.format(value) for value in values]


def some(cells, value, share=0.2):
    return pd.Series(cells).mask(np.arange(ROWS) < share * ROWS, value)


def shifted(hours):
    return lambda x: x + pd.Timedelta(hours=hours)


# A column by its day, and the faults that strike it.
COLUMNS = {
    "counter": (
        lambda day, rng: counter(day),
        {"zero": lambda x: x * 0, "placeholder": lambda x: some(x, -1), "repeats": lambda x: x // 4 * 4},
    ),
    "counter inside": (
        lambda day, rng: written("user{}@shop.example", counter(day + 20)),
        {"other form": lambda x: x.str.replace("@shop.example", "")},
    ),
    "order lines": (
        lambda day, rng: counter(day) // 3,
        {"one order": lambda x: x * 0 + x[0], "as text": lambda x: "A" + x.astype(str)},
    ),
    "uuid": (
        lambda day, rng: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(ROWS)],
        {
            "no dashes": lambda x: x.str.replace("-", ""),
            "upper case": lambda x: x.str.upper(),
            "repeats": lambda x: x[np.arange(ROWS) % 1200].to_numpy(),
        },
    ),
    "padded counter": (
        lambda day, rng: written("{:09}", counter(day)),
        {"zeros lost": lambda x: x.astype(int)},
    ),
    "postcode": (
        lambda day, rng: written("{:05}", rng.integers(10, 400, ROWS) * 100),
        {"zeros lost": lambda x: x.astype(int)},
    ),
    "time": (
        times,
        {
            "1900": lambda x: some(x, pd.Timestamp("1900-01-01")),
            "2099": lambda x: some(x, pd.Timestamp("2099-12-31")),
            "dates only": lambda x: x.dt.normalize(),
            "minutes only": lambda x: x.dt.floor("min"),
            "another zone": shifted(8),
        },
    ),
    "epoch": (
        lambda day, rng: times(day, rng).as_unit("ms").astype("int64"),
        {"seconds": lambda x: x // 1000, "microseconds": lambda x: x * 1000},
    ),
    "date of birth": (
        lambda day, rng: (
            pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(20_000, size=ROWS), unit="D")
        ),
        {"1970": lambda x: some(x, pd.Timestamp(0), 0.1), "another zone": shifted(-1)},
    ),
    "weight": (
        lambda day, rng: written("{:.1f} kg", amounts(rng)),
        {
            "pounds": lambda x: x.str.replace("kg", "lb"),
            "doubled": lambda x: written("{:.1f} kg", x.str[:-3].astype(float) * 2),
        },
    ),
    "euros": (
        lambda day, rng: [text.replace(".", ",") for text in written("{:.2f} €", amounts(rng))],
        {"pounds": lambda x: x.str.replace("€", "£"), "cents": lambda x: x.str.replace(",", "")},
    ),
    "latency": (
        lambda day, rng: written("took {:.0f}ms", amounts(rng)),
        {"slower": lambda x: x.str.replace("ms", "0ms"), "seconds": lambda x: x.str.replace("ms", "s")},
    ),
    "point": (
        lambda day, rng: [f"POINT ({x:.5f} {y:.5f})" for x, y in rng.normal([13.4, 52.5], 0.1, (ROWS, 2))],
        {"swapped": lambda x: x.str.replace(r"\((\S+) (\S+)\)", r"(\2 \1)", regex=True)},
    ),
    "site": (
        lambda day, rng: written("site {}", rng.permutation(ROWS) % 30),
        {"one is silent": lambda x: x.mask(x == "site 29", written("site {}", np.arange(ROWS) % 29))},
    ),
    "site number": (
        lambda day, rng: rng.permutation(ROWS) % 30,
        {"one is silent": lambda x: x.mask(x == 17, np.arange(ROWS) % 17)},
    ),
}


def batch_of(name, day):
    rng = np.random.default_rng(day)
    return pd.DataFrame(
        {"x": COLUMNS[name][0](day, rng), "score": rng.normal(size=ROWS), "day": times(day, rng).normalize()}
    )


@pytest.mark.parametrize("batch_by", [None, "day"])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_moves_on_and_its_faults_are_named(name, batch_by):
    baseline = Baseline.fit(pd.concat(batch_of(name, day) for day in range(DAYS)), batch_by=batch_by)
    for day in (DAYS, DAYS + 3):
        result = check_drift(batch := batch_of(name, day), baseline)
        assert result.passed, result.reason
    for fault, edit in COLUMNS[name][1].items():
        result = check_drift(batch.assign(x=edit(batch.x)), baseline)
        assert {blamed[0] for blamed in result.drifted_columns} == {"x"}, (fault, result.reason)


@pytest.mark.parametrize("batch_by", [None, "ordered"])
def test_the_lag_between_two_times(batch_by):
    def day(number, days_to_ship=2):
        rng = np.random.default_rng(number)
        ordered = times(number, rng)
        return pd.DataFrame(
            {
                "ordered": ordered,
                "shipped": ordered + pd.to_timedelta(rng.gamma(6, days_to_ship / 6, ROWS), unit="D"),
            }
        )

    baseline = Baseline.fit(pd.concat(map(day, range(DAYS))), batch_by=batch_by)
    assert check_drift(day(DAYS), baseline).passed
    result = check_drift(day(DAYS, 4), baseline)
    assert not result.passed
    if batch_by is None:
        assert result.drifted_pairs == [("shipped", "ordered")]
        assert "shipped: time since ordered: median 45" in result.reason


@pytest.mark.parametrize("hours", [1, 6, 12, 24, 36, 60])
def test_a_batch_of_any_length_passes_against_whole_days(hours):
    stamps = pd.Timestamp("2024-03-01") + pd.to_timedelta(
        np.random.default_rng(0).integers(40 * 86_400, size=80_000), unit="s"
    )
    table = pd.DataFrame(
        {
            "at": stamps,
            "loaded": stamps.normalize() + pd.Timedelta(hours=26) + pd.to_timedelta(stamps.day * 7, unit="s"),
        }
    )
    start = pd.Timestamp("2024-03-31")
    result = check_drift(
        table[table["at"].between(start, start + pd.Timedelta(hours=hours))], table[table["at"] < start]
    )
    assert result.passed, result.reason


@pytest.mark.parametrize(
    "text",
    [
        "05MAR2024:08:15:00",
        "05/Mar/2024:08:15:00 +0100",
        "05-MAR-24 08.15.00.000000 AM",
        "2024-03-05-08.15.00.000000",
        "20240305T081500Z",
        "Tue Mar  5 08:15:00 2024",
        "Tue Mar 05 08:15:00 CET 2024",
        "Tue, 05 Mar 2024 08:15:00 GMT",
        "2024-03-05 08:15:00 UTC",
        "2024-03-05T08:15:00-08:00",
    ],
)
def test_times_as_systems_write_them(text):
    column = pd.Series([text, "05MAR2024", "junk"])
    assert read_seconds(column).tolist() == [
        pd.Timestamp("2024-03-05 08:15").timestamp(),
        pd.Timestamp("2024-03-05").timestamp(),
        np.inf,
    ]


@pytest.mark.parametrize(
    "text", ["PT1H30M", "P0DT1H30M0S", "PT5400S", "1h30m", "1h30m0s", "5400s", "01:30:00", "0 days 01:30:00"]
)
def test_durations_as_systems_write_them(text):
    assert read_numbers(pd.Series([text, "PT1.5S", "P1W", "PT", "junk"])).tolist() == [
        5400,
        1.5,
        604_800,
        np.inf,
        np.inf,
    ]


TRUTHS = [(False, True), (0, 1), ("f", "t"), ("N", "Y"), ("no", "yes"), ("FALSE", "TRUE"), ("off", "on")]


@pytest.mark.parametrize("before", TRUTHS)
def test_any_spelling_of_a_truth_is_the_same(before):
    def flags(spelling, seed, share=0.3):
        return pd.DataFrame(
            {"x": np.array(spelling)[(np.random.default_rng(seed).random(ROWS) < share).astype(int)]}
        )

    baseline = Baseline.fit(flags(before, 0))
    assert all(check_drift(flags(after, 1), baseline) for after in TRUTHS)
    assert not any(check_drift(flags(after, 1, 0.7), baseline) for after in TRUTHS)


@pytest.mark.parametrize("batch_by", [None, "load"])
@pytest.mark.parametrize(("before", "after"), [(15, 2), (15, 4), (15, 6), (4, 15), (3, 15), (6, 15)])
def test_floats_rounded_on_export_are_the_same(before, after, batch_by):
    def sevenths(seed, decimals):
        return pd.DataFrame(
            {"x": (np.random.default_rng(seed).binomial(7, 0.4, ROWS) / 7).round(decimals), "load": seed}
        )

    reference = pd.concat(sevenths(seed, before) for seed in range(20))
    baseline = Baseline.fit(reference, batch_by=batch_by, ignore=None if batch_by else "load")
    assert check_drift(sevenths(20, after), baseline).passed
    assert not check_drift(sevenths(20, 0), baseline).passed


def test_a_json_key_that_is_left_out_is_null(tmp_path):
    reference = pd.DataFrame(
        {"x": np.arange(ROWS) % 7, "y": np.arange(ROWS) % 5, "note": some([None] * ROWS, "late", 0.002)}
    )
    for kept, blamed in ((["x", "y"], []), (["x"], ["y"])):
        (tmp_path / "rows.jsonl").write_text(
            "".join(json.dumps(row) + "\n" for row in reference[kept].to_dict("records"))
        )
        assert check_drift(tmp_path / "rows.jsonl", reference).drifted_columns == blamed
    assert check_drift(reference[["x", "y"]], reference).missing_columns == ["note"]


@pytest.mark.parametrize("name", ["date", "month", "created_at", "id", "x"])
def test_a_name_changes_nothing(name):
    rng = np.random.default_rng(0)
    for cells in (rng.normal(1.5e9, 2e8, ROWS), np.full(ROWS, 9.99), rng.integers(1, 13, ROWS)):
        assert Baseline.fit(pd.DataFrame({name: cells})).describe()[["kind", "watched"]].values.tolist() == [
            ["number", "values"]
        ]
