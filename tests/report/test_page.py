import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dc_dask import render_chart, render_html
from dc_dask.report.text import percent, shorten
from tests.report.samples import HOSTILE, Parsed, column_chart, drift_result, pair_chart


def labels(svg):
    return [element.text for element in ElementTree.fromstring(svg).iterfind("{*}text")]


def test_a_page_gives_the_verdict_and_a_chart_for_each_change():
    page = Parsed(render_html(drift_result()))
    assert page.tags.count("svg") == 2
    for expected in ("Failed", "distance: median 872 → 1,403.", "12,345", "25%", "carrier × origin"):
        assert expected in page.text


def test_changed_columns_come_first_and_none_is_left_out():
    names = [f"column {index}." for index in range(200)]
    cells = re.findall(r"<td>(column \d+\.)</td><td class=\"word\">number", render_html(drift_result(names)))
    assert cells[0] == names[0]
    assert sorted(cells) == sorted(names)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fragment", [False, True])
def test_users_text_stays_text_and_nothing_is_loaded(fragment):
    page = Parsed(render_html(drift_result(HOSTILE), fragment=fragment).encode().decode())
    assert ("html" in page.tags) != fragment
    assert not {"script", "img", "link"} & set(page.tags)
    assert not [name for name, _ in page.attributes if name == "id" or name.startswith("on")]
    assert all(value.startswith("data:") for name, value in page.attributes if name in ("href", "src"))
    for name in HOSTILE[:6]:
        assert f"A note on {name}." in page.text
    assert r"nul\x00 and \u202ereversed \ud800" in page.text


def test_a_fragment_styles_nothing_outside_itself():
    (sheet,) = re.findall(r"<style>(.*?)</style>", render_html(drift_result(), fragment=True), re.S)
    selectors = ",".join(re.findall(r"^(.*?) \{", sheet, re.M)).split(",")
    assert all(selector.strip().startswith(".dc-dask") for selector in selectors)


def test_a_result_without_figures_renders():
    empty = dict.fromkeys(["pvalue", "changed_share", "detectable_share"]) | {"signals": [], "charts": []}
    page = Parsed(render_html(drift_result(**empty, missing_columns=["carrier"], rows=0)))
    assert "Missing columns: carrier" in page.text
    assert "None" not in page.text


def test_an_independence_chart_names_its_sides():
    result = drift_result(
        check="independence", dependent_pairs=[["carrier", "origin"]], charts=[pair_chart()]
    )
    text = Parsed(render_html(result)).text
    assert "If independent" in text
    assert "Related columns: carrier × origin" in text
    assert "Reference" not in text


def test_bars_carry_the_shares_in_order():
    written = [text for text in labels(render_chart(column_chart())) if text.endswith("%")]
    assert written == ["40%", "30%", "20%", "10%", "10%", "20%", "30%", "40%"]


def test_charts_take_null_shares_and_no_bins():
    assert "distance" in labels(render_chart(column_chart() | {"batch": [None] * 4}))
    assert "distance" in labels(render_chart(column_chart(bins=())))


@settings(max_examples=15)
@given(st.text(st.characters(), min_size=1) | st.sampled_from(["$x^2$", r"\$", "$$"]))
def test_any_label_is_drawn_as_written(label):
    assert shorten(label, 26) in labels(render_chart(column_chart(bins=[label, "other"])))


def test_charts_are_the_same_from_threads_and_under_the_callers_style():
    charts = [column_chart(), pair_chart()] * 3
    expected = [render_chart(chart) for chart in charts[:2]] * 3
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(render_chart, charts)) == expected
        assert matplotlib.rcParams["text.usetex"]


def test_a_page_without_charts_loads_no_plotting_library():
    code = "import sys, dc_dask; dc_dask.render_html; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (1e-6, "<0.01%"), (0.0012, "0.12%"), (0.1234, "12.3%"), (1, "100%")]
)
def test_a_small_share_is_never_written_as_zero(share, text):
    assert percent(share) == text
