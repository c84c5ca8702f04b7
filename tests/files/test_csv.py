import bz2
import csv
import gzip
import io
import lzma
import zipfile

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dc_dask
from dc_dask.sources.opening import open_source
from tests.files.reading import bad_lines_of, cells_of, rows_of

PLAIN = 'city,size,note\nOslo,1.5,None\nRome,NA,"a, b"\nLima,3,\n'
CELLS = {"city": ["Oslo", "Rome", "Lima"], "size": ["1.5", "NA", "3"], "note": ["None", "a, b", None]}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def redialect(**dialect):
    return written(csv.reader(io.StringIO(PLAIN)), **dialect)


def zipped(data, names=("table.csv",)):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name in names:
            writer.writestr(name, data)
    return archive.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": zipped,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
SAME_TABLE = {
    "plain": PLAIN,
    "semicolons": redialect(delimiter=";"),
    "tabs": redialect(delimiter="\t"),
    "pipes": redialect(delimiter="|"),
    "all quoted": redialect(quoting=csv.QUOTE_ALL),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "no last line end": PLAIN.rstrip(),
    "UTF-8 mark": redialect(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16": redialect(delimiter="\t").encode("utf-16"),
    "title": "Cities of the world\n\n" + PLAIN,
    "title with other separators": "Cities, by size\n" + redialect(delimiter=";"),
    "spreadsheet title": "Cities,,\n,,\n" + PLAIN,
    "comments": "# exported today, at noon\n# by the nightly job\n" + PLAIN,
    "separator line": "sep=;\n" + redialect(delimiter=";"),
    "blank lines": "\n\n" + PLAIN.replace("\nRome", "\n\n  \nRome") + "\n\n",
    "blank spreadsheet rows": PLAIN.replace("\nRome", "\n,,\nRome") + ",,\n,,\n",
    "separator after every line": PLAIN.replace("\n", ",\n"),
    "separator after every row": PLAIN.replace("\n", ",\n").replace("note,", "note"),
    "spaces in the header": PLAIN.replace("city,size,note", " city , size,note "),
    "spaces before quotes": redialect(quoting=csv.QUOTE_ALL).replace('","', '", "'),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table_read_alike(saved, form):
    assert cells_of(saved(SAME_TABLE[form])) == CELLS


@pytest.mark.parametrize("name", ["TABLE.CSV", "table.txt", "table", "table [1].csv", "täble 表.csv"])
def test_file_names(saved, name):
    assert cells_of(saved(PLAIN, name)) == CELLS


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_read_alike_and_are_refused_when_cut_short(saved, suffix):
    assert cells_of(saved(COMPRESSORS[suffix](PLAIN.encode()), f"table.csv.{suffix}")) == CELLS
    whole = COMPRESSORS[suffix](written([["n", "m"], *([n, n * n] for n in range(30_000))]).encode())
    with pytest.raises(ValueError, match=rf"(?i)cut\.csv\.{suffix}: .*(truncated|not a zip file)"):
        rows_of(saved(whole[: len(whole) * 3 // 4], f"cut.csv.{suffix}"))


def test_a_zip_of_several_files_is_not_read_in_part(saved):
    path = saved(zipped(PLAIN, ["a.csv", "b.csv"]), "tables.zip")
    with pytest.raises(ValueError, match="holds 2 files"):
        rows_of(path)
    assert cells_of(f"zip://*.csv::{path}")["city"] == CELLS["city"] * 2


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": ["1.5", "3.5"], "b": ["2.5", "4.5"]}),
        ("a, kg;b, m\n1,5;2,5\n3,5;4,5\n", {"a, kg": ["1.5", "3.5"], "b, m": ["2.5", "4.5"]}),
        ("a\tb\n1,5\t2,5\n3\t4,5\n", {"a": ["1.5", "3"], "b": ["2.5", "4.5"]}),
        ("a\n1,5\n3,25\n", {"a": ["1.5", "3.25"]}),
        ("a;b\nx, y, z;1\nq, r, s;2\n", {"a": ["x, y, z", "q, r, s"], "b": ["1", "2"]}),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", {"id": ["1", "2"], "tags": ["a;b;c", "d;e;f"]}),
        ('a,b\n1,"x\n\ny ""z"""\n', {"a": ["1"], "b": ['x\n\ny "z"']}),
        ('a,b\n1,"say \\"hi\\", twice"\n', {"a": ["1"], "b": ['say "hi", twice']}),
        ('a,b\n1,"c:\\"\n2,d:\\e\n', {"a": ["1", "2"], "b": ["c:\\", "d:\\e"]}),
        ('a,b\n1,5" disk\n2,3" disk\n', {"a": ["1", "2"], "b": ['5" disk', '3" disk']}),
        ("a,b\n#1,'x\n#2,y'\n", {"a": ["#1", "#2"], "b": ["'x", "y'"]}),
        ("#id,b\n007,x\n", {"#id": ["007"], "b": ["x"]}),
        (",a,a\n0,x,y\n", {"Unnamed: 0": ["0"], "a": ["x"], "a.1": ["y"]}),
        ("0,1\n0.5,0.1\n", {"0": ["0.5"], "1": ["0.1"]}),
        ("Sales,,\nshop,2019,2020\nx,1,2\n", {"shop": ["x"], "2019": ["1"], "2020": ["2"]}),
        ("a,b,c,d\nx,,,\ny,,,\n1,2,3,4\n", {"a": ["x", "y", "1"]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_where_cells_begin_and_end(saved, text, cells):
    assert cells_of(saved(text), list(cells)) == cells


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\nx,y\nx,y,z\nx,y,z\nx,y,z\nx,y,z\n", "line 3 has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n7,8,9\n", "line 2 has 3 cells"),
        ("a\n1,2,3\n4,5,6\n7,8,9\n", "line 2 has 3 cells"),
        ("a,b,c\n1\n2\n3\n", "line 2 has 1 cell"),
        (zipped(PLAIN), "it is not Parquet, nor CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and " " in value and "\n" not in value else "",
)
def test_a_broken_file_is_refused_by_name_and_cause(saved, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: {message}"):
        rows_of(saved(content), ["a"])


def test_skipped_titles_are_reported(saved, caplog):
    rows_of(saved(SAME_TABLE["title"]))
    assert "Cities of the world" in caplog.text


@pytest.mark.parametrize(("header", "row", "blank"), [("a,b", "1,2", ","), ("a", "1", ""), ("a", "1", '""')])
def test_a_wave_of_empty_rows_is_a_wave_of_nulls(saved, header, row, blank):
    assert (
        cells_of(saved("\n".join([header, *[row] * 40, *[blank] * 10, ""])))["a"] == ["1"] * 40 + [None] * 10
    )


def test_a_row_that_is_null_only_in_the_columns_read_is_kept(saved):
    assert cells_of(saved("a,b\n1,x\n,y\n,\n"), ["a"]) == {"a": ["1", None]}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("a;b\n1,234;2,5\n", "1.234"),
        ("a;b\n1,234;x\n", "1.234"),
        ("a;b\n1.234;2,5 €\n", "1234"),
        ("a\tb\n1.234\t1.234,5\n", "1234"),
        ("a;b\n1.234;x\n", "1.234"),
        ("a\tb\n1,234\tx\n", "1,234"),
        ("a;b\n1,234;2.5\n", "1,234"),
        ("a;b\n" + "1.234;x\n" * 30 + "3,5;x\n", "1.234"),
        ("a;b\n" + "1,234;x\n" * 30 + "3.5;x\n", "1.234"),
    ],
    ids=lambda value: value[:18],
)
def test_the_file_settles_what_a_mark_before_three_digits_means(saved, text, first):
    assert cells_of(saved(text))["a"][0] == first


def test_only_numbers_with_decimal_commas_are_respelled(saved):
    numbers = {
        "1.234,5": "1234.5",
        "-1.234.567": "-1234567",
        "1.234,50 €": "1234.50 €",
        "(€ 3,5)": "(€ 3.5)",
        "12,5%": "12.5%",
        "1 234,5": "1 234.5",
        "1,5e-3": "1.5e-3",
    }
    others = ["2.5", "0.125", "01.02.2024", "192.168.100.200", "1,2,3", "Oslo, 1,5", "v1.234", "[1,5]", "007"]
    path = saved("a;b\n" + "".join(f"{cell};0,5\n" for cell in [*numbers, *others, ""]))
    assert cells_of(path)["a"] == [*numbers.values(), *others, None]


def test_blanks_as_pandas_reads_them(saved):
    for text in ("a,b\n1, \n\n,\n", 'a\nx\n\n""\n'):
        expected = cells_of(pd.read_csv(io.StringIO(text), dtype=str))
        assert cells_of(open_source(saved(text), pandas_blanks=True)) == expected


def test_an_empty_file_is_an_empty_table(saved):
    assert dc_dask.open_table(saved("")).shape == (0, 0)


def test_a_thousand_columns(saved):
    frame = pd.DataFrame({f"c{n}": [f"{n},5", "x; y"] * 40 for n in range(1000)})
    assert cells_of(saved(frame.to_csv(index=False, sep=";"))) == frame.replace(
        ",5", ".5", regex=True
    ).to_dict("list")


@pytest.mark.usefixtures("tiny_pieces")
class TestLargeFiles:
    @settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
    @given(
        texts=st.lists(st.text('ab,;"\n\r é\\', min_size=2, max_size=12), min_size=1, max_size=7),
        separator=st.sampled_from(",;\t"),
        quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        suffix=st.sampled_from(["", ".gz"]),
    )
    def test_cutting_never_changes_a_cell(self, saved, texts, separator, quoting, suffix):
        cells = {"n": [str(n) for n in range(500)], "text": (texts * 500)[:500], "more": (texts * 501)[1:501]}
        data = written(
            [cells, *zip(*cells.values(), strict=True)], delimiter=separator, quoting=quoting
        ).encode()
        assert cells_of(saved(gzip.compress(data) if suffix else data, f"table.csv{suffix}")) == cells

    def test_one_file_makes_many_partitions(self, saved):
        table = dc_dask.open_table(saved("Title\n" + written([["a", "b"], *([n, "x"] for n in range(3000))])))
        assert isinstance(table, dd.DataFrame)
        assert table.npartitions > 8
        assert table["a"].compute().tolist() == [str(n) for n in range(3000)]

    def test_a_compressed_file_arrives_in_bounded_blocks(self, saved):
        text = written([["a", "b"], *([n, n * n] for n in range(3000))])
        table = dc_dask.open_table(saved(gzip.compress(text.encode()), "table.csv.gz"))
        lengths = [len(block) for block in table.read(["a"])]
        assert sum(lengths) == 3000
        assert max(lengths) < 400

    @pytest.mark.parametrize("suffix", ["", ".gz"])
    @pytest.mark.parametrize("fault", [b"1,2,3", b'1,"2', b"1,\xff"])
    def test_a_fault_far_down_is_found_by_line(self, saved, fault, suffix):
        data = b"a,b\n" + b"10,20\n" * 2000 + fault + b"\n" + b"10,20\n" * 2000
        markers = bad_lines_of(saved(gzip.compress(data) if suffix else data, f"table.csv{suffix}"))
        assert list(markers) == [2000]
        assert "line 2,002 " in str(markers[2000])
