"""Records, maps, lists and JSON text are watched field by field, alike in any storage."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dc_dask import Baseline, Monitor, check_drift, check_independence
from dc_dask.cells.nested import Nest
from dc_dask.measures.fields import MAX_DEPTH, fields_of

ROWS = 2000


def baskets(seed, change=lambda basket: None, rows=ROWS):
    rng, made = np.random.default_rng(seed), []
    for _ in range(rows):
        items = [
            {"sku": f"sku {rng.integers(12)}", "price": round(rng.lognormal(2, 0.5), 2)}
            for _ in range(rng.integers(0, 5))
        ]
        basket = {
            "currency": ["EUR", "USD"][rng.integers(2)],
            "total": round(sum(item["price"] for item in items), 2),
            "items": items,
            "card": {"brand": ["visa", "amex"][int(rng.random() < 0.2)]} if rng.random() < 0.7 else None,
        }
        change(basket)
        made.append(basket if rng.random() < 0.95 else None)
    return made


def backwards(cell):
    """Keys and items in reverse order, and no null fields."""
    if isinstance(cell, dict):
        return {key: backwards(cell[key]) for key in reversed(cell) if cell[key] is not None}
    return list(map(backwards, reversed(cell))) if isinstance(cell, list) else cell


def as_objects(cells, folder=None):
    return pd.DataFrame({"basket": pd.Series(cells, dtype=object)})


def as_parquet(cells, folder):
    pq.write_table(pa.table({"basket": cells}), folder / "baskets.parquet")
    return folder / "baskets.parquet"


def as_json_lines(cells, folder):
    (folder / "baskets.jsonl").write_text(
        "".join(json.dumps({"basket": backwards(cell)}) + "\n" for cell in cells)
    )
    return folder / "baskets.jsonl"


def as_csv(cells, folder):
    texts = [cell and json.dumps(backwards(cell)) for cell in cells]
    pd.DataFrame({"basket": texts, "row": 1}).to_csv(folder / "baskets.csv", index=False)
    return folder / "baskets.csv"


STORAGES = {
    "objects": as_objects,
    "arrow": lambda cells, folder: pa.table({"basket": cells}),
    "parquet": as_parquet,
    "pandas from parquet": lambda cells, folder: pd.read_parquet(as_parquet(cells, folder)),
    "printed by dask": lambda cells, folder: dd.from_pandas(as_objects(cells), 3),
    "json lines": as_json_lines,
    "json in csv": as_csv,
}


@pytest.fixture(scope="module")
def nested():
    return Baseline.fit(as_objects(baskets(0)))


@pytest.mark.parametrize("storage", STORAGES)
def test_any_storage_gives_the_same_fields_and_statistics(nested, storage, tmp_path):
    expected = check_drift(as_objects(baskets(1)), nested)
    found = check_drift(STORAGES[storage](baskets(1), tmp_path), nested)
    assert expected.passed
    pd.testing.assert_frame_equal(found.signals, expected.signals)
    fitted = Baseline.fit(STORAGES[storage](baskets(0), tmp_path), columns="basket")
    assert fitted.describe().equals(nested.describe())


def each_item(**values):
    return lambda basket: [
        item.update({key: edit(item[key]) for key, edit in values.items()}) for item in basket["items"]
    ]


FAULTS = {
    "a value": (lambda basket: basket.update(currency="XXX"), ["basket.currency"]),
    "a deeper value": (
        lambda basket: basket["card"] and basket["card"].update(brand="?!"),
        ["basket.card.brand"],
    ),
    "a lost key": (lambda basket: basket.pop("total"), ["basket.total"]),
    "a lost record": (lambda basket: basket.pop("card"), ["basket.card"]),
    "a new key": (lambda basket: basket.update(debug=True), ["basket"]),
    "items in cents": (each_item(price=lambda price: price * 100), ["basket.items[min].price"]),
    "a last item": (
        lambda basket: basket["items"][2:] and basket["items"][-1].update(price=-1),
        ["basket.items[min].price"],
    ),
    "doubled items": (lambda basket: basket.update(items=basket["items"] * 2), ["basket.items.length"]),
}


@pytest.mark.parametrize("storage", ["objects", "arrow", "json in csv"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_finding_names_the_path(nested, fault, storage, tmp_path):
    change, names = FAULTS[fault]
    result = check_drift(STORAGES[storage](baskets(1, change), tmp_path), nested)
    assert result.drifted_columns == names, result.reason


def test_a_column_that_is_null_or_missing_is_one_finding(nested):
    assert check_drift(as_objects([None] * ROWS), nested).drifted_columns == ["basket"]
    assert check_drift(pd.DataFrame({"other": range(ROWS)}), nested).missing_columns == ["basket"]


junk = st.recursive(
    st.one_of(
        st.none(), st.booleans(), st.floats(), st.integers(), st.text(max_size=5), st.binary(max_size=3)
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.dictionaries(st.sampled_from(["items", "price", "sku", "card", "total", 7]), inner, max_size=3),
    ),
)


@given(junk)
def test_one_bad_cell_moves_one_row_of_each_field(nested, cell):
    cells = baskets(1, rows=40)
    scan = nested.scan(["basket"], fingerprint=True)
    clean, spoiled = (scan.summarize(as_objects([first, *cells[1:]])) for first in (cells[0], cell))
    for key in nested.contents.layout.channels:
        assert np.abs(clean.levels(key) - spoiled.levels(key)).sum() <= 2


def test_the_ends_of_a_list_match_min_and_max():
    cells = pd.Series([[3.0, None, 1.5], [], None, [10.0, 9.0], [2.0]] * 3, dtype=object)
    for column in (cells, cells.astype(pd.ArrowDtype(pa.list_(pa.float64())))):
        read = {name: Nest(column).read(field)[:5].astype("Float64").fillna(-1).tolist()
                for name, field in fields_of("x", column).items() if name != "x"}  # fmt: skip
        assert read == {
            "x.length": [3, 0, -1, 2, 1],
            "x[min]": [1.5, -1, -1, 9, 2],
            "x[max]": [-1, -1, -1, 10, 2],
        }


@pytest.mark.parametrize("as_map", [True, False])
def test_keys_that_are_data_make_no_fields(as_map):
    def stock(seed, most):
        rng = np.random.default_rng(seed)
        cells = [
            {f"sku {key}": int(rng.integers(1, most)) for key in rng.choice(900, 3, replace=False)}
            for _ in range(ROWS)
        ]
        return (
            pa.table({"stock": pa.array(cells, pa.map_(pa.string(), pa.int64()))})
            if as_map
            else pd.DataFrame({"stock": cells})
        )

    baseline = Baseline.fit(stock(0, 9))
    assert len(baseline.describe()) == 6
    assert check_drift(stock(1, 9), baseline).passed
    assert check_drift(stock(1, 900), baseline).drifted_columns == ["stock.values[min]"]


def test_what_lies_below_the_deepest_level_is_one_label():
    def deep(value):
        cell = value
        for _ in range(MAX_DEPTH + 3):
            cell = {"a": cell}
        return as_objects([cell] * 200)

    assert check_drift(deep(2), deep(1)).drifted_columns == ["basket" + ".a" * MAX_DEPTH]


def test_too_many_fields_are_refused():
    with pytest.raises(ValueError, match=r"5,00\d columns and fields"):
        Baseline.fit(as_objects([dict.fromkeys(map(str, range(5005)), 1)] * 40))


def test_choices_take_paths(nested):
    table, changed = as_objects(baskets(0)), as_objects(baskets(1, FAULTS["a value"][0]))
    assert check_drift(changed, Baseline.fit(table, ignore="basket.currency")).passed
    assert "XXX" not in str(check_drift(changed, Baseline.fit(table, private="basket.currency")).to_dict())
    assert Baseline.fit(table, types={"basket": "category"}).describe().kind.tolist() == ["category"]
    kinds = Baseline.fit(table, types={"basket.items.price": "category"}).describe().set_index("column").kind
    assert kinds["basket.items[max].price"] == "category"
    partly = as_objects(baskets(1, FAULTS["a value"][0])[:200] + baskets(1)[200:])
    assert [
        check_drift(partly, nested, tolerance={name: 0.2}).passed
        for name in ("basket", "basket.currency", "basket.total")
    ] == [True, True, False]
    with pytest.raises(ValueError, match=r"no field 'basket\.curency'"):
        Baseline.fit(table, private="basket.curency")


def test_a_dependence_on_a_field_is_named():
    table = as_objects(baskets(0)).assign(
        euro=lambda table: [bool(cell) and cell["currency"] == "EUR" for cell in table.basket]
    )
    assert check_independence(table, x="basket", y="euro").dependent_pairs[0] == ("basket.currency", "euro")


def test_a_monitor_watches_a_new_field_once_it_is_accepted(tmp_path):
    def day(number, tip=None):
        return as_objects(
            baskets(number, lambda basket: basket.update(tip=tip and basket["total"] * tip), 300)
        )

    monitor = Monitor(history=tmp_path / "drift.db")
    assert monitor.learn({number: day(number) for number in range(20)}) == []
    assert "with the key tip" in monitor.check(day(20, 0.1), 20).reason
    monitor.accept(20, lasting=True)
    results = [monitor.check(day(number, 0.1), number) for number in range(21, 25)]
    assert [(each.passed, each.extra_columns) for each in results] == [(True, ["basket.tip"])] + [
        (True, [])
    ] * 3
    assert monitor.check(day(25, 10), 25).drifted_columns == ["basket.tip"]
