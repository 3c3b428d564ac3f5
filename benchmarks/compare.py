"""Measure this checkout beside an earlier commit, in one run, to see whether any row has become slower.

    python benchmarks/compare.py d890a3d                 run.py's races and its growth
    python benchmarks/compare.py main turn10 step        some rows

It exits with 1 if a figure is more than 10% worse. The method is in docs/performance.md.
"""

import argparse
import statistics
import sys

from overhead import footprint
from overhead.environments import python_at, python_for
from overhead.rows import GROWTH, RACES, SOAK_RUNS
from overhead.sampling import Worker, allow_many_sockets, interleave, mock_server

ALLOWANCE = 1.10
ROWS = (*(name for name, race in RACES.items() if race.way == "plain"), *GROWTH, "soak", "footprint")


def figures_of(row, pythons, port, rounds):
    """Yields each figure's label, with its value before and now."""

    def sample(job, size, fresh, rounds=rounds):
        workers = {name: Worker(python, "toolbind", job, size, port) for name, python in pythons.items()}
        return interleave(workers, rounds, fresh)

    def pair(found, key):
        return found["before"][key], found["now"][key]

    if row in RACES:
        race = RACES[row]
        found = sample(race.job, race.size, race.fresh)
        yield f"{row}, CPU s", *pair(found, "cpu")
        if race.memory_target:
            yield f"{row}, peak MB", *pair(found, "peak_mb")
    elif row in GROWTH:
        growth = GROWTH[row]
        for size in (growth.size, 10 * growth.size):
            growth_rounds = rounds if size == growth.size else min(rounds, 3)  # The large size takes seconds
            yield f"{row} at {size:,}, CPU s", *pair(sample(growth.job, size, growth.fresh, growth_rounds), "cpu")
    elif row == "soak":
        yield "soak, MB", *pair(sample("agent.soak", SOAK_RUNS, fresh=False, rounds=1), "late_mb")
    else:
        taken = [{name: footprint.start_times(python) for name, python in pythons.items()} for _ in range(3)]
        for key in ("import", "help"):
            yield f"{key}, CPU s", *(statistics.median(each[name][key] for each in taken) for name in pythons)
        yield "install, MB", *(footprint.install(python)["mb"] for python in pythons.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=15, help="samples of each side, at most 3 of a row's large size")
    options = parser.parse_args()
    unknown = set(options.rows) - set(ROWS)
    if unknown:
        parser.error(f"no such row: {', '.join(sorted(unknown))}")

    allow_many_sockets()
    pythons = {"before": python_at(options.commit), "now": python_for("toolbind")}
    worse = []
    with mock_server() as port:
        for row in options.rows or ROWS:
            for label, before, now in figures_of(row, pythons, port, options.rounds):
                print(f"{label:40} {before:10.4g} {now:10.4g} {now / before - 1:+7.1%}", flush=True)
                if now > before * ALLOWANCE:
                    worse.append(label)
    if worse:
        sys.exit(f"More than {ALLOWANCE - 1:.0%} worse: {'; '.join(worse)}.")


if __name__ == "__main__":
    main()
