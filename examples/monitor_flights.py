"""A year of real flights: learn January to March on a local cluster, then check every later day.

Three pipeline faults are planted. Needs the `examples` extra.

python monitor_flights.py [FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
from distributed import Client, LocalCluster
from flights import load_flights

import dc_dask


def plant_faults(flights):
    flights = flights.astype({"distance": float})
    day = flights["date"]
    misjoined = day == "2013-06-12"
    flights.loc[misjoined, "carrier"] = np.random.default_rng(0).permutation(
        flights.loc[misjoined, "carrier"]
    )
    flights.loc[day.between("2013-08-19", "2013-08-21") & (flights["carrier"] == "UA"), "carrier"] = "United"
    flights.loc[day.between("2013-11-04", "2013-11-08"), "distance"] *= 1.609
    return flights


def main(folder):
    flights = plant_faults(load_flights())
    folder.mkdir(parents=True, exist_ok=True)
    is_past = flights["date"] < "2013-04-01"
    dd.from_pandas(flights[is_past], npartitions=4).to_parquet(folder / "past")
    monitor = dc_dask.Monitor(history=folder / "drift.db", name="flights")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
    ):
        monitor.learn(folder / "past", batch_by="date")

    for day, batch in flights[~is_past].groupby("date"):
        result = monitor.check(batch, batch_id=day)
        if not result.passed:
            print(f"{day:%F}", result.reason)
            if (
                result.findings[0].kind == "volume"
            ):  # as the person on call would, after a look at the calendar
                monitor.accept(day, note="A holiday, or a new timetable")
    monitor.report(folder / "drift.html")
    print(f"{len(monitor.incidents())} incidents. The report is {folder / 'drift.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="flights-")))
