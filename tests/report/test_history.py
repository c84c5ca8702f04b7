import base64
import io
import re

import matplotlib.image
import numpy as np
import pytest
from matplotlib.colors import to_hex

from dc_dask.monitoring.records import describe_error
from dc_dask.report import timeline
from dc_dask.report.history import MOST_DRAWINGS, render_history
from dc_dask.report.svg import ALARM, FONT_SIZE
from tests.report.samples import HOSTILE, Parsed, recorded


def alarms(page):
    return re.findall(r'<details class="alarm".*?</details>', page, re.S)


def test_a_long_wide_history_explains_every_alarm_in_a_small_page():
    names, failing = [f"column {index}" for index in range(200)], set(range(0, 1000, 3))
    page = render_history([recorded(1000, names, failing)])
    for index, alarm in zip(sorted(failing, reverse=True), alarms(page), strict=True):
        assert f"batch {index} is off" in alarm
        assert alarm.count("<svg") + alarm.count('class="bars"') == 2
    assert page.count("<svg") == MOST_DRAWINGS + 3
    assert all(f">{name}</text>" in page for name in names)
    assert len(page.encode()) < 1_500_000


@pytest.mark.parametrize("index", [0, 501, 998])
def test_a_lone_alarm_among_many_batches_is_drawn_in_its_place(index):
    page = render_history([recorded(999, failing={index})])
    encoded = re.search(r"base64,([^\"]*)", page)[1].replace("&#10;", "")
    pixels = matplotlib.image.imread(io.BytesIO(base64.b64decode(encoded)))
    red = np.argwhere([[to_hex(pixel) == ALARM for pixel in row] for row in pixels])
    assert red.tolist() == [[0, index // timeline.batches_per_cell(999)]]


@pytest.mark.filterwarnings("error")
def test_users_text_stays_text():
    monitor = recorded(8, HOSTILE, failing=range(8), ids=HOSTILE) | {"name": HOSTILE[0]}
    page = Parsed(render_history([monitor]).encode().decode())
    assert not {"script", "img"} & set(page.tags)
    assert all(name in page.text for name in HOSTILE[:6])
    ids = [value for name, value in page.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    links = {value for name, value in page.attributes if name == "href" and not value.startswith("data:")}
    assert links <= {f"#{value}" for value in ids}


def test_the_labels_of_shares_keep_apart_beside_a_large_alarm():
    monitor = recorded(3, failing={2})
    monitor["checks"][2]["changed_share"] = 0.8
    checks = [check | {"tick": check["batch_id"]} for check in monitor["checks"]]
    heights = sorted(map(float, re.findall(r' y="([\d.]+)"[^>]*>[\d.]+%<', timeline.shares_svg(checks))))
    assert np.diff(heights).min() > FONT_SIZE


def test_the_command_that_accepts_an_incident_asks_for_the_history():
    monitor = recorded(2, failing={1}) | {"name": "my shop"}
    incident = {"first": "2024-01-02", "last": "2024-01-02", "batches": 1, "columns": [], "reason": "Off."}
    monitor["incidents"] = [incident | {"status": "open", "note": None, "rows": [1]}]
    assert "dc-dask accept 'my shop' 2024-01-02 --history HISTORY" in Parsed(render_history([monitor])).text


def test_dated_ids_are_put_in_order_without_their_folder():
    ids = [f"/lake/date=2024-01-0{day}" for day in (3, 1, 2)]
    assert "Latest batch, date=2024-01-03." in render_history([recorded(3, ids=ids)])
    compact = [f"orders_2024010{day}.csv" for day in (3, 1, 2)]
    assert "Latest batch, orders_20240103.csv." in render_history([recorded(3, ids=compact)])
    assert "Latest batch, b." in render_history([recorded(3, ids=["c", "a", "b"])])


@pytest.mark.filterwarnings("error")
def test_a_history_of_nothing_or_of_errors_alone_renders():
    assert "No batch has been checked" in render_history([recorded(0)])
    monitor = recorded(1)
    blank = dict.fromkeys(["overview", "changed_share", "detectable_share", "tolerance"])
    monitor["checks"][0] |= blank | describe_error(OSError("a.csv is cut short"), None)
    page = render_history([monitor])
    assert "Could not be checked. a.csv is cut short" in page
    assert "Passed" not in page
