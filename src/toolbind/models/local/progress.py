"""Tells the user, on standard error, why the first use of a model takes long."""

from __future__ import annotations

import sys

from toolbind.util.printable import printable


def report(text: str, end: str = "\n") -> None:
    print(printable(text), end=end, file=sys.stderr, flush=True)


def readable_size(byte_count: int) -> str:
    if byte_count >= 1e9:
        return f"{byte_count / 1e9:.1f} GB"
    return f"{max(byte_count / 1e6, 1):.0f} MB"


class Percentage:
    """On a terminal, one line that counts up. In a log, a line for each fifth of the work."""

    def __init__(self) -> None:
        self._shown = 0

    def update(self, share_done: float) -> None:
        percent = int(share_done * 100)
        if sys.stderr.isatty():
            step = 1
            end = "\r"
        else:
            step = 20
            end = "\n"
        if percent // step > self._shown // step:
            self._shown = percent
            report(f"  {percent}%", end=end)
