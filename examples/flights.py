"""The flights that left New York in 2013 (US Bureau of Transportation Statistics, CC0)."""

from importlib.metadata import distribution

import pandas as pd

NUMBERS = ["dep_time", "sched_dep_time", "dep_delay", "arr_time", "sched_arr_time", "arr_delay", "air_time",
           "distance", "hour", "minute"]  # fmt: skip
LABELS = ["carrier", "origin", "dest"]


def load_flights():
    """336,776 flights in date order: ten numbers, three labels and `date`."""
    # Importing nycflights13 needs pkg_resources, so its file is read directly.
    flights = pd.read_csv(distribution("nycflights13").locate_file("nycflights13/data/flights.csv.zip"))
    dated = flights[NUMBERS + LABELS].assign(date=pd.to_datetime(flights[["year", "month", "day"]]))
    return dated.sort_values("date", kind="stable", ignore_index=True)
