"""A year of real flights on a local cluster: fit on January to March, then monitor every later day.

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
    known_good = flights["date"] < "2013-04-01"
    flights[known_good].to_parquet(folder / "reference.parquet")
    dd.from_pandas(flights[~known_good], npartitions=4).to_parquet(folder / "later")

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster),
    ):
        # With batch_by, the baseline learns how much ordinary days differ, so weather raises few alarms.
        baseline = dc_dask.Baseline.fit(folder / "reference.parquet", batch_by="date")
        monitor = dc_dask.Monitor(baseline, history=folder / "drift.db", name="flights")
        days = monitor.backfill(folder / "later", batch_by="date")

    for day in days[~days["passed"]].itertuples():
        print(day.batch_id, day.reason)
    monitor.report(folder / "drift.html")
    print(f"{(~days['passed']).sum()} alarms in {len(days)} days. The report is {folder / 'drift.html'}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp(prefix="flights-")))
