"""Reads this process's CPU time and memory. It imports little, because the cold start counts every import."""

import os
import time

BATCH_SECONDS = 0.25
profiler = None  # `worker` sets this to a `cProfile.Profile` when asked.
scratch = os.environ.get("BENCH_SCRATCH")  # A folder that the workers of one command share.


class WrongAnswerError(Exception):
    """A contestant did not do the work, so its time means nothing."""


class UnsupportedError(Exception):
    """A contestant has no API for this job."""


def expect(what, found, wanted):
    if found != wanted:
        raise WrongAnswerError(f"{what}: found {found!r:.200}, wanted {wanted!r:.200}")


def status(field):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field))


def megabytes(field):
    return status(field) * 1024 / 1e6


def open_sockets():
    with os.scandir("/proc/self/fd") as files:
        return sum(os.readlink(file).startswith("socket:") for file in files)


def timed(work, check):
    """The CPU seconds of one `work()`, in all threads. Checking its result is not counted."""
    if profiler:
        profiler.enable()
    start = time.process_time()
    result = work()
    seconds = time.process_time() - start
    if profiler:
        profiler.disable()
    check(result)
    return seconds


def samples(work, check, batch_seconds=BATCH_SECONDS):
    """Yield samples for ever. Short work repeats within a sample, so that it is not timed on cold processor caches."""
    idle = megabytes("VmRSS")
    while True:
        batch = [timed(work, check)]
        while sum(batch) < batch_seconds:
            batch.append(timed(work, check))
        peak = megabytes("VmHWM")
        yield {"cpu": sorted(batch)[len(batch) // 2], "peak_mb": peak, "added_mb": peak - idle}
