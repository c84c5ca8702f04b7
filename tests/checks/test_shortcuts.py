"""Each quick way to read a table gives what the plain way does."""

import json
import operator

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dc_dask import Baseline, Scan, run_job, run_jobs
from dc_dask.cells import nested, text
from dc_dask.cells.nested import Branch, _structure
from dc_dask.cells.values import members, spell
from dc_dask.measures.channels import ChannelKey
from dc_dask.measures.cuts import label_channel
from dc_dask.scanning.scans import as_job
from dc_dask.sources.arrow import ENCODED_TEXT
from dc_dask.summaries.encoding import encode


def summary_of(table, baseline):
    summary = run_job(table, as_job(baseline.scan(baseline.contents.layout.columns, fingerprint=True)))
    states = {key: encode(state) for key, state in summary.states.items() if key != "moments"}
    return summary.fingerprint, states


def test_ids_and_free_text_give_the_same_summary_without_a_search_for_repeats(monkeypatch):
    rng, rows = np.random.default_rng(0), 40_000
    notes = pd.Series(rng.integers(10**6, size=rows)).map("a note on {}".format)
    notes[:500] = rng.choice(["n/a", None, "the same"], 500, p=[0.2, 0.2, 0.6])
    table = pd.DataFrame({"id": np.arange(rows), "note": notes})
    baseline = Baseline.fit(table)
    assert text.read_many_labels(text.to_arrow(notes)).one_a_row
    quick = summary_of(table, baseline)
    monkeypatch.setattr(text, "_LONG_COLUMN", rows + 1)
    assert summary_of(table, baseline) == quick


def test_many_labels_are_found_where_a_few_are():
    labels = text.read_labels(pa.array(np.arange(20_000)))
    channel = label_channel(ChannelKey("a", ""), text.read_labels(pa.array(np.arange(0, 20_000, 3))), set())
    hashes = text.hash_texts(labels.texts)
    place = {known: at for at, known in enumerate(channel.known.tolist())}
    assert channel.find(hashes).tolist() == [place.get(each, len(place)) for each in hashes.tolist()]


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_labels_left_encoded_give_the_summary_of_the_frame(tmp_path, use_dictionary):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"size": rng.normal(size=900), "city": rng.choice(["Köln", " a", "1.0", "NA", None], 900)}
    )
    table.loc[600:, "city"] = None
    for start, columns in {0: ["size", "city"], 300: ["city", "size"], 600: ["size"]}.items():
        part = pa.Table.from_pandas(table[columns][start : start + 300], preserve_index=False)
        pq.write_table(part, tmp_path / f"{start}.parquet", row_group_size=7, use_dictionary=use_dictionary)
    baseline = Baseline.fit(table)
    assert baseline.scan(table.columns).labels == {"city"}
    assert summary_of(tmp_path, baseline) == summary_of(table, baseline)


def test_a_column_stays_encoded_only_if_every_scan_of_the_read_allows_it(tmp_path):
    pq.write_table(pa.table({"city": ["a", "b"]}), tmp_path / "rows.parquet")

    def types(*labels):
        scans = [
            Scan(["city"], lambda block: block["city"].dtype, max, labels=frozenset(each)) for each in labels
        ]
        return {each.pyarrow_dtype for each in run_jobs(tmp_path, list(map(as_job, scans)))}

    assert types(["city"]) == {ENCODED_TEXT}
    assert types(["city"], []) == {pa.string()}


@given(st.lists(st.sampled_from([0, 1, 50, 3000, 9000]), min_size=1, max_size=30))
def test_tiny_partitions_are_joined_in_order_and_keep_their_numbers(sizes):
    stops = np.cumsum(sizes)
    table = pd.DataFrame({"row": np.arange(stops[-1])})
    parts = [
        table[stop - size : stop].reset_index(drop=True) for size, stop in zip(sizes, stops, strict=True)
    ]
    frame = dd.from_map(lambda at: parts[at], range(len(parts)), meta=table[:0])
    blocks = run_job(frame, as_job(Scan(["row"], lambda block: [block], operator.add, numbered=True)))
    pd.testing.assert_frame_equal(pd.concat(blocks), table, check_index_type=False)
    assert len(blocks) == 1 or stops[-1] >= 8192


