"""How a table was saved never changes what a check says about it."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dc_dask

ROWS = 5000


def strikes(seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "Date": pd.Timestamp("2013-01-01")
            + pd.to_timedelta(random.integers(0, 90, ROWS) + 90 * seed, "D"),
            "Damage": random.choice(["None", "Minor", "Major, repaired"], ROWS, p=[0.7, 0.2, 0.1]),
            "Speed in knots": np.where(
                random.random(ROWS) < 0.2, np.nan, random.normal(150, 30, ROWS).round(1)
            ),
            "Mass": random.integers(1001, 9999, ROWS) / 1000,
            "Engines": random.integers(1, 5, ROWS),
            "Night": random.random(ROWS) < 0.3,
        }
    )


GOOD = strikes(1)
BATCHES = {"good": GOOD, "slower": GOOD.assign(**{"Speed in knots": GOOD["Speed in knots"] - 30})}


def as_csv(frame, **options):
    return frame.to_csv(index=False, **options).encode()


FORMS = {
    "plain.csv": as_csv,
    "na.csv": lambda frame: as_csv(frame, na_rep="NA"),
    "month-first.csv": lambda frame: as_csv(frame, date_format="%m/%d/%Y"),
    "day-first.csv": lambda frame: as_csv(frame, date_format="%d/%m/%Y"),
    "european.csv": lambda frame: as_csv(frame, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "three-decimals.csv": lambda frame: as_csv(
        frame.assign(Mass=frame["Mass"].map("{:.3f}".format).str.replace(".", ",")), sep=";", decimal=","
    ),
    "quoted-commas.csv": lambda frame: as_csv(frame, decimal=","),
    "spreadsheet.csv": lambda frame: b"\xef\xbb\xbfStrikes,,,,,\r\n,,,,,\r\n" + as_csv(frame) + b",,,,,\r\n",
    "renamed.tsv": lambda frame: as_csv(
        frame.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}"), sep="\t"
    ),
    "packed.csv.gz": lambda frame: gzip.compress(as_csv(frame)),
    "lines.jsonl": lambda frame: frame.to_json(orient="records", lines=True, date_format="iso").encode(),
    "table.parquet": lambda frame: frame.to_parquet(),
}


@pytest.fixture(scope="module")
def baseline():
    return dc_dask.Baseline.fit(strikes(0))


@pytest.fixture(scope="module")
def expected(baseline):
    results = {name: dc_dask.check_drift(frame, baseline) for name, frame in BATCHES.items()}
    assert results["good"].passed
    assert results["slower"].drifted_columns == ["Speed in knots"]
    return results


def assert_same(result, expected):
    assert (result.reason, result.rows) == (expected.reason, expected.rows)
    np.testing.assert_allclose(result.signals["statistic"], expected.signals["statistic"], atol=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_in_any_form(tmp_path, baseline, expected, form):
    for name, frame in BATCHES.items():
        (tmp_path / form).write_bytes(FORMS[form](frame))
        assert_same(dc_dask.check_drift(tmp_path / form, baseline), expected[name])


@pytest.mark.parametrize(
    "form", ["na.csv", "day-first.csv", "three-decimals.csv", "lines.jsonl", "table.parquet"]
)
def test_a_reference_in_any_form(tmp_path, expected, form):
    (tmp_path / form).write_bytes(FORMS[form](strikes(0)))
    assert_same(dc_dask.check_drift(BATCHES["slower"], tmp_path / form), expected["slower"])


def test_a_file_cut_into_partitions(tmp_path, baseline, expected, tiny_pieces, monkeypatch):
    monkeypatch.setattr("dc_dask.sources.files.lines.BLOCK_BYTES", 7000)
    (tmp_path / "t.csv").write_bytes(FORMS["three-decimals.csv"](BATCHES["slower"]))
    assert dc_dask.open_table(tmp_path / "t.csv").npartitions > 10
    assert_same(dc_dask.check_drift(tmp_path / "t.csv", baseline), expected["slower"])
    (tmp_path / "t.csv").write_bytes(FORMS["three-decimals.csv"](strikes(0)))
    assert_same(dc_dask.check_drift(BATCHES["slower"], tmp_path / "t.csv"), expected["slower"])


def test_none_stays_a_category_in_two_csvs(tmp_path):
    for name, frame in {"before": strikes(0), "same": GOOD, "lost": GOOD.replace("None", None)}.items():
        (tmp_path / f"{name}.csv").write_bytes(as_csv(frame))
    baseline = dc_dask.Baseline.fit(tmp_path / "before.csv")
    result = dc_dask.check_drift(tmp_path / "same.csv", baseline)
    damage = result.columns.set_index("column").loc["Damage"]
    assert (result.passed, damage["kind"], damage["null_share"]) == (True, "category", 0)
    assert dc_dask.check_drift(tmp_path / "lost.csv", baseline).drifted_columns == ["Damage"]


@pytest.mark.parametrize("form", ["plain.csv", "lines.jsonl"])
@pytest.mark.parametrize("bad_rows", [3, 1000])
def test_words_far_down_a_number_column(tmp_path, baseline, form, bad_rows):
    mass = GOOD["Mass"].astype(object).where(np.arange(ROWS) < ROWS - bad_rows, "error")
    (tmp_path / form).write_bytes(FORMS[form](GOOD.assign(Mass=mass)))
    result = dc_dask.check_drift(tmp_path / form, baseline)
    assert (result.rows, result.drifted_columns) == (ROWS, [] if bad_rows == 3 else ["Mass"])
    assert result.passed or "numbers" in result.reason


def test_one_partition_against_the_whole_dataset_or_another_partition(tmp_path):
    for seed in range(3):
        (tmp_path / f"load={seed}").mkdir()
        strikes(seed).to_parquet(tmp_path / f"load={seed}" / "part.parquet")
    whole = dc_dask.Baseline.fit(tmp_path / "load=[01]", batch_by="load")
    assert "load" in whole.columns
    for baseline in (whole, tmp_path / "load=0"):
        assert dc_dask.check_drift(tmp_path / "load=2", baseline).passed


@pytest.mark.parametrize("form", ["lines.jsonl", "table.parquet"])
def test_embeddings(tmp_path, form):
    vectors = np.random.default_rng(0).normal(size=(2, 1000, 8))
    baseline = dc_dask.Baseline.fit(pd.DataFrame({"embedding": list(vectors[0])}))
    for shift in (0, 1):
        (tmp_path / form).write_bytes(FORMS[form](pd.DataFrame({"embedding": list(vectors[1] + shift)})))
        assert dc_dask.check_drift(tmp_path / form, baseline).passed == (shift == 0)


def test_files_with_different_decimal_marks_make_one_batch(tmp_path, baseline, expected):
    (tmp_path / "1.csv").write_bytes(FORMS["three-decimals.csv"](BATCHES["slower"][:2000]))
    (tmp_path / "2.csv").write_bytes(FORMS["plain.csv"](BATCHES["slower"][2000:]))
    assert_same(dc_dask.check_drift(tmp_path, baseline), expected["slower"])


def test_every_parquet_type_agrees_with_the_frame_that_pandas_reads(tmp_path):
    codes = pa.array(np.random.default_rng(0).integers(0, 5, 2000), mask=np.arange(2000) % 9 == 0)
    values = [
        *(
            pa.array(range(5), kind)
            for kind in (pa.int8(), pa.uint64(), pa.duration("s"), pa.time32("ms"), pa.date32())
        ),
        pa.array(range(5), pa.timestamp("ms", "Europe/Oslo")),
        pa.array(range(5), pa.decimal128(9, 2)),
        pa.array([True, False] * 3),
        pa.array(list("abcde")).dictionary_encode(),
        pa.array([bytes([n + 250]) for n in range(5)]),
        pa.array([["a"] * n for n in range(5)]),
        pa.array([{"a": str(n)} for n in range(5)]),
        pa.array([[("k", str(n))] for n in range(5)], pa.map_(pa.string(), pa.string())),
        pa.nulls(5),
    ]
    pq.write_table(pa.table({str(array.type): array.take(codes) for array in values}), tmp_path / "t.parquet")
    frame = pd.read_parquet(tmp_path / "t.parquet")
    for batch, reference in ((frame, tmp_path / "t.parquet"), (tmp_path / "t.parquet", frame)):
        result = dc_dask.check_drift(batch, reference)
        assert result.passed, result.reason
        assert set(frame.columns) <= set(result.columns.column)
