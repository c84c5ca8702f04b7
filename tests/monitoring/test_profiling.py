"""Where a past batch is profiled makes no difference."""

import numpy as np
import pandas as pd
import pytest

from dc_dask import Baseline
from dc_dask.baseline.learning import profiled, profiles_of
from dc_dask.scanning.executor import scan_each
from dc_dask.scanning.scans import Scan
from dc_dask.sources.opening import open_source
from dc_dask.sources.source import Stream
from dc_dask.summaries.encoding import encode


def sales(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"day": seed, "price": rng.normal(size=rows), "town": rng.zipf(1.5, rows) % 90})


def test_batches_that_are_profiled_alone_have_the_profiles_of_those_in_a_row():
    batches = [sales(rows, seed) for seed, rows in enumerate([2000, 300, 1999, 0, 2001, 300])]
    baseline = Baseline.fit(pd.concat(batches), batch_by="day", types={"town": "category"})
    layout, summarize = baseline.contents.layout, baseline.scan(baseline.columns, fingerprint=True).summarize
    summaries = list(map(summarize, batches))
    cut = [profiled(layout, summary) for summary in summaries]
    assert [len(summary.states) for summary in cut[::4]] == [1, 1]
    assert [each.fingerprint for each in cut] == [each.fingerprint for each in summaries]
    assert encode(profiles_of(cut, layout)) == encode(profiles_of(summaries, layout))


@pytest.mark.parametrize("wanted", [["frame"], ["frame", "stream"], ["frame", "stream", "broken"]])
def test_every_summary_is_finished_once(wanted):
    frame, scan = sales(5, 0), Scan(["price"], lambda block: int(block["price"].size), int.__add__)
    sources = {
        "frame": open_source(frame),
        "stream": Stream(["price"], lambda _: [frame] * 2),
        "broken": Stream(["price"], lambda _: [float("unreadable")]),
    }
    found = scan_each({name: (sources[name], scan) for name in wanted}, lambda rows: rows + 100)
    assert isinstance(found.pop("broken", ValueError()), ValueError)
    assert list(found.values()) == [105, 110][: len(wanted)]
