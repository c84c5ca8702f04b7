"""Results' dictionaries written out, so that pages are tested apart from the checks."""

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
