import contextlib
import gzip
import itertools
import json

import pandas as pd
import pyarrow as pa
import pytest

import dc_dask
from dc_dask.sources.opening import open_source
from tests.files.reading import cells_of, rows_of

RECORDS = [
    {"n": 2**60 + 1, "day": "2013-04-01", "vector": [0.5, 1.0], "ok": True},
    {"ok": None, "vector": [1, 2], "n": 2, "day": "2013-04-02T00:30:00+02:00"},
]
CELLS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


def as_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("table.jsonl", as_lines(RECORDS).encode()),
        ("table.ndjson", as_lines(RECORDS).replace("\n", "\r\n \r\n").encode("utf-8-sig")),
        ("table.json", json.dumps(RECORDS, indent=2).encode()),
        ("table.json", "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode()),
        ("table.jsonl.gz", gzip.compress(as_lines(RECORDS).encode(), mtime=0)),
        ("part-0000", as_lines(RECORDS).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_forms_of_one_table_read_alike(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert cells_of(tmp_path / name) == CELLS


def test_a_word_among_numbers_is_one_cell(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": 1.5, "b": 1}\n{"a": "error", "b": NaN}\n{"a": [1]}\n{}\n')
    assert cells_of(tmp_path / "t.jsonl") == {"a": ["1.5", "error", "[1]", None], "b": [1, None, None, None]}


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("compress", [False, True])
def test_keys_and_types_that_first_appear_far_down(tmp_path, compress):
    records = [*({"a": n, "b": n} for n in range(1000)), {"a": "error", "b": 0.5, "late": [1.0]}]
    path = tmp_path / ("t.jsonl.gz" if compress else "t.jsonl")
    path.write_bytes((gzip.compress if compress else bytes)(as_lines(records).encode()))
    assert cells_of(path) == {
        "a": [*map(str, range(1000)), "error"],
        "b": [*range(1000), 0.5],
        "late": [*[None] * 1000, [1.0]],
    }
    assert len(rows_of(path, ["late"])) == 1001


def meaning(cell):
    """The same for a value that arrives typed as for one that arrives as JSON text."""
    if isinstance(cell, str):
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if isinstance(cell, dict):
        return {key: meaning(value) for key, value in cell.items() if value is not None}
    return [meaning(item) for item in cell] if isinstance(cell, list) else cell


USUAL_CELLS = [
    {"os": "ios", "v": 1},
    {"id": 2**60 + 1, "at": "2013-04-01T00:30:00+02:00"},
    ["2013-04-01", None],
    [None, None],
    [0.1, 2],
    [2**60 + 1],
    2**60 + 1,
    0.1,
    "word",
    None,
]
ODD_CELLS = [{"v": 1.5, "os": "ios"}, {"id": 0.5, "debug": True}, {}, [], [[1]], "abc", 7, 1e300, 2**64 + 1]


@pytest.mark.usefixtures("tiny_pieces")
@pytest.mark.parametrize("usual", USUAL_CELLS, ids=str)
def test_one_odd_cell_changes_no_other(tmp_path, usual):
    for odd, place in itertools.product([*USUAL_CELLS, *ODD_CELLS], [0, 90]):
        cells = [*[usual] * place, odd, *[usual] * (100 - place)]
        (tmp_path / "t.jsonl").write_text(as_lines({"a": cell, "b": 1} for cell in cells))
        read = pd.concat(open_source(tmp_path / "t.jsonl").blocks(["a"]))["a"]
        assert list(map(meaning, pa.array(read).to_pylist())) == cells


@pytest.mark.parametrize("cell", [[None, None], [{"a": None, "b": 1}] * 2, {"a": [[None, None]], "b": None}])
def test_nested_values_that_are_always_null(tmp_path, cell):
    (tmp_path / "t.jsonl").write_text(as_lines([{"a": cell}] * 50))
    assert cells_of(tmp_path / "t.jsonl") == {"a": [cell] * 50}


def test_half_an_emoji_and_deep_nesting_are_cells_like_any_other(tmp_path):
    deep = "[" * 500 + "]" * 500
    (tmp_path / "t.jsonl").write_text(f'{{"a": ["x\\ud83d"], "b": {deep}}}\n{{"a": ["\\ud83d\\ude00"]}}\n')
    assert cells_of(tmp_path / "t.jsonl") == {"a": [["x?"], ["😀"]], "b": [deep, None]}


@pytest.mark.parametrize(
    "cell",
    [lambda n: {f"sku{n}": 1}, lambda n: [{"deep": {f"sku{n}": 1}}], lambda n: {f"day{n // 150}": 1}],
    ids=["map", "nested map", "keys that come slowly"],
)
@pytest.mark.parametrize("plain_rows", [0, 5000])
def test_objects_used_as_maps_take_memory_in_proportion(tmp_path, cell, plain_rows):
    cells = [*[cell(0)] * plain_rows, *map(cell, range(20_000))]
    (tmp_path / "t.jsonl").write_text(as_lines({"items": each} for each in cells))
    items = rows_of(tmp_path / "t.jsonl")["items"]
    assert items.nbytes < 2 * (tmp_path / "t.jsonl").stat().st_size
    assert list(map(meaning, items)) == cells


def test_wide_rows_and_wide_objects_keep_their_types(tmp_path):
    wide = {f"k{n}": n for n in range(2500)}
    (tmp_path / "t.jsonl").write_text(as_lines([wide | {"object": wide}] * 3))
    assert cells_of(tmp_path / "t.jsonl", ["k2499", "object"]) == {"k2499": [2499] * 3, "object": [wide] * 3}


@pytest.mark.parametrize("files", [1, 5])
def test_keys_that_differ_in_every_row_are_refused(tmp_path, files):
    for file in range(files):
        (tmp_path / f"{file}.jsonl").write_text(as_lines({f"k{n}": 1} for n in range(file, 4000, files)))
    with pytest.raises(ValueError, match="at most 2,000 more than its widest row"):
        dc_dask.open_table(tmp_path)


def test_columns_by_key_are_not_taken_for_one_row(tmp_path):
    (tmp_path / "t.json").write_text('{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}')
    with pytest.raises(ValueError, match="one JSON document"):
        dc_dask.open_table(tmp_path / "t.json")
