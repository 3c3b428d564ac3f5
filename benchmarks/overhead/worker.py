"""One contestant on one job, in the contestant's environment. `sampling` starts it and asks for each sample.

python -m overhead.worker CONTESTANT JOB SIZE PORT [PROFILE_FILE]
"""

import sys
from importlib import import_module

from overhead import meter


def start(contestant, job, size, port):
    family, name = job.split(".")
    function = getattr(import_module(f"overhead.{family}_jobs"), name)
    if family != "agent":
        return function(import_module("overhead.drivers.langgraph" if contestant == "langgraph" else "toolbind"), size)
    driver = import_module(f"overhead.drivers.{contestant}").Driver
    return function(driver, port, size) if size else function(driver, port)


def main(contestant, job, size, port, profile_file=None):
    replies, sys.stdout = sys.stdout, sys.stderr  # Whatever a contestant prints stays out of the replies.
    if profile_file:
        from overhead import profiling

        meter.profiler = profiling.start()
    try:
        samples = start(contestant, job, int(size), port)
        for _ in sys.stdin:
            print(next(samples), file=replies, flush=True)
    except meter.UnsupportedError:
        print(None, file=replies, flush=True)
        return
    samples.close()
    if profile_file:
        profiling.save(profile_file)


if __name__ == "__main__":
    main(*sys.argv[1:])
