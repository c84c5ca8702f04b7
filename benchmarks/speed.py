"""Prints the speed table, beside whichever peers are installed.

    python benchmarks/speed.py

The peers are Evidently, goodpoints, dckernel (the authors' package, and the only robust one), and
cheap-permutations, whose `tests` folder must be importable.
"""

import itertools

import speed_checks
import speed_tests
from timing import print_header, print_row


def main():
    print_header("Job", "Seconds", "Peer's seconds, and how many times ours", "Notes")
    for job, seconds, peers, note in itertools.chain(speed_tests.rows(), speed_checks.rows()):
        against = (f"{name} {theirs:.3g}, {theirs / seconds:.3g}×" for name, theirs in peers.items())
        print_row(job, f"{seconds:.3g}", "; ".join(against), note)


if __name__ == "__main__":
    main()
