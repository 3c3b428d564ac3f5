"""Measure toolbind beside its peers and bare loops, on a loopback mock.

It needs Linux, Python 3.11, pip and openssl.

    python benchmarks/run.py                                      everything
    python benchmarks/run.py turn10 step --with agno,langgraph    two rows, against one peer each
    python benchmarks/run.py turn200 --profile                    where toolbind spends that row's time

Environments are kept in .tools/benchmark-envs, or in $TOOLBIND_BENCH_ENVS. The method is in docs/performance.md.
"""

import argparse
import json
import pstats
import sys
import time
from pathlib import Path

from overhead import footprint, publish, report
from overhead.environments import HOME, python_for
from overhead.rows import COMPARISONS, CONTESTANTS, GROUPS, GROWTH, RACES, ROWS, SOAK_RUNS
from overhead.sampling import Worker, WorkerError, allow_many_sockets, interleave, ways_to_the_mock

UNPROFILED = {"cold", "cold_tls", "records", "records_peer", "disk_drop", "disk_subgraph", "soak", "footprint"}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; or the groups {', '.join(GROUPS)}")
    add("--with", dest="others", metavar="A,B", help=f"beside toolbind, only these of {', '.join(CONTESTANTS[1:])}")
    add("--rounds", type=int, help="samples for each contestant, in place of each row's own number")
    add("--profile", action="store_true", help="print toolbind's hot spots in each row, in place of the tables")
    add("--save", type=Path, metavar="FILE", help="also write the results as JSON")
    add("--load", type=Path, metavar="FILE", help="report saved results, measuring only the rows that are named")
    add("--write-docs", action="store_true", help="rewrite the figures and the chart in docs/performance.md")
    options = parser.parse_args()
    if options.write_docs and ((options.rows and not options.load) or options.others is not None or options.profile):
        parser.error("--write-docs needs a full run")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.rows = [row for name in options.rows or ([] if options.load else ROWS) for row in GROUPS.get(name, [name])]
    others = CONTESTANTS if options.others is None else filter(None, options.others.split(","))
    options.contestants = {"toolbind", *others}
    if unknown := (set(options.rows) - set(ROWS)) | (options.contestants - set(CONTESTANTS)):
        parser.error(f"no such row or contestant: {', '.join(sorted(unknown))} (--help lists them)")
    if options.profile and (others := UNPROFILED.intersection(options.rows)):
        parser.error(f"--profile does not cover {', '.join(sorted(others))}; for start-up, use python -X importtime")
    return options


def measure(row, options, ways):
    def worker(contestant, job, size, way="plain"):
        return Worker(python_for(contestant), contestant, job, size, ways[way].port, variables=ways[way].variables)

    if race := RACES.get(row):
        names = [name for name in race.contestants if name in options.contestants]
        workers = {name: worker(name, race.job, race.size, race.way) for name in names}
        return interleave(workers, options.rounds or race.rounds, race.fresh, race.heavy)
    if pair := COMPARISONS.get(row):
        workers = {"ours": worker(pair.contestant, pair.job, pair.size), "base": worker(*pair.base)}
        if pair.beside and pair.beside.removesuffix("_callbacks") in options.contestants:
            workers["beside"] = worker(pair.beside, pair.job, pair.size)
        return interleave(workers, options.rounds or pair.rounds)
    if check := GROWTH.get(row):
        sizes = {"small": check.size, "large": 10 * check.size}
        workers = {name: worker("toolbind", check.job, size) for name, size in sizes.items()}
        if check.floor:
            workers |= {f"floor_{name}": worker(check.floor, check.job, size) for name, size in sizes.items()}
        return interleave(workers, options.rounds or check.rounds, check.fresh)
    if row == "soak":
        return interleave({"toolbind": worker("toolbind", "agent.soak", SOAK_RUNS)}, rounds=1)
    return footprint.start_times(python_for("toolbind"))


def measure_all(options, earlier_rows):
    """A row in which anyone fails is left out and named in `failed`: no figure stands beside a wrong answer."""
    results = {"machine": footprint.machine(), "rounds": options.rounds, "rows": earlier_rows, "failed": []}
    with ways_to_the_mock() as ways:
        for row in options.rows:
            started = time.monotonic()
            results["rows"].pop(row, None)
            try:
                results["rows"][row] = measure(row, options, ways)
            except WorkerError as error:
                results["failed"].append(row)
                print(error, file=sys.stderr)
            print(f"{row}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    used = {"toolbind", *(name for found in results["rows"].values() for name in found if name in CONTESTANTS)}
    return results | {"installs": {name: footprint.install(python_for(name)) for name in sorted(used)}}


def profile(row, rounds):
    job = RACES.get(row) or COMPARISONS.get(row) or GROWTH[row]
    size, file = job.size * (10 if row in GROWTH else 1), str(HOME / f"{row}.prof")
    contestant = getattr(job, "contestant", "toolbind")
    with ways_to_the_mock() as ways:
        port, variables = ways[getattr(job, "way", "plain")]
        worker = Worker(python_for(contestant), contestant, job.job, size, port, file, variables)
        interleave({"toolbind": worker}, rounds or (1 if getattr(job, "fresh", False) or row in GROWTH else job.rounds))
    stats = pstats.Stats(file).strip_dirs()
    stats.sort_stats("tottime").print_stats(30)
    stats.sort_stats("cumulative").print_stats(50)


def main():
    options = parse_options()
    allow_many_sockets()
    if options.profile:
        for row in options.rows:
            profile(row, options.rounds)
        return
    results = json.loads(options.load.read_text()) if options.load else {"rows": {}}
    if options.rows:
        results = measure_all(options, results["rows"])
    if options.save:
        options.save.write_text(json.dumps(results, indent=1))
    print(*filter(None, report.sections(results).values()), sep="\n\n")
    if results["failed"]:
        sys.exit(f"These rows failed: {', '.join(results['failed'])}.")
    if options.write_docs:
        if results["rows"].keys() != set(ROWS) or results["installs"].keys() != set(CONTESTANTS):
            sys.exit("--write-docs needs a full run.")
        publish.write_docs(results)


if __name__ == "__main__":
    main()
