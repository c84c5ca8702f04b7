"""Times the jobs of many_workers.py on more and more worker processes. It needs a core for each.

python benchmarks/speed_workers.py [--workers 1 4 16] [--files 64]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from many_workers import make_jobs, separate_cluster, write_files
from speed_tests import samples
from timing import best_seconds, print_header, print_row

import dc_dask

FILE_ROWS, COLUMNS = 110_000, 20
EXACT_ROWS = 30_000


def main(workers=(1, 4, 16), files=64):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        jobs = make_jobs(folder, write_files(folder, files, FILE_ROWS, COLUMNS), COLUMNS)
        exact = partial(dc_dask.dcmmd, *samples(EXACT_ROWS, 10), 1, method="exact")
        jobs[f"`dcmmd` exact, {EXACT_ROWS:,} rows a side"] = exact
        seconds = {title: [] for title in jobs}
        for count in workers:
            with separate_cluster(count):
                for title, job in jobs.items():
                    seconds[title].append(best_seconds(job, patience=15))
    print_header("Job", *(f"{count} worker(s)" for count in workers))
    for title, (first, *others) in seconds.items():
        print_row(title, f"{first:.3g}", *(f"{each:.3g}, {first / each:.1f}×" for each in others))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, nargs="+", default=argparse.SUPPRESS)
    parser.add_argument("--files", type=int, default=argparse.SUPPRESS)
    main(**vars(parser.parse_args()))
