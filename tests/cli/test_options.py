import pytest

from dc_dask.cli.options import parse_names, parse_tolerance, parse_types


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (None, 0.01),
        (["0"], 0),
        (["0.07%"], 0.0007),
        (["*=2 %"], 0.02),
        (["delay=30%"], {"delay": 0.3, "*": 0.01}),
        (["2%,delay=0.3, a=5%"], {"delay": 0.3, "a": 0.05, "*": 0.02}),
        (["size, in m=30%", "0.02"], {"size, in m": 0.3, "*": 0.02}),
    ],
)
def test_tolerances(values, expected):
    assert parse_tolerance(values) == expected


@pytest.mark.parametrize(
    "text", ["1", "100%", "-1%", "nan", "", "%", "0,5%", "a=0,5%", "a=", "a", "a=1%,a=2%"]
)
def test_a_tolerance_that_is_no_share_is_refused(text):
    with pytest.raises(ValueError, match="--tolerance"):
        parse_tolerance([text])


def test_names_and_types():
    assert parse_names(['a, "b, c"', "d e"]) == ["a", "b, c", "d e"]
    assert parse_types(["zip=Category,row=id", "a, b=time"]) == {
        "zip": "category",
        "row": "id",
        "a, b": "time",
    }
