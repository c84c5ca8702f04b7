"""Results' dictionaries written out, so that pages are tested apart from the checks."""

from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import numpy as np

from dc_dask.monitoring.records import describe_result

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    r"$\frac{ costs $5",
    "</style></svg>&amp;",
    "{{ 7 * 7 }}",
    "価格 🚀",
    "nul\x00 and \u202ereversed \ud800",
    "_" + "very long name " * 30,
]


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def column_chart(name="distance", bins=("under 500", "500 to 1,000", "over 1,000", "null")):
    rising = [2 * (index + 1) / len(bins) / (len(bins) + 1) for index in range(len(bins))]
    return {
        "type": "column",
        "columns": [name],
        "bins": list(bins),
        "reference": rising[::-1],
        "batch": rising,
    }


def pair_chart(names=("carrier", "origin"), bins=(("AA", "B6", "UA"), ("EWR", "JFK"))):
    cells = [(row, range(len(bins[1]))) for row in range(len(bins[0]))]
    return {
        "type": "pair",
        "columns": list(names),
        "bins": bins,
        "reference": [[0.3 if row == column else 0.01 for column in columns] for row, columns in cells],
        "batch": [[0.1 for _ in columns] for _, columns in cells],
    }


def drift_result(names=("distance", "carrier", "origin"), **changes):
    signal = {"type": "count", "statistic": 0.3, "threshold": 0.1, "changed_share": 0.25, "pvalue": 1e-9}
    column = {"kind": "number", "watched": "values", "why": "", "tolerance": 0.01, "allowance": 0.02}
    return {
        "check": "drift",
        "passed": False,
        "reason": f"{names[0]}: median 872 → 1,403.",
        "pvalue": 1e-9,
        "changed_share": 0.25,
        "detectable_share": 0.03,
        "rows": 12345,
        "reference_rows": 50000,
        "alpha": 0.05,
        "tolerance": 0.01,
        "robustness": None,
        "drifted_columns": [names[0]],
        "drifted_pairs": [list(names[1:3])],
        "missing_columns": [],
        "extra_columns": [names[-1]],
        "findings": [
            {"kind": "values", "columns": [name], "sentence": f"{name} changed"} for name in names[:2]
        ],
        "notes": [f"A note on {name}." for name in names[:8]],
        "columns": [
            column
            | {"column": name, "drifted": name == names[0], "changed_share": 0.25 * (name == names[0])}
            | {"change": "", "reference_null_share": 0.0, "null_share": None}
            for name in reversed(names)
        ],
        "signals": [signal | {"signal": names[0], "columns": [names[0]], "fired": True}],
        "charts": [column_chart(names[0], names[:8]), pair_chart(names[1:3], (names[:8], names[:8]))],
    } | changes


def recorded(batches, names=("distance", "carrier", "origin"), failing=(), ids=None):
    """A monitor's history as `render_history` takes it. Each failing batch blames one column."""
    random = np.random.default_rng(0)
    now = datetime(2024, 1, 1, tzinfo=UTC)
    checks = []
    for index in range(batches):
        blamed = names[index // 7 % len(names)] if index in failing else None
        shares = dict(zip(names, np.maximum(0, random.normal(-0.01, 0.01, len(names))).tolist(), strict=True))
        result = drift_result(names, passed=not blamed, drifted_pairs=[], charts=[])
        if blamed:
            shares[blamed] = 0.25
            result |= {"charts": [column_chart(blamed), pair_chart()]}
        result |= {
            "reason": f"{blamed}: batch {index} is off." if blamed else "No drift.",
            "changed_share": max(shares.values()),
            "drifted_columns": [blamed] if blamed else [],
            "signals": [{"changed_share": max(shares.values()), "tolerance": 0.01, "allowance": 0.04}],
            "columns": [
                {"column": name, "changed_share": shares[name], "watched": "values"} for name in names
            ],
        }
        stored = {"id": index, "period": 1, "version": 1, "checked_at": now, "settings": {"alpha": 0.05}}
        stored |= {"superseded": False, "accepted_at": None}
        batch_id = ids[index] if ids else f"{now + timedelta(index):%Y-%m-%d}"
        checks.append(describe_result(result, index + 1) | stored | {"batch_id": batch_id})
    period = {"period": 1, "baseline": "0f" * 32, "started_at": now, "reference_rows": 50000, "notes": []}
    return {"name": "flights", "checks": checks, "incidents": [], "periods": [period]}
