"""Prints the speed table, beside whichever peers are installed.

    python benchmarks/speed.py

The peers are Evidently, goodpoints, dckernel (the authors' package, and the only robust one), and
cheap-permutations, whose `tests` folder must be importable.
"""

import itertools

import speed_checks
import speed_tests


def main():
    print("| Job | Seconds | Peer's seconds, and how many times ours | Target | Notes |")
    print("| --- " * 5 + "|")
    for job, seconds, peers, targets, note in itertools.chain(speed_tests.rows(), speed_checks.rows()):
        ratios = {name: theirs / seconds for name, theirs in peers.items()}
        against = "; ".join(f"{name} {peers[name]:.3g}, {ratio:.3g}×" for name, ratio in ratios.items())
        verdicts = [
            f"{targets[name]}× {'met' if ratio >= targets[name] else 'missed'}"
            for name, ratio in ratios.items()
            if name in targets
        ]
        print(f"| {job} | {seconds:.3g} | {against} | {'; '.join(verdicts)} | {note} |", flush=True)


if __name__ == "__main__":
    main()