def test_tiny_partitions_of_other_types_are_not_joined():
    parts = [pd.DataFrame({"code": [2**60 + 1]}), pd.DataFrame({"code": [0.5]})]
    frame = dd.from_map(lambda at: parts[at], range(2), meta=parts[0], enforce_metadata=False)
    cells = run_job(frame, as_job(Scan(["code"], lambda block: block["code"].tolist(), operator.add)))
    assert cells == [2**60 + 1, 0.5]


@given(st.lists(st.lists(st.sampled_from([None, -3, 2, 2.5, 10, "b", "a"]), max_size=4), min_size=1))
def test_the_ends_of_lists_are_those_of_sorting(lists):
    def order(cell):
        return cell is None, isinstance(cell, str), cell or 0

    items = Branch(lists).step("[]")
    for name, pick in {"min": min, "max": max}.items():
        found = [None if pd.isna(cell) else cell for cell in items.ends(name, len(lists))]
        assert found == [pick(cells, key=order, default=None) for cells in lists]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.text("a[]1 ", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)


@given(st.lists(JSON.map(json.dumps) | st.sampled_from(["", "{'a': 1}", "[1 2]", f"[{2**60 + 1}.0]", "{"])))
def test_texts_are_opened_together_as_each_is_alone(texts):
    opened = Branch(pa.array(texts, pa.large_string())).objects
    assert list(map(spell, opened)) == [spell(members(text)) for text in texts]


@given(
    st.lists(st.sampled_from([None, [], [1], [("a", 1)], {}, {"a": 1}, {"b": None}, {"b": 2}, {1: 2}, "x"]))
)
def test_objects_are_opened_together_as_each_is_alone(cells):
    alone, known = list(map(members, cells)), frozenset("a")
    assert Branch(cells).objects == alone
    assert Branch(cells).structures(known).cells.to_pylist() == [_structure(cell, known) for cell in alone]


@pytest.mark.parametrize("stored", [json.dumps, lambda cell: cell], ids=["text", "objects"])
def test_nested_cells_read_a_few_at_a_time_give_the_summary_of_all_at_once(stored, monkeypatch):
    rng = np.random.default_rng(0)
    carts = [
        {"items": [{"price": float(each)} for each in rng.integers(9, size=row % 3)]} for row in range(3000)
    ]
    carts[1000:2100] = [None] * 1099 + [{"items": "none", "coupon": 1}]
    table = pd.DataFrame({"cart": pd.Series(map(stored, carts), dtype=object)})
    baseline = Baseline.fit(table)
    sliced = summary_of(table, baseline)
    monkeypatch.setattr(nested, "_OBJECTS_IN_CACHE", len(table))
    assert len(sliced[1]) > 5
    assert summary_of(table, baseline) == sliced


@pytest.mark.parametrize(("columns", "rows"), [(3, 100), (3, 40_000), (4, 40_000)])
def test_summed_similarities_are_the_sums_of_the_kernel(columns, rows):
    rng = np.random.default_rng(0)
    (kernel,) = Baseline.fit(pd.DataFrame(rng.normal(size=(500, columns)))).contents.layout.blocks
    groups = rng.integers(16, size=(columns, rows), dtype=np.uint8)
    lines = zip(kernel.distances.astype(float), groups, kernel.landmarks, strict=True)
    plain = np.exp(-sum(table[np.ix_(own, landmarks)] for table, own, landmarks in lines))
    np.testing.assert_allclose(kernel.summed_similarities(groups), plain.sum(axis=0), rtol=1e-6)
    np.testing.assert_allclose(kernel.similarities(groups), plain, rtol=1e-5)
