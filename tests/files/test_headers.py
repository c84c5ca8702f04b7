"""The first row of a file without a header never becomes column names."""

import pytest

import dc_dask

NAMES = ["Ada Byron", "Grace Hopper", "Alan Turing", "Edsger Dijkstra", "Barbara Liskov"]


@pytest.mark.parametrize(
    "row",
    [
        "{n}.5,buyer{n}@shop.example,Buyer {n}",
        "{name} {word},{word}@shop.example",
        "{name} {word},2024-01-0{digit}",
        "{word};https://shop.example/{word}",
        "{word}\t10.0.0.{n}",
        "{word},{n:08x}-aaaa-4bbb-8ccc-0123456789ab",
        "{word},INV-{n:05}",
        "{word},+44 20 7946 {n:04}",
        "{word},{name}",
        "secret,constant",
        "{n},{word}",
        "{n},{age},{word}",
        "{age}.5,{n},{digit},{word}",
        "{maybe},{age},{word}",
        "{n}{word}@shop.example",
    ],
)
def test_a_row_of_values_is_refused_without_being_quoted(tmp_path, caplog, row):
    lines = [
        row.format(
            n=n,
            name=NAMES[n % 5],
            word="secret" + chr(97 + n % 26) + chr(97 + n // 26),
            age=20 + n * 7 % 50,
            digit=1 + n % 9,
            maybe=n if n > 1 else "NA",
        )
        for n in range(1, 200)
    ]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="line 1 holds values where the column names should be") as caught:
        dc_dask.open_table(tmp_path / "t.csv")
    assert "secret" not in (str(caught.value) + caplog.text).replace(str(tmp_path), "")


def test_a_sparse_first_row_is_not_logged_as_a_title(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("Ada,,,\n" + "".join(f"Bo,b{n}@shop.example,x,y\n" for n in range(9)))
    with pytest.raises(ValueError, match="holds values"):
        dc_dask.open_table(tmp_path / "t.csv")
    assert "Ada" not in caplog.text


def test_a_later_file_of_mere_words_without_the_header(tmp_path, caplog):
    (tmp_path / "1.csv").write_text("first,last\nAda,Byron\n")
    (tmp_path / "2.csv").write_text("Grace,Hopper\nAlan,Turing\n")
    with pytest.raises(ValueError, match=r"2\.csv: it shares no column name") as caught:
        dc_dask.open_table(tmp_path)
    assert "Hopper" not in str(caught.value) + caplog.text


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("0", "{n}"),
        ("0,1,2", "{n},{digit},0"),
        (",0", "{n},{digit}"),
        ("label,0,1,2", "cat,{n},{digit},1"),
        ("shop,2020", "s,20{n:02}"),
        ("shop,2010,2015", "s,20{n:02},20{n:02}"),
        ("400,402.5,405,407.5", "40{digit},40{digit},40{digit},40{digit}"),
        ("sample,450,620", "s,0.{n},0.{digit}"),
        ("land,2024-01-01,2024-01-02", "x,{n},{digit}"),
        ("email,day", "b{n}@shop.example,2024-01-0{digit}"),
        ("x1,x2", "a{n},b{n}"),
        ("c1,size", "c{n},{n}"),
        ("a,b", "a,b{n}"),
        ("error,level", "error,high"),
    ],
)
def test_names_that_only_look_like_values(tmp_path, header, row):
    lines = [header, *(row.format(n=n, digit=1 + n % 9) for n in range(50))]
    (tmp_path / "t.csv").write_text("\n".join([*lines, *lines]))
    assert dc_dask.open_table(tmp_path / "t.csv").columns == [
        name or "Unnamed: 0" for name in header.split(",")
    ]
