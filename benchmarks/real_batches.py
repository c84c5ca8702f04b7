"""Alarm rates on real batches in the order they arrived, untouched and with pipeline faults.

    python benchmarks/real_batches.py [hour.csv]

`hour.csv` is the hourly table of the UCI Bike Sharing data (Fanaee-T and Gama, 2013).
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import dc_dask

sys.path.insert(0, str(Path(__file__).parents[1]))
from examples.flights import NUMBERS, load_flights


def spoiled(batch, share, **values):
    hit = np.random.default_rng(1).random(len(batch)) < share
    return batch.assign(**{name: batch[name].mask(hit, value) for name, value in values.items()})


def misjoined(batch, column):
    return batch.assign(**{column: np.random.default_rng(2).permutation(batch[column].to_numpy())})


FLIGHT_FAULTS = {
    "distance in km": lambda day: day.assign(distance=day.distance * 1.609),
    "delay in seconds": lambda day: day.assign(dep_delay=day.dep_delay * 60),
    "clock five hours off": lambda day: day.assign(sched_arr_time=(day.sched_arr_time + 500) % 2400),
    "carrier renamed": lambda day: day.replace({"carrier": {"DL": "Delta"}}),
    "airport missing": lambda day: day[day.origin != "JFK"],
    "destination misjoined": lambda day: misjoined(day, "dest"),
    "10% null distances": lambda day: spoiled(day, 0.1, distance=np.nan),
    "10% placeholders": lambda day: spoiled(day, 0.1, **dict.fromkeys(NUMBERS, -9999)),
}
BIKE_FAULTS = {
    "temperature in °C": lambda week: week.assign(temp=week.temp * 41),
    "humidity in percent": lambda week: week.assign(hum=week.hum * 100),
    "30% null wind speeds": lambda week: spoiled(week, 0.3, windspeed=np.nan),
    "night hours missing": lambda week: week[week.hr >= 12],
}


def backtest(name, table, past, column, period, faults, **options):
    baseline = dc_dask.Baseline.fit(table[past], **({"batch_by": column, "period": period} | options))
    later = table[~past]
    batches = [batch for _, batch in later.groupby(later[column].dt.to_period(period)) if len(batch) >= 48]
    results = [dc_dask.check_drift(batch, baseline) for batch in batches]
    alarms = sum(not result.passed for result in results)
    columns = Counter(
        name for result in results for name in result.drifted_columns[:1] or result.drifted_pairs[:1]
    )
    caught = {
        fault: np.mean([not dc_dask.check_drift(edit(batch), baseline).passed for batch in batches[::5]])
        for fault, edit in faults.items()
    }
    missed = {fault: f"{rate:.0%}" for fault, rate in caught.items() if rate < 0.95}
    print(f"{name}: {alarms} of {len(batches)} alarm ({alarms / len(batches):.1%}) {columns.most_common(3)}")
    print(
        f"    {len(faults) - len(missed)} of {len(faults)} faults caught in 95% of batches; others: {missed}"
    )
    print(f"    unusual past batches: {baseline.unusual_batches}")


def main():
    flights = load_flights()
    month = flights.date.dt.month
    for name, past in {
        "January to March": month <= 3,
        "January to June": month <= 6,
        "January to September": month <= 9,
        "January alone": month == 1,
        "first 12 days": flights.date < "2013-01-13",
    }.items():
        backtest(f"flights, {name}", flights, past, "date", "D", FLIGHT_FAULTS)
    for name, first, last in (("April to June", 4, 6), ("June to August", 6, 8)):
        rest = flights[month >= first]
        backtest(f"flights, {name}", rest, rest.date.dt.month <= last, "date", "D", FLIGHT_FAULTS)
    backtest("flights, weeks of January to June", flights, month <= 6, "date", "W", FLIGHT_FAULTS)
    backtest(
        "flights, January to March, no history",
        flights,
        month <= 3,
        "date",
        "D",
        FLIGHT_FAULTS,
        batch_by=None,
    )
    for path in sys.argv[1:]:
        bikes = pd.read_csv(path, parse_dates=["dteday"])
        backtest("bikes, weeks of 2011", bikes, bikes.yr == 0, "dteday", "W", BIKE_FAULTS)


if __name__ == "__main__":
    main()
