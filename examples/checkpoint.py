"""Learn from real flights, then validate later days in a Great Expectations checkpoint that keeps a history.

Needs the `examples` extra.
"""

import os
import tempfile
from pathlib import Path

os.environ.setdefault("GX_ANALYTICS_ENABLED", "false")

import great_expectations as gx
import numpy as np
from flights import NUMBERS, load_flights

import dc_dask
import dc_expectations as dce


def make_checkpoint(folder, baseline_path, history):
    context = gx.get_context(mode="file", project_root_dir=folder)
    context.variables.progress_bars = {"globally": False}
    days = context.data_sources.add_pandas("etl").add_dataframe_asset("flights")
    suite = gx.ExpectationSuite(
        "daily flights",
        expectations=[
            gx.expectations.ExpectTableRowCountToBeBetween(min_value=600, max_value=1100),
            dce.ExpectTableToMatchBaseline(baseline=str(baseline_path)),
            dce.ExpectTableToMatchHistory(history=history, name="flights", batch_id={"$PARAMETER": "day"}),
            dce.ExpectColumnsToBeDependent(x_columns=["distance"], y_columns=["air_time"]),
        ],
    )
    validation = gx.ValidationDefinition(
        name="one day", data=days.add_batch_definition_whole_dataframe("day"), suite=context.suites.add(suite)
    )
    validations = [context.validation_definitions.add(validation)]
    return context.checkpoints.add(gx.Checkpoint(name="nightly", validation_definitions=validations))


def later_batches(flights):
    """Each batch with its title, and whether it should pass."""
    day = flights[flights.date == "2013-06-12"].reset_index(drop=True)
    storm = flights[flights.date == "2013-05-23"]
    garbage = day.copy()
    garbage.loc[:4, NUMBERS] = 999_999
    shuffled = np.random.default_rng(0).permutation(day.distance)
    return [
        ("An ordinary day", day, True),
        (f"A stormy day, with {storm.dep_time.isna().mean():.0%} of flights cancelled", storm, True),
        ("Five rows of garbage", garbage, True),
        ("Miles became kilometres", day.assign(distance=day.distance * 1.609), False),
        ("Distances joined to the wrong rows", day.assign(distance=shuffled), False),
        ("The day was loaded twice", day.loc[day.index.repeat(2)], False),
    ]


def main():
    flights = load_flights()
    baseline = dc_dask.Baseline.fit(flights[flights.date < "2013-04-01"], batch_by="date")
    print(f"Fitted {baseline} on January to March.")
    with tempfile.TemporaryDirectory() as folder:
        baseline.save(Path(folder, "flights.baseline"))
        monitor = dc_dask.Monitor(history=Path(folder, "drift.db"), name="flights")
        monitor.learn(flights[flights.date.between("2013-03-01", "2013-05-22")], batch_by="date")
        checkpoint = make_checkpoint(folder, Path(folder, "flights.baseline"), Path(folder, "drift.db"))
        for title, batch, should_pass in later_batches(flights):
            run = checkpoint.run({"dataframe": batch}, expectation_parameters={"day": batch.date.iloc[0]})
            print(f"\n{'PASSED' if run.success else 'FAILED'}  {title}")
            (validation,) = run.run_results.values()
            for outcome in validation.results:
                if not outcome.success:
                    found = outcome.result.get("details", {}).get("reason") or outcome.result
                    print(f"  {outcome.expectation_config.type}: {found}")
            if run.success != should_pass:
                raise SystemExit("That was not the expected verdict.")
        print("\nThe history kept every verdict; a batch that came again superseded the one before.")
        print(
            monitor.history(superseded=True).query("status in ['passed', 'failed']")[["batch_id", "status"]]
        )


if __name__ == "__main__":
    main()
